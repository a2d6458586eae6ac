// The kit runs the function that runJob takes, and ends each run as its process would end.
import { bufferCount, concatMap, identity, interval, map, take, takeUntil } from 'rxjs';
import { WorkQueue, acknowledge, boundedConcatMap, pull, withAck, type Shutdown } from 'rx-drain';
import { expectShutdown, expectShutdownAsync, sweepShutdown } from 'rx-drain/testing';
import { sleep, slowly } from './helpers';

const gated = (shutdown: Shutdown) => pull([0, 1, 2, 3]).pipe(takeUntil(shutdown.requested$));

describe('the end of the process', () => {
  test('loses a write that its handler does not await, and names item 0 as an item', async () => {
    const sweep = sweepShutdown(
      ({ shutdown, probe }) =>
        pull([0]).pipe(
          takeUntil(shutdown.requested$),
          probe.entered(),
          boundedConcatMap((id) => void sleep(5).then(() => probe.finish(id))),
        ),
      { requireDrain: true },
    );
    await expect(sweep).rejects.toMatchObject({
      lost: [0],
      message: expect.stringMatching(/Lost: item 0 entered.*\n.*after the shutdown had ended/),
    });
  });

  test('finds such a write behind probe.finished() too', async () => {
    const save = async (id: number) => {
      await sleep(1);
      void sleep(5);
      return id;
    };
    const sweep = sweepShutdown(({ shutdown, probe }) =>
      gated(shutdown).pipe(probe.entered(), boundedConcatMap(save), probe.finished()),
    );
    await expect(sweep).rejects.toThrow(/Unfinished: a timeout of 5 ms.*\nThe handler of "save"/);
  });

  test("does not mind a handler's spare timer", async () => {
    const sweep = sweepShutdown(({ shutdown, probe }) =>
      gated(shutdown).pipe(
        probe.entered(),
        boundedConcatMap((id) => Promise.race([sleep(1).then(() => probe.finish(id)), sleep(50)])),
      ),
    );
    await expect(sweep).resolves.toBeUndefined();
  });

  test.each([false, true])(
    'two stages with takeUntil last are cut off (requireDrain: %s)',
    async (requireDrain) => {
      const sweep = sweepShutdown(
        ({ shutdown, probe }) =>
          pull('abcd').pipe(
            probe.entered(),
            boundedConcatMap(slowly(2)),
            boundedConcatMap(slowly(3)),
            probe.finished(),
            takeUntil(shutdown.requested$),
          ),
        { requireDrain },
      );
      await expect(sweep).rejects.toThrow(/Cut off.*\n.*takeUntil directly after the source/);
    },
  );

  test('a stage that is subscribed by hand, with no shutdown, is named', async () => {
    const sweep = sweepShutdown(({ probe }) => {
      const stage = boundedConcatMap(slowly(2), { name: 'save' });
      pull('ab').pipe(probe.entered(), stage, probe.finished()).subscribe();
    });
    await expect(sweep).rejects.toThrow('"save" had not joined the shutdown');
  });

  test('a function that waits for the report is not waited for', async () => {
    const program = async ({ shutdown, probe }) => {
      const stage = boundedConcatMap(slowly(2));
      shutdown.spawn('save', () => gated(shutdown).pipe(probe.entered(), stage, probe.finished()));
      expect((await shutdown.done).ok).toBe(true);
    };
    await expect(sweepShutdown(program, { requireDrain: true })).resolves.toBeUndefined();
  });

  test('one that only listens for the report is', async () => {
    const sweep = sweepShutdown(async ({ shutdown, probe }) => {
      void shutdown.done.then(() => {});
      probe.enter('a');
      await sleep(2);
      await sleep(2);
      probe.finish('a');
    });
    await expect(sweep).resolves.toBeUndefined();
  });
});

describe('a program with no probe', () => {
  const job = (stage) => async (shutdown: Shutdown) => {
    await sleep(1);
    return gated(shutdown).pipe(stage);
  };

  test('passes if it is sound', async () => {
    const sweep = sweepShutdown(job(boundedConcatMap(slowly(2))), {
      force: true,
      requireDrain: true,
    });
    await expect(sweep).resolves.toBeUndefined();
  });

  test.each([
    ['does not await', job(boundedConcatMap(() => void sleep(2))), /Unfinished/],
    [
      'leaves items in a stock operator',
      job((ids$) => ids$.pipe(boundedConcatMap(slowly(1)), concatMap(slowly(30)))),
      /Lost: The place is after/,
    ],
    [
      'has its gate last',
      (shutdown) => pull('ab').pipe(boundedConcatMap(slowly(2)), takeUntil(shutdown.requested$)),
      /Cut off/,
    ],
    [
      'consumes a queue by hand',
      () => {
        const queue = new WorkQueue({ name: 'mail' });
        queue.offer('a');
        queue.consume(slowly(2)).subscribe();
      },
      /"mail" had not joined/,
    ],
  ])('fails if it %s', async (_, main, message) => {
    await expect(sweepShutdown(main, { graceMs: 50 })).rejects.toThrow(message);
  });

  test('is played by the marbles too', async () => {
    const main = job(boundedConcatMap(slowly(2), { capacity: 1 }));
    await expectShutdownAsync(main, { stop: '--r', output: '---0-(1|)', report: { ok: true } });
    expectShutdown(() => [interval(2).pipe(take(1)), interval(1).pipe(take(1), bufferCount(1))], {
      values: { x: [0] },
      output: '-x(0|)',
    });
  });
});

describe('withAck', () => {
  const saving =
    (between) =>
    ({ shutdown, probe }) =>
      gated(shutdown).pipe(
        probe.entered(),
        withAck({ ack() {}, nack() {} }),
        between,
        boundedConcatMap(slowly(2)),
        probe.finished(),
      );

  test('is watched with no probe.message', async () => {
    await sweepShutdown(saving(identity), { graceMs: 3, force: true });
    await expect(sweepShutdown(saving(acknowledge()))).rejects.toThrow(
      /Acknowledged early.*\n.*acknowledged at 0 ms, and finished at 2 ms/,
    );
  });

  test('may have an ack that is itself the end of the work', async () => {
    const sweep = sweepShutdown(({ shutdown, probe }) =>
      gated(shutdown).pipe(
        probe.entered(),
        withAck({ ack: (id) => sleep(3).then(() => probe.finish(id)), nack() {} }),
        boundedConcatMap(slowly(2)),
      ),
    );
    await expect(sweep).resolves.toBeUndefined();
  });

  test('may acknowledge a dead letter, and is cut short without a false alarm', async () => {
    const sweep = sweepShutdown(
      ({ shutdown, probe }) =>
        gated(shutdown).pipe(
          map(probe.message),
          withAck({ ack: ({ ack }) => ack(), nack: ({ nack }, _) => nack() }),
          boundedConcatMap(
            async ({ id }) => {
              await sleep(2);
              if (id === 1) throw new Error('poison');
              probe.finish(id);
            },
            { deadLetter() {} },
          ),
        ),
      { graceMs: 3, force: true },
    );
    await expect(sweep).resolves.toBeUndefined();
  });
});
