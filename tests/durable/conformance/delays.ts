import { takeItems } from '../backend';
import { outcomeOf, until } from '../helpers';
import { can } from '../targets';

const HOUR = 3_600_000;

export function delays(world) {
  /** Runs the test where items can be delayed, and elsewhere checks the refusal. */
  const whereDelayed = (title, test) =>
    it(title, async () => {
      if (can(world.target, 'delay')) return test();
      const queue = await world.fill([0]);
      await expect(queue.put(1, { delayMs: 1 })).rejects.toThrow('delayMs is not supported');
      await expect(queue.put(1, { runAt: new Date() })).rejects.toThrow('runAt is not supported');
      await until(async () => (await world.stored()) === 1);
    });

  whereDelayed('keeps an item until it is due, and lets later ones pass', async () => {
    const queue = world.queue({ pollMs: 600_000 });
    await queue.put('next hour', { delayMs: HOUR });
    await queue.put('next year', { runAt: new Date(Date.now() + 365 * 24 * HOUR) });
    await queue.put('overdue', { runAt: new Date(-1) });
    await queue.put('now', { delayMs: 0 });
    const start = Date.now();
    await queue.put('soon', { delayMs: 300 });
    await queue.put('later', { runAt: new Date(Date.now() + 600) });
    const waits = new Map();
    const outcome = outcomeOf(queue.consume((item) => void waits.set(item, Date.now() - start)));
    await until(() => waits.size === 4);
    await queue.close();
    await outcome;
    expect([...waits.keys()]).toEqual(['overdue', 'now', 'soon', 'later']);
    expect(waits.get('soon')).toBeGreaterThanOrEqual(299);
    expect(waits.get('later')).toBeGreaterThanOrEqual(599);
    expect(await world.queue().stats()).toEqual({ ready: 0, delayed: 2, claimed: 0, dead: 0 });
  });

  whereDelayed('counts a delayed item against the capacity, and keeps its id', async () => {
    const queue = world.queue({ capacity: 2 });
    await queue.put('late', { id: 'a', delayMs: HOUR });
    await queue.put('late', { id: 'a' });
    await queue.put('now');
    await expect(queue.put('more')).rejects.toMatchObject({ code: 'QUEUE_FULL' });
    expect(await takeItems(queue, 1)).toMatchObject([{ item: 'now' }]);
  });

  whereDelayed('names the cause of a bad time', async () => {
    const queue = world.queue();
    for (const delayMs of [-1, 0.5, NaN, Infinity, '5', null, 1e13]) {
      await expect(queue.put(1, { delayMs })).rejects.toThrow('delayMs must be whole');
    }
    for (const runAt of [Date.now(), '2030-01-01', null, new Date(NaN), new Date(8e15)]) {
      await expect(queue.put(1, { runAt })).rejects.toThrow('runAt must be a valid Date');
    }
    await expect(queue.put(1, { delayMs: 1, runAt: new Date() })).rejects.toThrow('not both');
  });
}
