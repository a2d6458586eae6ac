import { concatMap, takeUntil, throwError, timer } from 'rxjs';
import { DrainTimeoutError, Shutdown, WorkQueue, boundedMergeMap } from 'rx-drain';
import { abandonLog, inVirtualTime, taking } from './helpers';

const hosts = {
  operators: (source$, handler, policy, stage) =>
    source$.pipe(boundedMergeMap(handler, { concurrency: 1, ...policy, ...stage })),
  WorkQueue: (source$, handler, policy, stage) => {
    const queue = new WorkQueue(stage);
    queue.feed(source$).subscribe({ complete: () => queue.close(), error: () => {} });
    return queue.consume(handler, policy);
  },
};

/** What the characters of each live option's marbles stand for. */
const legends = {
  concurrency$: { 1: 1, 2: 2, 3: 3 },
  rate$: { s: { limit: 1, perMs: 8 }, f: { limit: 1, perMs: 2 } },
  paused$: { p: true, r: false },
  until: undefined,
};

const failing = (error: unknown = 'error') =>
  timer(1).pipe(concatMap(() => throwError(() => error)));
const failsFirst =
  (items, error?) =>
  (item, { attempt }) =>
    items.includes(item) && attempt === 1 ? failing(error) : taking(1)(item);
/** The service is down until `upAt`, and never takes the item `p`. */
const outage = (upAt) => (item, _, frame) =>
  frame < upAt || item === 'p' ? failing() : taking(1)(item);

/** `stop` marks the request with x, and `starts` the attempts. */
function play(host, { source, stop = '', graceMs = 99, handler, starts, expected, ...rest }) {
  const { capacity = 9, latestBy, ...policy } = rest;
  const onAbandon = abandonLog();
  const [dropped, buried, started] = [[], [], []];
  inVirtualTime(({ hot, expectObservable }) => {
    let frame = 0;
    for (let at = 1; at < 60; at++) timer(at).subscribe(() => (frame = at));
    const shutdown = new Shutdown({ graceMs });
    hot(stop).subscribe(() => shutdown.request());
    for (const [option, legend] of Object.entries(legends)) {
      if (option in policy) policy[option] = hot(policy[option], legend);
    }
    const watched = (item, context) => {
      started[frame] = (started[frame] ?? '') + item;
      return handler(item, context, frame);
    };
    const result$ = host(
      hot(source).pipe(takeUntil(shutdown.requested$)),
      watched,
      { ...policy, deadLetter: (item) => buried.push(item) },
      { capacity, latestBy, shutdown, onAbandon, onDrop: (item) => dropped.push(item) },
    );
    expectObservable(result$).toBe(expected, undefined, new DrainTimeoutError(graceMs));
  });
  expect(Array.from(started, (items) => items ?? '-').join('')).toBe(starts.trim());
  return { back: onAbandon.calls.join('; '), dropped: dropped.join(''), buried: buried.join('') };
}

const nothing = { back: '', dropped: '', buried: '' };

describe.each(Object.entries(hosts))('in %s', (_, host) => {
  const marbles = (scenario, left = {}) =>
    expect(play(host, scenario)).toEqual({ ...nothing, ...left });

  describe('latestBy', () => {
    const policy = { latestBy: (item) => item.toLowerCase(), handler: taking(5), capacity: 2 };

    test('replaces the waiting item in its place, in a full buffer, and never a running one', () =>
      marbles(
        {
          ...policy,
          source: '  -abAB|',
          starts: '  -a----B----A',
          expected: '------a----B----(A|)',
        },
        { dropped: 'b' },
      ));

    test('hands back only the latest at the deadline', () =>
      marbles(
        {
          ...policy,
          graceMs: 1,
          source: '  -abB',
          stop: '    ----x',
          starts: '  -a',
          expected: '-----#',
        },
        { dropped: 'b', back: 'a interrupted, B queued' },
      ));
  });

  describe('concurrency$', () => {
    test('starts more at once when it is raised', () =>
      marbles({
        handler: taking(6),
        source: '      -abc|',
        concurrency$: '-----2',
        starts: '      -a---b-c',
        expected: '    -------a---b-(c|)',
      }));

    test('interrupts nothing when it is lowered', () =>
      marbles({
        handler: taking(6),
        concurrency: 3,
        source: '      -abcde|',
        concurrency$: '----1|',
        starts: '      -abc-----d-----e',
        expected: '    -------abc-----d-----(e|)',
      }));

    test('is still followed during a drain', () =>
      marbles({
        handler: taking(6),
        source: '      -ab',
        stop: '        ---x',
        concurrency$: '----2',
        starts: '      -a--b',
        expected: '    -------a--(b|)',
      }));
  });

  describe('rate$', () => {
    test('ends a wait when it is raised', () =>
      marbles({
        handler: taking(1),
        rate: legends.rate$.s,
        source: '  -abc|',
        rate$: '   -----f',
        starts: '  -a---b-c',
        expected: '--a---b-(c|)',
      }));

    test('counts earlier starts when it is lowered', () =>
      marbles({
        handler: taking(1),
        rate: legends.rate$.f,
        source: '  -abc|',
        rate$: '   ----s',
        starts: '  -a-b-------c',
        expected: '--a-b-------(c|)',
      }));

    test('is no limit before its first value, and holds through a drain', () =>
      marbles(
        {
          handler: taking(1),
          graceMs: 4,
          source: '  -ab--cd',
          rate$: '   ----s',
          stop: '    -------x',
          starts: '  -ab--c',
          expected: '--ab--c----#',
        },
        { back: 'd queued' },
      ));
  });

  describe('paused$', () => {
    test('lets the running item finish, and starts no other', () =>
      marbles({
        handler: taking(3),
        source: '  -ab|',
        paused$: ' ---p----r',
        starts: '  -a------b',
        expected: '----a------(b|)',
      }));

    test.each([false, true])('holds a retry, with requeue %s, which then goes first', (requeue) =>
      marbles({
        handler: failsFirst('a'),
        retry: { attempts: 2, delayMs: 2, requeue },
        source: '  -a---b|',
        paused$: ' ---p----r',
        starts: '  -a------ab',
        expected: '---------a(b|)',
      }),
    );

    test('is not lifted by a stop: the deadline hands the items back', () =>
      marbles(
        {
          handler: failsFirst('a'),
          retry: { attempts: 2, delayMs: 2 },
          graceMs: 5,
          source: '  -ab',
          paused$: ' ---p',
          stop: '    ----x',
          starts: '  -a',
          expected: '---------#',
        },
        { back: 'a interrupted, b queued' },
      ));

    test('does not delay a stop that has nothing to finish', () =>
      marbles({
        handler: taking(1),
        source: '  -a',
        paused$: ' ---p',
        stop: '    -----x',
        starts: '  -a',
        expected: '--a--|',
      }));
  });

  describe('until', () => {
    test('finishes what has begun, its retries too, and completes', () =>
      marbles({
        handler: failsFirst('a'),
        retry: { attempts: 2, delayMs: 4, requeue: true },
        source: '  -a--b',
        until: '   ---u',
        starts: '  -a----a',
        expected: '-------(a|)',
      }));

    test('does nothing if it completes without a value', () =>
      marbles({
        handler: taking(1),
        source: '  -a--b-|',
        until: '   ---|',
        starts: '  -a--b',
        expected: '--a--b|',
      }));

    test('is cut short by the deadline', () =>
      marbles(
        {
          handler: taking(20),
          graceMs: 3,
          source: '  -a',
          until: '   --u',
          stop: '    ---x',
          starts: '  -a',
          expected: '------#',
        },
        { back: 'a interrupted' },
      ));
  });

  describe('retry.delay', () => {
    const retry = { attempts: 2, delayMs: 2, maxDelayMs: 2, delay: (error) => error.waitMs };

    test('gives the wait, past maxDelayMs and without jitter', () =>
      marbles({
        handler: failsFirst('a', { waitMs: 6.2 }),
        retry: { ...retry, jitter: 1 },
        source: '  -a|',
        starts: '  -a-------a',
        expected: '----------(a|)',
      }));

    test('leaves the usual wait when it returns nothing', () =>
      marbles({
        handler: failsFirst('a', {}),
        retry,
        source: '  -a|',
        starts: '  -a--a',
        expected: '-----(a|)',
      }));

    test('is cut short by the deadline', () =>
      marbles(
        {
          handler: failsFirst('a', { waitMs: 60_000 }),
          retry,
          graceMs: 3,
          source: '  -a',
          stop: '    ---x',
          starts: '  -a',
          expected: '------#',
        },
        { back: 'a interrupted' },
      ));
  });

  describe('retry.requeue', () => {
    const retry = { attempts: 2, delayMs: 5, requeue: true };

    test('lets later items pass', () =>
      marbles({
        handler: failsFirst('a'),
        retry,
        source: '  -abc|',
        starts: '  -abc---a',
        expected: '---bc---(a|)',
      }));

    test('waits for a worker, and then goes before the buffer', () =>
      marbles({
        handler: (item, context) =>
          item === 'b' ? taking(8)(item) : failsFirst('a')(item, context),
        retry,
        source: '  -abc|',
        starts: '  -ab-------ac',
        expected: '----------ba(c|)',
      }));

    test('keeps the key', () =>
      marbles({
        handler: failsFirst('a'),
        retry,
        key: (item) => item.toLowerCase(),
        source: '  -aAb|',
        starts: '  -a-b---aA',
        expected: '----b---a(A|)',
      }));

    test('goes on through a drain, until the deadline', () =>
      marbles(
        {
          handler: failsFirst('ab'),
          retry,
          graceMs: 3,
          source: '  -a---b',
          stop: '    ------x',
          starts: '  -a---b-a',
          expected: '--------a#',
        },
        { back: 'b interrupted' },
      ));
  });

  describe('breaker', () => {
    const breaker = { failures: 2, openMs: 4 };
    const retry = { attempts: 2, delayMs: 2, requeue: true };

    test('opens, tries one item each openMs for free, and closes on a success', () =>
      marbles({
        handler: outage(20),
        breaker,
        retry,
        source: '  -abc|',
        starts: '  -ab----c----a----b----cab',
        expected: '-----------------------ca(b|)',
      }));

    test('without retry, buries only the items that opened it', () =>
      marbles(
        {
          handler: outage(15),
          breaker,
          source: '  -abcd|',
          starts: '  -ab----c----d----cd',
          expected: '------------------c(d|)',
        },
        { buried: 'ab' },
      ));

    test('is not opened by one item that keeps failing, which lets the next go first', () =>
      marbles(
        {
          handler: outage(0),
          breaker,
          retry: { attempts: 3, delayMs: 1, maxDelayMs: 1 },
          source: '  -pa|',
          starts: '  -p-pap',
          expected: '-----a|',
        },
        { buried: 'p' },
      ));

    test('is not opened by failures with a success between them', () =>
      marbles(
        {
          handler: failsFirst('ac'),
          breaker,
          source: '  -abcd|',
          starts: '  -abcd',
          expected: '---b-(d|)',
        },
        { buried: 'ac' },
      ));

    test('is not held open by a poison item', () =>
      marbles(
        {
          handler: outage(5),
          breaker,
          retry,
          source: '  -pa|',
          starts: '  -pa----p----ap',
          expected: '-------------a|',
        },
        { buried: 'p' },
      ));

    test('allows one trial at a time, whatever the concurrency', () =>
      marbles({
        handler: (item, _, frame) => (frame < 5 ? failing() : taking(3)(item)),
        breaker,
        retry,
        concurrency: 3,
        source: '  -ab|',
        starts: '  -ab----a--b',
        expected: '----------a--(b|)',
      }));

    test('stays open through a drain, and the deadline hands the items back', () =>
      marbles(
        {
          handler: outage(99),
          breaker,
          retry,
          graceMs: 5,
          source: '  -abcd',
          stop: '    -----x',
          starts: '  -ab----c',
          expected: '----------#',
        },
        { back: 'a interrupted, b interrupted, c interrupted, d queued' },
      ));
  });

  test('onRetry hears of each retry, but not of a failed trial or the last failure', () => {
    const heard = [];
    marbles(
      {
        handler: outage(10),
        breaker: { failures: 2, openMs: 4 },
        retry: { attempts: 2, delayMs: 2, requeue: true },
        onRetry: (...args) => heard.push(args.join(' ')),
        source: '  -pa|',
        starts: '  -pa----p----ap',
        expected: '-------------a|',
      },
      { buried: 'p' },
    );
    expect(heard).toEqual(['p error 1', 'a error 1']);
  });
});

test("until stops an operator's source, and drains its buffer", () =>
  inVirtualTime(({ hot, expectObservable, expectSubscriptions }) => {
    const source$ = hot('-abc--d');
    const until = hot('  ----u');
    const expected = '   ----a--b--(c|)';
    expectObservable(hosts.operators(source$, taking(3), { until }, { capacity: 9 })).toBe(
      expected,
    );
    expectSubscriptions(source$.subscriptions).toBe('^---!');
  }));

test("until leaves a queue's buffer to its other consumers", () =>
  inVirtualTime(({ hot, expectObservable }) => {
    const queue = new WorkQueue({ capacity: 9 });
    hot('                                          -abc').subscribe((item) => queue.offer(item));
    const until = hot('                            ---u');
    expectObservable(queue.consume(taking(3), { until })).toBe('----(a|)');
    expectObservable(queue.consume(taking(3)), '   ------^').toBe('---------b--c');
  }));

describe('submit$', () => {
  test("emits its own item's results, and completes with it", () =>
    inVirtualTime(({ cold, expectObservable }) => {
      const queue = new WorkQueue({ capacity: 9 });
      const work = { a: cold('-1-2|'), b: cold('-3|') };
      expectObservable(queue.consume((item: string) => work[item])).toBe('-1-2-3');
      expectObservable(queue.submit$('a')).toBe('-1-2|');
      expectObservable(queue.submit$('b')).toBe('-----3|');
    }));

  test('cancels its item when it is unsubscribed, and the next one starts', () =>
    inVirtualTime(({ cold, expectObservable, expectSubscriptions }) => {
      const queue = new WorkQueue({ capacity: 9 });
      const work = { a: cold('-1-2|'), b: cold('-3|') };
      expectObservable(queue.consume((item: string) => work[item])).toBe('-1-3');
      expectObservable(queue.submit$('a'), '^-!').toBe('-1');
      expectObservable(queue.submit$('b')).toBe('---3|');
      expectSubscriptions(work.a.subscriptions).toBe('^-!');
    }));

  test('is served through a drain, and fails at the deadline', () =>
    inVirtualTime(({ at, expectObservable }) => {
      const shutdown = new Shutdown({ graceMs: 4 });
      const queue = new WorkQueue({ capacity: 9, shutdown, onAbandon: () => {} });
      const error = new DrainTimeoutError(4);
      at(1, () => shutdown.request());
      expectObservable(queue.consume(taking(3))).toBe('---a-#', undefined, error);
      expectObservable(queue.submit$('a')).toBe('     ---(a|)');
      expectObservable(queue.submit$('b')).toBe('     -----#', undefined, error);
      expectObservable(queue.submit$('c')).toBe('     -----#', undefined, error);
    }));
});
