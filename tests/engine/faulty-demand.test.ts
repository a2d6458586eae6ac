// A user may write a `Demand`, so each of its members may throw.
import { from } from 'rxjs';
import { Shutdown, WorkQueue, boundedConcatMap, pull } from 'rx-drain';
import { follow, record, throwing, useFakeClock } from '../../marble-tests/helpers';

const { tick, timers, unhandled } = useFakeClock();

const bug = new Error('a bug in the demand');
const full = { hasRoom: false, revoked: false, whenRoom: () => () => {} };

/** The error may end the stream, or go to the report, or else to RxJS's `onUnhandledError`. */
const errorsIn = (result, report) => [
  result.end,
  ...unhandled.splice(0),
  ...(report?.problems ?? []).map(({ error }) => error),
  ...(report?.stages ?? []).flatMap(({ errors }) => errors),
];

describe.each([
  ['whenRoom', { ...full, whenRoom: throwing(bug) }],
  ['hasRoom', Object.defineProperty({ ...full }, 'hasRoom', { get: throwing(bug) })],
  ['function to leave the line', { ...full, whenRoom: () => throwing(bug) }],
])('a Demand whose %s throws', (_, demand) => {
  describe.each([
    ['synchronous', (item) => [item]],
    ['async', async (item) => item],
  ])('after a handler that is %s', (_, handler) => {
    let handedBack;
    beforeEach(() => void (handedBack = []));
    const onAbandon = (items) => handedBack.push(...items.map(({ item }) => item));

    test('is reported, and leaves the queue working for other consumers', async () => {
      const queue = new WorkQueue({ capacity: 3, onAbandon });
      const faulty = record(queue.consume(handler, { demand }));
      for (const item of 'abc') expect(queue.offer(item)).toBe('accepted');
      await tick(10);
      faulty.unsubscribe();
      const sound = record(queue.consume(handler));
      queue.offer('d');
      queue.close();
      await tick(10);
      expect(errorsIn(faulty, undefined)).toContain(bug);
      expect(sound.end).toBe('complete');
      expect([...faulty.values, ...handedBack, ...sound.values].sort().join('')).toBe('abcd');
    });

    test('is reported, and a shutdown accounts for each item', async () => {
      const shutdown = new Shutdown({ graceMs: 50, cleanupMs: 10 });
      const options = { capacity: 3, shutdown, onAbandon, demand };
      const result = record(from('abc').pipe(boundedConcatMap(handler, options)));
      const done = follow(shutdown.done);
      shutdown.request();
      await tick(70);
      expect(errorsIn(result, done.value)).toContain(bug);
      expect([done.value.ok, timers()]).toEqual([false, 0]);
      const fates = [...result.values, ...handedBack].sort().join('');
      expect(fates).toBe('abc'.slice(0, done.value.totals.accepted));
      expect(fates).not.toBe('');
    });
  });
});

test('a whenRoom that throws after pull has read an item fails it, and the item is unsent', async () => {
  let isClosed = false;
  async function* source() {
    try {
      yield* 'abc';
    } finally {
      isClosed = true;
    }
  }
  const whenRoom = jest.fn(throwing(bug)).mockImplementationOnce((listener) => {
    listener();
    return () => {};
  });
  const unsent = [];
  const onUnsent = (item) => void unsent.push(item);
  const result = record(pull(source, { demand: { ...full, whenRoom }, onUnsent }));
  await tick(10);
  expect([result.end, result.values, unsent, isClosed]).toEqual([bug, [], ['a'], true]);
});
