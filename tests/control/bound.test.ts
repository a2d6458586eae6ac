import { NEVER, Subject, concatMap, throwError, timer } from 'rxjs';
import { WorkQueue, boundedMergeMap, pull } from 'rx-drain';
import { follow, record, taking, useFakeClock } from '../../marble-tests/helpers';

const { tick } = useFakeClock();
const failing = () => throwError(() => 'down');
const requeue = { retry: { attempts: 1_000, delayMs: 5, maxDelayMs: 5, requeue: true } };
const breaker = { retry: { attempts: 1_000, delayMs: 1 }, breaker: { failures: 2, openMs: 1 } };
const bySize = { maxBytes: 10, sizeOf: (text) => text.length };

describe.each(Object.entries({ requeue, breaker }))('items that wait under %s', (_, policy) => {
  test.each([1, 3])('count against the capacity, at concurrency %i', async (concurrency) => {
    let read = 0;
    let isDown = true;
    const source = function* () {
      while (read < 50) yield read++;
    };
    const handler = (item) => (isDown ? failing() : [item]);
    const result = record(
      pull(source).pipe(boundedMergeMap(handler, { capacity: 4, concurrency, ...policy })),
    );
    await tick(200);
    expect(read).toBeGreaterThanOrEqual(4);
    expect(read).toBeLessThanOrEqual(4 + concurrency);
    isDown = false;
    await tick(200);
    expect([new Set(result.values).size, result.end]).toEqual([50, 'complete']);
  });

  test('count against maxBytes', async () => {
    let isDown = true;
    const queue = new WorkQueue({ capacity: 100, ...bySize });
    const handler = (item) => (isDown ? failing() : [item]);
    record(queue.consume(handler, { ...policy, concurrency: 2 }));
    for (let count = 0; count < 20; count++) void queue.put('12345');
    await tick(200);
    expect(queue.stats().accepted).toBeLessThanOrEqual(2 + 2);
    isDown = false;
    await tick(200);
    expect(queue.stats()).toMatchObject({ completed: 20, bytes: 0 });
  });
});

test("'drop-oldest' drops queued items only, when requeued ones fill maxBytes", async () => {
  const onDrop = jest.fn();
  const queue = new WorkQueue({ capacity: 9, overflow: 'drop-oldest', onDrop, ...bySize });
  queue.offer('aaaaaa');
  queue.offer('bbb');
  const consumer = record(queue.consume((item) => (item[0] === 'c' ? NEVER : failing()), requeue));
  queue.offer('c');
  queue.offer('dddd');
  expect(queue.offer('eeee')).toBe('accepted');
  expect(onDrop.mock.calls).toEqual([['dddd']]);
  consumer.unsubscribe();
  expect(queue.stats()).toMatchObject({ queued: 1, abandoned: 3, bytes: 4 });
});

test("'drop-oldest' stops dropping when only requeued items are left", async () => {
  const queue = new WorkQueue({ capacity: 9, overflow: 'drop-oldest', ...bySize });
  const paused$ = new Subject<boolean>();
  const slowly = () => timer(1).pipe(concatMap(failing));
  const consumer = record(queue.consume(slowly, { ...requeue, concurrency: 2, paused$ }));
  for (const item of ['aaaaaa', 'bbbbbb', 'c']) queue.offer(item);
  paused$.next(true);
  await tick(2);
  expect(queue.offer('d')).toBe('accepted');
  expect(queue.stats()).toMatchObject({ dropped: 1, queued: 1, running: 2, bytes: 13 });
  consumer.unsubscribe();
});

describe('latestBy with maxBytes', () => {
  const make = () => new WorkQueue({ capacity: 9, latestBy: (text) => text[0], ...bySize });

  test('growing replacements cannot take the buffer past its bound', () => {
    const queue = make();
    for (const key of 'abcde') queue.offer(key);
    const answers = [...'abcde'].map((key) => queue.offer(key.repeat(9)));
    expect(answers).toEqual(['accepted', 'full', 'full', 'full', 'full']);
    expect(queue.stats().bytes).toBe(13);
  });

  test('a full buffer takes a replacement that is no larger, or whose rival filled it', () => {
    const queue = make();
    const answers = ['a1', 'b123456789', 'a2', 'a', 'b12345678', 'b123456789'].map((text) =>
      queue.offer(text),
    );
    expect(new Set(answers)).toEqual(new Set(['accepted']));
    expect(queue.stats()).toMatchObject({ queued: 2, dropped: 4, bytes: 11 });
  });

  test('a put that is too large to replace waits, and is not passed', async () => {
    const queue = make();
    for (const text of ['a', 'b123456789']) queue.offer(text);
    const puts = ['a-larger', 'a'].map((text) => follow(queue.put(text)));
    await tick();
    expect(puts.map(({ state }) => state)).toEqual(['pending', 'pending']);
    const { values } = record(queue.consume(taking(1)));
    await tick(10);
    expect(values.at(-1)).toBe('a');
    expect(puts.map(({ state }) => state)).toEqual(['resolved', 'resolved']);
  });

  test('an item that can never fit leaves the waiting one alone', () => {
    const queue = make();
    queue.offer('a');
    expect(() => queue.offer('a'.repeat(11))).toThrow('maxBytes');
    expect(queue.abort().map(({ item }) => item)).toEqual(['a']);
  });
});
