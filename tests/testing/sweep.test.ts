import { once } from 'node:events';
import { Readable } from 'node:stream';
import { setTimeout as delay } from 'node:timers/promises';
import { NEVER, concatMap, filter, interval, map, range, take, takeUntil } from 'rxjs';
import {
  WorkQueue,
  boundedBatchMap,
  boundedBuffer,
  boundedConcatMap,
  drainTimeout,
  pull,
  type Shutdown,
} from 'rx-drain';
import { sweepShutdown } from 'rx-drain/testing';
import { globalTimers, runsOf, sleep, slowly } from './helpers';

const through =
  (source$, handler, options = {}) =>
  ({ shutdown, probe }) =>
    source$.pipe(
      takeUntil(shutdown.requested$),
      probe.entered(),
      boundedConcatMap(handler, { capacity: 2, shutdown, ...options }),
      probe.finished(),
    );

function* forever() {
  for (let id = 0; ; id++) yield id;
}

const realTimers = globalTimers();
afterEach(() => globalTimers().forEach((each, index) => expect(each).toBe(realTimers[index])));

describe('moments', () => {
  async function stopsOf(options) {
    const stops = [];
    await sweepShutdown(({ shutdown, probe }) => {
      const log = [];
      stops.push(log);
      shutdown.requested$.subscribe(() => log.push(`r${Date.now()}`));
      shutdown.forced$.subscribe(() => log.push(`f${Date.now()}`));
      const save = async (item) => {
        await new Promise((resolve) => setTimeout(() => resolve(log.push('timer')), 10));
        log.push('done');
        return item;
      };
      return through(pull('a'), save)({ shutdown, probe });
    }, options);
    return stops.slice(1).map((log) => log.join(' '));
  }

  test('the stop comes before, at and after each', async () => {
    expect(await stopsOf({})).toEqual([
      'r0 timer done',
      'r10 timer done',
      'timer r10 done',
      'timer done r10',
    ]);
  });

  test('force adds a forced stop at each, and one halfway through each drain', async () => {
    expect(await stopsOf({ force: true })).toEqual(
      expect.arrayContaining(['r0 f0 timer done', 'r0 f5 timer done', 'timer r10 f10 done']),
    );
  });

  test('the number of runs follows events, not milliseconds', async () => {
    const sweep = (ms) => runsOf(through(pull('abcde'), slowly(ms)), { graceMs: 9 * ms });
    expect(await sweep(86_400_000)).toEqual(await sweep(1));
  });
});

describe('an endless source', () => {
  const endless = through(pull(forever), slowly(10));

  test('is refused without a horizon', async () => {
    await expect(sweepShutdown(endless)).rejects.toMatchObject({
      code: 'ENDLESS',
      message: expect.stringMatching(/10000 events.*a timeout of 10 ms.*Set horizonMs/),
    });
  });

  test('is stopped at every moment up to the horizon', async () => {
    expect(await runsOf(endless, { horizonMs: 50 })).toBe(1 + 5 * 3);
  });

  test('is refused with a horizon that is too far', async () => {
    await expect(sweepShutdown(endless, { horizonMs: 1e9 })).rejects.toThrow('Lower horizonMs');
  });

  test.each([
    ['synchronously', (item) => [item]],
    ['through promises', async (item) => item],
  ])('is refused if it runs %s, in no time', async (_, handler) => {
    const sweep = sweepShutdown(through(pull(forever), handler), { horizonMs: 5 });
    await expect(sweep).rejects.toThrow('No time passes');
  });
});

describe('requireDrain', () => {
  const tooSlow = through(pull('abcd'), slowly(10));
  const limits = { graceMs: 25, cleanupMs: 4, requireDrain: false };

  test('if it is false, items may be left in the report', async () => {
    await expect(sweepShutdown(tooSlow, { ...limits, cleanupMs: 8 })).resolves.toBeUndefined();
  });

  test('with it, the first such run fails, and has the error as its cause', async () => {
    await expect(sweepShutdown(tooSlow, { ...limits, requireDrain: true })).rejects.toMatchObject({
      message: expect.stringContaining("Not drained: item 'c' came back unfinished."),
      replay: { atMs: 0 },
      cause: { code: 'DRAIN_TIMEOUT' },
    });
  });

  test('it wants a report that is ok', async () => {
    const build = (context) => {
      context.shutdown.defer('pool', () => Promise.reject(new Error('busy')));
      return tooSlow(context);
    };
    await expect(sweepShutdown(build, { requireDrain: true })).rejects.toThrow(
      /the report is not ok[^]*resource pool failed/,
    );
  });

  test('it does not apply to forced runs', async () => {
    await expect(
      sweepShutdown(tooSlow, { requireDrain: true, force: true }),
    ).resolves.toBeUndefined();
  });
});

describe('probes', () => {
  const limits = { graceMs: 5, cleanupMs: 20, force: true, requireDrain: false };

  test('id functions follow items through stages that change them', async () => {
    const build = ({ shutdown, probe }) =>
      pull([1, 2, 3, 4, 5].map((id) => ({ order: { id } }))).pipe(
        takeUntil(shutdown.requested$),
        probe.entered(({ order }) => order.id),
        boundedConcatMap(({ order }) => slowly(1)({ of: order.id }), { capacity: 1, shutdown }),
        boundedBatchMap(slowly(6), { capacity: 2, size: 2, shutdown }),
        probe.finished((receipts) => receipts.map((receipt) => receipt.of)),
      );
    // The second stage hands back single receipts, which neither probe's function reads.
    await expect(sweepShutdown(build, limits)).rejects.toThrow(/gave up { of: 1 }.*set idOf/);
    await sweepShutdown(build, { ...limits, idOf: (receipt: { of: number }) => receipt.of });
  });

  test.each([
    ['nothing', () => undefined],
    ['a receipt', (order) => ({ saved: order })],
    ['rows', () => [{}, {}]],
    ['no rows', () => []],
  ])('results are counted if a promise gives %s', async (_, resultOf) => {
    const save = (order) => sleep(4).then(() => resultOf(order));
    await expect(sweepShutdown(through(pull('abcde'), save), limits)).resolves.toBeUndefined();
  });

  test('a counted result may come from an item that is then interrupted', async () => {
    const save = () =>
      interval(4).pipe(
        take(2),
        filter((tick) => tick === 0),
      );
    await expect(sweepShutdown(through(pull('abc'), save), limits)).resolves.toBeUndefined();
  });

  test('counting finds a result too few, and one too many', async () => {
    const giving = (results) => through(pull('abc'), (item) => (item === 'c' ? results : ['ok']));
    await expect(sweepShutdown(giving([]))).rejects.toThrow(/Lost: item 'c'[^]*were counted/);
    await expect(sweepShutdown(giving(['ok', 'ok']))).rejects.toThrow(
      "Unknown: item 'ok' finished",
    );
  });

  test('among results that are items, one that is not is unknown', async () => {
    const sweep = sweepShutdown(through(pull('ab'), async (item) => (item === 'a' ? item : null)));
    await expect(sweep).rejects.toThrow(
      /Lost: item 'b'[^]*Unknown: item null finished, but never entered/,
    );
  });

  test('a handler that emits nothing is pointed to the plain call', async () => {
    const sweep = sweepShutdown(through(pull('a'), () => {}));
    await expect(sweep).rejects.toThrow(/emits nothing, call probe.finish\(id\)/);
  });

  test('an operator that is called with an item points to the plain calls', async () => {
    const sweep = sweepShutdown(({ probe }) => void probe.entered('a' as never));
    await expect(sweep).rejects.toThrow('the plain calls are probe.enter and probe.finish');
  });

  test('a producer that is merely too slow is no leak', async () => {
    const sweep = sweepShutdown(({ shutdown, probe }) => {
      const queue = new WorkQueue({ capacity: 1, shutdown });
      const sender = queue.producer('slow');
      void sleep(10).then(() => {
        if (sender.offer('a') === 'accepted') probe.enter('a');
        sender.release();
      });
      return queue.consume(probe.finish);
    }, limits);
    await expect(sweep).resolves.toBeUndefined();
  });

  test('nor is a feed that waits for an item in an earlier stage', async () => {
    const sweep = sweepShutdown(({ shutdown, probe }) => {
      const queue = new WorkQueue({ capacity: 1, shutdown });
      const results$ = pull('ab').pipe(
        takeUntil(shutdown.requested$),
        probe.entered(),
        boundedConcatMap((item) => (item === 'a' ? [item] : NEVER), { capacity: 1, shutdown }),
      );
      shutdown.spawn('feed', () => queue.feed(results$));
      return queue.consume(probe.finish);
    }, limits);
    await expect(sweep).resolves.toBeUndefined();
  });

  test('equal items are counted', async () => {
    await sweepShutdown(through(pull('aaa'), slowly(2)));
    const losesOne = through(pull('aaa'), (item, { index }) => (index === 1 ? [] : [item]));
    await expect(sweepShutdown(losesOne)).rejects.toMatchObject({ lost: ['a'] });
  });

  test('a dropped item is lost unless onDrop hands it back', async () => {
    const dropping = (isTold) => (context) => {
      const onDrop = isTold ? context.probe.handBack : undefined;
      return through(range(5), slowly(2), { overflow: 'drop-oldest', onDrop })(context);
    };
    await sweepShutdown(dropping(true));
    await expect(sweepShutdown(dropping(false))).rejects.toMatchObject({ lost: [1, 2] });
  });

  test('the stock form is swept with no option', async () => {
    const stock = ({ shutdown, probe }) =>
      pull('abcd').pipe(
        takeUntil(shutdown.requested$),
        probe.entered(),
        boundedBuffer({ capacity: 2 }),
        concatMap((job) => job.run(slowly(3))),
        probe.finished(),
        drainTimeout(shutdown.requested$, 5),
      );
    await expect(
      sweepShutdown(stock, { graceMs: 5, requireDrain: false }),
    ).resolves.toBeUndefined();
  });

  test('a sweep in which nothing finishes is refused', async () => {
    const spent = pull(['a', 'b'].values());
    await expect(sweepShutdown(through(spent, slowly(1)))).rejects.toMatchObject({
      code: 'NOTHING_PROBED',
    });
    await expect(sweepShutdown(() => pull('a'))).rejects.toThrow('failed with NoDemandError');
  });

  test('the timeline of a long run shows the lost item and its neighbours', async () => {
    const losesLast = through(pull(Array.from({ length: 40 }, (_, id) => `id${id}`)), (item) =>
      interval(3).pipe(
        take(item === 'id39' ? 0 : 1),
        map(() => item),
      ),
    );
    const { message } = await sweepShutdown(losesLast).catch((error) => error);
    expect(message).toMatch(/= 'id39', 28 more not drawn/);
    expect(message).toMatch(/entered +\d+ms a--/);
  });
});

describe('an error of the pipeline', () => {
  const program =
    (last) =>
    async ({ shutdown, probe }) => {
      shutdown.spawn('orders', () => through(pull('ab'), slowly(2))({ shutdown, probe }));
      await last(shutdown);
    };

  test('fails the run if no stage reports it, as with an assertion', async () => {
    const asserting = program(async (shutdown) => {
      expect((await shutdown.done).totals.completed).toBeLessThan(2);
    });
    await expect(sweepShutdown(asserting)).rejects.toMatchObject({
      message: expect.stringContaining('Unhandled: the pipeline failed'),
      replay: { atMs: 0 },
      cause: { matcherResult: { pass: false } },
    });
  });

  test('does not if the abort caused it', async () => {
    const waiting = program(async ({ forcedSignal, done }) => {
      await Promise.race([done, once(new EventTarget(), 'never', { signal: forcedSignal })]);
    });
    await expect(sweepShutdown(waiting, { force: true })).resolves.toBeUndefined();
  });
});

describe('virtual time', () => {
  test('a leak is named once the program has stopped itself, with no horizon', async () => {
    const sweep = sweepShutdown(({ shutdown, probe }) => {
      setInterval(() => {}, 5);
      const orders$ = through(pull('a'), slowly(2))({ shutdown, probe });
      shutdown.spawn('orders', () => orders$, { main: true });
    });
    await expect(sweep).rejects.toThrow('Leaked: an interval');
  });

  test('a horizon before the first item is named', async () => {
    const sweep = sweepShutdown(through(interval(100), slowly(1)), { horizonMs: 50 });
    await expect(sweep).rejects.toThrow('horizonMs');
  });

  test('a returned subscription is refused', async () => {
    const sweep = sweepShutdown((context) => through(pull('a'), slowly(1))(context).subscribe());
    await expect(sweep).rejects.toThrow('Return the pipeline without subscribing');
  });

  test('drives async generators, streams and timers/promises', async () => {
    async function* orders() {
      for (const order of 'abc') yield await delay(3_600_000, order);
    }
    for (const source of [orders, () => Readable.from(['a', 'b', 'c'])]) {
      const sweep = runsOf(through(pull(source), slowly(5)), { cleanupMs: 3_600_000 });
      expect(await sweep).toBeGreaterThan(8);
    }
  });

  test('work may be spawned, and may stop the shutdown itself', async () => {
    const sweep = runsOf(({ shutdown, probe }) => {
      const orders$ = through(pull('abc'), slowly(2))({ shutdown, probe });
      shutdown.spawn('orders', () => orders$, { main: true });
    });
    expect(await sweep).toBe(10);
  });

  test('a promise may stand for the whole program', async () => {
    const program = async ({ shutdown, probe }) => {
      shutdown.defer('pool', () => sleep(3));
      shutdown.spawn('orders', () => through(pull('abc'), slowly(4))({ shutdown, probe }));
      await shutdown.done;
    };
    await expect(
      sweepShutdown(program, { graceMs: 5, force: true, requireDrain: false }),
    ).resolves.toBeUndefined();
  });

  test('every run has ended before the next begins', async () => {
    const made: Shutdown[] = [];
    await sweepShutdown(
      (context) => {
        expect(made.filter(({ state }) => state !== 'stopped')).toEqual([]);
        made.push(context.shutdown);
        return through(pull(forever), slowly(2))(context);
      },
      { horizonMs: 5 },
    );
  });

  test('an error in building is passed on', async () => {
    const sweep = sweepShutdown(through(pull('a'), slowly(1), { capacity: 0 }));
    await expect(sweep).rejects.toThrow('capacity must be');
  });

  test('a second sweep at the same time is refused, and the first goes on', async () => {
    const build = through(pull('ab'), slowly(1));
    const [first, second] = await Promise.allSettled([sweepShutdown(build), sweepShutdown(build)]);
    expect(first.status).toBe('fulfilled');
    expect(second).toMatchObject({ reason: { code: 'TIMERS_IN_USE' } });
  });

  test("it is refused under the runner's own fake timers", async () => {
    jest.useFakeTimers();
    const sweep = sweepShutdown(() => {});
    jest.useRealTimers();
    await expect(sweep).rejects.toMatchObject({ code: 'TIMERS_IN_USE' });
  });
});

test.each([
  [{ graceMs: -1 }, 'graceMs must be whole milliseconds'],
  [{ horizonMs: Infinity }, 'horizonMs must be whole milliseconds'],
  [{ horizon: 5 }, /A key of options must be one of .*; got "horizon"/],
  [{ force: 'yes' }, 'force must be a boolean'],
  [{ replay: {} }, 'replay.atMs must be'],
  [{ replay: { atMs: 1, step: -1 } }, 'replay.step must be'],
  [null, 'options must be an object'],
])('the options %j are refused', async (options, message) => {
  await expect(sweepShutdown(() => {}, options as never)).rejects.toThrow(message);
});
