// Posts each message of an SQS queue to a URL, and deletes it once that is done.
//
//   node --import tsx examples/sqs.ts http://127.0.0.1:5000/123456789012/events http://127.0.0.1:8080/
import { SQS, type Message } from '@aws-sdk/client-sqs';
import {
  boundedMergeMap,
  formatReport,
  pull,
  withAck,
  type HandlerContext,
  type Shutdown,
} from 'rx-drain';
import { runService } from 'rx-drain/node';
import { exhaustMap, interval, takeUntil } from 'rxjs';
import { readArguments } from './support/arguments.js';
import { post } from './support/post.js';

const { values: flags, positionals } = readArguments(
  'examples/sqs.ts QUEUE_URL TARGET_URL [--visibility-s N] [--grace-ms N]',
  2,
  {
    'visibility-s': { type: 'string', default: '30' },
    'grace-ms': { type: 'string', default: '5000' },
  },
);
const [QueueUrl = '', target = ''] = positionals;
const visibilitySeconds = Number(flags['visibility-s']);

// These options are for an emulator. On AWS, leave them out.
const sqs = new SQS({
  endpoint: new URL(QueueUrl).origin,
  region: 'us-east-1',
  credentials: { accessKeyId: 'emulator', secretAccessKey: 'emulator' },
  defaultsMode: 'standard',
});

/** The messages that were received and have no answer yet, each with its latest extension. */
const held = new Map<Message, Promise<unknown> | undefined>();

function hide({ ReceiptHandle }: Message, seconds: number): Promise<unknown> {
  return sqs.changeMessageVisibility({ QueueUrl, ReceiptHandle, VisibilityTimeout: seconds });
}

function extend(message: Message): Promise<unknown> {
  const extension = hide(message, visibilitySeconds).catch((error: unknown) =>
    console.error(`Message ${message.MessageId} may come twice: ${String(error)}`),
  );
  held.set(message, extension);
  return extension;
}

/** Waits for an extension that is on its way, since that would undo a release. */
async function stopExtending(message: Message): Promise<void> {
  const extension = held.get(message);
  held.delete(message);
  await extension;
}

async function release(message: Message, afterSeconds = 0): Promise<void> {
  await stopExtending(message);
  await hide(message, afterSeconds);
}

async function* receive(signal: AbortSignal): AsyncGenerator<Message> {
  while (!signal.aborted) {
    // It gets no signal: SQS may go on with an aborted poll, and hide a page that nobody reads.
    const { Messages: page = [] } = await sqs.receiveMessage({
      QueueUrl,
      MaxNumberOfMessages: 10,
      WaitTimeSeconds: 2,
      VisibilityTimeout: visibilitySeconds,
    });
    for (const message of page) held.set(message, undefined);
    try {
      while (page.length > 0) yield page.shift()!;
    } finally {
      await Promise.all(page.map((message) => release(message)));
    }
  }
}

function deliver({ MessageId, Body }: Message, { signal }: HandlerContext): Promise<void> {
  return post(target, MessageId!, Body!, signal);
}

async function ack(message: Message): Promise<void> {
  await stopExtending(message);
  await sqs.deleteMessage({ QueueUrl, ReceiptHandle: message.ReceiptHandle });
}

function nack(message: Message, reason: unknown, outcome: 'failed' | 'handedBack'): Promise<void> {
  if (outcome === 'handedBack') return release(message);
  console.error(`Message ${message.MessageId} failed: ${String(reason)}`);
  return release(message, visibilitySeconds);
}

function start(shutdown: Shutdown) {
  shutdown.defer('sqs', () => sqs.destroy());
  const extending = interval((visibilitySeconds * 1_000) / 3)
    .pipe(exhaustMap(() => Promise.all([...held.keys()].map(extend))))
    .subscribe();
  shutdown.defer('extensions', () => extending.unsubscribe());

  return pull(receive, { name: 'sqs' }).pipe(
    takeUntil(shutdown.requested$),
    withAck({ ack, nack, name: 'messages' }),
    boundedMergeMap(deliver, { concurrency: 8, timeoutMs: 60_000, name: 'deliver' }),
  );
}

runService(start, {
  graceMs: Number(flags['grace-ms']),
  // A stop waits half of this for a read, so it must be over twice `WaitTimeSeconds`.
  cleanupMs: 5_000,
  onReport: (report) => console.error(formatReport(report)),
});
