import { takeItems } from '../backend';
import { gate, outcomeOf, until } from '../helpers';

export function ids(world, backend) {
  const DUPLICATE = { name: 'DuplicateIdError', code: 'DUPLICATE_ID', id: 'a' };

  if (!backend.ignoresRepeatedIds) {
    it('refuses remove and ifExists', async () => {
      const queue = world.queue();
      await expect(queue.remove('a')).rejects.toThrow('remove() is not supported');
      await expect(queue.put(1, { ifExists: 'ignore' })).rejects.toThrow('is not supported');
    });
    return;
  }

  it('refuses another item under an id, and takes an equal one in any order', async () => {
    const queue = world.queue();
    const put = (item, options = {}) => queue.put(item, { id: 'a', ...options });
    const [first, second] = await Promise.allSettled([put({ x: 1, y: [2] }), put({ x: 2 })]);
    expect([first.status, second.reason]).toMatchObject(['fulfilled', DUPLICATE]);
    await put({ y: [2], x: 1 });
    for (const other of [{ x: 1, y: [3] }, { x: 1, y: { 0: 2 } }, { x: 1 }, 1]) {
      await expect(put(other)).rejects.toMatchObject(DUPLICATE);
    }
    await put('other', { ifExists: 'ignore' });
    await expect(put(1, { ifExists: 'replace' })).rejects.toThrow('ifExists must be one of');
    expect(await world.stored()).toBe(1);
    expect(await takeItems(queue, 1)).toMatchObject([{ item: { x: 1, y: [2] } }]);
  });

  it('refuses another item under the id of a running one, and of a dead letter', async () => {
    const queue = world.queue({ onDeadLetter() {} });
    await queue.put('old', { id: 'a' });
    const { open, opened } = gate();
    const handler = jest.fn(() => opened.then(() => Promise.reject(new Error('no'))));
    const outcome = outcomeOf(queue.consume(handler, { retry: { attempts: 1 } }));
    await until(() => handler.mock.calls.length === 1);
    await expect(queue.put('new', { id: 'a' })).rejects.toMatchObject(DUPLICATE);
    // In a page, it stops the handler instead.
    if (!backend.isInPage) expect(await queue.remove('a')).toBe(false);
    open();
    await until(async () => (await world.deadIds()).length === 1);
    await expect(queue.put('new', { id: 'a' })).rejects.toMatchObject(DUPLICATE);
    expect(await queue.remove('a')).toBe(false);
    await Promise.all([queue.close(), outcome]);
  });

  it('removes a reminder, which frees its id and its room, so that it can move', async () => {
    const queue = world.queue({ capacity: 2 });
    await queue.put('next week', { id: 'a', delayMs: 3_600_000 });
    await queue.put('not needed', { id: '7' });
    expect([await queue.remove('a'), await queue.remove('7')]).toEqual([true, true]);
    expect(await queue.remove('a')).toBe(false);
    await expect(queue.remove('')).rejects.toThrow('id must be text');
    await queue.put('now', { id: 'a' });
    expect(await takeItems(queue, 1)).toMatchObject([{ item: 'now' }]);
    expect(await world.stored()).toBe(0);
  });

  it("passes a key's turn on from a removed item", async () => {
    const queue = world.queue();
    const key = world.target.kind === 'bullmq' ? undefined : 'ada';
    await queue.put('first', { id: 'a', key, delayMs: 3_600_000 });
    await queue.put('second', { key });
    const seen = takeItems(world.queue(), 1);
    await queue.remove('a');
    expect(await seen).toMatchObject([{ item: 'second' }]);
  });
}
