import type { Counts, Shutdown } from 'rx-drain';
import { distinctUntilChanged, interval, map, merge, takeUntil } from 'rxjs';

const { stderr } = process;

/** Makes room for other output. The line comes back when it next changes. */
export function eraseProgress() {
  if (stderr.isTTY) stderr.write('\r\x1b[K');
}

export function printAboveProgress(message: string) {
  eraseProgress();
  console.error(message);
}

/** Shows a live line on stderr until the shutdown ends; where that is no terminal, a line a second. */
export function showProgress(shutdown: Shutdown, describe: (totals: Counts) => string) {
  const line = () => {
    const { state, totals, timeLeftMs } = shutdown.snapshot();
    const left = timeLeftMs === null ? '' : `  ${(timeLeftMs / 1_000).toFixed(1)} s left`;
    return `${state.padEnd(8)}  ${describe(totals)}${left}`;
  };
  merge(interval(stderr.isTTY ? 100 : 1_000), shutdown.requested$)
    .pipe(map(line), distinctUntilChanged(), takeUntil(shutdown.report$))
    .subscribe({
      next(text) {
        eraseProgress();
        stderr.write(stderr.isTTY ? text.slice(0, (stderr.columns || 80) - 1) : `${text}\n`);
      },
      complete: eraseProgress,
    });
}
