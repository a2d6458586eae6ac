import { NEVER, Subject, concatMap, of, repeat, retry } from 'rxjs';
import {
  ItemTooLargeError,
  RateLimit,
  Shutdown,
  WorkQueue,
  boundedBatchMap,
  boundedBuffer,
  boundedConcatMap,
  boundedMergeMap,
  pull,
} from 'rx-drain';
import { abandonLog, record, taking, throwing, useFakeClock } from '../../marble-tests/helpers';
import { failing, range, startsOf } from './helpers';

/** An item such as `'a4'` costs 4. */
const cost = (item) => Number(item.slice(1));
const send = (items, handler, options) =>
  record(pull(items).pipe(boundedMergeMap(handler, options)));

describe('cost', () => {
  test('a limit on tokens and one on requests both hold', () => {
    const rate = [
      { limit: 3, perMs: 10 },
      { limit: 10, perMs: 100, cost },
    ];
    const items = ['a1', 'b1', 'c1', 'd1', 'e6', 'f2', 'g2'];
    expect(startsOf(({ logged }) => send(items, logged(), { rate }))).toBe(
      'a1@0 b1@0 c1@0 d1@10 e6@10 f2@100 g2@110',
    );
  });

  test('each attempt is weighed, and each item is asked once', () => {
    const asked = jest.fn(cost);
    const handler = (item, { attempt }) => (attempt < 3 ? failing() : of(item));
    const options = {
      rate: { limit: 8, perMs: 50, cost: asked },
      retry: { attempts: 3, delayMs: 1 },
    };
    expect(startsOf(({ logged }) => send(['a4'], logged(handler), options))).toBe(
      'a4@0 a4@2 a4@50',
    );
    expect(asked).toHaveBeenCalledTimes(1);
  });

  test('a batch costs the sum of its items, is cut to the limit, and is one request', () => {
    const rate = [
      { limit: 10, perMs: 100, cost },
      { limit: 2, perMs: 10 },
    ];
    const items = ['a1', 'b1', 'c1', 'd1', 'e2', 'f3', 'g6', 'h4', 'i4'];
    const starts = startsOf(({ logged }) =>
      pull(items)
        .pipe(boundedBatchMap(logged(), { size: 3, concurrency: 4, rate }))
        .subscribe(),
    );
    expect(starts).toBe('a1+b1+c1@0 d1+e2+f3@0 g6+h4@100 i4@200');
  });

  test.each([
    ['an item above the limit', cost, ItemTooLargeError, 'costs 11, and its rate allows 10'],
    ['a cost that is no number', (item) => (item === 'b11' ? NaN : 1), RangeError, 'rate.cost'],
  ])('%s fails alone and at once, with no retry', (_, cost, type, text) => {
    const buried = [];
    const options = {
      rate: { limit: 10, perMs: 100, cost },
      retry: { attempts: 5 },
      breaker: { failures: 1, openMs: 50 },
      deadLetter: (item, error) => buried.push([item, error]),
    };
    const items = ['a1', 'b11', 'c1'];
    expect(startsOf(({ logged }) => send(items, logged(), options))).toBe('a1@0 c1@0');
    expect(
      startsOf(({ logged }) =>
        pull(items)
          .pipe(boundedBatchMap(logged(), { ...options, concurrency: 3 }))
          .subscribe(),
      ),
    ).toBe('a1@0 c1@0');
    expect(buried).toEqual(Array(2).fill(['b11', expect.any(type)]));
    expect(buried[0][1].message).toContain(text);
  });

  test('a job above the limit is never given out', () => {
    let result;
    const starts = startsOf(({ logged }) => {
      result = record(
        pull(['b11']).pipe(
          boundedBuffer({ rate: { limit: 10, perMs: 100, cost } }),
          concatMap((job) => job.run(logged())),
        ),
      );
    });
    expect([starts, result.end]).toEqual(['', expect.any(ItemTooLargeError)]);
  });

  test('items that were sent before the consumer came are weighed too', () => {
    const starts = startsOf(({ logged }) => {
      const queue = new WorkQueue({ capacity: 1 });
      for (const item of ['a6', 'b6', 'c4']) void queue.put(item);
      queue.consume(logged(), { concurrency: 3, rate: { limit: 10, perMs: 9, cost } }).subscribe();
    });
    expect(starts).toBe('a6@0 b6@9 c4@9');
  });

  test('rate$ keeps the cost', () => {
    const starts = startsOf(({ logged, at }) => {
      const rate$ = new Subject();
      send(['a5', 'b5', 'c5'], logged(), { rate: { limit: 5, perMs: 100, cost }, rate$ });
      at(7, () => rate$.next({ limit: 10, perMs: 100 }));
    });
    expect(starts).toBe('a5@0 b5@7 c5@100');
  });

  test('keys keep their order while an item waits for its rate', () => {
    const options = { key: (item) => item[0], rate: { limit: 5, perMs: 10, cost } };
    expect(startsOf(({ logged }) => send(['a3', 'b4', 'b1', 'a2'], logged(), options))).toBe(
      'a3@0 b4@10 b1@11 a2@20',
    );
  });

  test("a consumer that waits for its rate does not disturb another's order", () => {
    let result;
    startsOf(() => {
      const [queue, key] = [new WorkQueue(), (item) => item[0]];
      record(queue.consume(() => [], { key, rate: { limit: 1, perMs: 500 } }));
      queue.offer('x');
      result = record(queue.consume(taking(20), { key, ordered: true }));
      for (const item of ['a1', 'a2', 'b1']) queue.offer(item);
    });
    expect(result.values).toEqual(['a1', 'a2', 'b1']);
  });

  test('what waits for its rate is handed back as queued', () => {
    const onAbandon = abandonLog();
    startsOf(({ at }) => {
      const shutdown = new Shutdown({ graceMs: 5 });
      const rate = { limit: 5, perMs: 100, cost };
      send(['a5', 'b5'], taking(1), { rate, shutdown, onAbandon });
      at(2, () => shutdown.request());
    });
    expect(onAbandon.calls).toEqual(['b5 queued']);
  });
});

describe('a shared limit', () => {
  test('is taken in turn by two stages', () => {
    const starts = startsOf(({ logged }) => {
      const rate = new RateLimit({ limit: 2, perMs: 10 });
      send('abcd', logged(), { rate });
      send('wxyz', logged(), { rate });
    });
    expect(starts).toBe('a@0 b@0 c@10 w@10 d@20 x@20 y@30 z@30');
  });

  test('holds for stages inside a handler', () => {
    const starts = startsOf(({ logged }) => {
      const rate = new RateLimit({ limit: 1, perMs: 10 });
      send(['ab', 'cd'], (text) => pull(text).pipe(boundedConcatMap(logged(), { rate })), {});
    });
    expect(starts).toBe('a@0 c@10 b@20 d@30');
  });

  test('does not let light items starve a heavy one', () => {
    const starts = startsOf(({ logged, at }) => {
      const rate = new RateLimit({ limit: 4, perMs: 10, cost });
      send(Array(9).fill('l1'), logged(taking(3)), { rate, concurrency: 1 });
      at(1, () => send(['h4'], logged(), { rate }));
    });
    expect(starts).toMatch(/^l1@0 h4@10 l1@20 /);
  });

  test('an attempt takes from none of its limits while one refuses it', () => {
    const starts = startsOf(({ logged }) => {
      const all = new RateLimit({ limit: 1, perMs: 10 });
      send('ab', logged(), { rate: [all, { limit: 1, perMs: 45 }] });
      send('wxyz', logged(), { rate: all });
    });
    // z leaves room for b, whose other limit is about to allow it.
    expect(starts).toBe('a@0 w@10 x@20 y@30 b@45 z@55');
  });

  test('two stages that list two limits in opposite orders both finish', () => {
    const starts = startsOf(({ logged }) => {
      const [p, q] = [3, 5].map((perMs) => new RateLimit({ limit: 1, perMs }));
      send('ab', logged(), { rate: [p, q] });
      send('xy', logged(), { rate: [q, p] });
    });
    expect(starts).toBe('a@0 b@5 x@10 y@15');
  });

  test.each(['leaves', 'is paused'])('is not held up by a consumer that %s as it waits', (how) => {
    const starts = startsOf(({ logged, at }) => {
      const rate = new RateLimit({ limit: 1, perMs: 10 });
      const paused$ = new Subject();
      const first = send('ab', logged(), { rate, paused$, onAbandon: () => {} });
      send('x', logged(), { rate });
      at(5, () => (how === 'leaves' ? first.unsubscribe() : paused$.next(true)));
    });
    expect(starts).toBe('a@0 x@10');
  });

  test('serves 10,000 stages in the order in which they came', () => {
    const order = [];
    startsOf(() => {
      const rate = new RateLimit({ limit: 10_000, perMs: 10 });
      rate.hold(5);
      for (const item of range(10_000)) send([item], (own) => void order.push(own), { rate });
    });
    expect(order).toEqual(range(10_000));
  });

  test('starts afresh in each run of virtual time', () => {
    const rate = new RateLimit({ limit: 1, perMs: 10 });
    const run = () => startsOf(({ logged }) => send('ab', logged(), { rate }));
    expect([run(), run()]).toEqual(['a@0 b@10', 'a@0 b@10']);
  });
});

describe('the window outlives the subscription', () => {
  const rate = { limit: 2, perMs: 100 };

  test('under repeat', () => {
    const starts = startsOf(({ logged }) =>
      pull('ab').pipe(boundedConcatMap(logged(), { rate }), repeat(3)).subscribe(),
    );
    expect(starts).toBe('a@0 b@1 a@100 b@101 a@200 b@201');
  });

  test('under retry', () => {
    const starts = startsOf(({ logged }) =>
      record(pull('a').pipe(boundedConcatMap(logged(throwing('down')), { rate }), retry(2))),
    );
    expect(starts).toBe('a@0 a@0 a@100');
  });
});

describe('hold', () => {
  test('stops every stage that shares the limit, and a shorter one does not end it', () => {
    const starts = startsOf(({ logged, at }) => {
      const rate = new RateLimit({ limit: 100, perMs: 10 });
      const handler = (item, { attempt }) => {
        if (item !== 'b' || attempt > 1) return taking(2)(item);
        rate.hold(50);
        return failing();
      };
      const options = { rate, concurrency: 1, retry: { attempts: 2, delayMs: 1 } };
      send('ab', logged(handler), options);
      send('xy', logged(taking(3)), options);
      at(10, () => rate.hold(1));
    });
    expect(starts).toBe('a@0 x@0 b@2 y@52 b@52');
  });

  describe('with a header', () => {
    const clock = useFakeClock();

    test.each([
      ['seconds', () => '3', 3_000],
      ['a date', () => new Date(7_000).toUTCString(), 7_000],
      ['a date in the past', () => new Date(-5_000).toUTCString(), 0],
      ['nonsense', () => 'soon', 0],
      ['none', () => null, 0],
    ])('takes %s', async (_, header, expectedMs) => {
      const rate = new RateLimit({ limit: 100, perMs: 10 });
      rate.hold(header());
      const { values } = send('a', () => Date.now(), { rate });
      await clock.tick(10_000);
      expect(values).toEqual([expectedMs]);
    });
  });
});

test.each([
  [() => new RateLimit({ limit: 0, perMs: 1 }), 'RateLimit.limit must be'],
  [() => new RateLimit({ limit: 1, perMs: 1, costs: () => 1 }), 'Did you mean cost?'],
  [() => new RateLimit({ limit: 1, perMs: 1 }).hold(NaN), "hold's argument must be"],
  [() => boundedMergeMap(() => NEVER, { rate: [{ limit: 1, perMs: 1, cost: 3 }] }), 'rate.cost'],
  [() => boundedMergeMap(() => NEVER, { rate: [null] }), 'must be an object'],
])('bad input is refused: %#', (make, text) => expect(make).toThrow(text));
