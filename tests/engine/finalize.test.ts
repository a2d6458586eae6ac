// As in `concatMap`, a handler's Observable is torn down before its place is used again. A lock that
// `finalize` releases is then free for the next item.
import { NEVER, concatMap, defer, finalize, from, of, take, throwError, timer } from 'rxjs';
import {
  Shutdown,
  WorkQueue,
  boundedBatchMap,
  boundedBuffer,
  boundedConcatMap,
  boundedMergeMap,
} from 'rx-drain';
import { follow, record, useFakeClock } from '../../marble-tests/helpers';

const { tick } = useFakeClock();

const items$ = from([0, 1, 2]);
const forms = {
  boundedConcatMap: (handler, options) => items$.pipe(boundedConcatMap(handler, options)),
  'boundedMergeMap, ordered': (handler, options) =>
    items$.pipe(boundedMergeMap(handler, { ...options, concurrency: 1, ordered: true })),
  'boundedMergeMap, with one key': (handler, options) =>
    items$.pipe(boundedMergeMap(handler, { ...options, concurrency: 3, key: () => 'same' })),
  boundedBatchMap: (handler, options) =>
    items$.pipe(
      boundedBatchMap(([item], context) => handler(item, context), { ...options, size: 1 }),
    ),
  boundedBuffer: (handler, options) =>
    items$.pipe(
      boundedBuffer(options),
      concatMap((job) => job.run(handler)),
    ),
  WorkQueue: (handler, { capacity, shutdown, ...options }) => {
    const queue = new WorkQueue({ capacity, shutdown });
    items$.subscribe((item) => queue.offer(item));
    queue.close();
    return queue.consume(handler, options);
  },
};

const failure$ = throwError(() => 'failure');
const failingLater$ = timer(5).pipe(concatMap(() => failure$));

describe.each(Object.keys(forms))('%s', (form) => {
  /** Drains three items, and logs each subscription as `+item` and each teardown as `-item`. */
  async function drained(work, options = {}) {
    const log = [];
    const shutdown = new Shutdown({ graceMs: 100 });
    shutdown.defer('pool', () => void log.push('closed'));
    const handler = (item, { attempt }) =>
      defer(() => (log.push(`+${item}`), work(attempt))).pipe(finalize(() => log.push(`-${item}`)));
    record(forms[form](handler, { capacity: 3, shutdown, ...options }));
    const done = follow(shutdown.done);
    shutdown.request();
    await tick(200);
    expect(done.state).toBe('resolved');
    return log.join(' ');
  }

  test.each([
    ['completes at once', of('result')],
    ['completes later', timer(5)],
    ['is cut short by take', timer(5, 5).pipe(take(2))],
  ])('tears down an Observable that %s, and then goes on', async (_, work$) => {
    expect(await drained(() => work$)).toBe('+0 -0 +1 -1 +2 -2 closed');
  });

  describe.each([
    ['fails at once', failure$, {}],
    ['fails later', failingLater$, {}],
    ['times out', NEVER, { timeoutMs: 5 }],
  ])('tears down an Observable that %s', (_, work$, options) => {
    test('before the item after a dead letter', async () => {
      const log = await drained(() => work$, { ...options, deadLetter: () => {} });
      expect(log).toBe('+0 -0 +1 -1 +2 -2 closed');
    });

    test.each([0, 3])('before a retry that waits %d ms', async (delayMs) => {
      const work = (attempt) => (attempt === 1 ? work$ : timer(1));
      const log = await drained(work, { ...options, retry: { attempts: 2, delayMs } });
      expect(log).toBe('+0 -0 +0 -0 +1 -1 +1 -1 +2 -2 +2 -2 closed');
    });

    test('before resources close, when that ends the stream', async () => {
      expect(await drained(() => work$, options)).toBe('+0 -0 closed');
    });
  });

  test('tears down an Observable that the deadline interrupts before resources close', async () => {
    expect(await drained(() => NEVER)).toBe('+0 -0 closed');
  });
});
