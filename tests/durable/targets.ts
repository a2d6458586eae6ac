import type { DurableQueue, DurableQueueOptions } from 'rx-drain/sqlite';

/** Where a queue lives, in a form that can be given to another process. */
export interface Target {
  kind: 'libsql' | 'node:sqlite' | 'postgres' | 'indexeddb' | 'rabbitmq' | 'bullmq';
  /** A file's path, or a server's URL. */
  address: string;
}

export interface Client {
  queue<T>(options: DurableQueueOptions<T> & { leaseMs?: number }): DurableQueue<T>;
  /** Stores a body as another program would. */
  putRaw(name: string, id: string, body: string): Promise<unknown>;
  /** How many items are ready to be claimed. */
  ready(name: string): Promise<number>;
  /** How many are in the store, dead letters aside. RabbitMQ does not tell of claimed ones. */
  stored(name: string): Promise<number>;
  deadIds(name: string): Promise<string[]>;
  remove(name: string): Promise<unknown>;
  close(): Promise<unknown>;
}

const FEATURES = { rabbitmq: [], bullmq: ['delay', 'order', 'list'] };

/** Whether it can `delay` an item, order a `key`, or `list` dead letters and change single ones. */
export function can({ kind }: Target, feature: 'delay' | 'order' | 'key' | 'list'): boolean {
  return FEATURES[kind]?.includes(feature) ?? true;
}

/* eslint-disable @typescript-eslint/no-require-imports */
const CLIENTS = {
  libsql: () => require('./sqlite-client'),
  'node:sqlite': () => require('./sqlite-client'),
  postgres: () => require('../postgres/client'),
  indexeddb: () => require('../browser/indexeddb/client'),
  rabbitmq: () => require('../brokers/rabbitmq-client'),
  bullmq: () => require('../brokers/bullmq-client'),
};

/** Loads one driver only, so that `npm test` needs no other, and a process starts quickly. */
export function connect({ kind, address }: Target): Promise<Client> {
  return CLIENTS[kind]().connect(address, kind);
}
