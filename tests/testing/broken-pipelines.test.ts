import {
  Subject,
  bufferCount,
  concatMap,
  interval,
  map,
  merge,
  mergeMap,
  retry,
  take,
  takeUntil,
  tap,
  timer,
} from 'rxjs';
import { WorkQueue, boundedBatchMap, boundedConcatMap, pull } from 'rx-drain';
import { SweepError, sweepShutdown } from 'rx-drain/testing';
import { runsOf, sleep, slowly } from './helpers';

/** Each takes whether to make its mistake, so that the repair is shown to pass. */
const pipelines = {
  takeUntilLast:
    (isBroken) =>
    ({ shutdown, probe }) => {
      const gate = takeUntil<string>(shutdown.requested$);
      return pull('abcde').pipe(
        isBroken ? tap() : gate,
        probe.entered(),
        boundedConcatMap(slowly(4), { capacity: 2, shutdown }),
        probe.finished(),
        isBroken ? gate : tap(),
      );
    },

  earlyAcknowledgement:
    (isBroken) =>
    ({ shutdown, probe }) => {
      const queue = new WorkQueue({ capacity: 8, shutdown });
      const handle = async (order) => {
        if (isBroken) probe.enter(order);
        await sleep(2);
        if (queue.offer(order) === 'accepted' && !isBroken) probe.enter(order);
      };
      interval(5)
        .pipe(take(3), takeUntil(shutdown.requested$))
        .subscribe((index) => handle(`order-${index}`));
      return queue.consume(slowly(1)).pipe(probe.finished());
    },

  queueClosedFirst:
    (isBroken) =>
    ({ shutdown, probe }) => {
      const queue = new WorkQueue({ capacity: 1, shutdown });
      const sender = queue.producer('import');
      if (isBroken) shutdown.requested$.subscribe(() => queue.close());
      shutdown.spawn('import', async () => {
        try {
          for (const row of 'abcd') {
            if (shutdown.requestedSignal.aborted) break;
            probe.enter(row);
            await sender.put(row);
          }
        } finally {
          sender.release();
        }
      });
      return queue.consume(slowly(3)).pipe(probe.finished());
    },

  leakedHandle:
    (isBroken) =>
    ({ shutdown, probe }) => {
      const queue = new WorkQueue({ capacity: 4, name: 'mail', shutdown });
      const sender = queue.producer('digest');
      shutdown.spawn('digest', async () => {
        for (const mail of 'abc') {
          await sleep(2);
          if (shutdown.requestedSignal.aborted && isBroken) return;
          probe.enter(mail);
          await sender.put(mail);
        }
        sender.release();
      });
      return queue.consume(slowly(1)).pipe(probe.finished());
    },

  partialBatch:
    (isBroken) =>
    ({ shutdown, probe }) => {
      const rows$ = interval(2).pipe(take(5));
      const gate = takeUntil(shutdown.requested$);
      const options = { capacity: 4, shutdown };
      const written$ = isBroken
        ? rows$.pipe(probe.entered(), bufferCount(3), gate, boundedConcatMap(slowly(1), options))
        : rows$.pipe(gate, probe.entered(), boundedBatchMap(slowly(1), { ...options, size: 3 }));
      return written$.pipe(probe.finished());
    },

  leakedInterval:
    (isBroken) =>
    ({ shutdown, probe }) => {
      const heartbeat = setInterval(() => {}, 25);
      if (!isBroken) shutdown.defer('heartbeat', () => clearInterval(heartbeat));
      return pull('abc').pipe(
        takeUntil(shutdown.requested$),
        probe.entered(),
        boundedConcatMap(slowly(4), { capacity: 2, shutdown }),
        probe.finished(),
      );
    },
};

async function failureOf(build, options = {}): Promise<SweepError> {
  const error = await sweepShutdown(build, { graceMs: 50, ...options }).catch((error) => error);
  expect(error).toBeInstanceOf(SweepError);
  return error;
}

describe.each(Object.entries(pipelines))('%s', (_, pipeline) => {
  test('passes once it is repaired', async () => {
    const runs = await runsOf(pipeline(false), { graceMs: 50, requireDrain: true });
    expect(runs).toBeGreaterThan(5);
  });

  test('fails alike when its one run is replayed', async () => {
    const { replay, message } = await failureOf(pipeline(true));
    const build = jest.fn(pipeline(true));

    expect((await failureOf(build, { replay })).message).toBe(message);
    expect(build).toHaveBeenCalledTimes(1);
  });
});

test('takeUntil placed last', async () => {
  expect((await failureOf(pipelines.takeUntilLast(true))).message).toMatchInlineSnapshot(`
   "A shutdown fails if it is requested at the end of millisecond 0.

   Cut off: the stop abandoned items 'b', 'c', 'a', with time left to finish.
   "stage" was unsubscribed, as by a later takeUntil or a break, and could not drain. Put takeUntil directly after the source instead.

     stop         r
     entered      (abc)
     finished     -
     handed back  (bc)a
     pipeline     |

   Shutdown drained in 4 ms: NOT OK
     items: 3 accepted, 0 completed, 3 abandoned
     unnamed stage: 3 accepted, 0 completed, 3 abandoned
       handed back: 1 undelivered, 2 queued
     phases: consumers 4 ms

   To repeat this run alone, add the option replay: { atMs: 0 }"
  `);
});

test('acknowledging before enqueuing', async () => {
  const error = await failureOf(pipelines.earlyAcknowledgement(true));
  expect(error).toMatchObject({ code: 'SWEEP_FAILED', lost: ['order-0'], doubled: [] });
  expect(error.message).toMatchInlineSnapshot(`
   "A shutdown fails if it is requested at the end of millisecond 5.

   Lost: item 'order-0' entered, but neither finished nor came back.
   "queue" had closed, and refused it. Confirm an item only once it is accepted. To send during a drain, hold a queue.producer(name) handle, and close only with { afterProducers: true }.

     stop         -----r
     entered      -----a
     finished     -
     handed back  -
     pipeline     -----|

     a = 'order-0'

   Shutdown drained in 0 ms: ok
     items: 0 accepted, 0 completed
     stage queue: 0 accepted, 0 completed

   To repeat this run alone, add the option replay: { atMs: 5 }"
  `);
});

test('a queue closed before its producers', async () => {
  const { lost, message } = await failureOf(pipelines.queueClosedFirst(true));
  expect(lost).toEqual(['c']);
  expect(message).toContain('task import failed: QueueClosedError');
});

test('a leaked producer handle', async () => {
  const { message } = await failureOf(pipelines.leakedHandle(true));
  expect(message).toContain("the producer handle 'mail/digest' was never released");
});

test('a partial batch that is never flushed', async () => {
  const { lost, replay, message } = await failureOf(pipelines.partialBatch(true));
  expect({ lost, replay }).toEqual({ lost: [0], replay: { atMs: 2 } });
  expect(message).toContain('A stock operator before the gate');
});

test('a leaked interval', async () => {
  const { message } = await failureOf(pipelines.leakedInterval(true));
  expect(message).toContain('an interval or RxJS timer of 25 ms (set at 0 ms) outlived');
});

test('a retry that does finished work again', async () => {
  const { doubled, message } = await failureOf(({ shutdown, probe }) => {
    const charge = (order) =>
      timer(2).pipe(
        tap(() => probe.finish(order)),
        map((_) => shutdown.requestedSignal.throwIfAborted()),
        retry(1),
      );
    return pull('ab').pipe(
      takeUntil(shutdown.requested$),
      probe.entered(),
      boundedConcatMap(charge, { capacity: 1, shutdown }),
    );
  });
  expect(doubled).toEqual(['a', 'b']);
  expect(message).toContain("Doubled: items 'a', 'b' finished more than once.");
});

test('a stock concatMap that works on past the deadline', async () => {
  const { message } = await failureOf(
    ({ shutdown, probe }) =>
      interval(1).pipe(
        take(5),
        takeUntil(shutdown.requested$),
        probe.entered(),
        concatMap(slowly(4)),
        probe.finished(),
      ),
    { graceMs: 8 },
  );
  expect(message).toContain('Late: the pipeline had not ended by its deadline at 11 ms');
});

test('a pipeline that never ends', async () => {
  const { message } = await failureOf(({ probe }) => new Subject().pipe(probe.entered()));
  expect(message).toContain('Late: the pipeline had not ended');
});

test('a side subscription that nothing ends', async () => {
  const { message } = await failureOf(({ probe }) => {
    new Subject().pipe(probe.entered()).subscribe();
  });
  expect(message).toContain('1 subscription(s) through a probe outlived the shutdown');
});

test('an error that nobody handles', async () => {
  const { message } = await failureOf(({ shutdown, probe }) => {
    pull('ab')
      .pipe(
        takeUntil(shutdown.requested$),
        probe.entered(),
        boundedConcatMap(slowly(40), { capacity: 1, shutdown }),
        probe.finished(),
      )
      .subscribe();
  });
  expect(message).toContain('Unhandled: DrainTimeoutError');
});

test('a loss that only a forced stop shows', async () => {
  const build = ({ shutdown, probe }) =>
    pull('ab').pipe(
      takeUntil(shutdown.requested$),
      probe.entered(),
      boundedConcatMap(slowly(2), { capacity: 2, shutdown }),
      mergeMap(slowly(1)),
      probe.finished(),
    );
  await sweepShutdown(build);
  const { replay, message } = await failureOf(build, { force: true });

  expect(replay.forceAfterMs).toBeDefined();
  expect(message).toMatch(/stop +r-*f/);
});

test('a loss between two timers of one millisecond', async () => {
  const { replay } = await failureOf(({ shutdown, probe }) => {
    const queue = new WorkQueue({ capacity: 1, shutdown });
    const ack$ = timer(5).pipe(tap(() => probe.enter('a')));
    const send$ = timer(5).pipe(tap(() => queue.offer('a')));
    merge(ack$, send$).pipe(takeUntil(shutdown.requested$)).subscribe();
    return queue.consume(probe.finish);
  });
  expect(replay).toEqual({ atMs: 5, step: 1 });
});

test('a loss between two awaits, with no timer at all', async () => {
  const { replay, lost } = await failureOf(async ({ shutdown, probe }) => {
    const queue = new WorkQueue({ capacity: 1, shutdown });
    queue.consume(probe.finish).subscribe();
    await Promise.resolve();
    if (shutdown.requestedSignal.aborted) return;
    probe.enter('a');
    await Promise.resolve();
    queue.offer('a');
  });
  expect({ replay, lost }).toEqual({ replay: { atMs: 0, step: 2 }, lost: ['a'] });
});
