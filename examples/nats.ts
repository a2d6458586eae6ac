// Posts each message of a NATS JetStream consumer to a URL, and acknowledges it once that is done.
//
//   node --import tsx examples/nats.ts nats://127.0.0.1:4222 EVENTS poster http://127.0.0.1:8080/
import { jetstream, type Consumer, type JsMsg } from '@nats-io/jetstream';
import { connect, millis } from '@nats-io/transport-node';
import {
  boundedMergeMap,
  formatReport,
  pull,
  withAck,
  type HandlerContext,
  type Shutdown,
} from 'rx-drain';
import { runService } from 'rx-drain/node';
import { takeUntil } from 'rxjs';
import { readArguments } from './support/arguments.js';
import { post } from './support/post.js';

const { values: flags, positionals } = readArguments(
  'examples/nats.ts NATS_URL STREAM CONSUMER TARGET_URL [--grace-ms N]',
  4,
  { 'grace-ms': { type: 'string', default: '7000' } },
);
const [servers = '', stream = '', consumerName = '', target = ''] = positionals;

/** The messages that were received and have no answer yet. */
const held = new Set<JsMsg>();

/** Asks for one message at a time, so that none waits unseen in the client's own buffer. */
async function* receive(consumer: Consumer, signal: AbortSignal): AsyncGenerator<JsMsg> {
  while (!signal.aborted) {
    const message = await consumer.next({ expires: 1_000 });
    if (!message) continue;
    held.add(message);
    yield message;
  }
}

function deliver(message: JsMsg, { signal }: HandlerContext): Promise<void> {
  return post(target, String(message.seq), message.string(), signal);
}

async function ack(message: JsMsg): Promise<void> {
  held.delete(message);
  await message.ackAck();
}

function nack(message: JsMsg, reason: unknown, outcome: 'failed' | 'handedBack'): void {
  held.delete(message);
  if (outcome === 'handedBack') return message.nak();
  console.error(`Message ${message.seq} failed: ${String(reason)}`);
  message.nak(1_000 * message.info.deliveryCount);
}

async function start(shutdown: Shutdown) {
  const connection = await connect({ servers });
  // A `nak` is only buffered. This sends it before the connection closes.
  shutdown.defer('nats', () => connection.drain());
  const consumer = await jetstream(connection).consumers.get(stream, consumerName);

  // The server gives a message to someone else if it hears nothing of it for `ack_wait`.
  const { config } = await consumer.info();
  const extend = () => held.forEach((message) => message.working());
  const extending = setInterval(extend, millis(config.ack_wait!) / 3);
  shutdown.defer('extensions', () => clearInterval(extending));

  return pull((signal) => receive(consumer, signal), { name: 'nats' }).pipe(
    takeUntil(shutdown.requested$),
    withAck({ ack, nack, name: 'messages' }),
    boundedMergeMap(deliver, { concurrency: 8, timeoutMs: 60_000, name: 'deliver' }),
  );
}

runService(start, {
  graceMs: Number(flags['grace-ms']),
  // A stop waits half of this for a read, so it must be over twice `expires`.
  cleanupMs: 3_000,
  onReport: (report) => console.error(formatReport(report)),
});
