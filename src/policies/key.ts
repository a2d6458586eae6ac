/*
 * Serial work per key, laid over a stage's buffer.
 *
 * Invariants:
 * - An entry that waits for its key stays in the buffer, so it counts against the capacity, keeps
 *   its place, and outlives the consumer that passed it over.
 * - A key's queue exists only while one of its items runs or is ready to, so finished keys leave
 *   nothing behind.
 * - Everything before `unseen` is in its key's queue, and is not looked at again.
 * - The groups, if there are any, choose among the first entries of the free keys. Any other is set aside there.
 */
import type { BufferIndex } from '../engine/buffer.js';
import type { Consumer } from '../engine/consumer.js';
import type { Picker } from '../engine/consumer-hooks.js';
import type { Entry } from '../engine/entry.js';
import type { Stage } from '../engine/stage.js';
import { Fifo } from '../support/fifo.js';
import { groupsOf, type Groups } from './groups.js';
import { keyChecker } from './key-check.js';
import { EntryList, EntryLists } from './entry-lists.js';

class KeyQueue<T> extends EntryList<T> {
  isRunning = false;
  /** Under groups: the entries of the senders who have found this key taken. */
  senders: Entry<T>[] | undefined = undefined;

  constructor(readonly key: unknown) {
    super();
  }
}

/** The key of an item whose key function threw. It is the item's alone. */
class KeyError {
  constructor(readonly error: unknown) {}
}

class KeyQueues<T> implements BufferIndex<T> {
  private readonly queues = new Map<unknown, KeyQueue<T>>();
  private readonly waiting = new EntryLists<T, KeyQueue<T>>();
  /** That of the entry which was picked last. */
  picked: KeyQueue<T> | undefined = undefined;
  /** Queues whose key is free, and in which an entry waited. */
  private readonly ready = new Fifo<KeyQueue<T>>();
  /** Entries that replaced one in a queue, and may have another key. */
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
    else this.leaveQueue(entry);
  }

  replacing(old: Entry<T>, entry: Entry<T>): void {
    if (old === this.unseen) this.unseen = entry;
    if (!this.waiting.listOf(old)) return;
    this.waiting.swap(old, entry);
    this.doubtful.delete(old);
    this.doubtful.add(entry);
  }

  /** The user's function may drop the entry that it is asked about, or end its own consumer. */
  pick(keyOf: (item: T) => unknown, consumer: Consumer<T>): Entry<T> | undefined {
    if (this.doubtful.size > 0) this.resort(keyOf);
    const { ready, groups } = this;
    for (let queue; (queue = ready.first) && !consumer.isStopped; ready.shift()) {
      if (!queue.first) this.queues.delete(queue.key);
      else if (!consumer.admits(queue.first.entry)) return undefined;
      else return this.take(ready.shift(), queue.first.entry);
    }
    for (let entry; (entry = this.unseen) && !consumer.isStopped;) {
      const key = readKey(entry, keyOf);
      if (entry !== this.unseen || consumer.isStopped) continue;
      const queue = this.queues.get(key);
      if (!queue && !groups)
        return consumer.admits(entry) ? this.take(this.open(key), entry) : undefined;
      this.waiting.add(queue ?? this.open(key), entry);
      this.unseen = entry.next;
    }
    return groups && this.pickInTurn(groups, keyOf, consumer);
  }

  release(queue: KeyQueue<T>): void {
    queue.isRunning = false;
    this.free(queue);
  }

  private pickInTurn(
    groups: Groups<T>,
    keyOf: (item: T) => unknown,
    consumer: Consumer<T>,
  ): Entry<T> | undefined {
    for (let entry; (entry = groups.first) && !consumer.isStopped; groups.setAside(entry)) {
      const own = this.waiting.listOf(entry);
      // One whose sender still waits is in no key's queue.
      const key = own ? own.key : readKey(entry, keyOf);
      if (entry !== groups.first || this.unseen || consumer.isStopped) break;
      const queue = this.queues.get(key);
      if (queue && !own) (queue.senders ??= []).push(entry);
      if (queue && (queue.isRunning || queue.first?.entry !== entry)) continue;
      return consumer.admits(entry) ? this.take(queue ?? this.open(key), entry) : undefined;
    }
    return undefined;
  }

  private free(queue: KeyQueue<T>): void {
    queue.senders?.splice(0).forEach((entry) => this.groups?.restoreSender(entry));
    if (!queue.first) this.queues.delete(queue.key);
    else if (this.groups) this.groups.restore(queue.first.entry);
    else this.ready.push(queue);
  }

  private leaveQueue(entry: Entry<T>): void {
    const queue = this.waiting.remove(entry);
    this.doubtful.delete(entry);
    if (queue && this.groups && !queue.isRunning) this.free(queue);
  }

  private resort(keyOf: (item: T) => unknown): void {
    for (const entry of this.doubtful) {
      const key = readKey(entry, keyOf);
      if (!this.doubtful.delete(entry)) continue;
      const known = this.queues.get(key);
      if (known === this.waiting.listOf(entry)) continue;
      this.leaveQueue(entry);
      const queue = known ?? this.open(key);
      this.waiting.addByPlace(queue, entry);
      // Under groups, it may be the key's first entry now, and have been set aside.
      if (!known || (this.groups && !queue.isRunning)) this.free(queue);
    }
  }

  private open(key: unknown): KeyQueue<T> {
    const queue = new KeyQueue<T>(key);
    this.queues.set(key, queue);
    return queue;
  }

  private take(queue: KeyQueue<T>, entry: Entry<T>): Entry<T> {
    queue.isRunning = true;
    this.stage.buffer.remove(entry);
    this.picked = queue;
    return entry;
  }
}

function readKey<T>({ item }: Entry<T>, keyOf: (item: T) => unknown): unknown {
  try {
    return keyOf(item);
  } catch (error) {
    return new KeyError(error);
  }
}

export function byKey<T>(key: (item: T) => unknown): (consumer: Consumer<T>) => Picker<T> {
  return (consumer) => {
    const { stage } = consumer;
    // The consumers of one queue share these, so a key is serial across them.
    const queues = stage.shared(KeyQueues<T>);
    const keyOf = keyChecker('key', key, () => stage);
    // A slot is used again, so its entry is overwritten and never deleted, which would cost more.
    const running = new Map<object, KeyQueue<T> | undefined>();
    return {
      pick: () => queues.pick(keyOf, consumer),
      release(slot) {
        queues.release(running.get(slot) as KeyQueue<T>);
        running.set(slot, undefined);
      },
      handlerFor(slot, handler) {
        const own = queues.picked?.key;
        running.set(slot, queues.picked);
        if (!(own instanceof KeyError)) return handler;
        return () => {
          throw own.error;
        };
      },
    };
  };
}
