import { HttpClient } from '@angular/common/http';
import { Injectable, computed, inject, signal } from '@angular/core';
import { takeUntilDestroyed, toObservable } from '@angular/core/rxjs-interop';
import { EMPTY, Subject, fromEvent, merge, retry, switchMap, tap, type Observable } from 'rxjs';
import { answeredWithin } from '../network';
import { MAX_LENGTH, THIS_TAB, covers, nextEdit, startFrom, type Edit, type Saved } from './edit';
import { Outbox } from './outbox';

export interface Conflict {
  id: string;
  edit: Edit;
  saved: Saved;
}

/** The text in the editor. It follows other tabs and devices, unless it has unsaved edits. */
@Injectable({ providedIn: 'root' })
export class Draft {
  private readonly http = inject(HttpClient);
  private readonly outbox = inject(Outbox);
  private readonly current = signal<Edit | undefined>(undefined);
  private readonly refresh$ = new Subject<void>();
  /** The server's text, and the edits that had been refused before it was read. */
  private readonly loaded = signal<{ saved: Saved; refused: string[] } | undefined>(undefined);
  private showsRefused = false;

  /** It is `undefined` until the draft has loaded. */
  readonly text = computed(() => this.current()?.text);
  /** Why the server's text did not load, until it does. */
  readonly loadFailure = signal('');
  readonly waitsToLeave = signal(false);

  readonly conflicts = computed((): Conflict[] => {
    const loaded = this.loaded();
    if (!loaded) return [];
    return this.outbox
      .refused()
      .filter(({ id, item }) => loaded.refused.includes(id) && item.text.length <= MAX_LENGTH)
      .map(({ id, item }) => ({ id, edit: item, saved: loaded.saved }));
  });

  constructor() {
    merge(
      toObservable(this.outbox.contents),
      toObservable(this.outbox.error),
      this.refresh$,
      fromEvent(document, 'visibilitychange'),
      fromEvent(window, 'focus'),
      fromEvent(window, 'online'),
    )
      .pipe(
        switchMap(() => this.catchUp()),
        // A read is worth nothing once its reader is gone, so here cancelling is right.
        takeUntilDestroyed(),
      )
      .subscribe();
  }

  refresh(): void {
    this.refresh$.next();
  }

  type(text: string): void {
    const current = this.current();
    if (current) this.send(nextEdit(current, text));
  }

  /** @param keep - The refused edit, which is saved over the text shown beside it, or that text. */
  resolve({ id, edit, saved }: Conflict, keep: 'edit' | 'saved'): void {
    if (!this.conflicts().some((conflict) => conflict.id === id)) return;
    this.loaded.update(
      (last) => last && { ...last, refused: last.refused.filter((other) => other !== id) },
    );
    if (keep === 'saved') void this.outbox.discard(edit);
    else this.send(nextEdit(startFrom({ ...edit, revision: saved.revision }), edit.text));
  }

  private send(edit: Edit): void {
    this.current.set(edit);
    this.outbox.send(edit);
  }

  private catchUp(): Observable<unknown> {
    const { contents, error, isBehind, refused } = this.outbox;
    if (!(contents() || error()) || isBehind()) return EMPTY;
    const unsaved = this.unsavedToShow();
    const saved = this.loaded()?.saved;
    if (unsaved && unsaved.session !== this.current()?.session)
      this.current.set(startFrom(unsaved));
    // The user has given up the edit, and may be offline.
    if (!unsaved && this.showsRefused && saved) this.current.set(startFrom(saved));
    this.showsRefused = refused().some(({ item }) => item === unsaved);
    return unsaved && refused().length === 0 ? EMPTY : this.load(!unsaved);
  }

  /** That is what was typed here, or over it. With no such edit, it is what continues the text. */
  private unsavedToShow(): Edit | undefined {
    const current = this.current();
    const isOwn = ({ tab }: Edit) => tab === THIS_TAB;
    const continues = (edit: Edit) =>
      !current || (edit.revision === current.revision && covers(edit, current));
    // No conflict shows an edit that is too long, which can only be mended in the editor.
    const refused = this.outbox
      .refused()
      .map(({ item }) => item)
      .filter((edit) => isOwn(edit) || edit.text.length > MAX_LENGTH);
    const all = [...refused, ...this.outbox.pending().map(({ item }) => item)];
    const own = all.findLast(isOwn);
    return all
      .filter((edit) => !all.some((other) => covers(other, edit) && !covers(edit, other)))
      .findLast((edit) => (own ? covers(edit, own) : continues(edit) || refused.includes(edit)));
  }

  private load(isToShow: boolean): Observable<Saved> {
    const before = this.current();
    const refused = this.outbox.refused().map(({ id }) => id);
    return this.http.get<Saved>('/api/draft').pipe(
      answeredWithin(10_000),
      tap({
        next: (saved) => {
          this.loaded.set({ saved, refused });
          this.loadFailure.set('');
          if (isToShow && this.current() === before) this.current.set(startFrom(saved));
        },
        error: (error: Error) => this.loadFailure.set(error.message),
      }),
      retry({ delay: 2_000 }),
    );
  }
}
