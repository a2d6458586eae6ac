// CPU-bound work on a pool of threads. The event loop stays free to hear Ctrl+C, and at the deadline
// the handler's signal ends the thread in the middle of its loop.
//
//   node --import tsx examples/piscina/main.ts 1e6,2e6,1e12,3e6
import { join } from 'node:path';
import { Piscina } from 'piscina';
import { boundedMergeMap, pull, type HandlerContext, type Shutdown } from 'rx-drain';
import { runJob } from 'rx-drain/node';
import { takeUntil, tap } from 'rxjs';
import { readArguments } from '../support/arguments.js';

const THREADS = 2;
const [list = ''] = readArguments('examples/piscina/main.ts LIMIT,LIMIT,...', 1, {}).positionals;

const pool = new Piscina<number, number>({
  filename: join(__dirname, 'count-primes.mjs'),
  minThreads: THREADS,
  maxThreads: THREADS,
  execArgv: [],
});

async function countPrimes(text: string, { signal }: HandlerContext) {
  const limit = Number(text);
  if (!Number.isSafeInteger(limit)) throw new Error(`${JSON.stringify(text)} is no whole number.`);
  return `${await pool.run(limit, { signal })} primes below ${limit}`;
}

function main(shutdown: Shutdown) {
  shutdown.defer('pool', () => pool.close().then(() => console.log('pool closed')));
  return pull(list.split(',')).pipe(
    takeUntil(shutdown.requested$),
    // As many at once as there are threads, so that nothing waits unseen in the pool's own queue.
    boundedMergeMap(countPrimes, {
      concurrency: THREADS,
      name: 'count',
      onAbandon: (items) => items.forEach(({ item, state }) => console.log(`${item}: ${state}`)),
    }),
    tap(console.log),
  );
}

runJob(main, { graceMs: 1_000, cleanupMs: 4_000 });
