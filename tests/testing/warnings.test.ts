import { NEVER, interval, of, take, takeUntil, timer } from 'rxjs';
import { WorkQueue, boundedConcatMap, boundedMergeMap, pull } from 'rx-drain';
import { expectShutdown, expectShutdownAsync, sweepShutdown } from 'rx-drain/testing';
import { sleep, slowly } from './helpers';

let warn: jest.SpyInstance;
const printed = () => warn.mock.calls.map(([line]) => line);
beforeEach(() => (warn = jest.spyOn(console, 'warn').mockImplementation(() => {})));
afterEach(() => {
  expect(console.warn).toBe(warn);
  warn.mockRestore();
});

function* forever() {
  for (let id = 0; ; id++) yield id;
}

const saving =
  (source$, { gate = ({ requested$ }) => requested$, save = slowly(2), ...options } = {}) =>
  ({ shutdown, probe }) =>
    source$.pipe(
      takeUntil(gate(shutdown)),
      probe.entered(),
      boundedConcatMap(save, { capacity: 2, name: 'save', shutdown, ...options }),
      probe.finished(),
    );

describe('a source with no gate', () => {
  const gate = () => NEVER;
  const endless = saving(pull(forever, { name: 'orders' }), { gate });

  test.each([undefined, true, false])('fails if it is endless (requireDrain: %s)', (requireDrain) =>
    expect(sweepShutdown(endless, { graceMs: 3, horizonMs: 6, requireDrain })).rejects.toThrow(
      /Ungated: "orders" of "save".*takeUntil/,
    ),
  );

  test.each([
    ['pulled', pull('abcdef')],
    ['pushed', interval(3).pipe(take(4))],
  ])('fails even if it ends in time (%s)', async (_, source$) => {
    await expect(sweepShutdown(saving(source$, { gate }))).rejects.toThrow(
      /Ungated: "save".*takeUntil/,
    );
  });

  test('fails in a task that feeds a queue', async () => {
    const sweep = sweepShutdown(({ shutdown, probe }) => {
      const queue = new WorkQueue({ capacity: 1, name: 'mail', shutdown });
      shutdown.spawn('feed', () => queue.feed(pull('abcde').pipe(probe.entered())));
      return queue.consume(slowly(2)).pipe(probe.finished());
    });
    await expect(sweep).rejects.toThrow(/Ungated: "mail"/);
  });
});

describe('a database', () => {
  const using = (closeWith, options?) => (context) => {
    let isOpen = true;
    closeWith(context.shutdown, () => void (isOpen = false));
    const save = async (item) => {
      await sleep(2);
      if (!isOpen) throw new Error(`the pool is closed, so ${item} is not saved`);
      return item;
    };
    return saving(pull('abcd'), { save, ...options })(context);
  };
  const atRequest = (shutdown, close) => shutdown.requested$.subscribe(close);

  test.each([
    ['at the request', atRequest, {}],
    ['in a hook', (shutdown, close) => shutdown.on('traffic', 'pool', close), {}],
    ['with dead letters to hide it', atRequest, { deadLetter() {} }],
  ])('that is closed %s fails the sweep, and its replay', async (_, closeWith, options) => {
    const build = using(closeWith, options);
    const { message, replay } = await sweepShutdown(build).catch((error) => error);
    expect(message).toMatch(
      /Failed by the stop: .*"save".*the pool is closed.*\n.*shutdown\.defer/,
    );
    await expect(sweepShutdown(build, { replay })).rejects.toMatchObject({ message });
  });

  test('that is closed by defer does not', async () => {
    const build = using((shutdown, close) => shutdown.defer('pool', close));
    await sweepShutdown(build, { graceMs: 3, force: true, requireDrain: false });
    expect(printed()).toEqual([]);
  });
});

test.each([
  ['a gated source', saving(pull('abcdef'))],
  ['a source that fits in the buffer', saving(pull('ab'))],
  [
    'a gate at a later phase',
    (context) => {
      context.shutdown.on('traffic', 'balancer', () => timer(50));
      return saving(pull('abcdef'), { gate: (shutdown) => shutdown.phase$('producers') })(context);
    },
  ],
  [
    'a probe behind an earlier stage',
    (context) => {
      const { shutdown } = context;
      const parsed$ = pull('abc').pipe(
        takeUntil(shutdown.requested$),
        boundedConcatMap(slowly(1), { capacity: 8, shutdown }),
      );
      return saving(parsed$, { gate: () => NEVER })(context);
    },
  ],
  [
    'an item that always fails, past the horizon',
    saving(pull(forever), {
      save: (id) => sleep(2).then(() => (id === 4 ? Promise.reject(new Error('poison')) : id)),
      deadLetter() {},
    }),
  ],
])('a sweep has no warning for %s', async (_, build) => {
  await sweepShutdown(build, { requireDrain: true, horizonMs: 7 });
  expect(printed()).toEqual([]);
});

test("a stage without the shutdown option warns once too, and others' lines pass", async () => {
  const options = { capacity: 2, concurrency: 2, key: (item) => [item] };
  const build = jest.fn(({ probe }) => {
    console.warn('mine');
    return of('a').pipe(probe.entered(), boundedMergeMap(slowly(2), options), probe.finished());
  });
  await sweepShutdown(build);
  expect(printed()).toEqual([
    ...build.mock.calls.map(() => 'mine'),
    expect.stringContaining('UNSTABLE_KEY'),
  ]);
});

test('marble tests print a warning once between them, and may expect it', async () => {
  const build = ({ shutdown, source$, work }) =>
    source$.pipe(boundedConcatMap(work, { capacity: 2, name: 'marbles', shutdown }));
  const marbles = {
    graceMs: 3,
    source: 'a',
    work: '  -|',
    stop: '  --r',
    report: { warnings: [{ code: 'UNGATED_SOURCE' as const }] },
  };
  // As a runner's console may.
  warn.mockImplementation(() => void Promise.resolve().then(() => {}));
  expectShutdown(build, marbles);
  expectShutdown(build, marbles);
  await expectShutdownAsync(build, marbles);
  expect(printed()).toEqual([expect.stringContaining('The source of "marbles"')]);
});
