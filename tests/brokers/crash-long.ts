// Usage: npm run test:crash -- [sqlite] [postgres] [rabbitmq] [bullmq] [--kills N] [--seed N]
// With --parts, the workers split, fan out and batch each item, and some of their writes fail.
import { parseArgs } from 'node:util';
import { crashRun } from '../durable/crash';
import { storesOf } from './stores';

async function main() {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      kills: { type: 'string', default: '1000' },
      parts: { type: 'boolean' },
      seed: { type: 'string', default: '20250' },
    },
  });
  const [kills, seed] = [values.kills, values.seed].map(Number);
  if (![kills, seed].every((number) => Number.isInteger(number) && number > 0)) {
    throw new Error('--kills and --seed take whole numbers above 0.');
  }
  for (const { backend, kind, start } of storesOf(positionals)) {
    const { url, stop, restart: restartBroker } = await start();
    const restarts = restartBroker ? 3 : 0;
    const run = { target: { kind, address: url }, name: `crash-${Date.now()}`, restartBroker };
    const figures = await crashRun({
      ...run,
      kills,
      seed,
      restarts,
      inParts: values.parts,
    }).finally(stop);
    console.log(backend, JSON.stringify({ kills, restarts, seed, ...figures }));
    if (figures.lost + figures.outOfOrder + figures.deadLetters > 0) process.exitCode = 1;
  }
}

main();
