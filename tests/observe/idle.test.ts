import { Logger } from '@nestjs/common';
import { Shutdown, WorkQueue, boundedBatchMap } from 'rx-drain';
import { Subject, map, timer } from 'rxjs';

beforeEach(() => void jest.useFakeTimers());
afterEach(() => void jest.useRealTimers());

function start(isInChild = false) {
  const shutdown = new Shutdown();
  const queue = new WorkQueue<number>({ name: 'events' });
  const saved = [];
  const save = (batch) => new Promise((done) => setTimeout(() => done(saved.push(...batch)), 50));
  const batches = boundedBatchMap(save, { size: 2, lingerMs: 100 });
  (isInChild ? shutdown.child('tenant') : shutdown).spawn('save', () =>
    queue.consume((event) => timer(5).pipe(map(() => event))).pipe(batches),
  );
  return { shutdown, queue, saved };
}

describe('idle', () => {
  it.each([false, true])(
    'waits for a queue and its later batch stage; in a child: %s',
    async (isInChild) => {
      const { shutdown, queue, saved } = start(isInChild);
      await shutdown.idle();
      for (const event of [1, 2, 3]) queue.offer(event);
      const savedWhenIdle = shutdown.idle().then(() => [...saved]);
      await jest.advanceTimersByTimeAsync(1_000);
      expect(await savedWhenIdle).toEqual([1, 2, 3]);
      expect([shutdown.state, queue.offer(4)]).toEqual(['running', 'accepted']);
    },
  );

  it('resolves when a stop has handed the items back, and after the end', async () => {
    const shutdown = new Shutdown();
    new WorkQueue({ shutdown, onAbandon() {} }).offer(1);
    const idle = shutdown.idle();
    shutdown.force();
    expect([await idle, await shutdown.idle()]).toEqual([undefined, undefined]);
  });
});

describe('snapshot$', () => {
  it('follows the stages and the stop, repeats nothing, and completes', async () => {
    const { shutdown, queue } = start();
    const [seen, complete] = [[], jest.fn()];
    shutdown.snapshot$.subscribe({ next: (snapshot) => seen.push(snapshot), complete });
    expect(seen).toEqual([shutdown.snapshot()]);
    queue.offer(1);
    await jest.advanceTimersByTimeAsync(1_000);
    expect(seen.at(-1)).toEqual(shutdown.snapshot());
    expect(seen.map(({ totals }) => totals.completed)).toEqual(expect.arrayContaining([0, 1, 2]));
    const count = seen.length;
    queue.resume();
    expect(seen).toHaveLength(count);
    shutdown.request();
    await shutdown.done;
    expect([seen.at(-1).state, complete.mock.calls.length]).toEqual(['stopped', 1]);
    expect(seen.some(({ state }) => state === 'draining')).toBe(true);
  });
});

describe('clear', () => {
  it('removes what waits, rejects its submit, and leaves the queue open', async () => {
    const queue = new WorkQueue<string>({ priority: (item) => item.length });
    const handled = [];
    queue.consume((item) => (handled.push(item), timer(10))).subscribe();
    await queue.put('running');
    await jest.advanceTimersByTimeAsync(1);
    queue.offer('a');
    const submitted = queue.submit('bb').catch((error) => error.name);
    expect(queue.clear()).toEqual(['a', 'bb']);
    expect([await submitted, queue.clear(), queue.offer('later')]).toEqual([
      'AbortError',
      [],
      'accepted',
    ]);
    await jest.advanceTimersByTimeAsync(100);
    expect(handled).toEqual(['running', 'later']);
    expect(queue.stats()).toMatchObject({ accepted: 4, completed: 2, dropped: 2 });
  });
});

it('tells in the stats whether a queue is paused', () => {
  const [queue, paused$, seen] = [new WorkQueue(), new Subject<boolean>(), []];
  queue.consume(() => {}, { paused$ }).subscribe();
  queue.stats$.subscribe(({ paused }) => seen.push(paused));
  queue.pause();
  queue.resume();
  paused$.next(true);
  expect(seen).toEqual([false, true, false, true]);
});

it("logs whole lines to Nest's logger", async () => {
  const logger = new Logger('Drain');
  const log = jest.spyOn(logger, 'log').mockImplementation(() => {});
  const shutdown = new Shutdown({ logger });
  shutdown.request('SIGTERM');
  await shutdown.done;
  expect(log.mock.calls[0]).toEqual(['shutdown requested {"reason":"SIGTERM","graceMs":8000}']);
});
