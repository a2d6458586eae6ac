import { Shutdown } from 'rx-drain';
import { NEVER } from 'rxjs';
import { outcomeOf, until } from '../../durable/helpers';

export const itemsOf = (seen) => seen.map(({ item }) => item);

/** A shutdown, with what it logs and shows of its first consumer's store. */
export function service(limits = {}) {
  const warnings = [];
  const logger = { info() {}, warn: ({ warning }) => warnings.push(warning) };
  const shutdown = new Shutdown({ logger, ...limits });
  const storeError = () => shutdown.snapshot().stages[0].storeError;
  return { shutdown, warnings, storeError };
}

/** Watches a method of every channel, until the test ends. */
export async function spyOnChannels(world, method) {
  const spy = await world.client.onChannel((channel) =>
    jest.spyOn(Object.getPrototypeOf(Object.getPrototypeOf(channel)), method),
  );
  world.defer(() => spy.mockRestore());
  return spy;
}

/** Fails the next `count` items with `error`, and lists what `onDeadLetter` heard. */
export async function buryAll(world, count, options = {}, error = new Error('no')) {
  const letters = [];
  const onDeadLetter = (letter) => letters.push(letter) === count && queue.close();
  const queue = world.queue({ ...options, onDeadLetter });
  expect(
    await outcomeOf(queue.consume(() => Promise.reject(error), { retry: { attempts: 1 } })),
  ).toEqual({ results: [] });
  return letters;
}

/** Holds `count` items, runs `meanwhile`, and then stops without having finished them. */
export async function holdAndStop(world, count, options = {}, meanwhile = (queue) => queue) {
  const queue = world.queue(options);
  const held = [];
  const subscription = queue
    .consume((item) => (held.push(item), NEVER), { concurrency: count, capacity: 0 })
    .subscribe();
  await until(() => held.length === count);
  await meanwhile(queue);
  subscription.unsubscribe();
  await queue.close();
  return held;
}

/** Takes a queue's first message and returns it, as a dashboard or a dying worker does. */
export async function lookAt(world, queue, times) {
  for (let look = 0; look < times; look++) {
    await world.client.onChannel((channel) => until(() => channel.get(queue), 5_000));
  }
}

export async function fillUp(queue) {
  const isRefused = (error) => expect(error.code).toBe('QUEUE_FULL') ?? true;
  await until(() => queue.put('filler').then(() => false, isRefused));
}
