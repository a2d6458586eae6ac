import { NEVER, Subject, of, takeUntil } from 'rxjs';
import { Shutdown, boundedConcatMap, broadcast, pull } from 'rx-drain';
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
