import { setTimeout as sleep } from 'node:timers/promises';
import { Shutdown } from 'rx-drain';
import { BehaviorSubject, NEVER, Subject, of } from 'rxjs';
import { takeItems } from '../backend';
import { gate, outcomeOf, range, sorted, until } from '../helpers';
import { can } from '../targets';

export function steering(world) {
  /** Nothing announces that a claim has not been made. */
  async function expectReady(count) {
    await until(async () => (await world.ready()) <= count);
    await sleep(150);
    expect(await world.ready()).toBe(count);
  }

  it('claims nothing while it is paused, from the start or later', async () => {
    const queue = await world.fill(range(10));
    const paused$ = new BehaviorSubject(true);
    const { open, opened } = gate();
    const handled = [];
    const handler = (item) => opened.then(() => void handled.push(item));
    const outcome = outcomeOf(queue.consume(handler, { paused$ }));
    await expectReady(10);
    paused$.next(false);
    await expectReady(8);
    paused$.next(true);
    open();
    await until(() => handled.length === 1);
    await until(async () => (await world.ready()) === 9);
    await expectReady(9);
    paused$.next(false);
    await until(() => handled.length === 10);
    await Promise.all([queue.close(), outcome]);
    expect(sorted(handled)).toEqual(range(10));
  });

  it('leaves what waits in a paused consumer to the others, with its keys', async () => {
    const queue = world.queue();
    const keyOf = (item) => (can(world.target, 'key') ? { key: `key-${item % 3}` } : {});
    for (const item of range(6)) await queue.put(item, keyOf(item));
    const [paused$, shutdown] = [new Subject(), new Shutdown()];
    const { open, opened } = gate();
    const handler = jest.fn(() => opened);
    shutdown.spawn('paused', () => queue.consume(handler, { paused$, capacity: 2 }));
    await until(() => shutdown.snapshot().totals.accepted === 3);
    paused$.next(true);
    open();
    const seen = await takeItems(world.queue(), 5);
    expect(sorted(seen.map(({ item }) => item))).toEqual([1, 2, 3, 4, 5]);
    shutdown.request();
    expect(await shutdown.done).toMatchObject({ ok: true, items: [{ done: 1, handedBack: 2 }] });
    expect(handler).toHaveBeenCalledTimes(1);
  });

  it.each([
    ['it is paused', (paused$) => ({ paused$ })],
    ['its breaker is open', () => ({ breaker: { failures: 2, openMs: 3_600_000 } })],
  ])('stops at once, and cleanly, while %s', async (_, optionsOf) => {
    await world.fill(range(6));
    const shutdown = new Shutdown({ graceMs: 600_000 });
    const paused$ = new Subject();
    const { open, opened } = gate();
    const handler = jest.fn(() => opened.then(() => Promise.reject(new Error('down'))));
    const retry = { attempts: 2, delayMs: 1 };
    const options = { concurrency: 2, capacity: 4, retry, ...optionsOf(paused$) };
    const outcome = outcomeOf(world.queue({ shutdown }).consume(handler, options));
    await until(() => shutdown.snapshot().totals.accepted === 6);
    paused$.next(true);
    open();
    await sleep(20);
    shutdown.request();
    expect(await shutdown.done).toMatchObject({ ok: true, items: [{ handedBack: 6 }] });
    expect(await outcome).toEqual({ results: [] });
    expect(handler).toHaveBeenCalledTimes(2);
    expect(await takeItems(world.queue(), 6)).toHaveLength(6);
  });

  it('stops at once, and cleanly, if its rate allows no start before the deadline', async () => {
    await world.fill(range(6));
    const shutdown = new Shutdown({ graceMs: 600_000 });
    const handler = jest.fn();
    const options = { capacity: 5, rate: { limit: 2, perMs: 3_600_000 } };
    const outcome = outcomeOf(world.queue({ shutdown }).consume(handler, options));
    await until(() => shutdown.snapshot().totals.accepted === 6);
    shutdown.request();
    expect(await shutdown.done).toMatchObject({ ok: true, totals: { completed: 2, abandoned: 4 } });
    expect(await outcome).toEqual({ results: [] });
    expect(sorted((await takeItems(world.queue(), 4)).map(({ item }) => item))).toEqual([
      2, 3, 4, 5,
    ]);
  });

  it.each([
    [{ limit: 1, perMs: 10 }, 4],
    [{ limit: 3, perMs: 3_600_000 }, 3],
  ])('starts in a stop what a rate of %j still allows', async (rate, completed) => {
    await world.fill(range(4));
    const shutdown = new Shutdown({ graceMs: 600_000 });
    const { open, opened } = gate();
    const options = { capacity: 3, rate$: of(rate) };
    const outcome = outcomeOf(world.queue({ shutdown }).consume(() => opened, options));
    await until(() => shutdown.snapshot().totals.accepted === 4);
    shutdown.request();
    open();
    const totals = { completed, abandoned: 4 - completed };
    expect(await shutdown.done).toMatchObject({ ok: true, totals });
    await outcome;
  });

  it('claims as many as its concurrency of the moment needs', async () => {
    const queue = await world.fill(range(40));
    const concurrency$ = new BehaviorSubject(2);
    const finishes = [];
    const handler = () => new Promise((finish) => finishes.push(finish));
    const subscription = queue.consume(handler, { concurrency$, capacity: 0 }).subscribe();
    await expectReady(38);
    concurrency$.next(10);
    await until(() => finishes.length === 10);
    concurrency$.next(1);
    for (let count = 0; count < 20; count++) {
      await until(() => finishes.length > count);
      finishes[count]();
    }
    await expectReady(19);
    expect(finishes).toHaveLength(21);
    finishes[20]();
    subscription.unsubscribe();
  });

  it('joins once all is finished, retries too, and lets a job end with its work done', async () => {
    const queue = await world.fill(range(20));
    const [shutdown, handled] = [new Shutdown(), []];
    async function handler(item, { attempt }) {
      if (item === 19 && attempt === 1) throw new Error('not yet');
      await sleep(item === 19 ? 300 : 0);
      handled.push(item);
    }
    const retry = { attempts: 2, delayMs: 300, requeue: can(world.target, 'delay') };
    shutdown.spawn('work', () => queue.consume(handler, { retry }));
    await queue.join();
    expect(sorted(handled)).toEqual(range(20));
    await queue.put(20);
    await shutdown.idle();
    expect(handled).toHaveLength(21);
    shutdown.request();
    expect((await shutdown.done).ok).toBe(true);
  });

  it('ends a join at a stop, and leaves the rest stored', async () => {
    await world.fill(range(3));
    const shutdown = new Shutdown();
    const joined = world.queue({ shutdown }).join();
    shutdown.request();
    await joined;
    expect(await world.ready()).toBe(3);
  });

  it('stops one consumer at until, and leaves the queue open', async () => {
    const queue = await world.fill(range(6));
    const stop$ = new Subject();
    const { open, opened } = gate();
    const outcome = outcomeOf(queue.consume((item) => opened.then(() => item), { until: stop$ }));
    await expectReady(4);
    stop$.next();
    open();
    expect(await outcome).toEqual({ results: [0, 1] });
    expect(await outcomeOf(queue.consume(() => ['ran'], { until: [1] }))).toEqual({ results: [] });
    await queue.put(6);
    const rest = await takeItems(queue, 5);
    expect(sorted(rest.map(({ item }) => item))).toEqual([2, 3, 4, 5, 6]);
  });

  it("shows the store's backlog in the snapshot", async () => {
    await world.fill(range(10));
    const shutdown = new Shutdown();
    const queue = world.queue({ shutdown });
    const subscription = queue.consume(() => NEVER).subscribe();
    await until(() => shutdown.snapshot().stages[0].stored?.ready === 8);
    expect(shutdown.snapshot().stages[0].stored).toMatchObject({
      delayed: 0,
      dead: 0,
      ageMs: expect.any(Number),
    });
    subscription.unsubscribe();
  });
}
