// Stages, sources and queues need no `shutdown` option.
import { NEVER, Subject, concatMap, merge, of, share, takeUntil, timer } from 'rxjs';
import { Shutdown, WorkQueue, boundedConcatMap, broadcast, pull, toAsyncIterable } from 'rx-drain';
import { follow, record, sleep, taking } from '../../marble-tests/helpers';
import { range } from '../compose/helpers';
import { gated, handedBack, useStops } from './helpers';

const { tick, stop } = useStops();
const stuck = (options = {}) => boundedConcatMap(() => NEVER, { capacity: 40, ...options });
const quick = (options = {}) => boundedConcatMap((item) => [item], options);

test.each([
  ['spawn', (shutdown, items$) => shutdown.spawn('import', () => items$.pipe(stuck()))],
  [
    'spawn, through share',
    (shutdown, items$) => shutdown.spawn('import', () => items$.pipe(stuck(), share())),
  ],
  [
    'its gate',
    (shutdown, items$) => record(items$.pipe(takeUntil(shutdown.requested$), quick(), stuck())),
  ],
  ['an earlier stage', (shutdown, items$) => record(items$.pipe(quick({ shutdown }), stuck()))],
  ['a later stage', (shutdown, items$) => record(items$.pipe(stuck(), quick({ shutdown })))],
  [
    'its gate, in a broadcast',
    (shutdown, items$) => record(items$.pipe(takeUntil(shutdown.requested$), broadcast(stuck()))),
  ],
])('a stage finds its Shutdown from %s', async (_, run) => {
  const shutdown = new Shutdown({ graceMs: 10 });
  run(shutdown, pull(range(41)));
  await tick(5);
  expect(handedBack(await stop(shutdown))).toEqual(range(41));
});

test('a loop over toAsyncIterable is waited for', async () => {
  const [shutdown, seen] = [new Shutdown(), []];
  const source = gated(shutdown);
  void (async () => {
    for await (const item of toAsyncIterable(source.items$)) seen.push(await sleep(2, item));
  })();
  await tick(5);
  expect([(await stop(shutdown)).ok, seen]).toEqual([true, range(source.read)]);
});

test('the option overrides', async () => {
  const [spawner, own] = [new Shutdown(), new Shutdown()];
  spawner.spawn('import', () => NEVER.pipe(stuck({ shutdown: own })));
  expect([spawner, own].map((each) => each.snapshot().stages.length)).toEqual([0, 1]);
});

test('the search stops at a handler, and a hook is no task', async () => {
  const shutdown = new Shutdown({ graceMs: 5 });
  const inner = () => NEVER.pipe(takeUntil(shutdown.forced$), stuck({ name: 'inner' }));
  shutdown.spawn('import', () => of(1).pipe(boundedConcatMap(inner, { name: 'outer' })));
  shutdown.on('traffic', 'hook', inner);
  expect((await stop(shutdown)).stages.map(({ name }) => name)).toEqual(['outer']);
});

test("a source's clean-up is awaited before resources close", async () => {
  const [shutdown, log] = [new Shutdown(), []];
  async function* rows() {
    try {
      for (;;) yield sleep(1);
    } finally {
      log.push(await sleep(50, 'cursor'));
    }
  }
  shutdown.defer('database', () => log.push('database'));
  shutdown.spawn('export', () => pull(rows).pipe(takeUntil(shutdown.requested$), quick()));
  await tick(5);
  await stop(shutdown);
  expect(log).toEqual(['cursor', 'database']);
});

test.each([
  ['while it is being read', () => sleep(5)],
  ['and has had to wait for room', () => sleep(0)],
])('an item that the stop catches %s is finished', async (_, wait) => {
  const [shutdown, read] = [new Shutdown(), []];
  async function* rows() {
    for (;;) yield await wait().then(() => read.push(read.length + 1));
  }
  const items$ = merge(pull(rows), pull(rows), pull(rows)).pipe(takeUntil(shutdown.requested$));
  const result = record(items$.pipe(boundedConcatMap(taking(9), { capacity: 1 })));
  await tick(3);
  expect([(await stop(shutdown)).ok, result.values.sort()]).toEqual([true, read]);
});

test('behind a gate that it cannot see, such an item is in the report', async () => {
  const shutdown = new Shutdown();
  async function* rows() {
    yield sleep(5, 'late');
  }
  shutdown.spawn('import', () =>
    pull(rows).pipe(takeUntil(merge(shutdown.requested$, NEVER)), quick()),
  );
  expect(handedBack(await stop(shutdown))).toEqual(['late']);
});

test('an Observable that an async task resolves to is run', async () => {
  const shutdown = new Shutdown();
  const outcome = await shutdown.spawn('import', async () => of(7).pipe(quick()));
  expect([outcome, shutdown.snapshot().totals.completed]).toEqual([
    { status: 'completed', value: 7 },
    1,
  ]);
});

describe('a queue', () => {
  const filled = () => {
    const queue = new WorkQueue<number>();
    for (const item of range(5)) queue.offer(item);
    return queue;
  };

  test('joins when its consumer is spawned', async () => {
    const [shutdown, queue] = [new Shutdown(), filled()];
    shutdown.spawn('save', () => queue.consume(taking(5)));
    expect(await stop(shutdown)).toMatchObject({ ok: true, totals: { completed: 5 } });
    expect(queue.offer(5)).toBe('closed');
  });

  test("stays open at a child's stop, which ends that consumer alone", async () => {
    const [shutdown, queue] = [new Shutdown(), filled()];
    const child = shutdown.child('worker');
    child.spawn('save', () => queue.consume(taking(5)));
    expect(await stop(child)).toMatchObject({ ok: true, durationMs: 5 });
    expect([queue.stats().queued, queue.offer(5)]).toEqual([4, 'accepted']);
    shutdown.child('next').spawn('save', () => queue.consume(taking(5)));
    expect(await stop(shutdown)).toMatchObject({ ok: true, totals: { completed: 6 } });
  });

  test("lets an idle consumer go at a child's stop, and is then not kept by the root", async () => {
    const shutdown = new Shutdown();
    const child = shutdown.child('connection');
    child.spawn('save', () => new WorkQueue().consume(taking(5)));
    expect(await stop(child)).toMatchObject({ ok: true, durationMs: 0 });
    expect((await stop(shutdown)).stages).toEqual([]);
  });

  test('gives each item to pull once', async () => {
    const [queue, stop$] = [filled(), new Subject<void>()];
    const result = record(
      pull(queue).pipe(takeUntil(stop$), boundedConcatMap(taking(5), { capacity: 1 })),
    );
    await tick(1);
    stop$.next();
    await tick(50);
    expect([...result.values, ...queue.abort().map(({ item }) => item)]).toEqual(range(5));
  });

  test('answers a lone submit to a consumer of batches', async () => {
    const queue = new WorkQueue();
    record(queue.consumeBatches(({ length }) => length, { size: 500 }));
    const answer = follow(queue.submit('a'));
    await tick(1_000);
    expect(answer).toEqual({ state: 'resolved', value: 1 });
  });

  test('makes room for the batch that its consumer asks for', () => {
    const queue = new WorkQueue();
    const result = record(queue.consumeBatches(({ length }) => length, { size: 500 }));
    for (const item of range(500)) queue.offer(item);
    expect(result.values).toEqual([500]);
  });

  test('names the consumer that is behind, and not the producer that waits for it', async () => {
    const shutdown = new Shutdown({ graceMs: 20 });
    const queue = new WorkQueue({ capacity: 1, name: 'orders' });
    shutdown.spawn('save', () => queue.consume(() => timer(100)));
    const producer = queue.producer('fetch');
    record(of(1, 2, 3).pipe(concatMap((item) => producer.put$(item))));
    const { problems } = await stop(shutdown);
    expect(problems.filter(({ kind }) => kind !== 'task')).toMatchObject([
      { kind: 'consumer', name: 'save', error: { message: expect.stringContaining('is behind') } },
    ]);
  });
});
