import { randomUUID } from 'node:crypto';
import { rmSync } from 'node:fs';
import { newFolder } from './helpers';
import { connect, type Client, type Target } from './targets';

/** A connection that a test can break. */
export interface Line {
  client: Client;
  /** The store stops answering. */
  freeze(): unknown;
  /** The store is gone. */
  cut(): unknown;
  /** The claims made over this line are lost, as after a reconnect or an expired lease. */
  loseClaims(name: string): Promise<unknown>;
  close(): Promise<unknown>;
}

/** What the conformance suite needs of a backend. */
export interface Backend {
  target(folder: string): Target;
  line(target: Target, name: string): Promise<Line>;
  /** The suite runs in a browser, where items are cloned, and tabs take the place of processes. */
  isInPage?: boolean;
  ignoresRepeatedIds: boolean;
  /** How many workers an item kills beyond `maxCrashes`. */
  extraCrashes: number;
  /** How many items the store may take beyond `capacity`. */
  extraCapacity: number;
}

/** Gives each test a queue name, a folder and a client of its own, and cleans up after it. */
export function useBackend(backend: Backend) {
  let cleanups = [];
  const world = {
    name: '',
    folder: '',
    target: undefined as Target,
    client: undefined as Client,
    defer: (cleanup) => void cleanups.unshift(cleanup),
    queue(options = {}, client = world.client) {
      const queue = client.queue({ name: world.name, ...options });
      if (client === world.client) world.defer(() => queue.close());
      return queue;
    },
    async line() {
      const line = await backend.line(world.target, world.name);
      world.defer(() => line.close());
      return line;
    },
    async fill(items) {
      const queue = world.queue();
      for (const item of items) await queue.put(item, { id: `item-${item}` });
      return queue;
    },
    ready: () => world.client.ready(world.name),
    stored: () => world.client.stored(world.name),
    deadIds: () => world.client.deadIds(world.name),
  };
  beforeEach(async () => {
    world.name = `test-${randomUUID()}`;
    world.folder = newFolder();
    world.target = backend.target(world.folder);
    world.client = await connect(world.target);
    // A clean-up that outlives its time limit must not remove the next test's queue.
    const { client, name, folder } = world;
    cleanups = [
      () => client.remove(name),
      () => client.close(),
      () => rmSync(folder, { recursive: true }),
    ];
  });
  afterEach(async () => {
    for (const cleanup of cleanups) await cleanup();
  });
  return world;
}

/** Consumes until `count` items are handled, closes the queue, and lists what the handler saw. */
export async function takeItems(queue, count, options = {}) {
  const seen = [];
  await queue
    .consume((item, { id, redelivered }) => {
      if (seen.push({ item, id, redelivered }) === count) queue.close();
    }, options)
    .forEach(() => {});
  return seen;
}
