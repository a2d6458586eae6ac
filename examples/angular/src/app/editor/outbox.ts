import { HttpClient } from '@angular/common/http';
import { Injectable, computed, effect, inject, signal } from '@angular/core';
import { toSignal } from '@angular/core/rxjs-interop';
import { injectIndexedDbQueue, injectShutdown } from 'rx-drain/angular';
import type { StoredItem } from 'rx-drain/indexeddb';
import { Subject, defer, fromEvent, merge, retry, switchMap } from 'rxjs';
import { mayPass, offline$ } from '../network';
import { covers, type Edit } from './edit';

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
    shutdown: injectShutdown({ name: 'editor', onPageHide: () => this.sendByBeacon() }),
  });
  private readonly typed = signal<Edit | undefined>(undefined);
  private stored?: Edit;
  private readonly stored$ = new Subject<void>();
  private readonly isOffline = toSignal(offline$);
  private readonly putError = signal<unknown>(undefined);
  private readonly consumerError = signal<unknown>(undefined);

  readonly saveMs = signal(1_500);
  readonly error = computed(() => this.queue.error() ?? this.consumerError() ?? this.putError());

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
    if (this.pending().some(({ attempts }) => attempts > 0))
      return { tone: 'warn', text: 'Last edit not saved yet: trying again' };
    return { tone: 'running', text: `Saving ${count} ${count > 1 ? 'edits' : 'edit'}…` };
  });

  constructor() {
    this.queue
      .consume((edit) => this.save(edit), {
        paused$: offline$,
        timeoutMs: 15_000,
        retry: {
          attempts: Infinity,
          delayMs: 500,
          maxDelayMs: 5_000,
          requeue: true,
          when: mayPass,
        },
      })
      .subscribe({ error: (error) => this.consumerError.set(error) });

    // A stored edit is safe, but it is sent only while the app is open.
    effect((onCleanup) => {
      if (this.isSaved()) return;
      const warning = fromEvent(window, 'beforeunload').subscribe((event) =>
        event.preventDefault(),
      );
      onCleanup(() => warning.unsubscribe());
    });
  }

  async send(edit: Edit): Promise<void> {
    this.typed.set(edit);
    try {
      await this.queue.put(edit, { key: 'draft' });
      this.putError.set(undefined);
      this.stored = edit;
      this.stored$.next();
    } catch (error) {
      this.putError.set(error);
    }
  }

  /** Deletes the refused edits that this one covers. */
  async discard(edit: Edit): Promise<void> {
    for (const { id, item } of await this.deadLetters())
      if (covers(edit, item)) await this.queue.deleteDeadLetter(id);
  }

  private save(edit: Edit) {
    return defer(() => this.discard(edit)).pipe(
      switchMap(() => this.http.put('/api/draft', edit, { params: { ms: this.saveMs() } })),
    );
  }

  private async read(): Promise<Contents> {
    const upTo = this.stored;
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

  /** So that other devices need not wait for the next visit. The server ignores a repeat. */
  private sendByBeacon(): void {
    if (!this.typed() || !(this.isBehind() || this.pending().length > 0)) return;
    const edit = this.isBehind() ? this.typed() : this.pending().at(-1)?.item;
    const body = new Blob([JSON.stringify(edit)], { type: 'application/json' });
    navigator.sendBeacon('/api/draft/beacon', body);
  }
}
