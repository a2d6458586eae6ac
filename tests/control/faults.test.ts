/* A bad value or a callback that throws is reported, changes nothing, and loses nothing. */
import { Observable, Subject, concatMap, from, of, throwError, timer } from 'rxjs';
import { Shutdown, WorkQueue, boundedMergeMap } from 'rx-drain';
import { record, taking, throwing, useFakeClock } from '../../marble-tests/helpers';

const { tick, unhandled } = useFakeClock();
const failsOnce = (item, { attempt }) =>
  attempt === 1 ? timer(1).pipe(concatMap(() => throwError(() => 'failure'))) : [item];

/** Handles four items to the end. @returns How long that took, and what was reported. */
async function run(handler, policy) {
  const shutdown = new Shutdown();
  const options = { capacity: 4, concurrency: 2, name: 'work', shutdown, ...policy };
  const begin = Date.now();
  let tookMs;
  const result = record(from('abcd').pipe(boundedMergeMap(handler, options)));
  shutdown.request();
  void shutdown.done.then(() => (tookMs = Date.now() - begin));
  await tick(999);
  const { problems } = await shutdown.done;
  expect([result.values.join(''), result.end]).toEqual(['abcd', 'complete']);
  return { tookMs, problems: [...new Set(problems.map(({ name, error }) => `${name} ${error}`))] };
}

const only = (text) => [expect.stringContaining(text)];

describe('a bad value leaves the limit as it was', () => {
  test.each([0, -1, 1.5, NaN, Infinity, '4', null, undefined])('concurrency$: %p', async (bad) => {
    const { tookMs, problems } = await run(taking(10), { concurrency$: of(1, bad) });
    expect([tookMs, problems]).toEqual([40, only('concurrency must be a whole number')]);
    expect(problems).toEqual(only('work/concurrency$'));
  });

  test.each([null, undefined, 5, {}, { limit: 0, perMs: 1 }, { limit: 9, perMs: NaN }])(
    'rate$: %j',
    async (bad) => {
      const rate$ = of({ limit: 1, perMs: 20 }, bad);
      expect(await run(taking(10), { rate$ })).toEqual({
        tookMs: 70,
        problems: only('work/rate$'),
      });
    },
  );

  test.each([1, 'true', null, undefined])('paused$: %p', async (bad) => {
    const problems = only('work/paused$ TypeError: paused must be a boolean');
    expect(await run(taking(10), { paused$: of(bad) })).toEqual({ tookMs: 20, problems });
  });

  test('and a good one after it is followed', async () => {
    expect((await run(taking(10), { concurrency$: of(0, 4) })).tookMs).toBe(10);
  });

  test('as does a change to a rate object after it was emitted', async () => {
    const rate = { limit: 1, perMs: 20 };
    const rate$ = new Observable((subscriber) => (subscriber.next(rate), void (rate.limit = 0)));
    expect(await run(taking(10), { rate$ })).toEqual({ tookMs: 70, problems: [] });
  });
});

describe.each(['concurrency$', 'rate$', 'paused$', 'until'])('%s', (option) => {
  test('that fails is reported', async () => {
    const problems = [`work/${option} oops`];
    expect(await run(taking(10), { [option]: throwError(() => 'oops') })).toEqual({
      tookMs: 20,
      problems,
    });
  });

  test('whose teardown throws is reported', async () => {
    const { problems } = await run(taking(10), {
      [option]: new Observable(() => throwing('oops')),
    });
    expect(problems).toEqual(only('oops'));
  });
});

test('an until that RxJS cannot subscribe to is reported', async () => {
  expect((await run(taking(10), { until: {} })).problems).toEqual(only('work/until TypeError'));
});

test.each([NaN, Infinity, Promise.resolve(5)])(
  'retry.delay that returns %p gives the usual wait',
  async (bad) => {
    const retry = { attempts: 2, delayMs: 9, delay: () => bad };
    const problems = only("retry.delay's result must be");
    expect(await run(failsOnce, { retry })).toEqual({ tookMs: 20, problems });
  },
);

test.each([
  ['retry.delay', { retry: { attempts: 2, delayMs: 9, delay: throwing('oops') } }],
  ['onRetry', { retry: { attempts: 2, delayMs: 9 }, onRetry: throwing('oops') }],
])('%s that throws does not stop the retry', async (name, policy) => {
  expect(await run(failsOnce, policy)).toEqual({ tookMs: 20, problems: [`work/${name} oops`] });
});

test('without a Shutdown, a bad value goes to onUnhandledError, not to its emitter', async () => {
  const concurrency$ = new Subject<number>();
  const consumer = record(new WorkQueue({ capacity: 1 }).consume(taking(1), { concurrency$ }));
  concurrency$.next(0);
  await tick(1);
  expect([unhandled.splice(0), consumer.end]).toEqual([[expect.any(RangeError)], undefined]);
});

describe('latestBy', () => {
  const latestBy = (item) => (item === 'bad' ? throwing('oops')() : item[0]);

  test('that throws leaves the item with its sender', async () => {
    const queue = new WorkQueue({ capacity: 2, latestBy });
    expect(() => queue.offer('bad')).toThrow('oops');
    await expect(queue.put('bad')).rejects.toBe('oops');
    await expect(queue.submit('bad')).rejects.toBe('oops');
    expect(record(queue.submit$('bad')).end).toBe('oops');
    expect(queue.stats()).toMatchObject({ accepted: 0, refused: 4 });
  });

  test('that throws in an operator gives the item to onDrop, and drains before it fails', async () => {
    const onDrop = jest.fn();
    const stage = boundedMergeMap(taking(1), { capacity: 2, concurrency: 1, latestBy, onDrop });
    const result = record(of('a', 'c', 'bad').pipe(stage));
    await tick(9);
    expect([result.values, result.end, onDrop.mock.calls]).toEqual([['a', 'c'], 'oops', [['bad']]]);
  });

  test('replaces though onDrop throws', async () => {
    const queue = new WorkQueue({ capacity: 1, latestBy, onDrop: throwing('oops') });
    expect(['a1', 'a2'].map((item) => queue.offer(item))).toEqual(['accepted', 'accepted']);
    await tick(1);
    expect([unhandled.splice(0), queue.abort()[0].item]).toEqual([['oops'], 'a2']);
  });

  test('that makes a new object each time gets a warning', () => {
    const warn = jest.spyOn(console, 'warn').mockImplementation(() => {});
    new WorkQueue({ capacity: 1, latestBy: (item) => [item] }).offer('a');
    expect(warn.mock.calls).toEqual([only('UNSTABLE_KEY: latestBy')]);
    warn.mockRestore();
  });
});
