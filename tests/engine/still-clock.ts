/**
 * For tests on real timers that expect work to start at once. The clock of durations stands still,
 * so that a busy machine cannot spend the time slice.
 */
export function useStillClock() {
  let now, time;
  beforeEach(() => {
    time = performance.now();
    now = jest.spyOn(performance, 'now').mockImplementation(() => time);
  });
  afterEach(() => now.mockRestore());
  return {
    /** Stands for `ms` of computing. */
    spend: (ms: number) => void (time += ms),
  };
}
