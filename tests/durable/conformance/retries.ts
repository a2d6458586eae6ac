import { Shutdown, WorkQueue } from 'rx-drain';
import { takeItems } from '../backend';
import { gate, outcomeOf, range, sorted, until } from '../helpers';
import { can } from '../targets';

const HOUR = 3_600_000;

export function retries(world) {
  /** Runs the test where retries can be stored, and elsewhere checks the refusal. */
  const whereStored = (title, test) =>
    it(title, async () => {
      if (can(world.target, 'delay')) return test();
      const retry = { attempts: 2, requeue: true };
      expect(() => world.queue().consume(() => {}, { retry })).toThrow(
        'retry.requeue is not supported',
      );
    });
  const itemsOf = (seen) => seen.map(({ item }) => item);
  const fail = () => Promise.reject(new Error('down'));

  it('rides out an outage with no options, and logs its first failure at once', async () => {
    const count = 200;
    const queue = world.queue();
    await Promise.all(range(count).map((item) => queue.put(item)));
    const logger = { info() {}, warn: jest.fn() };
    const shutdown = new Shutdown({ logger });
    const handled = new Set();
    let upAt;
    const handler = (item) =>
      Date.now() < (upAt ??= Date.now() + 500) ? fail() : void handled.add(item);
    shutdown.spawn('send', () => queue.consume(handler));
    await until(() => handled.size === count);
    shutdown.request();
    expect([(await shutdown.done).ok, await world.deadIds()]).toEqual([true, []]);
    expect(logger.warn.mock.calls[0][0].warning).toMatch(/attempt 1 of 12: Error: down/);
    await expect(queue.put(0)).rejects.toMatchObject({ code: 'QUEUE_CLOSED' });
  });

  it("puts the waiting items back at once under drain: 'running'", async () => {
    const queue = await world.fill(range(5));
    const [shutdown, work, handled] = [new Shutdown(), gate(), []];
    const handler = (item) => (handled.push(item), work.opened);
    shutdown.spawn('send', () => queue.consume(handler, { capacity: 4, drain: 'running' }));
    await until(() => shutdown.snapshot().totals.accepted === 5);
    shutdown.request();
    work.open();
    expect([(await shutdown.done).ok, handled]).toEqual([true, [0]]);
    await until(async () => (await world.ready()) === 4);
  });

  whereStored('counts attempts across restarts, and then buries the item', async () => {
    await world.fill([0]);
    const attempts = [];
    const onRetry = jest.fn();
    for (let restart = 0; restart < 3; restart++) {
      const shutdown = new Shutdown();
      const handler = (_, { attempt }) => (attempts.push(attempt), shutdown.request(), fail());
      const retry = { attempts: 3, delayMs: 10, requeue: true };
      world.queue({ shutdown }).consume(handler, { retry, onRetry }).subscribe();
      expect(await shutdown.done).toMatchObject({ ok: restart < 2 });
    }
    expect(attempts).toEqual([1, 2, 3]);
    expect(onRetry.mock.calls.map(([, , attempt]) => attempt)).toEqual([1, 2]);
    expect(await world.deadIds()).toEqual(['item-0']);

    const queue = world.queue();
    await queue.requeueDeadLetter('item-0');
    const handler = (_, { attempt }) => (queue.close(), [attempt]);
    const again = queue.consume(handler, { retry: { attempts: 3, requeue: true } });
    expect(await outcomeOf(again)).toEqual({ results: [1] });
  });

  whereStored('runs healthy items while as many as it has workers back off', async () => {
    const queue = await world.fill(range(10));
    const handled = [];
    const handler = (item) => (item < 4 ? fail() : void handled.push(item));
    const retry = { attempts: 2, delay: () => HOUR, requeue: true };
    const outcome = outcomeOf(queue.consume(handler, { concurrency: 2, retry }));
    await until(() => handled.length === 6);
    await Promise.all([queue.close(), outcome]);
    expect(await world.queue().stats()).toEqual({
      ready: 0,
      delayed: 4,
      claimed: 0,
      dead: 0,
    });
  });

  whereStored("keeps a key's order through stored retries", async () => {
    const queue = world.queue();
    const retry = { attempts: 3, delayMs: 20, requeue: true };
    expect(() => queue.consume(() => {}, { retry, key: String })).toThrow('Give put the key');
    if (!can(world.target, 'key')) return;
    await Promise.all(range(3).map((item) => queue.put(item, { key: 'a' })));
    const seen = [];
    const handler = (item, { attempt }) => {
      if (seen.push(`${item}.${attempt}`) === 6) queue.close();
      if (attempt + item < 3) return fail();
    };
    await outcomeOf(queue.consume(handler, { concurrency: 3, retry }));
    expect(seen).toEqual(['0.1', '0.2', '0.3', '1.1', '1.2', '2.1']);
  });

  whereStored('lets no run of poison items hold the breaker open', async () => {
    const queue = await world.fill(range(8));
    const handled = [];
    const handler = (item) => (item < 7 ? fail() : void handled.push(item));
    const retry = { attempts: 2, delayMs: HOUR, requeue: true };
    const outcome = outcomeOf(
      queue.consume(handler, { retry, breaker: { failures: 2, openMs: 20 } }),
    );
    await until(() => handled.length === 1);
    await Promise.all([queue.close(), outcome]);
    expect(await world.deadIds()).toEqual([]);
  });

  it('buries only what ran as an outage began, with a breaker', async () => {
    const queue = await world.fill(range(20));
    let refusals = 0;
    const handled = [];
    const handler = (item) => (refusals++ < 12 ? fail() : void handled.push(item));
    const outcome = outcomeOf(
      queue.consume(handler, { retry: { attempts: 1 }, breaker: { failures: 2, openMs: 5 } }),
    );
    await until(() => handled.length === 18);
    await Promise.all([queue.close(), outcome]);
    expect((await world.deadIds()).sort()).toEqual(['item-0', 'item-1']);
  });

  whereStored('refuses a checkpoint, which would pass a stored retry', async () => {
    const options = { retry: { attempts: 2, requeue: true }, onCheckpoint() {} };
    expect(() => world.queue().consume(() => {}, options)).toThrow('onCheckpoint');
  });

  it("lets no checkpoint pass the item of a breaker's failed trial", async () => {
    const queue = await world.fill(range(4));
    let refusals = 0;
    const handled = [];
    const passed = [];
    const handler = (item) => (refusals++ < 8 ? fail() : void handled.push(item));
    const onCheckpoint = (last) =>
      passed.push(...range(last + 1).filter((i) => !handled.includes(i)));
    const retry = { attempts: 10, delayMs: 1 };
    const options = { concurrency: 2, retry, breaker: { failures: 2, openMs: 5 }, onCheckpoint };
    const outcome = outcomeOf(queue.consume(handler, options));
    await until(() => handled.length === 4);
    await Promise.all([queue.close(), outcome]);
    expect(passed).toEqual([]);
  });

  it.each(['before', 'after'])(
    'releases at once an item that began %s the stop to back off past the deadline',
    async (when) => {
      await world.fill(range(2));
      const shutdown = new Shutdown({ graceMs: HOUR / 2 });
      const { open, opened } = gate();
      const handler = jest.fn((item) => (item === 0 ? opened.then(fail) : undefined));
      const onRetry = jest.fn();
      const options = { retry: { attempts: 2, delayMs: HOUR }, onRetry };
      const outcome = outcomeOf(world.queue({ shutdown }).consume(handler, options));
      await until(() => shutdown.snapshot().totals.accepted === 2);
      if (when === 'before') await until(() => (open(), onRetry.mock.calls.length === 1));
      shutdown.request();
      open();
      expect(await shutdown.done).toMatchObject({
        ok: true,
        totals: { completed: 1, abandoned: 1 },
      });
      expect(await outcome).toEqual({ results: [] });
      expect(itemsOf(await takeItems(world.queue(), 1))).toEqual([0]);
    },
  );

  it('still makes a retry that is due before the deadline', async () => {
    await world.fill([0]);
    const shutdown = new Shutdown({ graceMs: HOUR });
    const handler = (_, { attempt }) => (shutdown.request(), attempt < 3 ? fail() : [attempt]);
    const stream = world
      .queue({ shutdown })
      .consume(handler, { retry: { attempts: 3, delayMs: 5 } });
    expect(await outcomeOf(stream)).toEqual({ results: [3] });
  });

  it("lets no item of a consumer's key pass one that the stop has released", async () => {
    if (!can(world.target, 'order')) return;
    await world.fill(range(3));
    const shutdown = new Shutdown({ graceMs: HOUR / 2 });
    const handler = jest.fn(fail);
    const options = { capacity: 2, key: () => 'a', retry: { attempts: 2, delayMs: HOUR } };
    world.queue({ shutdown }).consume(handler, options).subscribe();
    await until(() => shutdown.snapshot().totals.accepted === 3);
    shutdown.request();
    expect(await shutdown.done).toMatchObject({ ok: true, totals: { abandoned: 3 } });
    expect(handler).toHaveBeenCalledTimes(1);
    expect(sorted(itemsOf(await takeItems(world.queue(), 3)))).toEqual(range(3));
  });

  it.each([
    ['a closed WorkQueue', ({ next }) => next.put(1)],
    ["the shutdown's signal", ({ shutdown }) => shutdown.requestedSignal.throwIfAborted()],
    [
      'a refusal that it has wrapped',
      ({ next }) => next.put(1).catch((cause) => Promise.reject(new Error('no', { cause }))),
    ],
  ])('puts back the items whose handlers fail on %s during a stop', async (_, call) => {
    await world.fill(range(8));
    const shutdown = new Shutdown({ graceMs: HOUR });
    const next = new WorkQueue({ capacity: 10, shutdown });
    const { open, opened } = gate();
    const deadLetter = jest.fn();
    const handler = () => opened.then(() => call({ next, shutdown }));
    const stream = world.queue({ shutdown }).consume(handler, { concurrency: 4, deadLetter });
    const outcome = outcomeOf(stream);
    await until(() => shutdown.snapshot().totals.accepted === 8);
    shutdown.request();
    await until(() => shutdown.snapshot().phase === 'consumers');
    open();
    expect(await shutdown.done).toMatchObject({ ok: true, totals: { failed: 0 } });
    expect(await outcome).toEqual({ results: [] });
    expect(deadLetter).not.toHaveBeenCalled();
    expect(sorted(itemsOf(await takeItems(world.queue(), 8)))).toEqual(range(8));
  });
}
