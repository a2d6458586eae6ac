import { Injectable, computed, signal, type Signal } from '@angular/core';
import { toSignal } from '@angular/core/rxjs-interop';
import { injectIndexedDbQueue } from 'rx-drain/angular';
import type { IndexedDbQueue } from 'rx-drain/indexeddb';
import { retry, switchMap } from 'rxjs';
import { makeUp, type Upload } from './upload';

export const FILES = { name: 'files', capacity: 500 };
const ALL = { limit: Number.MAX_SAFE_INTEGER };

export interface HandedBack extends Upload {
  /** How far it had come. An `unread` file was still in the source. */
  state: 'interrupted' | 'queued' | 'unread';
  runId: string;
}

/** Every file that is not uploaded yet, in IndexedDB. All tabs share it. */
@Injectable({ providedIn: 'root' })
export class FileStore {
  /** The files to upload. Its dead letters are the failed ones. */
  readonly queue = injectIndexedDbQueue<Upload>(FILES);
  /** It has no consumer, so a file that the user has stopped stays stopped after a reload. */
  private readonly shelf = injectIndexedDbQueue<HandedBack>({ name: 'handed-back' });
  private readonly lastMadeUp = signal(0);

  readonly error = computed(() => this.queue.error() ?? this.shelf.error());
  readonly unfinished = follow(this.queue, () => this.queue.list(ALL));
  readonly handedBack = follow(this.shelf, () => itemsOf(this.shelf));
  readonly failed = follow(this.queue, async () =>
    (await this.queue.deadLetters(ALL)).map(({ body }) => JSON.parse(body) as Upload),
  );
  readonly nextNumber = computed(() => {
    const stored = [
      ...this.unfinished().map(({ item }) => item),
      ...this.handedBack(),
      ...this.failed(),
    ];
    return 1 + stored.reduce((most, { number = 0 }) => Math.max(most, number), this.lastMadeUp());
  });

  add(upload: Upload): Promise<void> {
    return this.queue.put(upload, { id: upload.key });
  }

  addMadeUp(): Promise<void> {
    this.lastMadeUp.set(this.nextNumber());
    return this.add(makeUp(this.lastMadeUp()));
  }

  /** Moves all that a run has left in the queue to the shelf. */
  handBack(label: (upload: Upload, place: number) => HandedBack): Promise<void> {
    return move(this.queue, this.shelf, label);
  }

  requeue(): Promise<void> {
    return move(this.shelf, this.queue, ({ key, file, number }) => ({ key, file, number }));
  }

  async discardHandedBack(): Promise<void> {
    await Promise.all(this.handedBack().map(({ key }) => this.shelf.remove(key)));
  }
}

/** Reads again after each change in any tab, and after a failure. If that lasts, `error` tells. */
function follow<T, R>(queue: IndexedDbQueue<T>, read: () => Promise<R[]>): Signal<R[]> {
  const lists$ = queue.stats$.pipe(switchMap(read), retry({ delay: 1_000 }));
  return toSignal(lists$, { initialValue: [] });
}

async function itemsOf<T>(queue: IndexedDbQueue<T>): Promise<T[]> {
  return (await queue.list(ALL)).map(({ item }) => item);
}

/**
 * It puts before it removes, so a crash can only leave a file in both, where its key makes that
 * harmless. The lock keeps two opposite moves from each removing the other's copy.
 */
async function move<A extends Upload, B extends Upload>(
  from: IndexedDbQueue<A>,
  to: IndexedDbQueue<B>,
  convert: (item: A, place: number) => B,
): Promise<void> {
  await navigator.locks.request('move-files', async () => {
    const moves = (await itemsOf(from)).map(async (item, place) => {
      await to.put(convert(item, place), { id: item.key, ifExists: 'ignore' });
      await from.remove(item.key);
    });
    await Promise.allSettled(moves);
    await Promise.all(moves);
  });
}
