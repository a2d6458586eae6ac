// Rare turns in the life of a stage, which the longer suites meet only by chance.
import * as rx from 'rxjs';
import {
  Shutdown,
  WorkQueue,
  abandonedItems,
  acknowledge,
  boundedBatchMap,
  boundedBuffer,
  boundedConcatMap,
  boundedMergeMap,
  drainTimeout,
  pull,
  withDemand,
  type Job,
} from 'rx-drain';
import { abandonLog, brief, follow, forever, record } from '../../marble-tests/helpers';
import { sleep, taking, throwing } from '../../marble-tests/helpers';
import { answering } from '../acknowledge/helpers';
import { counted, range } from '../compose/helpers';
import { useStops } from '../defaults/helpers';

const { tick, stop, printed, unhandled } = useStops();
const boom = new Error('boom');
const same = (item) => [item];
const hang = () => rx.NEVER;
const open = (...items) => rx.concat(items, rx.NEVER);
const problemsIn = ({ problems }) => problems.map(({ name, error }) => [name, error?.message]);

describe('the report names what threw', () => {
  const full = { hasRoom: false, revoked: false, whenRoom: () => () => {} };
  const leaky = rx.pipe(rx.map(throwing(new Error('first'))), rx.finalize(throwing(boom)));
  const inHandler = (source$) => (options) => rx.of(1).pipe(boundedConcatMap(source$, options));
  const under = (demand) => (options) =>
    open(1).pipe(boundedConcatMap(same, { ...options, demand }));

  test.each([
    ['demand', 'that is asked for room', under({ ...full, whenRoom: throwing(boom) })],
    ['demand', 'that is left', under({ ...full, whenRoom: () => throwing(boom) })],
    [
      'teardown',
      'after a result',
      (options) =>
        open(1).pipe(
          boundedConcatMap((n) => sleep(1, n), options),
          leaky,
        ),
    ],
    [
      'teardown',
      'after an acknowledged result',
      (options) =>
        answering()
          .from('a')
          .pipe(
            boundedConcatMap((n) => sleep(1, n), options),
            leaky,
          ),
    ],
    [
      'teardown',
      'of paused$',
      (options) => {
        const paused$ = rx.NEVER.pipe(rx.finalize(throwing(boom)));
        return rx.of(1).pipe(boundedConcatMap(same, { ...options, paused$ }));
      },
    ],
    [
      'whenRoom',
      "in a handler's own source",
      inHandler(() => withDemand((demand) => (demand.whenRoom(throwing(boom)), rx.timer(1)))),
    ],
    [
      'capture',
      'after it has run the handler',
      (options) => {
        const capture = () => (run) => (run(), throwing(boom)());
        const queue = new WorkQueue({ ...options, capture });
        queue.offer(1);
        return queue.consume(same);
      },
    ],
  ])('a %s %s', async (callback, _, make) => {
    const shutdown = new Shutdown();
    const result = record(make({ name: 'save', shutdown }));
    await tick(5);
    result.unsubscribe();
    const expected = [`save/${callback}`, expect.stringContaining('boom')];
    expect(problemsIn(await stop(shutdown))).toEqual([expected]);
  });
});

describe('a source whose subscribe throws', () => {
  const source = (before) =>
    Object.assign(new rx.Observable(), {
      subscribe: (observer) => (before(observer), throwing(boom)()),
    });

  test('fails the stream', () => {
    expect(record(source(() => {}).pipe(boundedConcatMap(same))).end).toBe(boom);
  });

  test('is reported, if it has completed first', async () => {
    const shutdown = new Shutdown();
    const source$ = source((observer) => observer.complete());
    const result = record(source$.pipe(boundedConcatMap(same, { name: 'save', shutdown })));
    const problems = problemsIn(await stop(shutdown));
    expect([result.end, problems]).toEqual(['complete', [['save/teardown', 'boom']]]);
  });
});

describe("a handler's signal", () => {
  const fail = boundedConcatMap(() => sleep(1).then(throwing(boom)));
  const failLater = rx.mergeMap(() => rx.timer(1).pipe(rx.map(throwing(boom))));

  test.each([
    ['a later stage failed', [fail]],
    ['a later stage failed', [acknowledge(), drainTimeout(rx.NEVER, 1), fail]],
    ['a later operator failed', [failLater]],
    ['a later operator failed', [failLater, boundedConcatMap(same)]],
    ['its subscriber left', [rx.takeUntil(rx.timer(1))]],
  ])('says that %s', async (why, operators) => {
    let signal;
    const handle = (item, context) => ((signal = context.signal), open(item));
    record(rx.of(1).pipe(boundedConcatMap(handle), ...(operators as [])));
    await tick(5);
    expect(signal.reason.message).toContain(why);
  });

  test('is the same each time that it is read', () => {
    const compare = (_, context) => [context.signal === context.signal];
    expect(record(rx.of(1).pipe(boundedConcatMap(compare))).values).toEqual([true]);
  });

  test('is not aborted because the item before was cancelled', async () => {
    const queue = new WorkQueue();
    const handle = (item, context) => (item === 'a' ? rx.NEVER : [context.signal.aborted]);
    const result = record(queue.consume(handle));
    queue.submit$('a').subscribe().unsubscribe();
    queue.offer('b');
    expect(result.values).toEqual([false]);
  });
});

describe('a source that a handler returns', () => {
  test('has no room while a result waits for the next stage', async () => {
    let demand;
    const handle = () => withDemand((own) => ((demand = own), open(1, 2, 3)));
    record(rx.of(1).pipe(boundedConcatMap(handle), boundedConcatMap(hang, { capacity: 1 })));
    expect(demand.hasRoom).toBe(false);
  });

  test('is paced through share, once an item has been seen to arrive', async () => {
    const source = counted(50);
    const inner = () =>
      pull(source.items).pipe(
        boundedConcatMap(same, { capacity: 1 }),
        rx.share(),
        drainTimeout(rx.NEVER, 1),
      );
    record(rx.of(1).pipe(boundedConcatMap(inner), boundedConcatMap(hang, { capacity: 1 })));
    await tick(5);
    expect(source.read).toBeLessThan(10);
  });

  test('is warned of, once, if an operator delays its items', async () => {
    const inner = () => pull([1], { name: 'parts' }).pipe(rx.delay(1));
    const shutdown = new Shutdown();
    record(rx.of(1, 2).pipe(boundedConcatMap(inner, { shutdown })));
    await tick(5);
    expect((await stop(shutdown)).warnings).toMatchObject([{ code: 'UNPACED_SOURCE', count: 1 }]);
  });

  test('is not closed in the middle of its own step, but right after', async () => {
    const [queue, events] = [new WorkQueue(), []];
    function* parts() {
      try {
        queue.abort();
        yield events.push('stepped');
      } finally {
        events.push('closed');
      }
    }
    record(queue.consume(parts));
    queue.offer(1);
    await tick(1);
    expect([events, unhandled]).toEqual([['stepped', 'closed'], []]);
  });

  test('is answered if acknowledge ends it, though a stage follows', async () => {
    const { answers, from } = answering();
    const inner = (items) => from(items).pipe(acknowledge());
    const result = record(rx.of('ab').pipe(boundedMergeMap(inner), boundedConcatMap(taking(1))));
    await tick(5);
    expect([answers, result.end]).toEqual([['a', 'b'], 'complete']);
  });

  test('is refused behind drainTimeout, if a stage follows', async () => {
    const inner = (items) => answering().from(items).pipe(drainTimeout(rx.NEVER, 1));
    const result = record(rx.of('ab').pipe(boundedMergeMap(inner), boundedConcatMap(taking(1))));
    await tick(5);
    expect(result.end.code).toBe('UNTRACKED_ITEM');
  });
});

describe('a result whose promise settles after the deadline', () => {
  const through = drainTimeout(rx.NEVER, 1);

  test.each([
    ['nothing', [], []],
    ['drainTimeout', [through], []],
    ['drainTimeout and map', [through, rx.map(String)], ['1 undelivered']],
    ['map and drainTimeout', [rx.map(String), through], ['1 undelivered']],
  ])('is handed back only if work follows, here %s', async (_, operators, calls) => {
    const [shutdown, onAbandon] = [new Shutdown({ graceMs: 5 }), abandonLog()];
    const stage = boundedConcatMap((item) => sleep(10, item), { shutdown, onAbandon });
    record(rx.of(1).pipe(stage, ...(operators as [])));
    await stop(shutdown);
    expect(onAbandon.calls).toEqual(calls);
  });

  test('is listed as running while the stop waits for it', async () => {
    const shutdown = new Shutdown({ graceMs: 5 });
    const result = record(rx.of(1, 2).pipe(boundedConcatMap(() => sleep(20), { shutdown })));
    shutdown.request();
    await tick(10);
    expect(brief(abandonedItems(result.end))).toBe('1 running, 2 queued');
    await stop(shutdown);
    expect(brief(abandonedItems(result.end))).toBe('2 queued');
  });
});

describe('past acknowledge', () => {
  test('a result is still paced, and admitted whole', async () => {
    const { answers, from } = answering();
    const parts = rx.mergeMap((item) => [item, item, item]);
    const last = boundedConcatMap(taking(5), { capacity: 1, overflow: 'drop-newest' });
    const result = record(from('abc').pipe(boundedConcatMap(same), acknowledge(), parts, last));
    await tick(1);
    expect(answers).toEqual(['a']);
    await tick(50);
    expect(result.values.join('')).toBe('aaabbbccc');
  });

  test('the stream completes only once the answers are given', async () => {
    const events = [];
    const { from } = answering({ ack: () => sleep(9).then(() => events.push('answered')) });
    const first = rx.pipe(
      boundedConcatMap(same),
      drainTimeout(rx.NEVER, 1),
      boundedConcatMap(same),
    );
    from('a')
      .pipe(first, acknowledge())
      .subscribe({ complete: () => events.push('complete') });
    await tick(10);
    expect(events).toEqual(['answered', 'complete']);
  });
});

describe('an acknowledged item that a stage refuses', () => {
  function start(source$, options) {
    const answers = [];
    const nack = (item, reason, outcome) => answers.push(`${item} ${outcome} ${reason.code}`);
    const { operator } = answering({ ack: (item) => answers.push(`${item} done`), nack });
    record(source$.pipe(operator, boundedConcatMap(hang, options)));
    return answers;
  }

  test.each([
    ['too large', { maxBytes: 1, sizeOf: () => 2 }, ['a failed ITEM_TOO_LARGE']],
    [
      'too large, under drop-newest',
      { maxBytes: 1, sizeOf: () => 2, overflow: 'drop-newest' },
      ['a done', 'b done', 'c done'],
    ],
    ['one too many', { capacity: 1 }, ['c handedBack QUEUE_FULL']],
    ['one too many, under drop-newest', { capacity: 1, overflow: 'drop-newest' }, ['c done']],
  ])('as %s', (_, options, answers) => {
    expect(start(open(...'abc'), options)).toEqual(answers);
  });
});

test("the items of a failed batch go to nack with the handler's error, or each with its own", async () => {
  const { reasons, from } = answering();
  const handle = (items, { fail }) =>
    items[0] === 'a' ? throwing(boom)() : items.forEach((item, index) => fail(index, item));
  record(from('abcd').pipe(boundedBatchMap(handle, { size: 2 })));
  await tick(5);
  expect(reasons).toEqual([boom, boom, 'c', 'd']);
});

test('to leave on an acknowledged result is a planned end', async () => {
  const shutdown = new Shutdown();
  const stage = boundedConcatMap((item) => sleep(1, item), { shutdown });
  record(answering().from('abc').pipe(stage, rx.take(1)));
  await tick(5);
  expect(await stop(shutdown)).toMatchObject({ ok: true, totals: { abandoned: 2 } });
});

test('to leave some time after a result is no planned end', async () => {
  const shutdown = new Shutdown();
  const { unsubscribe } = record(rx.of(1, 2).pipe(boundedConcatMap(taking(2), { shutdown })));
  await tick(3);
  unsubscribe();
  expect(await stop(shutdown)).toMatchObject({ ok: false, totals: { abandoned: 1 } });
});

test("a later stage's until is no planned end for the items before it", async () => {
  const shutdown = new Shutdown();
  const enough$ = new rx.Subject();
  const last = boundedConcatMap((item) => enough$.next(item), { until: enough$ });
  const first = boundedConcatMap((item) => sleep(1, item), { shutdown });
  record(rx.of(1, 2).pipe(first, drainTimeout(rx.NEVER, 1), last));
  await tick(5);
  expect(await stop(shutdown)).toMatchObject({ ok: false, totals: { abandoned: 1 } });
});

test('an ordered result that waits for an item before it says nothing of the next stage', async () => {
  const shutdown = new Shutdown();
  const options = { name: 'first', shutdown, ordered: true, concurrency: 2 };
  const first = boundedMergeMap((ms: number) => sleep(ms, ms), options);
  const result = record(rx.of(9, 1).pipe(first, boundedConcatMap(same)));
  await tick(5);
  expect(shutdown.snapshot().stages.map(({ waitingFor }) => waitingFor)).toEqual([
    undefined,
    undefined,
  ]);
  await tick(5);
  expect(result.values).toEqual([9, 1]);
});

test("a stage waits in line for a user's demand once, however many results it holds", async () => {
  const demand = { hasRoom: false, revoked: false, whenRoom: jest.fn(() => () => {}) };
  record(rx.of(1, 2, 3).pipe(boundedMergeMap(taking(1), { demand })));
  await tick(5);
  expect(demand.whenRoom).toHaveBeenCalledTimes(1);
});

test('a snapshot lists the running items oldest first', async () => {
  const [shutdown, source$] = [new Shutdown(), new rx.Subject<number>()];
  record(source$.pipe(boundedMergeMap((ms) => rx.timer(ms), { shutdown })));
  for (const ms of [15, 99, 99]) {
    source$.next(ms);
    await tick(10);
  }
  expect(shutdown.snapshot().stages[0].runningMs).toEqual([20, 10]);
});

test("a stage before a queue's feed is not taken to be before its checkpoint", async () => {
  const [queue, onCheckpoint] = [new WorkQueue(), jest.fn()];
  record(queue.consume(same, { onCheckpoint }));
  const feed = record(queue.feed(pull([1]).pipe(boundedMergeMap(same))));
  await tick(1);
  expect([feed.end, onCheckpoint.mock.calls]).toEqual(['complete', [[1]]]);
});

test('a queue does not join the shutdown that gates one of its feeds', async () => {
  const [queue, shutdown] = [new WorkQueue(), new Shutdown()];
  record(queue.feed(rx.NEVER.pipe(rx.takeUntil(shutdown.requested$))));
  await stop(shutdown);
  expect(queue.offer(1)).toBe('accepted');
});

test("a batch before another stage starts halfway to the deadline of that one's shutdown", async () => {
  const shutdown = new Shutdown({ graceMs: 100 });
  const batches = boundedBatchMap(same, { lingerMs: Infinity, shutdown: new Shutdown() });
  const result = record(open(1).pipe(batches, boundedConcatMap(same, { shutdown })));
  await stop(shutdown);
  expect(result.values).toEqual([[1]]);
});

test('drop-oldest drops nothing if permits hold every place', () => {
  const queue = new WorkQueue({ capacity: 1, overflow: 'drop-oldest' });
  const source$ = withDemand(
    (demand) =>
      new rx.Observable((subscriber) =>
        demand.whenRoom(() => {
          void queue.reserve();
          subscriber.next([1, 2]);
        }),
      ),
  );
  record(queue.feed(source$.pipe(rx.mergeAll())));
  expect([queue.offer(3), queue.clear()]).toEqual(['full', [1, 2]]);
});

test("a closed queue's consumer waits for an open permit", async () => {
  const queue = new WorkQueue();
  const permit = await queue.reserve();
  queue.pause();
  queue.offer(1);
  const result = record(
    queue.consume(taking(1), {
      paused$: rx.timer(1).pipe(
        rx.map(() => false),
        rx.startWith(true),
      ),
    }),
  );
  queue.close();
  await tick(5);
  permit.put(2);
  await tick(5);
  expect([result.values, result.end]).toEqual([[1, 2], 'complete']);
});

describe("an error that looks like a stop's", () => {
  const refusal = () => {
    const closed = new WorkQueue();
    closed.close();
    return closed.put(1);
  };

  test('is a failure like any other, outside a stop', async () => {
    const deadLetter = jest.fn();
    record(rx.of(1).pipe(boundedConcatMap(refusal, { deadLetter })));
    await tick(1);
    expect(deadLetter).toHaveBeenCalledTimes(1);
  });

  test('hands the item back during one, even as the cause of another error', async () => {
    const [shutdown, deadLetter, onAbandon] = [new Shutdown(), jest.fn(), abandonLog()];
    const wrap = (cause) => Promise.reject(new Error('Could not send.', { cause }));
    const send = () => sleep(5).then(refusal).catch(wrap);
    record(rx.of(1).pipe(boundedConcatMap(send, { shutdown, deadLetter, onAbandon })));
    await stop(shutdown);
    expect([onAbandon.calls, deadLetter.mock.calls]).toEqual([['1 interrupted'], []]);
  });
});

test("a failed consumer's error is not that of its queue", async () => {
  const shutdown = new Shutdown();
  const queue = new WorkQueue({ shutdown });
  record(queue.consume(throwing(boom)));
  queue.offer(1);
  expect((await stop(shutdown)).stages).toMatchObject([{ failed: 1, errors: [] }]);
});

test('an error that both the source and a handler throw is not its own cause', async () => {
  const error = new Error('shared');
  const source$ = rx.concat(
    [1],
    rx.throwError(() => error),
  );
  const result = record(
    source$.pipe(
      boundedConcatMap(same),
      boundedConcatMap(() => sleep(1).then(throwing(error))),
    ),
  );
  await tick(5);
  expect([result.end, error.cause]).toEqual([error, undefined]);
});

test('an open queue keeps 100 failed items that nobody takes, and a closed one keeps all', async () => {
  const kept = async (isClosed) => {
    const queue = new WorkQueue({ capacity: 150 });
    for (const item of range(150)) queue.offer(item);
    if (isClosed) queue.close();
    for (let count = 0; count < 150; count++) record(queue.consume(throwing(boom)));
    await tick(5);
    return queue.abort().length;
  };
  expect([await kept(false), await kept(true)]).toEqual([100, 150]);
});

test('the report lists the items of an onAbandon that never ends', async () => {
  const shutdown = new Shutdown({ graceMs: 5, cleanupMs: 10 });
  const queue = new WorkQueue({ shutdown, onAbandon: forever });
  const consumer = record(queue.consume(hang));
  queue.offer(1);
  consumer.unsubscribe();
  const { stages } = await stop(shutdown);
  expect([brief(stages[0].abandonedItems), brief(queue.abort())]).toEqual([
    '1 interrupted',
    '1 interrupted',
  ]);
});

test("a queue stays open for follow-up work if one of another's consumers can send it", async () => {
  const shutdown = new Shutdown();
  const [orders, mail] = [new WorkQueue({ shutdown }), new WorkQueue({ shutdown })];
  const sent = record(mail.consume(same));
  record(orders.consume((item, { signal }) => sleep(5).then(() => mail.put(item, { signal }))));
  orders.offer(1);
  record(orders.consume(same));
  await stop(shutdown);
  expect(sent.values).toEqual([1]);
});

test("a queue closes as the drain begins if no other stage's handler takes a signal", async () => {
  const shutdown = new Shutdown();
  const [orders, mail] = [new WorkQueue({ shutdown }), new WorkQueue({ shutdown })];
  const sent = record(mail.consume(same));
  record(orders.consume(taking(50)));
  orders.offer(1);
  const done = follow(shutdown.done);
  shutdown.request();
  await tick(5);
  expect([sent.end, done.state]).toEqual(['complete', 'pending']);
  await tick(60);
});

test('a policy that is set up after its consumer has ended is torn down at once', () => {
  const tearDown = jest.fn();
  const paused$ = rx.NEVER.pipe(rx.finalize(tearDown));
  const later = boundedConcatMap(same, { onCheckpoint: () => {} });
  const result = record(open(1).pipe(boundedMergeMap(same, { paused$ }), later));
  expect([result.end.name, tearDown.mock.calls.length]).toEqual(['TypeError', 1]);
});

test('a retry under a lowered limit waits for the promises that are at work', async () => {
  const concurrency$ = new rx.BehaviorSubject(2);
  const starts = [];
  const handle = (item, { attempt }) => {
    starts.push(`${item}${attempt}`);
    return item === 'a' ? sleep(20) : attempt === 1 ? throwing(boom)() : undefined;
  };
  const retry = { attempts: 2, delayMs: 5 };
  record(rx.of('a', 'b').pipe(boundedMergeMap(handle, { concurrency$, retry })));
  concurrency$.next(1);
  await tick(10);
  expect(starts).toEqual(['a1', 'b1']);
  await tick(15);
  expect(starts).toEqual(['a1', 'b1', 'b2']);
});

test('a job that a later stage runs in its handler does not wait for room there', async () => {
  const jobs = [];
  const source$ = new rx.Subject();
  const run = rx.mergeMap((job: Job<unknown>) => (jobs.push(job), rx.of('notice')));
  const last = boundedConcatMap(() => jobs.shift().run(taking(1)), { capacity: 1 });
  const result = record(source$.pipe(boundedBuffer({ concurrency: 2 }), run, last));
  source$.next(1);
  source$.next(2);
  await tick(10);
  expect([result.values, printed]).toEqual([[1, 2], []]);
});
