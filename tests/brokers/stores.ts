import { rmSync } from 'node:fs';
import { join } from 'node:path';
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

/** The stores that a command line has named, or all. */
export function storesOf(names: string[]) {
  return (names.length > 0 ? names : Object.keys(BACKENDS)).map((backend) => {
    if (backend in BACKENDS) return { backend, ...BACKENDS[backend] };
    throw new Error(`"${backend}" is none of ${Object.keys(BACKENDS)}.`);
  });
}
