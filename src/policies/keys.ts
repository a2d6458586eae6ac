/*
 * Serial work per key, laid over a stage's backlog.
 *
 * Invariants:
 * - An entry that waits for its key stays in the backlog, so it counts against the capacity, keeps
 *   its place, and outlives the consumer that passed it over.
 * - A key has a lane exactly while one of its items runs or is ready to, so finished keys leave
 *   nothing behind.
 * - Each entry is looked at once: everything up to `passed` is in a lane.
 */
import type { Picker } from '../engine/consumer.js';
import { Fifo } from '../support/fifo.js';
import type { Entry } from '../engine/ledger.js';
import type { Stage } from '../engine/stage.js';

interface Lane<T> {
  key: unknown;
  waiting: Fifo<Entry<T>> | undefined;
}

class Lanes<T> {
  private readonly lanes = new Map<unknown, Lane<T>>();
  /** By the index of the item that runs in them. */
  private readonly running = new Map<number, Lane<T>>();
  /** Lanes whose key is free, and in which an entry waits. */
  private readonly ready = new Fifo<Lane<T>>();
  private passed: Entry<T> | undefined;

  constructor(private readonly stage: Stage<T>) {}

  pick(keyOf: (item: T) => unknown): Entry<T> | undefined {
    while (this.ready.size > 0) {
      const lane = this.ready.shift();
      if (hasWaiting(lane)) return this.take(lane, lane.waiting.shift());
      this.lanes.delete(lane.key);
    }
    for (let entry; (entry = this.nextUnseen());) {
      const { consumers } = this.stage;
      const key = readKey(entry, keyOf);
      // The user's function may have dropped the entry, or ended its own consumer.
      if (!entry.queued || this.stage.consumers !== consumers) return undefined;
      const lane = this.lanes.get(key);
      if (!lane) {
        const opened = { key, waiting: undefined };
        this.lanes.set(key, opened);
        return this.take(opened, entry);
      }
      if (hasWaiting(lane)) lane.waiting.push(entry);
      else lane.waiting = new Fifo([entry]);
      this.passed = entry;
    }
    return undefined;
  }

  release(index: number): void {
    const lane = this.running.get(index) as Lane<T>;
    this.running.delete(index);
    if (hasWaiting(lane)) this.ready.push(lane);
    else this.lanes.delete(lane.key);
  }

  /** Others take only from the front, so if `passed` is gone, so is everything before it. */
  private nextUnseen(): Entry<T> | undefined {
    return this.passed?.queued ? this.passed.next : this.stage.backlog.entries.first;
  }

  private take(lane: Lane<T>, entry: Entry<T>): Entry<T> {
    if (entry === this.passed) this.passed = entry.previous;
    this.stage.backlog.entries.remove(entry);
    this.running.set(entry.index, lane);
    return entry;
  }
}

/** Forgets the entries that an overflow, or a consumer without a key, has taken meanwhile. */
function hasWaiting<T>(lane: Lane<T>): lane is Lane<T> & { waiting: Fifo<Entry<T>> } {
  while (lane.waiting?.first?.queued === false) lane.waiting.shift();
  return !!lane.waiting?.size;
}

/** If the function throws, the item gets a key of its own and fails with that error. */
function readKey<T>(entry: Entry<T>, keyOf: (item: T) => unknown): unknown {
  try {
    return keyOf(entry.item);
  } catch (error) {
    entry.wrapper = () => {
      throw error;
    };
    return entry;
  }
}

/** The consumers of one queue share their lanes, so a key is serial across them. */
const lanesByStage = new WeakMap<object, unknown>();

export function byKey<T>(keyOf: (item: T) => unknown): (stage: Stage<T>) => Picker<T> {
  return (stage) => {
    const lanes = (lanesByStage.get(stage) as Lanes<T> | undefined) ?? new Lanes(stage);
    lanesByStage.set(stage, lanes);
    return { pick: () => lanes.pick(keyOf), release: (index) => lanes.release(index) };
  };
}
