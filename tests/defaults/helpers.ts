import { concatMap, map, takeUntil, timer } from 'rxjs';
import { pull } from 'rx-drain';
import { follow, useFakeClock } from '../../marble-tests/helpers';
import { counted } from '../compose/helpers';

/** A fake clock, and what the library prints. */
export function useStops() {
  const clock = useFakeClock();
  const printed: string[] = [];
  beforeEach(() => {
    printed.length = 0;
    for (const method of ['warn', 'error'] as const) {
      jest.spyOn(console, method).mockImplementation((text) => printed.push(text));
    }
  });
  afterEach(() => jest.restoreAllMocks());
  /** Requests the stop, and lets time pass until its report. */
  async function stop(shutdown) {
    const done = follow(shutdown.done);
    shutdown.request();
    for (let ms = 0; done.state === 'pending' && ms < 20_000; ms++) await clock.tick(1);
    return done.value;
  }
  return { ...clock, printed, stop };
}

/** A gated source of numbers, which counts how many were read. */
export function gated(shutdown, count?) {
  const source = counted(count);
  return Object.assign(source, { items$: pull(source.items).pipe(takeUntil(shutdown.requested$)) });
}

/** A stock operator that takes a while to save each item, or each batch. */
export const saving = (saved: unknown[], ms = 5) =>
  concatMap((items) => timer(ms).pipe(map(() => saved.push(...[items].flat()))));

export const handedBack = (report) =>
  report.stages.flatMap((stage) => stage.abandonedItems).map(({ item }) => item);
