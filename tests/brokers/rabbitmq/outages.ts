import { setTimeout as sleep } from 'node:timers/promises';
import { NEVER } from 'rxjs';
import { takeItems } from '../../durable/backend';
import { gate, outcomeOf, range, sorted, until } from '../../durable/helpers';
import { failure } from '../backends';
import { itemsOf, service, spyOnChannels } from './helpers';

export function outages(world, server) {
  /** Changes the broker until the test ends, or until the result is called. */
  async function change(command, undoing) {
    let undone;
    const undo = () => (undone ??= server.ctl(...undoing));
    world.defer(undo);
    await server.ctl(...command);
    return undo;
  }
  const stall = () =>
    change(...['suspend', 'resume'].map((verb) => ['eval', `sys:${verb}('%2F_${world.name}').`]));
  const setTimeouts = (timeoutMs, tickMs) => [
    'eval',
    `application:set_env(rabbit, consumer_timeout, ${timeoutMs}), ` +
      `application:set_env(rabbit, channel_tick_interval, ${tickMs}).`,
  ];

  it('goes through lost connections by itself, and counts none as a crash', async () => {
    const line = await world.line();
    const { shutdown, warnings, storeError } = service();
    const queue = world.queue({ shutdown, maxCrashes: 3 }, line.client);
    await queue.put(0);
    const contexts = [];
    const handler = (item, context) => (contexts.push(context) <= 6 ? NEVER : [item]);
    const outcome = outcomeOf(queue.consume(handler));
    for (const drops of range(6)) {
      await until(() => contexts.length > drops);
      line.drop();
    }
    await until(() => contexts.length === 7);
    expect(storeError()).toBeFalsy();
    shutdown.request();
    expect(await outcome).toEqual({ results: [0] });
    expect((await shutdown.done).ok).toBe(true);
    expect(contexts.map(({ signal }) => signal.aborted).slice(0, 6)).not.toContain(false);
    expect(warnings[0]).toMatch('is not connected');
    expect(await world.deadIds()).toEqual([]);
  });

  it('serves with no options through a restart of the broker', async () => {
    const { shutdown, storeError } = service();
    const queue = world.queue({ shutdown });
    await Promise.all(range(20).map((item) => queue.put(item)));
    const handled = new Set();
    const { open, opened } = gate();
    const handler = jest.fn((item) => opened.then(() => void handled.add(item)));
    shutdown.spawn('work', () => queue.consume(handler));
    await until(() => handler.mock.calls.length === 1);
    const restarted = server.restart();
    await until(() => storeError() === 'disconnected');
    open();
    await restarted;
    await queue.put(20);
    await until(() => handled.size === 21);
    shutdown.request();
    expect([(await shutdown.done).ok, await world.deadIds()]).toEqual([true, []]);
  }, 180_000);

  it('keeps the puts that a lost connection cuts off, in their order', async () => {
    const line = await world.line();
    const queue = world.queue({}, line.client);
    await queue.put(0);
    line.freeze();
    const put = (item) => queue.put(item === 3 ? 'x'.repeat(100_000) : item);
    const puts = [1, 2, 3, 4].map(put);
    await sleep(20);
    line.drop();
    line.thaw();
    await sleep(5);
    await Promise.all([...puts, put(5)]);
    const seen = itemsOf(await takeItems(world.queue(), 6));
    expect(seen.map((item) => item.length ?? item)).toEqual([0, 1, 2, 100_000, 4, 5]);
  });

  it('stops an idle consumer at once while the broker is down, and closes resources', async () => {
    const line = await world.line();
    const { shutdown, storeError } = service({ graceMs: 600_000, cleanupMs: 600_000 });
    const closeDatabase = jest.fn();
    shutdown.defer('database', closeDatabase);
    const queue = world.queue({ shutdown }, line.client);
    shutdown.spawn('work', () => queue.consume(() => {}));
    await until(() => shutdown.snapshot().stages[0].stored);
    line.cut();
    await until(() => storeError() === 'disconnected');
    const counted = jest.fn();
    queue.stats().catch(counted);
    shutdown.request();
    expect(await shutdown.done).toMatchObject({ ok: true });
    expect([closeDatabase.mock.calls.length, counted.mock.calls.length]).toEqual([1, 0]);
  });

  it('says that a memory alarm blocks it, refuses puts in the end, and then goes on', async () => {
    await world.fill(range(50));
    const [line, gone] = [await world.line(), await world.line()];
    const { shutdown, warnings, storeError } = service();
    const queue = world.queue({ shutdown, onDeadLetter() {} }, line.client);
    const watermark = (share) => ['set_vm_memory_high_watermark', share];
    const lift = await change(watermark('0.0000001'), watermark('0.4'));
    await until(async () => /memory/.test((await server.ctl('eval', 'rabbit:alarms().')).stdout));
    const handled = [];
    const handler = (item) => (item === 3 ? Promise.reject(new Error('no')) : handled.push(item));
    shutdown.spawn('work', () => queue.consume(handler, { retry: { attempts: 1 } }));
    await until(() => handled.length >= 3);
    // These wait as long, so they share the test.
    gone.cut();
    const away = world.queue({}, gone.client);
    const refusals = Promise.allSettled([queue.put('blocked'), away.put('away'), away.stats()]);
    await until(() => storeError() === 'full');
    expect(warnings[0]).toMatch('blocks the connection: low on memory');
    expect((await refusals).map(({ reason }) => reason)).toEqual(
      ['full', 'disconnected', 'disconnected'].map(failure),
    );
    await lift();
    await until(() => handled.filter(Number.isInteger).length === 49 && !storeError());
    shutdown.request();
    expect((await shutdown.done).ok).toBe(true);
    expect(await world.deadIds()).toEqual(['item-3']);
  });

  it('takes no answer of a stalled queue for a count or a confirmation', async () => {
    const producer = world.queue();
    await Promise.all(range(200).map((item) => producer.put(item)));
    const { open, opened } = gate();
    const start = (cleanupMs) => {
      const { shutdown, warnings } = service({ graceMs: 600_000, cleanupMs });
      const handler = jest.fn(() => opened);
      const options = { concurrency: 100, capacity: 0 };
      const outcome = outcomeOf(world.queue({ shutdown }).consume(handler, options));
      return { shutdown, warnings, handler, outcome };
    };
    const [patient, hasty] = [start(600_000), start(400)];
    world.defer(open);
    await until(() => [patient, hasty].every(({ handler }) => handler.mock.calls.length === 100));
    const cancel = await spyOnChannels(world, 'cancel');
    for (const { shutdown } of [patient, hasty]) shutdown.request();
    await until(() => cancel.mock.results.length === 2);
    await Promise.all(cancel.mock.results.map(({ value }) => value));
    const resume = await stall();
    open();
    await expect(producer.stats()).rejects.toEqual(failure('other'));
    hasty.shutdown.force();
    const { problems } = await hasty.shutdown.done;
    const { error } = problems.find(({ name }) => name.endsWith('/acknowledgements'));
    expect(error).toMatchObject({ code: 'UNCONFIRMED_ACK' });
    expect(error.ids).toHaveLength(100);
    await until(() => patient.warnings.some((text) => /does not answer/.test(text)));
    await resume();
    expect((await patient.shutdown.done).ok).toBe(true);
    const { ready } = await producer.stats();
    const left = await takeItems(await world.fill(['last']), ready + 1);
    expect(left.filter(({ id }) => !error.ids.includes(id))).toMatchObject([{ item: 'last' }]);
  });

  it("learns the broker's consumer_timeout, and then gives waiting claims back in time", async () => {
    const timeoutMs = 4_000;
    await change(setTimeouts(timeoutMs, 100), setTimeouts(1_800_000, 60_000));
    /** Holds its items until the broker takes them back, and then calls `handler`. */
    async function start(name, handler, options) {
      const { shutdown, warnings, storeError } = service();
      const queue = world.queue({ name, shutdown, maxCrashes: 3 });
      world.defer(() => (shutdown.request(), shutdown.done.then(() => world.client.remove(name))));
      for (const item of range(3)) await queue.put(item);
      const handle = (item, { redelivered }) => (redelivered ? handler(item) : NEVER);
      shutdown.spawn('work', () => queue.consume(handle, options));
      return { queue, storeError, warnings };
    }
    const handled = [];
    const work = jest.fn((item) => sleep(0.45 * timeoutMs).then(() => handled.push(item)));
    const slow = await start(`${world.name}-slow`, work, { capacity: 2 });
    const breaker = { failures: 1, openMs: 3_600_000 };
    const fail = jest.fn(() => Promise.reject(new Error('down')));
    const held = await start(`${world.name}-held`, fail, { concurrency: 2, breaker });
    const errors = new Set();
    await until(() => {
      if (fail.mock.calls.length > 0) errors.add(held.storeError() || undefined);
      return handled.length === 3;
    });
    expect(slow.warnings[0]).toMatch('timed out');
    expect([sorted(handled), work.mock.calls.length, [...errors]]).toEqual([
      range(3),
      3,
      [undefined],
    ]);
    expect([await slow.queue.stats(), await held.queue.stats()]).toMatchObject([
      { dead: 0 },
      { dead: 0 },
    ]);
  });
}
