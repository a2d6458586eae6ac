// Posts each message of a Redis stream to a URL, eight at a time, and commits only finished offsets.
//
//   node --import tsx examples/redis-stream/consumer.ts redis://127.0.0.1:6379 http://127.0.0.1:8080/
import { Redis } from 'ioredis';
import { boundedMergeMap, formatReport, pull, type HandlerContext, type Shutdown } from 'rx-drain';
import { runService } from 'rx-drain/node';
import { takeUntil } from 'rxjs';
import { readArguments } from '../support/arguments.js';

/** An entry of the stream, whose id is its offset. Its fields are names and values, in turn. */
interface Message {
  id: string;
  fields: string[];
}

/** The fault is in the message, so another attempt would not help. */
class Poison extends Error {}

const { values: flags, positionals } = readArguments(
  'examples/redis-stream/consumer.ts REDIS_URL TARGET_URL [--stream NAME] [--grace-ms N]',
  2,
  {
    stream: { type: 'string', default: 'events' },
    'grace-ms': { type: 'string', default: '8000' },
  },
);
const [redisUrl = '', target = ''] = positionals;
const { stream } = flags;

const connect = () => new Redis(redisUrl).on('error', (error) => console.error(`Redis: ${error}`));
const redis = connect();

/** Reading removes nothing, so what is read and not finished needs no putting back. */
async function* readMessages(signal: AbortSignal): AsyncGenerator<Message> {
  // A blocked read would hold up the commits, so it has a connection of its own.
  const reader = connect();
  signal.addEventListener('abort', () => reader.disconnect());
  let after = (await reader.get(`${stream}:offset`)) ?? '0-0';
  console.log(`Reading after ${after}`);
  while (true) {
    const reply = await reader.xread('COUNT', 100, 'BLOCK', 5_000, 'STREAMS', stream, after);
    for (const [id, fields] of reply?.[0]?.[1] ?? []) {
      yield { id, fields };
      after = id;
    }
  }
}

async function deliver({ id, fields }: Message, { signal }: HandlerContext): Promise<void> {
  const response = await fetch(target, {
    method: 'POST',
    // A message may come again after a restart. This lets the target tell.
    headers: { 'content-type': 'application/json', 'idempotency-key': id },
    body: fields.find((_, index) => index % 2 === 1 && fields[index - 1] === 'json'),
    signal,
  });
  await response.body?.cancel();
  if (response.status === 400) throw new Poison('The target refused it.');
  if (!response.ok) throw new Error(`The target answered ${response.status}.`);
}

async function setAside({ id, fields }: Message, error: unknown): Promise<void> {
  // An outage must not set the whole stream aside. This stops the service before the message.
  if (!(error instanceof Poison)) throw error;
  await redis.xadd(`${stream}:dead`, '*', 'id', id, 'error', error.message, ...fields);
  console.log(`Set aside ${id}: ${error.message}`);
}

async function commit({ id }: Message): Promise<void> {
  await redis.set(`${stream}:offset`, id);
  console.log(`Committed ${id}`);
}

function start(shutdown: Shutdown) {
  shutdown.defer('redis', () => redis.disconnect());
  return pull(readMessages, { name: 'stream' }).pipe(
    takeUntil(shutdown.requested$),
    boundedMergeMap(deliver, {
      concurrency: 8,
      timeoutMs: 30_000,
      retry: { attempts: 5, when: (error) => !(error instanceof Poison) },
      deadLetter: setAside,
      onCheckpoint: commit,
      name: 'deliver',
    }),
  );
}

runService(start, {
  graceMs: Number(flags['grace-ms']),
  onReport: (report) => console.error(formatReport(report)),
});
