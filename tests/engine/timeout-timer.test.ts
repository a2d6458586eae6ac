import FakeTimers from '@sinonjs/fake-timers';
import { NEVER, concatMap } from 'rxjs';
import { WorkQueue, boundedBuffer, boundedConcatMap, boundedMergeMap, pull } from 'rx-drain';
import { record, sleep, taking, useFakeClock } from '../../marble-tests/helpers';

describe('under timers that are faked without the clock', () => {
  let timers;
  beforeEach(() => {
    const toFake = ['setTimeout', 'clearTimeout', 'setInterval', 'clearInterval'];
    timers = FakeTimers.withGlobal(globalThis).install({ toFake });
    jest.spyOn(performance, 'now').mockReturnValue(performance.now());
  });
  afterEach(() => {
    timers.uninstall();
    jest.restoreAllMocks();
  });

  test("no attempt times out by an earlier one's timer", async () => {
    const work = boundedConcatMap((item) => sleep(300, item), { timeoutMs: 500 });
    const result = record(pull('abcd').pipe(work));
    await timers.tickAsync(1_300);
    expect([result.values.join(''), result.end]).toEqual(['abcd', 'complete']);
  });

  test('attempts that hang side by side time out within twice the limit', async () => {
    const deadLetter = jest.fn();
    record(pull('abcd').pipe(boundedMergeMap(() => NEVER, { timeoutMs: 500, deadLetter })));
    await timers.tickAsync(1_010);
    expect(deadLetter).toHaveBeenCalledTimes(4);
  });
});

describe('in step with the clock', () => {
  const clock = useFakeClock();

  test('a job that starts as another times out gets its full time', async () => {
    const deadLetter = jest.fn();
    const { values } = record(
      pull('abcd').pipe(
        boundedBuffer({ concurrency: 4, timeoutMs: 200, deadLetter }),
        concatMap((job) => job.run((item) => (item === 'a' ? NEVER : taking(20)(item)))),
      ),
    );
    await clock.tick(300);
    expect(values).toEqual(['b', 'c', 'd']);
    expect(deadLetter).toHaveBeenCalledTimes(1);
  });

  test('attempts share one timer, which goes when the last is cancelled', async () => {
    const queue = new WorkQueue();
    queue.consume(() => NEVER, { concurrency: 3, timeoutMs: 60_000 }).subscribe();
    const submitted = [1, 2, 3].map((item) => record(queue.submit$(item)));
    await clock.tick(5);
    expect(clock.timers()).toBe(1);
    for (const { unsubscribe } of submitted) unsubscribe();
    await clock.tick(5);
    expect(clock.timers()).toBe(0);
  });
});
