/*
 * Serial work per key, laid over a stage's buffer.
 *
 * Invariants:
 * - An entry that waits for its key stays in the buffer, so it counts against the capacity, keeps
 *   its place, and outlives the consumer that passed it over.
 * - A key has a lane exactly while one of its items runs or is ready to, so finished keys leave
 *   nothing behind.
 * - Each entry is looked at once: everything before `unseen` is in a lane.
 * - Under groups, they choose among the first entries of the free lanes. Any other is set aside there.
 */
import type { BufferIndex } from '../engine/buffer.js';
import type { Consumer } from '../engine/consumer.js';
import type { Picker } from '../engine/equipment.js';
import type { Entry } from '../engine/entry.js';
import type { Stage } from '../engine/stage.js';
import { Fifo } from '../support/fifo.js';
import { groupsOf, type Groups } from './groups.js';
import { keyChecker } from './key-check.js';
import { Line, Lines } from './lines.js';

class Lane<T> extends Line<T> {
  isRunning = false;

  constructor(readonly key: unknown) {
    super();
  }
}

/** The key of an item whose key function threw. It is the item's alone. */
class Fault {
  constructor(readonly error: unknown) {}
}

class Lanes<T> implements BufferIndex<T> {
  private readonly lanes = new Map<unknown, Lane<T>>();
  private readonly waiting = new Lines<T, Lane<T>>();
  /** By the index of the item that runs in them. */
  private readonly running = new Map<number, Lane<T>>();
  /** Lanes whose key is free, and in which an entry waited. */
  private readonly ready = new Fifo<Lane<T>>();
  /** Entries that replaced one in a lane, and may have another key. */
  private readonly doubtful = new Set<Entry<T>>();
  private unseen: Entry<T> | undefined;
  private readonly groups: Groups<T> | undefined;

  constructor(private readonly stage: Stage<T>) {
    this.unseen = stage.oldest;
    this.groups = groupsOf(stage);
    stage.buffer.index(this);
  }

  added(entry: Entry<T>): void {
    this.unseen ??= entry;
  }

  removing(entry: Entry<T>): void {
    if (entry === this.unseen) this.unseen = entry.next;
    else this.leaveLane(entry);
  }

  replacing(old: Entry<T>, entry: Entry<T>): void {
    if (old === this.unseen) this.unseen = entry;
    if (!this.waiting.lineOf(old)) return;
    this.waiting.swap(old, entry);
    this.doubtful.delete(old);
    this.doubtful.add(entry);
  }

  /** The user's function may drop the entry that it is asked about, or end its own consumer. */
  pick(keyOf: (item: T) => unknown, consumer: Consumer<T>): Entry<T> | undefined {
    if (this.doubtful.size > 0) this.resort(keyOf);
    const { ready, groups } = this;
    for (let lane; (lane = ready.first) && !consumer.isStopped; ready.shift()) {
      if (!lane.first) this.lanes.delete(lane.key);
      else if (!consumer.admits(lane.first.entry)) return undefined;
      else return this.take(ready.shift(), lane.first.entry);
    }
    for (let entry; (entry = this.unseen) && !consumer.isStopped;) {
      const key = readKey(entry, keyOf);
      if (entry !== this.unseen || consumer.isStopped) continue;
      const lane = this.lanes.get(key);
      if (!lane && !groups && consumer.admits(entry)) return this.take(this.open(key), entry);
      // The rate may have run user code.
      if (entry !== this.unseen) continue;
      this.waiting.add(lane ?? this.open(key), entry);
      this.unseen = entry.next;
      if (lane || groups) continue;
      ready.push(this.lanes.get(key) as Lane<T>);
      return undefined;
    }
    return groups && this.pickInTurn(groups, keyOf, consumer);
  }

  keyAt(index: number): unknown {
    return this.running.get(index)?.key;
  }

  release(index: number): void {
    const lane = this.running.get(index) as Lane<T>;
    this.running.delete(index);
    lane.isRunning = false;
    this.free(lane);
  }

  private pickInTurn(
    groups: Groups<T>,
    keyOf: (item: T) => unknown,
    consumer: Consumer<T>,
  ): Entry<T> | undefined {
    for (let entry; (entry = groups.first) && !consumer.isStopped; groups.setAside(entry)) {
      const own = this.waiting.lineOf(entry);
      // One whose sender still waits has no lane.
      const key = own ? own.key : readKey(entry, keyOf);
      if (entry !== groups.first || this.unseen || consumer.isStopped) break;
      const lane = this.lanes.get(key);
      if (lane && (lane.isRunning || lane.first?.entry !== entry)) continue;
      return consumer.admits(entry) ? this.take(lane ?? this.open(key), entry) : undefined;
    }
    return undefined;
  }

  private free(lane: Lane<T>): void {
    if (!lane.first) this.lanes.delete(lane.key);
    else if (this.groups) this.groups.restore(lane.first.entry);
    else this.ready.push(lane);
  }

  private leaveLane(entry: Entry<T>): void {
    const lane = this.waiting.remove(entry);
    this.doubtful.delete(entry);
    if (lane && this.groups && !lane.isRunning) this.free(lane);
  }

  private resort(keyOf: (item: T) => unknown): void {
    for (const entry of this.doubtful) {
      const key = readKey(entry, keyOf);
      if (!this.doubtful.delete(entry)) continue;
      const lane = this.lanes.get(key);
      if (lane === this.waiting.lineOf(entry)) continue;
      this.leaveLane(entry);
      this.waiting.add(lane ?? this.open(key), entry);
      if (!lane) this.free(this.lanes.get(key) as Lane<T>);
    }
  }

  private open(key: unknown): Lane<T> {
    const lane = new Lane<T>(key);
    this.lanes.set(key, lane);
    return lane;
  }

  private take(lane: Lane<T>, entry: Entry<T>): Entry<T> {
    lane.isRunning = true;
    this.stage.buffer.remove(entry);
    this.running.set(entry.index, lane);
    return entry;
  }
}

function readKey<T>({ item }: Entry<T>, keyOf: (item: T) => unknown): unknown {
  try {
    return keyOf(item);
  } catch (error) {
    return new Fault(error);
  }
}

/** The consumers of one queue share their lanes, so a key is serial across them. */
const lanesByStage = new WeakMap<object, unknown>();

export function byKey<T>(key: (item: T) => unknown): (consumer: Consumer<T>) => Picker<T> {
  return (consumer) => {
    const { stage } = consumer;
    const lanes = (lanesByStage.get(stage) as Lanes<T> | undefined) ?? new Lanes(stage);
    const keyOf = keyChecker('key', key, () => stage);
    lanesByStage.set(stage, lanes);
    return {
      pick: () => lanes.pick(keyOf, consumer),
      release: ({ attempt }) => lanes.release(attempt.index),
      handlerFor({ attempt }, handler) {
        const own = lanes.keyAt(attempt.index);
        if (!(own instanceof Fault)) return handler;
        return () => {
          throw own.error;
        };
      },
    };
  };
}
