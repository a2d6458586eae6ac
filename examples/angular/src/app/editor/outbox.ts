import { HttpClient } from '@angular/common/http';
import { Injectable, computed, effect, inject, signal } from '@angular/core';
import { takeUntilDestroyed, toSignal } from '@angular/core/rxjs-interop';
import { injectIndexedDbQueue, injectShutdown } from 'rx-drain/angular';
import type { StoredItem } from 'rx-drain/indexeddb';
import {
  Subject,
  catchError,
  defer,
  fromEvent,
  merge,
  retry,
  switchMap,
  tap,
  type Observable,
} from 'rxjs';
import { NO_RECEIPT, RequestError, answeredWithin, offline$ } from '../network';
import { explainStorage, ifAllowed, stored } from '../storage';
import { MAX_LENGTH, covers, type Edit } from './edit';

/** Begins the name under which `localStorage` has an edit that a page left with. */
const LEFT = 'editor.left.';

/** The server will never take the edit. Any other failure may pass, and is no fault of the text. */
class Refusal extends Error {}

export interface Contents {
  /** On their way to the server, oldest first. */
  pending: StoredItem<Edit>[];
  /** The queue's dead letters. They stay stored until the user decides about them. */
  refused: { id: string; item: Edit }[];
  /** This tab's last edit that had been stored when the lists were read. */
  upTo?: Edit;
}

/** Keeps each edit in IndexedDB until the server has it. All tabs share it. */
@Injectable({ providedIn: 'root' })
export class Outbox {
  private readonly http = inject(HttpClient);
  private readonly queue = injectIndexedDbQueue<Edit>({
    name: 'edits',
    // An edit holds the whole text, so it replaces its session's last one, but never another tab's.
    latestBy: (edit) => edit.session,
    // The editor shows a refused edit, so it is no error of the application.
    onDeadLetter: () => this.stored$.next(),
    shutdown: injectShutdown({ name: 'editor', onPageHide: () => this.leave() }),
  });
  private readonly typed = signal<Edit | undefined>(undefined);
  private readonly typed$ = new Subject<Edit>();
  private lastStored?: Edit;
  private readonly stored$ = new Subject<void>();
  private readonly isOffline = toSignal(offline$);
  private readonly putError = signal<unknown>(undefined);
  private readonly consumerError = signal<unknown>(undefined);
  private readonly leftEditsTaken = this.takeLeftEdits();

  readonly saveMs = stored('editor.saveMs', 1_500);
  /** Why edits cannot be stored. */
  readonly error = computed(() => {
    const error = this.queue.error() ?? this.consumerError() ?? this.putError();
    return error ? explainStorage(error) : '';
  });
  /** Why this tab's last attempt to save failed. */
  readonly saveFailure = signal('');

  /** Read again after each change in any tab, and after a failure. If that lasts, `error` tells. */
  readonly contents = toSignal(
    merge(this.queue.stats$, this.stored$).pipe(
      switchMap(() => this.read()),
      retry({ delay: 1_000 }),
    ),
  );
  /** This tab has an edit that `contents` does not show yet. */
  readonly isBehind = computed(() => this.typed() !== this.contents()?.upTo);
  readonly pending = computed(() => this.contents()?.pending ?? []);
  readonly refused = computed(() => this.contents()?.refused ?? []);
  readonly isSaved = computed(
    () => !this.isBehind() && this.pending().length + this.refused().length === 0,
  );

  readonly summary = computed(() => {
    const count = Math.max(1, this.pending().length);
    if (this.error()) return { tone: 'bad', text: 'Edits cannot be stored' };
    if (!this.contents()) return { tone: null, text: 'Checking for edits…' };
    if (this.isSaved()) return { tone: 'good', text: 'All edits saved' };
    if (this.refused().length > 0) return { tone: 'bad', text: 'An edit was refused' };
    if (this.isOffline()) return { tone: 'warn', text: 'Offline: edits kept on this device' };
    if (this.saveFailure() || this.pending().some(({ attempts }) => attempts > 0))
      return { tone: 'warn', text: 'Last edit not saved yet: trying again' };
    return { tone: 'running', text: `Saving ${count} ${count > 1 ? 'edits' : 'edit'}…` };
  });

  constructor() {
    this.queue
      .consume((edit, { attempt }) => this.save(edit, attempt), {
        paused$: offline$,
        retry: {
          attempts: Infinity,
          delayMs: 500,
          maxDelayMs: 5_000,
          requeue: true,
          when: (error) => !(error instanceof Refusal),
        },
      })
      .subscribe({ error: (error) => this.consumerError.set(error) });

    this.typed$
      .pipe(
        switchMap((edit) => this.store(edit)),
        takeUntilDestroyed(),
      )
      .subscribe();

    // A stored edit is safe, but it is sent only while the app is open.
    effect((onCleanup) => {
      if (this.isSaved()) return;
      const warning = fromEvent(window, 'beforeunload').subscribe((event) =>
        event.preventDefault(),
      );
      onCleanup(() => warning.unsubscribe());
    });
  }

  send(edit: Edit): void {
    this.typed.set(edit);
    this.typed$.next(edit);
  }

  /** Deletes the refused edits that this one covers. */
  async discard(edit: Edit): Promise<void> {
    for (const { id, item } of await this.deadLetters())
      if (covers(edit, item)) await this.queue.deleteDeadLetter(id);
  }

  /** Keeps trying, since the user may make room, until a newer edit takes its place. */
  private store(edit: Edit): Observable<void> {
    return defer(() => this.queue.put(edit, { key: 'draft' })).pipe(
      tap({
        next: () => {
          ifAllowed(() => localStorage.removeItem(LEFT + edit.session));
          this.putError.set(undefined);
          this.lastStored = edit;
          this.stored$.next();
        },
        error: (error) => this.putError.set(error),
      }),
      retry({ delay: 1_000 }),
    );
  }

  private save(edit: Edit, attempt: number): Observable<unknown> {
    const ms = this.saveMs();
    const request$ = this.http.put('/api/draft', edit, { params: { ms }, observe: 'response' });
    return defer(() => this.discard(edit)).pipe(
      // The first limit is short, so that the user soon hears. A slow network gets through later.
      switchMap(() => request$.pipe(answeredWithin(ms + Math.min(4_000 * attempt, 30_000)))),
      tap(({ status }) => {
        if (status !== 204) throw new RequestError(NO_RECEIPT, status);
        this.saveFailure.set('');
      }),
      catchError((error: RequestError) => {
        const isRefused =
          error.status === 409 || (error.status === 413 && edit.text.length > MAX_LENGTH);
        this.saveFailure.set(isRefused ? '' : error.message);
        throw isRefused ? new Refusal(error.message) : error;
      }),
    );
  }

  private async read(): Promise<Contents> {
    await this.leftEditsTaken;
    const upTo = this.lastStored;
    const pending = await this.queue.list();
    const refused = (await this.deadLetters()).filter(
      (letter) => !pending.some(({ item }) => covers(item, letter.item)),
    );
    return { pending, refused, upTo };
  }

  private async deadLetters(): Promise<Contents['refused']> {
    const letters = await this.queue.deadLetters();
    return letters.map(({ id, body }) => ({ id, item: JSON.parse(body) }));
  }

  /** A closing page may not get to finish a put, but `localStorage` is written at once. */
  private leave(): void {
    const edit = this.isBehind() ? this.typed() : this.pending().at(-1)?.item;
    if (!edit || !this.typed()) return;
    const json = JSON.stringify(edit);
    if (this.typed() !== this.lastStored)
      ifAllowed(() => localStorage.setItem(LEFT + edit.session, json));
    // So that other devices need not wait for the next visit. The server ignores a repeat.
    navigator.sendBeacon('/api/draft/beacon', new Blob([json], { type: 'application/json' }));
  }

  private async takeLeftEdits(): Promise<void> {
    const left = ifAllowed(() => Object.entries<string>(localStorage)) ?? [];
    try {
      for (const [name, json] of left.filter(([name]) => name.startsWith(LEFT))) {
        await this.queue.put(JSON.parse(json), { key: 'draft' });
        localStorage.removeItem(name);
      }
    } catch (error) {
      this.putError.set(error);
    }
  }
}
