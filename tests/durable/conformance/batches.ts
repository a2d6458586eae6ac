import { RateLimit, Shutdown } from 'rx-drain';
import { outcomeOf, range, sorted, until } from '../helpers';
import { can } from '../targets';

const HOUR = 3_600_000;

export function batches(world) {
  it('gives out full batches with their ids, and the rest at the drain', async () => {
    await world.fill(range(7));
    const shutdown = new Shutdown();
    const queue = world.queue({ shutdown });
    const seen = [];
    const handler = (items, { ids, redelivered }) => [seen.push({ items, ids, redelivered })];
    const outcome = outcomeOf(queue.consumeBatches(handler, { size: 3, lingerMs: HOUR }));
    await until(() => shutdown.snapshot().totals.accepted === 7);
    await queue.close();
    expect(await outcome).toEqual({ results: [1, 2, 3] });
    expect(seen.map(({ items }) => items)).toEqual([[0, 1, 2], [3, 4, 5], [6]]);
    expect(seen[1]).toMatchObject({ ids: ['item-3', 'item-4', 'item-5'], redelivered: false });
    expect(await world.stored()).toBe(0);
  });

  it('starts a batch that cannot fill, and buries the items of one that fails', async () => {
    const queue = await world.fill(range(2));
    const deadLetter = jest.fn();
    const handler = () => Promise.reject(new Error('no'));
    const outcome = outcomeOf(
      queue.consumeBatches(handler, { size: 100, deadLetter, retry: { attempts: 1 } }),
    );
    await until(() => deadLetter.mock.calls.length === 2);
    await Promise.all([queue.close(), outcome]);
    expect((await world.deadIds()).sort()).toEqual(['item-0', 'item-1']);
  });

  it('gives each item of a mixed batch all of its stored attempts', async () => {
    const queue = await world.fill(['poison']);
    const retry = { attempts: 2, delayMs: 1, requeue: true };
    const fail = () => Promise.reject(new Error('no'));
    if (!can(world.target, 'delay')) {
      return expect(() => queue.consumeBatches(fail, { size: 2, retry })).toThrow('not supported');
    }
    await outcomeOf(queue.consumeBatches(() => (queue.close(), fail()), { size: 1, retry }));
    const next = await world.fill([0, 1]);
    const handled = [];
    const handler = (items) => (items.includes('poison') ? fail() : void handled.push(...items));
    const outcome = outcomeOf(next.consumeBatches(handler, { size: 3, lingerMs: 300, retry }));
    await until(async () => (await world.stored()) === 0);
    await Promise.all([next.close(), outcome]);
    expect(sorted(handled)).toEqual([0, 1]);
    expect(await world.deadIds()).toEqual(['item-poison']);
  });

  it.each([false, true])(
    'retries and buries only the item that it fails (ordered: %s)',
    async (ordered) => {
      const queue = await world.fill(range(3));
      const seen = [];
      const handler = (items, { ids, fail }) => {
        seen.push(ids.join());
        if (items.includes(1)) fail(items.indexOf(1), new Error('bad row'));
      };
      const options = { size: 3, lingerMs: HOUR, ordered, retry: { attempts: 2, delayMs: 1 } };
      const outcome = outcomeOf(queue.consumeBatches(handler, { ...options, deadLetter() {} }));
      await until(async () => (await world.deadIds()).length > 0);
      await Promise.all([queue.close(), outcome]);
      expect(seen).toEqual(['item-0,item-1,item-2', 'item-1']);
      expect([await world.deadIds(), await world.stored()]).toEqual([['item-1'], 0]);
    },
  );

  it('gives rows that it fails, and an item above its rate, no attempt that their policy denies', async () => {
    const queue = await world.fill([0, 1, 2, 9]);
    const seen = [];
    const handler = (items, { fail }) => {
      seen.push(items.join());
      for (const index of [1, 2]) fail(index, 'bad row');
    };
    const retry = { attempts: 5, delayMs: HOUR, when: (error) => error !== 'bad row' };
    const rate = new RateLimit({ limit: 5, perMs: 1, cost: Number });
    const options = { size: 4, lingerMs: HOUR, retry, rate, deadLetter() {} };
    const outcome = outcomeOf(queue.consumeBatches(handler, options));
    await until(async () => (await world.deadIds()).length === 2);
    await Promise.all([queue.close(), outcome]);
    expect(seen).toEqual(['0,1,2']);
    expect((await world.deadIds()).sort()).toEqual(['item-1', 'item-2', 'item-9']);
  });

  it('names the cause of bad options', () => {
    const consume = (options) => () => world.queue().consumeBatches(() => {}, options);
    expect(consume(null)).toThrow('must be an object');
    expect(consume({ size: 0 })).toThrow('size must be');
    expect(consume({ size: 2, key: String })).toThrow('key does not combine');
    expect(consume({ size: 1_000, concurrency: 40 })).toThrow('at most 65535');
  });
}
