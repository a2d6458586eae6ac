// Usage: npm run test:crash -- [sqlite] [postgres] [rabbitmq] [bullmq] [--kills N] [--seed N]
// With --parts, the workers split, fan out and batch each item, and some of their writes fail.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { crashRun } from '../durable/crash';
import { newFolder } from '../durable/helpers';
import { startPostgres } from '../postgres/servers';
import { startRabbit, startRedis } from './servers';

function startFile() {
  const folder = newFolder();
  return { url: join(folder, 'queue.db'), stop: () => rmSync(folder, { recursive: true }) };
}

const BACKENDS = {
  sqlite: { kind: 'libsql', start: startFile },
  postgres: { kind: 'postgres', start: startPostgres },
  rabbitmq: { kind: 'rabbitmq', start: startRabbit },
  bullmq: { kind: 'bullmq', start: startRedis },
};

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
  for (const backend of positionals.length > 0 ? positionals : Object.keys(BACKENDS)) {
    if (!(backend in BACKENDS))
      throw new Error(`"${backend}" is none of ${Object.keys(BACKENDS)}.`);
    const { kind, start } = BACKENDS[backend];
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
