import { takeItems } from '../../durable/backend';
import { outcomeOf, range, sorted, until } from '../../durable/helpers';
import { failure } from '../backends';
import { buryAll, fillUp, holdAndStop, itemsOf, lookAt } from './helpers';

export function administration(world) {
  it('counts the ready items and the dead letters, also after close', async () => {
    const queue = await world.fill([0]);
    await buryAll(world, 1);
    await world.fill([1, 2, 3]);
    await holdAndStop(world, 1, {}, async () => {
      expect(await queue.stats()).toEqual({ ready: 2, delayed: 0, claimed: undefined, dead: 1 });
    });
    await queue.close();
    await until(async () => (await queue.stats()).ready === 3);
  });

  it('requeues every dead letter, in order, with a fresh start', async () => {
    const queue = world.queue({ maxCrashes: 3 });
    await Promise.all(range(50).map((item) => queue.put(item, { id: `item-${item}` })));
    await buryAll(world, 50);
    await world.fill(['killer']);
    await lookAt(world, world.name, 4);
    expect(await buryAll(world, 1, { maxCrashes: 3 })).toMatchObject([{ reason: 'crashed' }]);
    expect(await queue.requeueDeadLetters()).toBe(51);
    expect(await queue.requeueDeadLetters()).toBe(0);
    expect(await takeItems(queue, 51)).toEqual(
      [...range(50), 'killer'].map((item) => ({ item, id: `item-${item}`, redelivered: false })),
    );
  });

  it('requeues beyond capacity', async () => {
    const queue = world.queue({ capacity: 2 });
    for (const item of range(4)) {
      await queue.put(item);
      await buryAll(world, 1, { capacity: 2 });
    }
    await fillUp(queue);
    expect(await queue.requeueDeadLetters()).toBe(4);
    const items = itemsOf(await takeItems(queue, (await queue.stats()).ready));
    expect(sorted(items.filter((item) => item !== 'filler'))).toEqual(range(4));
  });

  it('ends a requeue while a consumer buries the items again', async () => {
    const queue = await world.fill(range(5));
    const outcome = outcomeOf(
      queue.consume(() => Promise.reject(new Error('no')), { retry: { attempts: 1 } }),
    );
    const isAllDead = async () => (await queue.stats()).dead === 5;
    await until(isAllDead);
    expect(await queue.requeueDeadLetters()).toBe(5);
    await until(isAllDead);
    await queue.close();
    expect(await outcome).toEqual({ results: [] });
  });

  it('fails with StoreError, and then counts again', async () => {
    const queue = world.queue();
    await queue.stats();
    await world.client.remove(world.name);
    await expect(queue.stats()).rejects.toEqual(failure('other'));
    expect(await queue.stats()).toMatchObject({ ready: 0, dead: 0 });
  });

  it('refuses what RabbitMQ cannot do, and stores nothing', async () => {
    const queue = world.queue();
    for (const request of [
      () => queue.put(0, { delayMs: 1 }),
      () => queue.put(0, { runAt: new Date() }),
      () => queue.put(0, { key: 'a' }),
      () => queue.deadLetters(),
      () => queue.requeueDeadLetter('a'),
      () => queue.deleteDeadLetter('a'),
      () => queue.deleteDeadLetters(),
    ]) {
      await expect(request()).rejects.toThrow(/not supported.* RabbitMQ/);
    }
    expect(await queue.stats()).toMatchObject({ ready: 0 });
  });
}
