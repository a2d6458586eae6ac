// A fast producer, a queue of 8 and a slow consumer. Ctrl+C, or a few seconds, drains it.
//
//   npm start                   every accepted item is finished: exit code 0
//   npm start -- --too-slow     the deadline passes, and the rest is handed back: exit code 1
import { setTimeout as sleep } from 'node:timers/promises';
import { boundedConcatMap, formatReport, pull, type Abandoned, type Shutdown } from 'rx-drain';
import { runService } from 'rx-drain/node';
import { takeUntil, timer } from 'rxjs';
import { readArguments } from './support/arguments.js';
import { printAboveProgress, showProgress } from './support/progress.js';

const CAPACITY = 8;
const { values } = readArguments('npm start -- [--too-slow]', 0, {
  'too-slow': { type: 'boolean' },
});
const saveMs = values['too-slow'] ? 700 : 100;

// After Ctrl+C, the shell that npm runs this in may hide the code behind its own 130.
process.on('exit', (code) => console.log(`Exit code ${code}`));

/** Endless, and as fast as it is asked. */
function* orders() {
  for (let id = 1; ; id++) yield id;
}

function onAbandon(items: Abandoned<number>[]) {
  printAboveProgress(
    `Handed back: ${items.map(({ item, state }) => `#${item} ${state}`).join(', ')}`,
  );
}

function start(shutdown: Shutdown) {
  console.log('Saving orders. Press Ctrl+C to drain, or wait 4 seconds.');
  timer(4_000).subscribe(() => shutdown.request('4 seconds passed'));
  showProgress(shutdown, ({ accepted, completed, queued }) => {
    const bar = '#'.repeat(queued).padEnd(CAPACITY, '.');
    return `queue [${bar}]  accepted ${accepted}  completed ${completed}`;
  });

  return pull(orders).pipe(
    takeUntil(shutdown.requested$),
    boundedConcatMap((order, { signal }) => sleep(saveMs, order, { signal }), {
      capacity: CAPACITY,
      name: 'save',
      onAbandon,
    }),
  );
}

runService(start, { graceMs: 2_000, onReport: (report) => console.log(formatReport(report)) });
