import { NEVER, Subject, concat, of, takeUntil, throwError } from 'rxjs';
import { Shutdown, WorkQueue, boundedConcatMap, boundedMergeMap, broadcast, pull } from 'rx-drain';
import { record, sleep, useFakeClock } from '../../marble-tests/helpers';

const { tick } = useFakeClock();
const echo = (item) => [item];

afterEach(() => jest.restoreAllMocks());

describe('broadcast', () => {
  it('needs no stage after it', () => {
    const branch = () => boundedConcatMap(echo, { capacity: 1 });
    const result = record(of('a').pipe(broadcast(branch(), branch())));
    expect([result.values, result.end]).toEqual([['a', 'a'], 'complete']);
  });

  it('reads no further while a branch that has refused an item drains', async () => {
    const slow = boundedConcatMap(() => sleep(1), { capacity: 4, maxBytes: 5, sizeOf: Number });
    const result = record(
      pull([1, 9, 2, 3]).pipe(broadcast(boundedConcatMap(echo, { capacity: 1 }), slow)),
    );
    await tick(5);
    expect([result.values.filter(Boolean), result.end.code]).toEqual([[1, 9], 'ITEM_TOO_LARGE']);
  });

  it("gives an item to every branch before one's onDrop can stop the source", async () => {
    const shutdown = new Shutdown();
    const source$ = new Subject<string>();
    const result = record(
      source$.pipe(
        takeUntil(shutdown.requested$),
        broadcast(
          boundedConcatMap(() => sleep(1), {
            capacity: 1,
            overflow: 'drop-newest',
            onDrop: () => shutdown.request(),
          }),
          boundedConcatMap(echo, { capacity: 1 }),
        ),
      ),
    );
    for (const item of 'abc') source$.next(item);
    await tick(5);
    expect(result.values.filter(Boolean)).toEqual(['a', 'b', 'c']);
  });
});

it('keeps the results of a dead-lettered item behind an older one that waits for its key', async () => {
  const options = { capacity: 3, concurrency: 2, ordered: true, key: ([key]) => key };
  const result = record(
    of('a1', 'a2', 'b1').pipe(
      boundedMergeMap(
        (item) =>
          item === 'b1'
            ? concat(
                of(item),
                throwError(() => 'bad'),
              )
            : sleep(5, item),
        { ...options, deadLetter() {} },
      ),
    ),
  );
  await tick(20);
  expect(result.values).toEqual(['a1', 'a2', 'b1']);
});

it('lets one of two consumers go on after a spent time slice, though nothing is queued', async () => {
  const queue = new WorkQueue<string>({ capacity: 1 });
  function* compute() {
    jest.spyOn(Date, 'now').mockReturnValue(Date.now() + 20);
    yield* Array(100).keys();
  }
  const results = [record(queue.consume(compute)), record(queue.consume(compute))];
  queue.offer('a');
  await tick(50);
  expect(results.flatMap(({ values }) => values)).toHaveLength(100);
});

describe('a handler that is still at work at the deadline', () => {
  const stuck = boundedConcatMap(() => NEVER, { capacity: 1 });

  it.each([
    ['pull', () => pull('abc').pipe(stuck)],
    ['a nested stage', () => NEVER.pipe(stuck)],
  ])('gets no advice to gate %s that it returned', async (_, handler) => {
    const warn = jest.spyOn(console, 'warn').mockImplementation(() => {});
    const shutdown = new Shutdown({ graceMs: 5 });
    const result = record(of(1).pipe(boundedConcatMap(handler, { capacity: 1, shutdown })));
    shutdown.request();
    await tick(10);
    expect(result.end.code).toBe('DRAIN_TIMEOUT');
    expect(warn).not.toHaveBeenCalled();
  });
});
