import { setTimeout as sleep } from 'node:timers/promises';
import { boundedConcatMap, QueueClosedError, QueueFullError } from 'rx-drain';
import { of } from 'rxjs';
import { takeItems } from '../backend';
import { gate, outcomeOf, range, sorted, until } from '../helpers';
import { can } from '../targets';

export function delivery(world, backend) {
  it('delivers items in order, with their ids, and keeps none that is finished', async () => {
    const seen = await takeItems(await world.fill(range(20)), 20);
    expect(seen).toEqual(
      range(20).map((item) => ({ item, id: `item-${item}`, redelivered: false })),
    );
    expect(await world.stored()).toBe(0);
  });

  it('carries any JSON value, under an id of its own if it was given none', async () => {
    const items = [
      null,
      0,
      false,
      '',
      "'; DROP TABLE x; --\0\ud800",
      [1],
      { big: 'é'.repeat(2e5) },
    ];
    const queue = world.queue();
    for (const item of items) await queue.put(item);
    const seen = await takeItems(queue, items.length);
    expect(seen.map(({ item }) => item)).toEqual(items);
    expect(new Set(seen.map(({ id }) => id)).size).toBe(items.length);
  });

  it('gives ids back exactly, also those that mean something to a store', async () => {
    const ids = [
      '0',
      '42',
      '-1',
      'NaN',
      'a:b',
      'a:%3A%',
      'meta',
      'wait',
      'rx-drain~x',
      "o'ä 🙂",
      'x'.repeat(255),
    ];
    const queue = world.queue();
    for (const id of ids) await queue.put(1, { id });
    expect((await takeItems(queue, ids.length)).map(({ id }) => id)).toEqual(ids);
  });

  it(`${backend.ignoresRepeatedIds ? 'ignores' : 'delivers'} a repeated id`, async () => {
    const queue = world.queue();
    for (const id of ['a', 'a', 'b']) await queue.put(id, { id });
    const expected = backend.ignoresRepeatedIds ? ['a', 'b'] : ['a', 'a', 'b'];
    expect((await takeItems(queue, expected.length)).map(({ item }) => item)).toEqual(expected);

    const again = world.queue();
    await again.put(3, { id: 'a' });
    expect(await takeItems(again, 1)).toMatchObject([{ item: 3 }]);
  });

  it('stores an item as it was when it was put', async () => {
    const queue = world.queue();
    const item = { count: 1 };
    const stored = queue.put(item);
    item.count++;
    await stored;
    expect(await takeItems(queue, 1)).toMatchObject([{ item: { count: 1 } }]);
  });

  it('wakes an idle consumer, and emits its results', async () => {
    const queue = world.queue();
    const results = [];
    const done = queue.consume((item) => of(item, -item)).forEach((value) => results.push(value));
    for (const item of [1, 2]) {
      await world.fill([item]);
      await until(() => results.length === item * 2);
    }
    await queue.close();
    await done;
    expect(results).toEqual([1, -1, 2, -2]);
  });

  it('claims no more than capacity plus concurrency', async () => {
    const queue = await world.fill(range(30));
    const { open, opened } = gate();
    const handler = jest.fn(() => opened);
    const outcome = outcomeOf(queue.consume(handler, { concurrency: 3, capacity: 4 }));
    await until(async () => (await world.ready()) <= 23 && handler.mock.calls.length === 3);
    await sleep(50);
    expect(await world.ready()).toBe(23);
    queue.close();
    open();
    expect((await outcome).results).toHaveLength(7);
    await until(async () => (await world.stored()) === 23);
  });

  it('claims nothing more while the next stage is full', async () => {
    const queue = await world.fill(range(30));
    const { open, opened } = gate();
    const results = [];
    const done = queue
      .consume(async (item) => item, { capacity: 1 })
      .pipe(boundedConcatMap((item) => opened.then(() => item), { capacity: 2 }))
      .forEach((item) => results.push(item));
    await until(async () => (await world.ready()) <= 25);
    await sleep(50);
    // The room for the later stages' three items has grown by doubling, to four.
    expect(await world.ready()).toBeGreaterThanOrEqual(24);
    open();
    await until(() => results.length === 30);
    await queue.close();
    await done;
    expect(results).toEqual(range(30));
  });

  it("runs under the engine's policies", async () => {
    const queue = await world.fill(range(12));
    const busy = new Set();
    const overlaps = [];
    const hasKeys = can(world.target, 'order');
    const handler = async (item, { attempt, signal }) => {
      if (item === 5 && attempt === 1) await sleep(60_000, undefined, { signal });
      if (hasKeys && busy.has(item % 3)) overlaps.push(item);
      busy.add(item % 3);
      await sleep(12 - item);
      busy.delete(item % 3);
      if (item === 11) queue.close();
      return item;
    };
    const { results } = await outcomeOf(
      queue.consume(handler, {
        concurrency: 4,
        ordered: true,
        key: hasKeys ? (item) => item % 3 : undefined,
        timeoutMs: 300,
        retry: { attempts: 5, delayMs: 1 },
      }),
    );
    expect({ results, overlaps }).toEqual({ results: range(12), overlaps: [] });
  });

  it('gives each item to one of several consumers', async () => {
    const queues = range(3).map(() => world.queue());
    const seen = [];
    const outcomes = queues.map((queue) => outcomeOf(queue.consume(async (n) => seen.push(n))));
    await Promise.all(range(90).map((item) => queues[item % 3].put(item)));
    await until(() => seen.length >= 90);
    await Promise.all(queues.map((queue) => queue.close()));
    await Promise.all(outcomes);
    expect(sorted(seen)).toEqual(range(90));
  });

  it("refuses with WorkQueue's error when it is full, until there is room again", async () => {
    const queue = world.queue({ capacity: 3 });
    let stored = 0;
    let refusal;
    while (!refusal && stored < 10)
      await queue.put(stored).then(
        () => stored++,
        (error) => (refusal = error),
      );
    expect(refusal).toBeInstanceOf(QueueFullError);
    expect(refusal.item).toBe(stored);
    expect(stored).toBeGreaterThanOrEqual(3);
    expect(stored).toBeLessThanOrEqual(3 + backend.extraCapacity);
    expect(await takeItems(world.queue({ capacity: 3 }), stored)).toHaveLength(stored);
    await until(() =>
      queue.put('more').then(
        () => true,
        () => false,
      ),
    );
  });

  it('refuses puts beyond maxWaiting at once', async () => {
    const queue = world.queue({ maxWaiting: 2 });
    const outcomes = await Promise.allSettled(range(3).map((item) => queue.put(item)));
    expect(outcomes.map(({ reason }) => reason?.code)).toEqual([
      undefined,
      undefined,
      'QUEUE_FULL',
    ]);
    await queue.put(3);
  });

  it("stores what was on its way at close, and then refuses with WorkQueue's error", async () => {
    const queue = world.queue();
    const early = queue.put('early');
    const closed = queue.close();
    const refusal = await queue.put('late').catch((error) => error);
    expect(refusal).toBeInstanceOf(QueueClosedError);
    expect(refusal.item).toBe('late');
    await Promise.all([closed, early]);
    expect(await outcomeOf(queue.consume(() => ['ran']))).toEqual({ results: [] });
    expect(await takeItems(world.queue(), 1)).toMatchObject([{ item: 'early' }]);
  });

  it('names the cause of bad input', async () => {
    const queue = world.queue();
    const [format, misfit, cause] = backend.isInPage
      ? ['structured clone', () => {}, 'could not be cloned']
      : ['JSON', 1n, 'bigint'];
    await expect(queue.put(undefined)).rejects.toThrow(
      `item must be a value that ${format} can hold`,
    );
    await expect(queue.put(misfit)).rejects.toThrow(cause);
    for (const id of ['', 7, 'a\0b', '\ud800', 'é'.repeat(128)]) {
      await expect(queue.put(1, { id })).rejects.toThrow('id must be text of 1 to 255 bytes');
    }
    await expect(queue.put(1, { signal: AbortSignal.abort('no') })).rejects.toBe('no');
    expect(() => queue.consume()).toThrow('handler must be a function');
    expect(() => queue.consume(() => {}, { capacity: -1 })).toThrow('capacity must be');
    expect(() => queue.consume(() => {}, { concurrency: 40_000 })).toThrow('at most 65535');
    const bad = { name: '', capacity: 0, maxWaiting: 0, maxCrashes: 2, decode: 1, shutdown: {} };
    for (const [option, value] of Object.entries(bad)) {
      expect(() => world.queue({ [option]: value })).toThrow(`${option} must be`);
    }
  });
}
