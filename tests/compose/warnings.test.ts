import {
  NEVER,
  Subject,
  bufferCount,
  bufferTime,
  concat,
  concatMap,
  connect,
  debounceTime,
  delay,
  exhaustMap,
  filter,
  groupBy,
  interval,
  map,
  merge,
  mergeMap,
  of,
  partition,
  retry,
  share,
  takeUntil,
  throwError,
  timer,
} from 'rxjs';
import { Shutdown, boundedConcatMap, boundedMergeMap, drainTimeout, pull } from 'rx-drain';
import { record, sleep, taking, useFakeClock } from '../../marble-tests/helpers';
import { counted, range, useWarnings } from './helpers';

const clock = useFakeClock();
const warnings = useWarnings();

const save = (options = {}) =>
  boundedConcatMap(taking(1), { capacity: 8, name: 'save', ...options });
const warning = (pattern: RegExp) => [expect.stringMatching(pattern)];

describe('an operator that keeps items', () => {
  const fetch = (id) => sleep(3, { id });

  describe.each(['items', 'pages'])('from a source of %s', (kind) => {
    test.each([
      ['mergeMap(fetch, 4)', mergeMap(fetch, 4)],
      ['concatMap', concatMap(fetch)],
      ['bufferTime', bufferTime(5)],
      ['delay', delay(5)],
    ])('%s is warned of once, with the source, the stage and the fix', async (_, operator) => {
      const result = record(
        concat(pull(counted(10_000)[kind], { name: 'orders' }), NEVER).pipe(operator, save()),
      );
      await clock.tick(30);
      result.unsubscribe();
      expect(warnings.take()).toEqual(warning(/UNPACED_SOURCE.*"save".*"orders".*boundedMergeMap/));
    });
  });

  test('is warned of on one line, whatever the names hold', async () => {
    const source = pull(range(500), { name: 'a\n\u001b[2J' });
    const result = record(source.pipe(concatMap(fetch), save()));
    await clock.tick(30);
    result.unsubscribe();
    expect(warnings.take()).toEqual([expect.stringContaining('"a\\u000a\\u001b[2J"')]);
  });

  test('is warned of between two stages', async () => {
    const parse = boundedConcatMap((line) => [line], { capacity: 1, name: 'parse' });
    const result = record(pull(range(500)).pipe(parse, concatMap(fetch), save()));
    await clock.tick(30);
    result.unsubscribe();
    expect(warnings.take()).toEqual(warning(/UNPACED_SOURCE.*"save".*"parse"/));
  });

  test('is warned of when its items are sources, and they pile up', async () => {
    const result = record(
      pull(range(5_000), { name: 'files' }).pipe(
        mergeMap(() => pull(range(5)), 2),
        save(),
      ),
    );
    await clock.tick(5_000);
    result.unsubscribe();
    expect(warnings.take()).toEqual(warning(/UNPACED_SOURCE.*"files"/));
  });

  test('is warned of though it only ever keeps two', async () => {
    async function* pairs() {
      for (const item of range(100))
        yield* (await sleep(5, [item, -item - 1])) as Promise<number[]>;
    }
    record(pull(pairs).pipe(delay(1), save()));
    await clock.tick(600);
    expect(warnings.take()).toEqual(warning(/UNPACED_SOURCE/));
  });

  test('is warned of for each subscription', async () => {
    const pipeline$ = pull(range(500)).pipe(concatMap(fetch), save());
    const results = [record(pipeline$), record(pipeline$)];
    await clock.tick(30);
    for (const result of results) result.unsubscribe();
    expect(warnings.take()).toHaveLength(2);
  });
});

describe('a sound pipeline gets no warning', () => {
  const clicks$ = interval(2).pipe(takeUntil(timer(40)));

  test.each([
    ['a filter that passes few', filter((item: number) => item % 1_000 === 999)],
    ['a filter that passes none', filter(() => false)],
    ['bufferCount', bufferCount(700)],
    ['a batch that is never full', bufferCount(5_000)],
    [
      'a batch that takeUntil flushes',
      (items$) => items$.pipe(takeUntil(timer(5)), bufferCount(5_000)),
    ],
    ['a merge with a Subject', (items$) => merge(items$, clicks$.pipe(share()))],
    ['a synchronous concatMap', concatMap((item) => of(item))],
    ['debounceTime', debounceTime(0)],
    ['exhaustMap', exhaustMap(taking(3))],
  ])('%s', async (_, operator) => {
    const result = record(pull(counted(3_000).pages).pipe(operator, save()));
    await clock.tick(3_100);
    expect(result.end).toBe('complete');
  });
});

describe('a source that can be read only once', () => {
  const reused = warning(/SOURCE_REUSED.*"orders".*"save".*function/);
  const failsAt = (bad) => (item) => (item === bad ? throwError(() => new Error('bad')) : timer(1));

  test('is warned of when retry after the stage subscribes again', async () => {
    const stage = boundedConcatMap(failsAt(9), { capacity: 2, name: 'save' });
    record(pull(counted(100).items(), { name: 'orders' }).pipe(stage, retry(1)));
    await clock.tick(200);
    expect(warnings.take()).toEqual(reused);
  });

  test('is warned of when partition subscribes twice', async () => {
    const halves = partition(pull(counted(100).items(), { name: 'orders' }), (n) => n % 2 === 0);
    record(merge(...halves.map((half$) => half$.pipe(save()))));
    await clock.tick(200);
    expect(warnings.take()).toEqual(reused);
  });

  test.each([[range(5)], [new Set(range(5))], [counted(5).items]])('is not %p', async (source) => {
    const items$ = pull(source);
    const result = record(merge(items$, items$).pipe(save()));
    await clock.tick(20);
    expect(result.values).toHaveLength(10);
  });
});

describe("an error's advice fits the case", () => {
  const perGroup = (items$) =>
    items$.pipe(
      groupBy((item: number) => item % 2),
      mergeMap((group$) => group$.pipe(save())),
    );
  const twoStages = (shared$) =>
    merge(shared$.pipe(save()), shared$.pipe(boundedConcatMap(taking(9), { capacity: 2 })));

  test.each([
    ['groupBy with a stage for each group', perGroup, /groupBy with key/],
    [
      'the same before another stage',
      (items$) => perGroup(items$).pipe(save()),
      /groupBy with key/,
    ],
    ['connect', connect(twoStages), /connect with broadcast/],
    [
      'share to two stages',
      (items$) => twoStages(items$.pipe(share())),
      /share or connect with broadcast/,
    ],
  ])('%s', async (_, compose, advice) => {
    const result = record(compose(pull(range(90))));
    await clock.tick(500);
    expect(result.end.message).toMatch(advice);
  });

  test('pull(observable) says what it was given', () => {
    expect(() => pull(of(1) as never)).toThrow(/is an Observable.*straight into a stage/);
    expect(record(pull(() => of(1) as never).pipe(save())).end.message).toMatch(/is an Observable/);
  });

  test('a NoDemandError that retry swallows is warned of, once', async () => {
    const result = record(pull([1], { name: 'orders' }).pipe(retry({ delay: 5 })));
    await clock.tick(100);
    result.unsubscribe();
    expect(warnings.take()).toEqual(warning(/NO_DEMAND.*"orders"/));
  });
});

describe('a source that is still open at the deadline', () => {
  const stopped = async (compose) => {
    const shutdown = new Shutdown({ graceMs: 20 });
    record(compose(shutdown));
    shutdown.request();
    await clock.tick(100);
    return warnings.take();
  };
  const orders$ = pull(counted().items, { name: 'orders' });

  test('is named, with the gate that it lacks', async () => {
    expect(
      await stopped((shutdown) =>
        orders$.pipe(save({ shutdown }), save({ shutdown, name: 'send' })),
      ),
    ).toEqual(warning(/UNGATED_SOURCE.*"orders" of "save".*takeUntil/));
  });

  test('is named under drainTimeout too', async () => {
    expect(
      await stopped(({ requested$ }) => orders$.pipe(save(), drainTimeout(requested$, 20))),
    ).toEqual(warning(/UNGATED_SOURCE.*"orders"/));
  });

  test('is warned of when it pushes', async () => {
    expect(await stopped((shutdown) => new Subject().pipe(save({ shutdown })))).toEqual(
      warning(/UNGATED_SOURCE.*"save"/),
    );
  });

  test('is not one that was gated before a stuck stage', async () => {
    const gated = (shutdown) =>
      orders$.pipe(
        takeUntil(shutdown.requested$),
        save({ shutdown }),
        boundedConcatMap(() => NEVER, { capacity: 1, shutdown }),
      );
    expect(await stopped(gated)).toEqual([]);
  });

  test('is not one that a handler returned', async () => {
    const reading = (shutdown) =>
      pull(['file']).pipe(
        takeUntil(shutdown.requested$),
        boundedConcatMap(() => orders$, { capacity: 1, shutdown }),
        save({ shutdown }),
      );
    expect(await stopped(reading)).toEqual([]);
  });
});

describe('a key', () => {
  const keyed = async (options) => {
    const stage = boundedMergeMap(taking(1), {
      capacity: 4,
      concurrency: 2,
      name: 'save',
      ...options,
    });
    record(
      pull(range(9)).pipe(
        map((id) => ({ tenant: 'a', id })),
        stage,
      ),
    );
    await clock.tick(20);
    return warnings.take();
  };

  test.each(['key', 'latestBy'])('that %s makes anew each time is warned of', async (option) => {
    expect(await keyed({ [option]: ({ tenant, id }) => [tenant, id] })).toEqual(
      warning(new RegExp(`UNSTABLE_KEY.*${option} of "save".*string`)),
    );
  });

  test('may be an object that stays the same', async () => {
    expect(await keyed({ key: (order) => order })).toEqual([]);
  });
});
