import { ReplaySubject, takeUntil, type Observable } from 'rxjs';
import { checkCount, checkDuration, checkKeys, checkOptional } from '../../support/checks.js';
import { tableStore } from '../lease/table-store.js';
import { LeaseConsumer } from '../lease/consumer.js';
import type { DurablePutOptions, DurableQueueOptions, DurableStats } from '../interfaces.js';
import { StoreQueue, checkDurableOptions } from '../queue.js';
import type { EncodedMessage, Store } from '../store.js';
import { IndexedDbClaimSource } from './claim-source.js';
import { cloneCodec } from './codec.js';
import { countsOf } from './counts.js';
import { checkPlatform } from './errors.js';
import { IndexedDbTable } from './table.js';

/** Tabs tell each other of changes. This only finds the put of a tab that died before it could. */
const POLL_MS = 5_000;

/** @internal */
export const INDEXED_DB_KEYS = ['latestBy', 'leaseMs'];

/** The options of an `IndexedDbQueue`. */
export interface IndexedDbQueueOptions<T> extends DurableQueueOptions<T> {
  /**
   * A new item replaces the stored one for which this gives the same text. If a consumer holds that
   * one, the new item waits for it, so the newest is always handled last. It replaces a dead letter
   * too, and an older item that would go back or be set aside is deleted instead. A repeated `id`
   * is not refused, so `remove` deletes all the versions that have it.
   */
  latestBy?: (item: T) => string;
  /**
   * How long a frozen tab keeps its items from the others. It does not limit how long a handler may
   * take, and a closed tab's items come back at once. The default is 10,000.
   */
  leaseMs?: number;
}

/** An unfinished item, as `IndexedDbQueue` lists it. */
export interface StoredItem<T> {
  id: string;
  item: T;
  /** Which of the counts of `stats()` it is in. */
  state: 'ready' | 'delayed' | 'claimed';
  /** How many attempts have failed under `retry.requeue`. */
  attempts: number;
}

/**
 * A durable queue in the browser's IndexedDB, which the tabs of one origin share. It holds what
 * structured clone can, files included.
 *
 * - A file is copied by `put`. Under a repeated `id`, files are equal if their names, sizes, types
 *   and times are, and a `Blob` is equal to no other. A dead letter keeps its file.
 * - A put that is made as the page closes is kept, even beyond `capacity`, unless it or an
 *   unfinished put before it holds a file, or another transaction holds the database just then.
 * - Only a page that dies in view counts towards `maxCrashes`; a reload never does. A crashed tab's
 *   items come back after half a second. A tab at a breakpoint can block the others.
 * - Puts are synced to disk. Claims and acknowledgements are not, so a power cut may repeat a few
 *   items. Leases and delays follow the device's clock.
 * - It keeps a reserve of 1 MiB, which it frees to go on finishing items at a full quota. If that
 *   is used up too, a consumer waits for room, and `remove`, `list` and `stats` may fail.
 * - A `StoreError`'s `reason` is `'full'` at the quota, `'disconnected'` once the storage was
 *   cleared, `'incompatible'` if another tab has stored a newer format, and `'other'` if storage is
 *   denied or the page is not secure. All but the first take a reload.
 * - An item whose data the browser has lost becomes an `'undecodable'` dead letter.
 *
 * @example
 * ```ts
 * const outbox = new IndexedDbQueue<Note>({ name: 'outbox', latestBy: (note) => note.id });
 * outbox.consume(save, { paused$: offline$ }).subscribe();
 * await outbox.put(note);
 * ```
 */
export class IndexedDbQueue<T> extends StoreQueue<T> {
  /**
   * The counts, at subscription and after changes in any tab, so it may repeat equal ones. It
   * completes once the queue has closed, and fails with `StoreError`.
   */
  readonly stats$: Observable<DurableStats>;
  readonly #table: IndexedDbTable;
  readonly #options: IndexedDbQueueOptions<T>;

  /** Begins to open its database. If storage is missing or denied, each use fails with `StoreError`. */
  constructor(options: IndexedDbQueueOptions<T>) {
    checkDurableOptions('IndexedDbQueue', options, INDEXED_DB_KEYS);
    const { name, capacity = Infinity, latestBy, leaseMs = 10_000 } = options;
    checkOptional('function', { latestBy });
    const timing = { leaseMs: checkDuration('leaseMs', leaseMs, 100), pollMs: POLL_MS };
    const table = new IndexedDbTable(name, capacity);
    const closed$ = new ReplaySubject<void>(1);
    const store: Store = {
      ...tableStore(table),
      codec: cloneCodec(latestBy),
      open: (window, listener) =>
        new LeaseConsumer(new IndexedDbClaimSource(table, leaseMs), timing, window, listener),
      close: () => table.close().then(() => closed$.next()),
    };
    super(store, options);
    this.#table = table;
    this.#options = options;
    this.stats$ = countsOf(table).pipe(takeUntil(closed$));
  }

  /**
   * Lists the unfinished items, oldest first and 100 at a time by default. It leaves out dead
   * letters, and the items that `decode` refuses, which will become dead letters.
   */
  async list(page: { limit?: number; offset?: number } = {}): Promise<StoredItem<T>[]> {
    checkKeys('list', page, ['limit', 'offset']);
    const { limit = 100, offset = 0 } = page;
    const { decode = (item) => item as T } = this.#options;
    const listed = await this.#table.list(
      checkCount('limit', limit),
      checkCount('offset', offset, 0),
    );
    return listed.flatMap((stored) => {
      try {
        return { ...stored, item: decode(stored.item) };
      } catch {
        return [];
      }
    });
  }

  /**
   * Deletes an unfinished item. If a handler in any tab is running it, that handler's `signal`
   * aborts, and the item is neither retried nor dead-lettered.
   *
   * @returns Whether there was such an item.
   */
  override remove(id: string): Promise<boolean> {
    return super.remove(id);
  }

  /** @internal A page that is not secure could not even make the item's id. */
  protected override admit<B>(item: T, options: DurablePutOptions): EncodedMessage<B> {
    checkPlatform(this.#options.name);
    return super.admit(item, options);
  }
}
