import { HttpClient } from '@angular/common/http';
import { Injectable, computed, inject, signal } from '@angular/core';
import { takeUntilDestroyed, toObservable } from '@angular/core/rxjs-interop';
import { EMPTY, Subject, catchError, fromEvent, merge, switchMap, tap, timeout } from 'rxjs';
import { nextEdit, startFrom, type Edit, type Saved } from './edit';
import { Outbox } from './outbox';

/** The text in the editor. It follows other tabs and devices, unless it has unsaved edits. */
@Injectable({ providedIn: 'root' })
export class Draft {
  private readonly http = inject(HttpClient);
  private readonly outbox = inject(Outbox);
  private readonly current = signal<Edit | undefined>(undefined);
  private readonly refresh$ = new Subject<void>();

  /** It is `undefined` until the draft has loaded. */
  readonly text = computed(() => this.current()?.text);
  readonly saved = signal<Saved | undefined>(undefined);
  readonly loadHasFailed = signal(false);
  readonly waitsToLeave = signal(false);

  constructor() {
    merge(
      toObservable(this.outbox.contents),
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
    this.loadHasFailed.set(false);
    this.refresh$.next();
  }

  type(text: string): void {
    const current = this.current();
    if (current) this.send(nextEdit(current, text));
  }

  /** Saves a refused edit over the text that the user has been shown beside it. */
  overwrite({ revision }: Saved, edit: Edit): void {
    this.send(nextEdit(startFrom({ ...edit, revision }), edit.text));
  }

  private send(edit: Edit): void {
    this.current.set(edit);
    void this.outbox.send(edit);
  }

  private catchUp() {
    const { contents, isBehind, pending, refused } = this.outbox;
    if (!contents() || isBehind()) return EMPTY;
    const unsaved = [...refused(), ...pending()].map(({ item }) => item);
    const newest = unsaved.at(-1);
    const isOurs = unsaved.some(({ session }) => session === this.current()?.session);
    if (newest && !isOurs) this.current.set(startFrom(newest));
    if (newest && refused().length === 0) return EMPTY;

    const before = this.current();
    return this.http.get<Saved>('/api/draft').pipe(
      timeout(15_000),
      tap((saved) => {
        this.saved.set(saved);
        this.loadHasFailed.set(false);
        if (!newest && this.current() === before) this.current.set(startFrom(saved));
      }),
      catchError(() => {
        this.loadHasFailed.set(true);
        return EMPTY;
      }),
    );
  }
}
