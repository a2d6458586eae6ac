// What a stop does to items that it causes to fail, to follow-up work and to a long backlog.
import { Subject, count, finalize, merge, takeUntil } from 'rxjs';
import { Shutdown, WorkQueue, boundedBatchMap, boundedConcatMap, boundedMergeMap } from 'rx-drain';
import { drainTimeout, formatReport, pull } from 'rx-drain';
import { abandonLog, follow, record, sleep, taking, throwing } from '../../marble-tests/helpers';
import { range } from '../compose/helpers';
import { gated, handedBack, useStops } from './helpers';

const { tick, stop, printed } = useStops();
const boom = new Error('boom');

describe.each([
  ['orders', 'mails'],
  ['mails', 'orders'],
])('follow-up work, with %s made first,', (...names) => {
  function start(send, mailHandler: (mail) => unknown = taking(1)) {
    const [shutdown, deadLetter] = [new Shutdown(), jest.fn()];
    const queues = Object.fromEntries(names.map((name) => [name, new WorkQueue({ name })]));
    const handler = async (order, context) => send(queues.mails, await sleep(5, order), context);
    const consumers = {
      orders: () => queues.orders.consume(handler, { deadLetter, retry: { attempts: 3 } }),
      mails: () => queues.mails.consume(mailHandler),
    };
    for (const name of names) shutdown.spawn(name, consumers[name]);
    for (const order of range(5)) queues.orders.offer(order);
    return { shutdown, deadLetter, ...queues };
  }

  test.each(['submit', 'put'])("gets in by %s with the handler's signal", async (method) => {
    const { shutdown, mails } = start((mails, order, { signal }) =>
      mails[method](order, { signal }),
    );
    const report = await stop(shutdown);
    expect([report.ok, mails.stats().completed]).toEqual([true, 5]);
    expect(report.durationMs).toBeLessThan(40);
  });

  test('is handed back without it, and the report names the fix', async () => {
    const { shutdown, deadLetter } = start((mails, order) => mails.submit(order));
    const report = await stop(shutdown);
    expect([report.ok, report.durationMs, handedBack(report)]).toEqual([false, 25, range(5)]);
    expect(deadLetter).not.toHaveBeenCalled();
    expect(formatReport(report)).toMatch(/"mails" is closed.*pass the handler's own signal/);
  });

  test("does not get in with any other signal, nor from the queue's own handler", async () => {
    const answers = [];
    const again = (mail, { signal }) => void answers.push(follow(mails.put(mail, { signal })));
    const { shutdown, mails } = start((mails, order, { signal }) => {
      answers.push(follow(mails.put(order, { signal: new AbortController().signal })));
      return mails.put(order, { signal });
    }, again);
    await stop(shutdown);
    expect(answers.map(({ value }) => value?.code)).toEqual(Array(10).fill('QUEUE_CLOSED'));
  });
});

test('follow-up work gets in from a later stage, whose batch does not linger for it', async () => {
  const shutdown = new Shutdown();
  const [orders, mails] = [new WorkQueue(), new WorkQueue()];
  const send = (batch, { signal }) => mails.put(batch, { signal });
  shutdown.spawn('mails', () => mails.consume((mail, _context) => [mail]));
  shutdown.spawn('orders', () => orders.consume(taking(5)).pipe(boundedBatchMap(send)));
  for (const order of range(3)) orders.offer(order);
  expect(await stop(shutdown)).toMatchObject({ ok: true, durationMs: 15 });
  expect(mails.stats().completed).toBe(1);
});

test('follow-up work gets in from an item that was being read at the request', async () => {
  const [shutdown, mails] = [new Shutdown(), new WorkQueue()];
  async function* read() {
    yield await sleep(20, 'order');
  }
  const send = boundedConcatMap((order, { signal }) => mails.put(order, { signal }));
  shutdown.spawn('mails', () => mails.consume(taking(1)));
  shutdown.spawn('orders', () => pull(read).pipe(takeUntil(shutdown.requested$), send));
  await tick(5);
  expect([(await stop(shutdown)).ok, mails.stats().completed]).toEqual([true, 1]);
});

test('a queue does not wait for an operator that waits for the queue', async () => {
  const shutdown = new Shutdown();
  const consume = () => new WorkQueue().consume((item, _context) => item);
  shutdown.spawn('a', consume);
  shutdown.spawn('b', () =>
    merge(consume(), pull([1, 2]).pipe(boundedConcatMap(String))).pipe(count()),
  );
  expect(await stop(shutdown)).toMatchObject({ ok: true, durationMs: 0 });
});

test('follow-up work gets in from a handler whose context has a default', async () => {
  const [shutdown, orders, mails] = [new Shutdown(), new WorkQueue(), new WorkQueue()];
  const send = async (order, { signal } = {}) => mails.put(await sleep(5, order), { signal });
  shutdown.spawn('mails', () => mails.consume((mail) => mail));
  shutdown.spawn('orders', () => orders.consume(send));
  orders.offer(1);
  expect(await stop(shutdown)).toMatchObject({ ok: true, totals: { completed: 2 } });
});

test('a producer handle that waits for its sender to end is not waited for in turn', async () => {
  const shutdown = new Shutdown();
  const [orders, mails] = [new WorkQueue(), new WorkQueue()];
  const producer = mails.producer('receipts');
  const send = async (order, _context) => producer.put(await sleep(5, order));
  shutdown.spawn('orders', () => orders.consume(send).pipe(finalize(producer.release)));
  shutdown.spawn('mails', () => mails.consume((mail, _context) => [mail]));
  orders.offer(1);
  expect(await stop(shutdown)).toMatchObject({ ok: true, durationMs: 5, totals: { completed: 2 } });
});

test('no item of a key starts after the stop has sent an earlier one back', async () => {
  const [shutdown, done] = [new Shutdown(), []];
  const { requestedSignal } = shutdown;
  const handler = async (item) => {
    await sleep(5);
    if (item === 0) requestedSignal.throwIfAborted();
    done.push(item);
  };
  const items$ = pull(range(3)).pipe(boundedMergeMap(handler, { key: () => 'one' }));
  shutdown.spawn('save', () => items$);
  expect([handedBack(await stop(shutdown)), done]).toEqual([range(3), []]);
});

test('the promise of a cancelled submit is waited for, up to the deadline', async () => {
  const [shutdown, queue, log] = [new Shutdown(), new WorkQueue(), []];
  shutdown.defer('pool', () => log.push('pool closed'));
  shutdown.spawn('query', () =>
    queue.consume(async () => log.push(await sleep(1_500, 'query done'))),
  );
  record(queue.submit$('a')).unsubscribe();
  expect([(await stop(shutdown)).ok, log]).toEqual([true, ['query done', 'pool closed']]);
});

describe("drain: 'running'", () => {
  const options = (more) => ({ capacity: 1_000, drain: 'running', ...more });

  test('finishes the running items, gives the rest to onAbandon, and is clean', async () => {
    const [shutdown, kept] = [new Shutdown(), []];
    const source = gated(shutdown);
    const onAbandon = (items) => kept.push(...items.map(({ item }) => item));
    const result = record(
      source.items$.pipe(boundedMergeMap(taking(100), options({ concurrency: 2, onAbandon }))),
    );
    expect(await stop(shutdown)).toMatchObject({
      ok: true,
      durationMs: 100,
      totals: { abandoned: 1_000 },
    });
    expect([[...result.values, ...kept], result.end, printed]).toEqual([
      range(source.read),
      'complete',
      [],
    ]);
  });

  test('is not clean if onAbandon fails', async () => {
    const shutdown = new Shutdown();
    record(
      gated(shutdown, 3).items$.pipe(
        boundedConcatMap(taking(5), options({ onAbandon: throwing(boom) })),
      ),
    );
    const report = await stop(shutdown);
    expect([report.ok, handedBack(report)]).toEqual([false, [1, 2]]);
  });

  test('leaves the rest behind a checkpoint', async () => {
    const [shutdown, onCheckpoint] = [new Shutdown(), jest.fn()];
    record(gated(shutdown).items$.pipe(boundedConcatMap(taking(5), options({ onCheckpoint }))));
    expect([(await stop(shutdown)).ok, onCheckpoint.mock.calls]).toEqual([true, [[0]]]);
  });

  test("rejects a queue's waiting submits", async () => {
    const [shutdown, queue] = [new Shutdown(), new WorkQueue(options({}))];
    shutdown.spawn('save', () => queue.consume(taking(5)));
    const answers = range(2).map((item) => follow(queue.submit(item)));
    expect((await stop(shutdown)).ok).toBe(true);
    expect(answers).toMatchObject([{ value: 0 }, { value: { code: 'DRAIN_ABORTED' } }]);
  });

  test('follows drainTimeout too', async () => {
    const [stop$, onAbandon] = [new Subject<void>(), abandonLog()];
    const stage = boundedConcatMap(taking(5), options({ onAbandon }));
    const result = record(pull('abc').pipe(takeUntil(stop$), stage, drainTimeout(stop$, 9)));
    stop$.next();
    await tick(5);
    expect([result.values, result.end, onAbandon.calls]).toEqual([
      ['a'],
      'complete',
      ['b queued, c queued'],
    ]);
  });

  test('is refused where nobody would take the items', () => {
    const { end } = record(pull('ab').pipe(boundedConcatMap(taking(1), options({}))));
    expect(end.message).toMatch(/needs onAbandon, onCheckpoint, withAck or a durable queue/);
  });
});

describe('nothing fails unheard', () => {
  test('a failed task is printed at once, and only once', async () => {
    const shutdown = new Shutdown();
    shutdown.child('jobs').spawn('warm-up', throwing(boom), { critical: false });
    expect(printed).toEqual([expect.stringMatching(/task warm-up failed: Error: boom\n +at /)]);
    await stop(shutdown);
    expect(printed).toHaveLength(1);
  });

  test('so is a report that is not clean, for the whole tree', async () => {
    const shutdown = new Shutdown({ graceMs: 5 });
    const child = shutdown.child('jobs');
    record(gated(child).items$.pipe(boundedConcatMap(taking(100))));
    await stop(shutdown);
    expect(printed).toEqual([expect.stringMatching(/timed out.*NOT OK/)]);
  });

  test('unless a logger hears of them', async () => {
    const logger = { info() {}, warn: jest.fn() };
    const shutdown = new Shutdown({ logger });
    shutdown.spawn('warm-up', throwing(boom), { critical: false });
    expect(logger.warn.mock.calls).toEqual([
      [{ problem: 'task warm-up failed: Error: boom' }, 'work failed'],
    ]);
    shutdown.force();
    expect(printed).toEqual([]);
  });
});

test('a handler that puts into its own closing queue is told of a way that works', async () => {
  const shutdown = new Shutdown();
  const queue = new WorkQueue({ shutdown });
  const errors = [];
  const again = (item, { signal }) =>
    sleep(5).then(() => queue.put(item, { signal }).catch((error) => errors.push(error)));
  record(queue.consume(again));
  queue.offer(1);
  await stop(shutdown);
  expect(errors).toMatchObject([{ message: expect.stringMatching(/own queue.*queue.producer/) }]);
});
