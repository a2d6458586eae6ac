import { setImmediate as nextTurn } from 'node:timers/promises';
import { NEVER } from 'rxjs';
import { takeItems } from '../backend';
import { gate, outcomeOf, range, until } from '../helpers';
import { can } from '../targets';

export function keys(world) {
  /** Runs the test where a key can be ordered, and elsewhere checks the refusal. */
  const whereKeyed = (title, test) =>
    it(title, async () => {
      if (can(world.target, 'key')) return test();
      await expect(world.queue().put(1, { key: 'a' })).rejects.toThrow('key is not supported');
    });
  const itemsOf = (seen) => seen.map(({ item }) => item);
  async function fill(items, key = 'a') {
    const queue = world.queue();
    await Promise.all(items.map((item) => queue.put(item, { id: `item-${item}`, key })));
    return queue;
  }

  whereKeyed('gives out one item of a key at a time, in order, to any consumer', async () => {
    const lines = await Promise.all(range(3).map(() => world.line()));
    const queues = lines.map(({ client }) => world.queue({}, client));
    const marks = range(4).map(() => []);
    const handler = async ([key, place]) => {
      marks[key].push(place);
      await nextTurn();
      marks[key].push(place);
    };
    const outcomes = queues.map((queue) => outcomeOf(queue.consume(handler, { concurrency: 4 })));
    const produce = async (key) => {
      for (const place of range(40)) await queues[place % 3].put([key, place], { key: `${key}` });
    };
    await Promise.all(range(4).map(produce));
    await until(() => marks.flat().length >= 320);
    await Promise.all([...queues.map((queue) => queue.close()), ...outcomes]);
    expect(marks).toEqual(range(4).map(() => range(80).map((mark) => mark >> 1)));
  });

  whereKeyed('lets other items pass a busy key, and holds none of its backlog', async () => {
    await fill(range(50));
    await fill(['b1', 'b2'], 'b');
    const queue = await world.fill(['plain']);
    const { open, opened } = gate();
    const seen = [];
    const handler = (item) => (seen.push(item), item === 0 ? opened : undefined);
    const outcome = outcomeOf(queue.consume(handler, { concurrency: 2 }));
    await until(async () => seen.length === 4 && (await queue.stats()).claimed === 1);
    expect(seen.toSorted()).toEqual([0, 'b1', 'b2', 'plain']);
    expect(await queue.stats()).toEqual({ ready: 49, delayed: 0, claimed: 1, dead: 0 });
    queue.close();
    open();
    await outcome;
  });

  whereKeyed('keeps the order while an old and a new consumer overlap', async () => {
    const old = await fill(range(10));
    const { open, opened } = gate();
    const order = [];
    const slow = async (item) => void (item === 2 && (await opened), order.push(item));
    const draining = outcomeOf(old.consume(slow, { capacity: 7, key: () => 'a' }));
    await until(async () => order.length === 2 && (await old.stats()).ready === 7);
    old.close();
    const heir = await world.fill(['sign of life']);
    const heirs = outcomeOf(heir.consume((item) => void order.push(item), { capacity: 7 }));
    await until(() => order.length === 3);
    open();
    await until(() => order.length === 11);
    await Promise.all([draining, heir.close(), heirs]);
    expect(order).toEqual([0, 1, 'sign of life', 2, 3, 4, 5, 6, 7, 8, 9]);
  });

  whereKeyed('keeps the turn of an item that is released, or whose claim is lost', async () => {
    const queue = await fill(range(3));
    const handler = jest.fn(() => NEVER);
    const subscription = queue.consume(handler).subscribe();
    await until(() => handler.mock.calls.length === 1);
    subscription.unsubscribe();
    await queue.close();

    const line = await world.line();
    const stale = world.queue({ leaseMs: 600_000 }, line.client);
    const last = stale.consume(handler, { capacity: 0 }).subscribe({ error() {} });
    await until(() => handler.mock.calls.length === 2);
    await line.loseClaims(world.name);
    expect(itemsOf(await takeItems(world.queue(), 3, { concurrency: 3 }))).toEqual([0, 1, 2]);
    expect(handler.mock.calls.map(([item]) => item)).toEqual([0, 0]);
    last.unsubscribe();
    await stale.close();
  });

  whereKeyed('makes the items of a key wait for a delayed one before them', async () => {
    const queue = world.queue();
    await queue.put('first', { key: 'a', delayMs: 200 });
    await queue.put('second', { key: 'a' });
    await queue.put('third', { key: 'a', delayMs: 1 });
    await queue.put('never', { key: 'a', delayMs: 3_600_000 });
    await queue.put('behind it', { key: 'a' });
    expect(itemsOf(await takeItems(queue, 3))).toEqual(['first', 'second', 'third']);
    expect(await world.queue().stats()).toEqual({ ready: 1, delayed: 1, claimed: 0, dead: 0 });
  });

  whereKeyed('goes on past a dead letter, and gives a requeued one its place back', async () => {
    const queue = await fill(range(5));
    const handler = (item) => {
      if (item < 2) throw new Error('no');
      queue.close();
    };
    await outcomeOf(queue.consume(handler, { retry: { attempts: 1 } }));
    const next = world.queue();
    expect(await next.requeueDeadLetters()).toBe(2);
    expect(itemsOf(await takeItems(next, 4, { concurrency: 4 }))).toEqual([0, 1, 3, 4]);
  });

  whereKeyed('starts no requeued dead letter beside a running item of its key', async () => {
    const queue = await fill(range(3));
    const { open, opened } = gate();
    const seen = [];
    const handler = (item) => {
      if (seen.push(item) === 1) throw new Error('no');
      return item === 1 ? opened : undefined;
    };
    const outcome = outcomeOf(queue.consume(handler, { concurrency: 3, retry: { attempts: 1 } }));
    await until(() => seen.length === 2);
    await queue.requeueDeadLetter('item-0');
    await queue.put('plain');
    await until(() => seen.length === 3);
    open();
    await until(() => seen.length === 5);
    await Promise.all([queue.close(), outcome]);
    expect(seen).toEqual([0, 1, 'plain', 0, 2]);
  });

  whereKeyed('takes a key as text, and names the cause of a bad one', async () => {
    const queue = await fill([0, 1], `'"\\{},NULL 🙂`);
    for (const key of ['', 7, null, 'a\0b', 'é'.repeat(128)]) {
      await expect(queue.put(1, { key })).rejects.toThrow('key must be text of 1 to 255 bytes');
    }
    expect(itemsOf(await takeItems(queue, 2))).toEqual([0, 1]);
  });
}
