import { takeUntil, tap, timer } from 'rxjs';
import { RateLimit, boundedConcatMap } from 'rx-drain';
import { expectShutdown, sweepShutdown } from 'rx-drain/testing';
import { slowly } from './helpers';

describe('a RateLimit that outlives a run', () => {
  test('is empty in each run of a sweep', async () => {
    const rate = new RateLimit({ limit: 3, perMs: 60_000 });
    const sweep = sweepShutdown(
      ({ requested$ }) =>
        [0, 1, 2].map(() =>
          timer(0).pipe(takeUntil(requested$), boundedConcatMap(slowly(1), { rate })),
        ),
      { requireDrain: true },
    );
    await expect(sweep).resolves.toBeUndefined();
  });

  test('has no starts, hold or line in the next marble test', () => {
    const rate = new RateLimit({ limit: 1, perMs: 60_000 });
    for (let run = 0; run < 2; run++) {
      expectShutdown(
        ({ source$, work }) =>
          source$.pipe(
            boundedConcatMap(work, { rate }),
            tap(() => rate.hold(50)),
          ),
        { source: '(a|)', work: '|', started: 'a' },
      );
    }
  });
});
