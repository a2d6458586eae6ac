import { takeItems } from '../backend';
import { gate, outcomeOf, range, sorted, until } from '../helpers';
import { can } from '../targets';

export function administration(world) {
  async function bury(items) {
    const queue = world.queue();
    await Promise.all(items.map((item) => queue.put(item, { id: `item-${item}` })));
    let left = items.length;
    const handler = (item) => {
      if (--left === 0) queue.close();
      throw new Error(`no ${item}`);
    };
    await outcomeOf(queue.consume(handler, { capacity: 200, retry: { attempts: 1 } }));
    return world.queue();
  }
  const untilStats = (queue, expected) =>
    until(async () => {
      const stats = await queue.stats();
      return Object.entries(expected).every(([name, count]) => stats[name] === count);
    });

  it('counts what is ready, claimed and dead', async () => {
    await bury(['a', 'b']);
    const queue = await world.fill(range(5));
    const { open, opened } = gate();
    const outcome = outcomeOf(queue.consume(() => opened, { capacity: 0 }));
    await untilStats(queue, { ready: 4, dead: 2 });
    const claimed = world.target.kind === 'rabbitmq' ? undefined : 1;
    expect(await queue.stats()).toEqual({ ready: 4, delayed: 0, claimed, dead: 2 });
    queue.close();
    open();
    await outcome;
  });

  it("keeps an error's code, cause and stack", async () => {
    const letters = [];
    const queue = world.queue({ onDeadLetter: (letter) => letters.push(letter) });
    await queue.put(1);
    function chargeTheCard() {
      queue.close();
      throw Object.assign(new Error('declined', { cause: new Error('expired') }), { code: 'E42' });
    }
    await outcomeOf(queue.consume(chargeTheCard, { retry: { attempts: 1 } }));
    if (can(world.target, 'list')) letters.push(...(await world.queue().deadLetters()));
    for (const { error, stack } of [letters[0], letters.at(-1)]) {
      expect(error).toBe('Error: declined (E42), caused by Error: expired');
      expect(stack).toMatch(/^Error: declined .*\n( +at chargeTheCard|chargeTheCard@)/);
    }
  });

  it('requeues every dead letter, however many', async () => {
    // Items that fail in a row would be claimed one at a time, so these are undecodable.
    const onDeadLetter = jest.fn();
    const burying = world.queue({ decode: () => JSON.parse(''), onDeadLetter });
    await Promise.all(range(1_100).map((item) => burying.put(item)));
    const outcome = outcomeOf(burying.consume(() => {}, { capacity: 200 }));
    await until(() => onDeadLetter.mock.calls.length === 1_100);
    await Promise.all([burying.close(), outcome]);
    const queue = world.queue();
    expect(await queue.requeueDeadLetters()).toBe(1_100);
    const seen = await takeItems(world.queue(), 1_100, { capacity: 200 });
    expect(sorted(seen.map(({ item }) => item))).toEqual(range(1_100));
    expect(await queue.requeueDeadLetters()).toBe(0);
  });

  it('lists, requeues and deletes dead letters, or refuses to', async () => {
    const start = new Date();
    const queue = await bury(['a', 'b', 'c', 'd']);
    if (!can(world.target, 'list')) {
      await expect(queue.deadLetters()).rejects.toThrow('deadLetters() is not supported');
      await expect(queue.requeueDeadLetter('item-a')).rejects.toThrow('is not supported');
      await expect(queue.deleteDeadLetter('item-a')).rejects.toThrow('is not supported');
      return;
    }
    const letters = await queue.deadLetters();
    expect(letters.find(({ id }) => id === 'item-b')).toEqual({
      id: 'item-b',
      body: '"b"',
      reason: 'failed',
      error: 'Error: no b',
      attempts: 1,
      deadAt: expect.any(Date),
    });
    expect(letters.every(({ deadAt }) => deadAt >= start && deadAt <= new Date())).toBe(true);
    expect(await queue.deadLetters({ limit: 2, offset: 1 })).toEqual(letters.slice(1, 3));

    expect(await queue.requeueDeadLetter('item-a')).toBe(true);
    expect(await queue.deleteDeadLetter('item-b')).toBe(true);
    for (const id of ['item-a', 'item-b', 'unknown']) {
      expect(await queue.requeueDeadLetter(id)).toBe(false);
      expect(await queue.deleteDeadLetter(id)).toBe(false);
    }
    expect(await queue.deleteDeadLetters()).toBe(2);
    expect(await queue.stats()).toEqual({ ready: 1, delayed: 0, claimed: 0, dead: 0 });
    expect(await takeItems(queue, 1)).toMatchObject([{ item: 'a' }]);
  });
}
