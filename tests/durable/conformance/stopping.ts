import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { Shutdown } from 'rx-drain';
import { NEVER, retry } from 'rxjs';
import { takeItems } from '../backend';
import { gate, outcomeOf, range, sorted, until } from '../helpers';

export function stopping(world) {
  const itemsOf = (seen) => sorted(seen.map(({ item }) => item));
  const untilReady = (count) => until(async () => (await world.ready()) === count);

  /** Starts a consumer over a line that can be broken, and waits until it runs item 0. */
  async function runOne(limits) {
    await world.fill([0]);
    const line = await world.line();
    const shutdown = new Shutdown(limits);
    const queue = world.queue({ shutdown }, line.client);
    const { open, opened } = gate();
    const handler = jest.fn(() => opened);
    const outcome = outcomeOf(queue.consume(handler, { capacity: 0 }));
    await until(() => handler.mock.calls.length === 1);
    return { line, shutdown, queue, outcome, finish: open };
  }

  it('drains what it holds at a stop, claims nothing more, and still takes puts', async () => {
    await world.fill(range(10));
    const shutdown = new Shutdown({ graceMs: 30_000 });
    const queue = world.queue({ shutdown });
    const { open, opened } = gate();
    const handler = (item) => opened.then(() => queue.put(item + 100)).then(() => item);
    const outcome = outcomeOf(queue.consume(handler, { capacity: 2 }));
    await until(() => shutdown.snapshot().totals.accepted === 3);
    shutdown.request();
    open();
    expect(await shutdown.done).toMatchObject({ ok: true, totals: { accepted: 3, completed: 3 } });
    expect(await outcome).toEqual({ results: [0, 1, 2] });
    await expect(queue.put(0)).rejects.toMatchObject({ code: 'QUEUE_CLOSED' });
    const rest = await takeItems(world.queue(), 10);
    expect(itemsOf(rest)).toEqual([3, 4, 5, 6, 7, 8, 9, 100, 101, 102]);
  });

  it('takes the puts of handlers that a close is draining', async () => {
    const queue = await world.fill([0]);
    const handler = async () => {
      queue.close();
      await queue.put('follow-up');
      return 'done';
    };
    expect(await outcomeOf(queue.consume(handler))).toEqual({ results: ['done'] });
    await queue.close();
    await expect(queue.put(1)).rejects.toMatchObject({ code: 'QUEUE_CLOSED' });
    expect(await takeItems(world.queue(), 1)).toMatchObject([{ item: 'follow-up' }]);
  });

  it('claims nothing if the stop came first', async () => {
    await world.fill([0]);
    const shutdown = new Shutdown();
    shutdown.request();
    const queue = world.queue({ shutdown });
    expect(await outcomeOf(queue.consume(() => ['ran']))).toEqual({ results: [] });
    await expect(queue.put(1)).rejects.toMatchObject({ code: 'QUEUE_CLOSED' });
    expect(await takeItems(world.queue(), 1)).toMatchObject([{ item: 0, redelivered: false }]);
  });

  it('puts unfinished items back at the deadline, and keeps one that just made it', async () => {
    await world.fill(range(5));
    const shutdown = new Shutdown({ graceMs: 20, cleanupMs: 4_000 });
    const late = (signal) => new Promise((resolve) => signal.addEventListener('abort', resolve));
    const handlers = [() => NEVER, () => new Promise(() => {}), late];
    const queue = world.queue({ shutdown });
    const outcome = queue
      .consume((item, { signal }) => handlers[item](signal), { concurrency: 3 })
      .forEach(() => {})
      .catch((error) => ({ error }));
    await until(() => shutdown.snapshot().totals.accepted === 5);
    shutdown.request();
    const report = await shutdown.done;
    expect((await outcome).error.code).toBe('DRAIN_TIMEOUT');
    expect(report).toMatchObject({ outcome: 'timed-out', problems: [], totals: { completed: 1 } });
    const states = report.stages[0].abandonedItems.map(({ state }) => state);
    expect(states).toEqual(['interrupted', 'running', 'queued', 'queued']);
    const seen = await takeItems(world.queue(), 4);
    expect(itemsOf(seen)).toEqual([0, 1, 3, 4]);
    expect(seen.every(({ redelivered }) => redelivered)).toBe(true);
  });

  it('spends no attempt on a release, however often it happens', async () => {
    await world.fill([0]);
    for (let round = 0; round < 6; round++) {
      const queue = world.queue({ maxCrashes: 3 });
      const handler = jest.fn(() => NEVER);
      const subscription = queue.consume(handler).subscribe();
      await until(() => handler.mock.calls.length === 1);
      subscription.unsubscribe();
      await queue.close();
    }
    const seen = await takeItems(world.queue({ maxCrashes: 3 }), 1);
    expect(seen).toEqual([{ item: 0, id: 'item-0', redelivered: true }]);
  });

  it('processes or releases a claim that is in flight at the stop', async () => {
    await world.fill(range(200));
    const handled = [];
    for (let round = 0; round < 12; round++) {
      const shutdown = new Shutdown({ graceMs: 30_000 });
      const handler = (item) => {
        handled.push(item);
        if (round >= 6) shutdown.request();
      };
      world.queue({ shutdown, maxCrashes: 3 }).consume(handler, { capacity: 5 }).subscribe();
      if (round < 6) {
        for (let turn = 0; turn < round; turn++) await nextTurn();
        shutdown.request();
      }
      expect((await shutdown.done).ok).toBe(true);
    }
    const rest = await takeItems(world.queue({ maxCrashes: 3 }), 200 - handled.length);
    expect(sorted([...handled, ...itemsOf(rest)])).toEqual(range(200));
  });

  it('obeys a force that comes after a graceful close began', async () => {
    const { shutdown, queue, outcome } = await runOne({ graceMs: 600_000, cleanupMs: 4_000 });
    const closed = queue.close();
    shutdown.request();
    await sleep(20);
    shutdown.force();
    expect(await shutdown.done).toMatchObject({ outcome: 'forced', problems: [] });
    expect((await outcome).error.code).toBe('DRAIN_ABORTED');
    await closed;
    await untilReady(1);
  });

  it('leaves no item claimed that is put just as an idle consumer stops', async () => {
    const producer = await world.fill(['first']);
    for (const round of range(20)) {
      const queue = world.queue();
      const outcome = outcomeOf(queue.consume(() => {}));
      await until(async () => (await world.stored()) === 0);
      await sleep(20);
      const put = producer.put(round);
      for (let turn = 0; turn < round % 4; turn++) await nextTurn();
      await Promise.all([queue.close(), put, outcome]);
      await until(async () => (await world.stored()) === (await world.ready()), 10_000);
    }
  });

  it('does not redeliver when the connection is closed right after the last item', async () => {
    await world.fill(range(100));
    const { client } = await world.line();
    await takeItems(world.queue({}, client), 100, { concurrency: 50 });
    await client.close();
    const seen = await takeItems(await world.fill(['last']), 1);
    expect(seen).toMatchObject([{ item: 'last' }]);
    expect(await world.stored()).toBe(0);
  });

  it.each(['freeze', 'cut'])('holds the deadline and reports the ack after a %s', async (fault) => {
    const { line, shutdown, outcome, finish } = await runOne({ graceMs: 200, cleanupMs: 200 });
    shutdown.request();
    line[fault]();
    finish();
    const report = await shutdown.done;
    expect(report.ok).toBe(false);
    expect(report.problems).toContainEqual({
      kind: 'stage',
      name: `${world.name}/acknowledgements`,
      state: 'failed',
      error: expect.objectContaining({ code: 'UNCONFIRMED_ACK', ids: ['item-0'] }),
    });
    expect(await outcome).toHaveProperty('error');
  });

  it('reports a release that the store never confirms', async () => {
    const { line, shutdown } = await runOne({ graceMs: 0, cleanupMs: 400 });
    line.freeze();
    shutdown.request();
    const name = `${world.name}/acknowledgements`;
    expect((await shutdown.done).problems).toContainEqual({ kind: 'stage', name, state: 'open' });
  });

  it('never acknowledges a put that the store has not answered', async () => {
    const line = await world.line();
    const shutdown = new Shutdown({ graceMs: 50, cleanupMs: 50 });
    const queue = world.queue({ shutdown }, line.client);
    await queue.put(0);
    line.freeze();
    await expect(queue.put(1, { signal: AbortSignal.timeout(20) })).rejects.toMatchObject({
      name: 'TimeoutError',
    });
    const put = queue.put(2);
    shutdown.request();
    await expect(put).rejects.toMatchObject({ code: 'STORE_FAILED', reason: 'unconfirmed' });
    expect((await shutdown.done).ok).toBe(false);
  });

  it.each([
    ['acknowledgement', (work) => work.resolve()],
    ['dead letter', (work) => work.reject(new Error('too late'))],
  ])('touches nothing with a stale %s', async (_, settle) => {
    await world.fill([0]);
    const line = await world.line();
    const stale = world.queue({ leaseMs: 600_000 }, line.client);
    const works = [];
    const handler = () => new Promise((resolve, reject) => works.push({ resolve, reject }));
    outcomeOf(stale.consume(handler, { capacity: 0 }).pipe(retry({ delay: () => NEVER })));
    await until(() => works.length === 1);
    await line.loseClaims(world.name);

    const heir = world.queue({ leaseMs: 500 });
    const subscription = heir.consume(handler).subscribe();
    await until(() => works.length === 2);
    settle(works[0]);
    await nextTurn();
    await stale.close();
    subscription.unsubscribe();
    await heir.close();
    expect(await world.deadIds()).toEqual([]);
    expect(await takeItems(world.queue(), 1)).toMatchObject([{ item: 0, redelivered: true }]);
  });
}
