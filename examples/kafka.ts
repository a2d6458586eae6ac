// Posts each message of a Kafka topic to a URL, eight at a time, and commits only finished offsets.
//
//   node --import tsx examples/kafka.ts 127.0.0.1:9092 events http://127.0.0.1:8080/
import { Kafka, logLevel, type EachBatchPayload, type KafkaMessage } from 'kafkajs';
import { boundedMergeMap, formatReport, pull, type HandlerContext, type Shutdown } from 'rx-drain';
import { runService } from 'rx-drain/node';
import { Observable, ReplaySubject, exhaustMap, interval, takeUntil } from 'rxjs';
import { readArguments } from './support/arguments.js';
import { post } from './support/post.js';

const { values: flags, positionals } = readArguments(
  'examples/kafka.ts BROKER TOPIC TARGET_URL [--group NAME] [--session-ms N]',
  3,
  {
    group: { type: 'string', default: 'poster' },
    'session-ms': { type: 'string', default: '30000' },
  },
);
const [broker = '', topic = '', target = ''] = positionals;
const sessionTimeout = Number(flags['session-ms']);
const heartbeatInterval = sessionTimeout / 10;

const consumer = new Kafka({ brokers: [broker], logLevel: logLevel.WARN }).consumer({
  groupId: flags.group,
  sessionTimeout,
  heartbeatInterval,
  // `disconnect` waits for a fetch that is under way.
  maxWaitTimeInMs: 500,
});

/** How the broker says that the group is sharing out its partitions anew, or has done so. */
const REBALANCE = ['REBALANCE_IN_PROGRESS', 'ILLEGAL_GENERATION', 'UNKNOWN_MEMBER_ID'];

/** A batch has the messages of one partition, so one checkpoint is right for it. */
async function handleBatch(payload: EachBatchPayload, shutdown: Shutdown): Promise<void> {
  const { batch, heartbeat, resolveOffset, commitOffsetsIfNecessary, uncommittedOffsets } = payload;
  const interrupted$ = new ReplaySubject<void>(1);

  function deliver({ offset, value }: KafkaMessage, { signal }: HandlerContext): Promise<void> {
    return post(target, `${topic}-${batch.partition}-${offset}`, String(value), signal);
  }

  async function commit({ offset }: KafkaMessage): Promise<void> {
    resolveOffset(offset);
    try {
      await commitOffsetsIfNecessary(uncommittedOffsets());
    } catch (error) {
      if (!REBALANCE.includes((error as { type: string }).type)) throw error;
      // No fault: the partition's next owner repeats what was not committed.
      interrupted$.next();
    }
  }

  // Without a pause, KafkaJS would fetch the unread messages over and over during the stop.
  if (shutdown.requestedSignal.aborted) return void payload.pause();
  // A batch that was fetched before a rebalance does not start.
  await heartbeat();
  // KafkaJS sends no heartbeat during a batch. It sends one after it, and then mends what is wrong.
  const heartbeats = interval(heartbeatInterval)
    .pipe(exhaustMap(heartbeat))
    .subscribe({ error: () => interrupted$.next() });
  const pausing = shutdown.requested$.subscribe(() => payload.pause());

  await shutdown.spawn(`partition ${batch.partition}`, () =>
    pull(batch.messages).pipe(
      takeUntil(shutdown.requested$),
      takeUntil(interrupted$),
      boundedMergeMap(deliver, {
        concurrency: 8,
        timeoutMs: 30_000,
        retry: { attempts: 5 },
        onCheckpoint: commit,
        name: 'deliver',
      }),
    ),
  );
  heartbeats.unsubscribe();
  pausing.unsubscribe();
}

/** Fails if KafkaJS gives up. */
const crash$ = new Observable<never>((subscriber) =>
  consumer.on(consumer.events.CRASH, ({ payload }) => {
    if (!payload.restart) subscriber.error(payload.error);
  }),
);

async function start(shutdown: Shutdown): Promise<void> {
  shutdown.defer('kafka', () => consumer.disconnect());
  void shutdown.spawn('kafka', () => crash$.pipe(takeUntil(shutdown.requested$)));
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    autoCommit: false,
    // Otherwise a batch that was cut short would count as read to its end.
    eachBatchAutoResolve: false,
    eachBatch: (payload) => handleBatch(payload, shutdown),
  });
}

runService(start, { onReport: (report) => console.error(formatReport(report)) });
