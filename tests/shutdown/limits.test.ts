import { NEVER, fromEvent, takeUntil } from 'rxjs';
import { Shutdown, WorkQueue, boundedConcatMap, pull } from 'rx-drain';
import { follow, forever, record, sleep, useFakeClock } from '../../marble-tests/helpers';

const { tick, setTime, timers } = useFakeClock();

test('a task that is cut does not complete by obeying its signal', async () => {
  const shutdown = new Shutdown({ phaseLimitsMs: { consumers: 5 } });
  const work = (signal) => NEVER.pipe(takeUntil(fromEvent(signal, 'abort')));
  const outcome = follow(shutdown.spawn('poll', work));
  shutdown.request();
  await tick(10);
  expect([outcome.value.status, (await shutdown.done).ok]).toEqual(['aborted', false]);
});

test('the limit of the resources phase is for all resources together', async () => {
  const shutdown = new Shutdown({ phaseLimitsMs: { resources: 5 } });
  for (const name of 'ab') shutdown.defer(name, forever);
  const done = follow(shutdown.done);
  shutdown.request();
  await tick(10);
  expect(done.value.problems).toMatchObject([{ name: 'b' }, { name: 'a' }]);
});

test('the time that an abort itself takes comes out of cleanupMs', async () => {
  const shutdown = new Shutdown({ cleanupMs: 100 });
  const onAbandon = () => setTime(Date.now() + 60);
  new WorkQueue({ capacity: 1, shutdown, onAbandon }).offer('a');
  shutdown.defer('hangs', forever);
  shutdown.force();
  await tick(40);
  expect(shutdown.state).toBe('stopped');
});

test('40,000 resources close in reverse order, without those that were removed', () => {
  const shutdown = new Shutdown();
  const closed = [];
  const all = Array.from({ length: 40_000 }, (_, index) => index);
  const removers = all.map((index) => shutdown.defer('file', () => void closed.push(index)));
  for (const index of [0, 7, 7, 39_999]) removers[index]();
  shutdown.request();
  expect(closed).toEqual(all.filter((index) => ![0, 7, 39_999].includes(index)).reverse());
});

describe('a child', () => {
  test.each([{ logger: {} }, { graceMs: -1 }, null])('that %j refuses is not waited for', (bad) => {
    const shutdown = new Shutdown();
    shutdown.on('requests', 'late', () => expect(() => shutdown.child('c', bad)).toThrow(/must/));
    shutdown.request();
    expect(shutdown.snapshot()).toMatchObject({ state: 'stopped', children: [] });
  });

  test('is not confused with a shutdown that its options make', () => {
    const shutdown = new Shutdown();
    const options = {
      get graceMs() {
        return new Shutdown().snapshot().children.length + 5;
      },
    };
    shutdown.child('c', options);
    expect(shutdown.snapshot().children).toEqual([{ name: 'c', state: 'running' }]);
  });

  test.each(['before', 'after'])(
    "with a longer cleanupMs leaves no timer for an idle pull that stops %s its parent's request",
    async (when) => {
      const shutdown = new Shutdown({ graceMs: 10, cleanupMs: 10 });
      const child = shutdown.child('child', { cleanupMs: 6_000 });
      const idle = { [Symbol.asyncIterator]: () => ({ next: forever }) };
      const reading = record(
        pull(idle, { shutdown: child, onUnsent() {} }).pipe(
          boundedConcatMap(() => {}, { capacity: 1 }),
        ),
      );
      if (when === 'before') reading.unsubscribe();
      shutdown.request();
      await tick(25);
      expect(shutdown.state).toBe('stopped');
      reading.unsubscribe();
      expect(timers()).toBe(0);
    },
  );

  test.each([
    ['during', 'timed-out'],
    ['before', 'drained'],
  ])("that times out %s its parent's drain leaves that %s", async (when, outcome) => {
    const shutdown = new Shutdown();
    const child = shutdown.child('child', { graceMs: 5 });
    child.spawn('slow', () => sleep(10));
    (when === 'during' ? shutdown : child).request();
    await tick(20);
    shutdown.request();
    expect((await shutdown.done).outcome).toBe(outcome);
  });

  test('hears the request when a listener of that request forces', () => {
    const shutdown = new Shutdown();
    const heard = record(shutdown.child('child').requested$);
    shutdown.requested$.subscribe(() => shutdown.force('forced'));
    shutdown.request('requested');
    expect(heard.values).toEqual(['requested']);
  });

  test('that gets new work after it had none is waited for again', async () => {
    const shutdown = new Shutdown();
    const [idle, busy] = ['idle', 'busy'].map((name) => shutdown.child(name));
    busy.spawn('first', () => sleep(5).then(() => void idle.spawn('second', () => sleep(5))));
    const done = follow(shutdown.done);
    shutdown.request();
    await tick(20);
    expect(done.value).toMatchObject({ ok: true, durationMs: 10 });
  });
});

test("a parent's phase limit cuts a child that is in that phase", async () => {
  const shutdown = new Shutdown({ phaseLimitsMs: { requests: 5 } });
  shutdown.child('child').on('requests', 'hangs', forever);
  const done = follow(shutdown.done);
  shutdown.request();
  await tick(10);
  expect(done.value.problems).toMatchObject([{ name: 'child/hangs', state: 'aborted' }]);
});
