import { DestroyRef, Injectable, computed, inject, signal } from '@angular/core';
import { toSignal } from '@angular/core/rxjs-interop';
import { boundedConcatMap } from 'rx-drain';
import { IndexedDbQueue } from 'rx-drain/indexeddb';
import { retry, tap } from 'rxjs';
import { explainStorage, stored } from '../storage';
import { CANCELLED, makeUp, type Upload } from './upload';

export const MAX_FILES = 500;
const ALL = { limit: Number.MAX_SAFE_INTEGER };
/** More than can finish between two reads of the queue. */
const LATEST = 30;

/** A file as the page lists it. */
export interface Entry {
  key: string;
  name: string;
  /** A `claimed` file is one that a run has accepted. */
  state: 'waiting' | 'claimed' | 'uploaded' | 'failed' | 'cancelled';
  note?: string;
}

/**
 * The files, which all tabs share. Each is stored once, and stays in the queue until it is uploaded
 * or discarded: one that failed or was cancelled is a dead letter, which can be put back.
 */
@Injectable({ providedIn: 'root' })
export class FileStore {
  /** It has no shutdown of its own, so each consumer joins that of the run which spawns it. */
  readonly queue = new IndexedDbQueue<Upload>({ name: 'files', capacity: MAX_FILES });
  /** Their keys. A run makes a dead letter of each when its turn comes. */
  private readonly cancelled = stored<string[]>('uploads.cancelled', []);
  private readonly lastNumber = stored('uploads.lastNumber', 0);
  readonly uploaded = stored('uploads.uploaded', { count: 0, latest: [] as Entry[] });
  /** Why the files cannot be read, for as long as that lasts. */
  readonly error = signal('');

  /** Read again after each change in any tab, and after a failure. */
  private readonly contents = toSignal(
    this.queue.stats$.pipe(
      boundedConcatMap(() => this.read(), { latestBy: () => 'change' }),
      tap({ next: () => this.error.set(''), error: (e) => this.error.set(explainStorage(e)) }),
      retry({ delay: 1_000 }),
    ),
  );
  readonly isLoaded = computed(() => this.contents() !== undefined);
  /** Whether a run would find a file to handle. */
  readonly hasWork = computed(() => Boolean(this.contents()?.unfinished.length));

  /** All but the uploaded ones, oldest first. */
  readonly entries = computed((): Entry[] => {
    const contents = this.contents();
    if (!contents || this.error()) return [];
    const unfinished = contents.unfinished.map((entry): Entry =>
      this.isCancelled(entry.key) ? { ...entry, state: 'cancelled' } : entry,
    );
    return [...contents.setAside, ...unfinished].filter(({ key }) => !this.isUploaded(key));
  });

  constructor() {
    inject(DestroyRef).onDestroy(() => void this.queue.close());
  }

  add(upload: Upload): Promise<void> {
    return this.queue.put(upload, { id: upload.key });
  }

  addMadeUp(): Promise<void> {
    // A browser that is killed may lose the last writes to `localStorage`.
    this.lastNumber.update((last) => 1 + Math.max(last, this.contents()?.lastNumber ?? 0));
    return this.add(makeUp(this.lastNumber()));
  }

  isCancelled(key: string): boolean {
    return this.cancelled().includes(key);
  }

  cancel(key: string): void {
    this.cancelled.update((keys) => [...keys, key]);
  }

  async putBack(keys: string[]): Promise<void> {
    this.uncancel(keys);
    await Promise.all(keys.map((key) => this.queue.requeueDeadLetter(key)));
  }

  async discard(keys: string[]): Promise<void> {
    const { queue } = this;
    await Promise.all(
      keys.map(async (key) => (await queue.remove(key)) || queue.deleteDeadLetter(key)),
    );
    this.uncancel(keys);
  }

  /** Delivery is at least once, so it may hear of a file twice. */
  noteUploaded({ key, file }: Upload): void {
    if (this.isUploaded(key)) return;
    const note = this.isCancelled(key) ? 'It was too late to cancel.' : undefined;
    const entry: Entry = { key, name: file.name, state: 'uploaded', note };
    this.uploaded.update(({ count, latest }) => ({
      count: count + 1,
      latest: [entry, ...latest].slice(0, LATEST),
    }));
    this.uncancel([key]);
  }

  private isUploaded(key: string): boolean {
    return this.uploaded().latest.some((entry) => entry.key === key);
  }

  private uncancel(keys: string[]): void {
    this.cancelled.update((all) => all.filter((key) => !keys.includes(key)));
  }

  private async read() {
    const [items, letters] = await Promise.all([this.queue.list(ALL), this.queue.deadLetters(ALL)]);
    const unfinished = items.map(({ id, item, state }): Entry => ({
      key: id,
      name: item.file.name,
      state: state === 'claimed' ? 'claimed' : 'waiting',
    }));
    const setAside = letters
      // A file that moved between the two reads is in both.
      .filter((letter) => !items.some(({ id }) => id === letter.id))
      .map(({ id, body, error }): Entry => {
        const file = { key: id, name: JSON.parse(body).file.name };
        const note = error.replace(/^\w*Error: /, '');
        return note === CANCELLED
          ? { ...file, state: 'cancelled' }
          : { ...file, state: 'failed', note };
      });
    const lastNumber = Math.max(0, ...items.map(({ item }) => item.number ?? 0));
    return { unfinished, setAside, lastNumber };
  }
}
