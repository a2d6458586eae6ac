import {
  BehaviorSubject,
  EMPTY,
  Observable,
  Subject,
  Subscription,
  catchError,
  concat,
  defer,
  filter,
  firstValueFrom,
  from,
  asyncScheduler,
  map,
  merge,
  mergeMap,
  of,
  repeat,
  retry,
  share,
  shareReplay,
  subscribeOn,
  switchMap,
  takeUntil,
  throwError,
  timer,
  withLatestFrom,
} from 'rxjs';
import { Shutdown, WorkQueue, boundedConcatMap, boundedMergeMap, pull, withDemand } from 'rx-drain';
import { follow, record, sleep, taking, useFakeClock } from '../../marble-tests/helpers';
import { counted, range, useWarnings } from './helpers';

const clock = useFakeClock();
useWarnings();

const slowStage = (options = {}) => boundedConcatMap(taking(1), { capacity: 2, ...options });

describe('what binding leans on in RxJS', () => {
  const subscriberOf = (observer, ...operators) => {
    let found;
    const source$ = new Observable((subscriber) => void (found = subscriber));
    operators.reduce((result$, operator) => operator(result$), source$).subscribe(observer);
    return found;
  };
  const observer = () =>
    Object.assign(new Subscription(), { next() {}, error() {}, complete() {} });

  test('an observer that is a Subscription is used as the subscriber itself', () => {
    const own = observer();
    expect(subscriberOf(own)).toBe(own);
  });

  test("each operator's subscriber points at the next through `destination`", () => {
    const own = observer();
    expect(subscriberOf(own, map(String), filter(Boolean)).destination.destination).toBe(own);
  });

  test('`share` ends that chain', () => {
    const own = observer();
    for (let link = subscriberOf(own, share()); link; link = link.destination) {
      expect(link).not.toBe(own);
    }
  });
});

describe('a source that is subscribed late', () => {
  test('reconnects under retry({ delay }), paced', async () => {
    const shutdown = new Shutdown();
    let next = 0;
    async function* connect() {
      for (const end = next + 10; next < end;) yield next++;
      if (next < 30) throw new Error('connection lost');
    }
    const result = record(pull(connect).pipe(retry({ delay: 5 }), slowStage({ shutdown })));
    for (let ms = 0; ms < 60; ms++) {
      await clock.tick(1);
      expect(next - result.values.length).toBeLessThanOrEqual(4);
    }
    expect(result).toMatchObject({ values: range(30), end: 'complete' });
    shutdown.request();
    const report = follow(shutdown.done);
    await clock.tick(10);
    expect(report.value).toMatchObject({ ok: true, totals: { completed: 30 } });
  });

  const failure$ = throwError(() => new Error('lost'));
  test.each([
    ['concat', (items$) => concat(items$, items$, items$), 60],
    [
      'concat before catchError',
      (items$) => concat(items$, items$).pipe(catchError(() => EMPTY)),
      40,
    ],
    ['repeat', (items$) => items$.pipe(repeat(3)), 60],
    ['catchError', (items$) => concat(items$, failure$).pipe(catchError(() => items$)), 40],
    ['switchMap', (items$) => timer(1).pipe(switchMap(() => items$)), 20],
    ['subscribeOn', (items$) => items$.pipe(subscribeOn(asyncScheduler)), 20],
    ['mergeMap with a limit', (items$) => from(range(5)).pipe(mergeMap(() => items$, 2)), 100],
  ])('is paced through %s, with no option', async (_, compose, total) => {
    const source = counted(20);
    const result = record(compose(pull(source.items)).pipe(slowStage()));
    for (let ms = 0; ms < total + 5; ms++) {
      await clock.tick(1);
      expect(source.read - result.values.length).toBeLessThanOrEqual(3);
    }
    expect([result.values.length, result.end]).toEqual([total, 'complete']);
  });

  test("is paced when it is a queue's consumer that retry has brought back", async () => {
    const queue = new WorkQueue<number>({ capacity: 50, onAbandon() {} });
    for (const item of range(50)) queue.offer(item);
    queue.close();
    const handler = (item) => (item === 3 ? failure$ : of(item));
    const result = record(queue.consume(handler).pipe(retry({ delay: 5 }), slowStage()));
    await clock.tick(100);
    expect(result).toMatchObject({ values: range(50).filter((n) => n !== 3), end: 'complete' });
  });

  test('takes the demand of withDemand where an operator breaks the chain', async () => {
    const source = counted(20);
    const later = (items$) =>
      new Observable((subscriber) =>
        timer(1).subscribe(() => {
          const complete = () => subscriber.complete();
          subscriber.add(items$.subscribe({ next: (item) => subscriber.next(item), complete }));
        }),
      );
    const result = record(
      withDemand((demand) => later(pull(source.items, { demand }))).pipe(slowStage()),
    );
    await clock.tick(6);
    expect(source.read).toBe(8);
    await clock.tick(20);
    expect(result).toMatchObject({ values: range(20), end: 'complete' });
  });
});

describe('what a handler returns is paced by a slow next stage', () => {
  test.each([
    ['a pull', (lines) => pull(lines.items), 4],
    ['an async pull', (lines) => pull(lines.pages), 5],
    [
      'a pipeline',
      (lines) => pull(lines.items).pipe(boundedConcatMap((line) => of(line), { capacity: 2 })),
      8,
    ],
  ])('%s', async (_, read, bound) => {
    const lines = counted(50);
    const result = record(
      pull(['a', 'b']).pipe(
        boundedConcatMap(() => read(lines), { capacity: 1 }),
        slowStage(),
      ),
    );
    for (let ms = 0; ms < 110; ms++) {
      await clock.tick(1);
      expect(lines.read - result.values.length).toBeLessThanOrEqual(bound);
    }
    expect(result).toMatchObject({ values: [...range(50), ...range(50)], end: 'complete' });
  });
});

describe('an unrelated subscription is never captured', () => {
  test('a shared token stream goes on while the pipeline that reads it is full', async () => {
    const refresh$ = new BehaviorSubject(0);
    const token$ = refresh$.pipe(boundedConcatMap(taking(1), { capacity: 4 }), shareReplay(1));
    const send = async ([item, token]) => {
      await sleep(1);
      if (item !== 3) return item;
      refresh$.next(token + 1);
      await firstValueFrom(token$.pipe(filter((fresh) => fresh > token)));
      return item;
    };
    async function* orders() {
      await sleep(2);
      yield* range(20);
    }
    const result = record(
      pull(orders).pipe(withLatestFrom(token$), boundedConcatMap(send, { capacity: 2 })),
    );
    await clock.tick(100);
    expect(result).toMatchObject({ values: range(20), end: 'complete' });
  });

  test("a service that is first made inside another pipeline's defer is independent", async () => {
    let service;
    const orders$ = defer(() => {
      service = record(pull(range(20)).pipe(slowStage()));
      return pull(range(20));
    });
    const stuck = record(orders$.pipe(boundedConcatMap(taking(1_000), { capacity: 1 })));
    await clock.tick(30);
    expect(service).toMatchObject({ values: range(20), end: 'complete' });
    stuck.unsubscribe();
  });

  test('a shared notifier with a stage of its own stops a pipeline that is full', async () => {
    const stop$ = timer(5).pipe(slowStage(), share());
    const source = counted();
    const result = record(
      pull(source.items).pipe(takeUntil(stop$), boundedConcatMap(taking(100), { capacity: 1 })),
    );
    await clock.tick(1_000);
    expect(result).toMatchObject({ values: [0, 1], end: 'complete' });
  });
});

describe('items that are pushed beside a paced source', () => {
  const clicksBeside = (capacity) => {
    const clicks$ = new Subject();
    const result = record(merge(pull(range(50)), clicks$).pipe(slowStage({ capacity })));
    return { clicks$, result };
  };

  test.each([1, 4, 16])('have room for as many as the capacity, %i', async (capacity) => {
    const { clicks$, result } = clicksBeside(capacity);
    await clock.tick(3);
    for (const click of range(capacity)) clicks$.next(`click ${click}`);
    clicks$.complete();
    await clock.tick(100);
    expect([result.values.length, result.end]).toEqual([50 + capacity, 'complete']);
  });

  test('overflow past that', async () => {
    const { clicks$, result } = clicksBeside(4);
    for (const click of range(5)) clicks$.next(`click ${click}`);
    await clock.tick(100);
    expect(result.end).toMatchObject({ code: 'QUEUE_FULL', item: 'click 4' });
    expect(result.end.message).toMatch(/another source pushes/);
  });
});

test('a chain of 256 stages runs, and a longer one is refused', async () => {
  const chain = (length) =>
    record(
      range(length).reduce(
        (items$) => items$.pipe(boundedConcatMap((item) => [item], { capacity: 1 })),
        pull([1, 2]),
      ),
    );
  const [longest, refused] = [chain(256), chain(257)];
  await clock.tick(10);
  expect(longest).toMatchObject({ values: [1, 2], end: 'complete' });
  expect(refused.end.message).toMatch(/Over 256 stages/);
});

test('concurrency$ needs no concurrency, which is then 1 until it emits', async () => {
  const concurrency$ = new Subject<number>();
  const queue = new WorkQueue({ capacity: 9 });
  for (const item of range(9)) queue.offer(item);
  const results = [
    record(pull(range(9)).pipe(boundedMergeMap(taking(10), { capacity: 9, concurrency$ }))),
    record(queue.consume(taking(10), { concurrency$ })),
  ];
  await clock.tick(20);
  expect(results.map(({ values }) => values.length)).toEqual([2, 2]);
  concurrency$.next(7);
  await clock.tick(10);
  expect(results.map(({ values }) => values.length)).toEqual([9, 9]);
});
