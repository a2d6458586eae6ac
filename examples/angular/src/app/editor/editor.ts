import { DecimalPipe } from '@angular/common';
import { Component, computed, inject, signal } from '@angular/core';
import { toObservable } from '@angular/core/rxjs-interop';
import { Subject, filter, finalize, merge, take, type Observable } from 'rxjs';
import { Slider } from '../slider';
import { Difference } from './difference';
import { Draft, type Conflict } from './draft';
import { MAX_LENGTH, THIS_TAB } from './edit';
import { Outbox } from './outbox';

@Component({
  selector: 'app-editor',
  imports: [DecimalPipe, Difference, Slider],
  templateUrl: './editor.html',
  styleUrl: './editor.css',
  host: { class: 'page' },
})
export class Editor {
  protected readonly outbox = inject(Outbox);
  protected readonly draft = inject(Draft);
  protected readonly thisTab = THIS_TAB;
  protected readonly maxLength = MAX_LENGTH;
  protected readonly excess = computed(() => (this.draft.text()?.length ?? 0) - MAX_LENGTH);
  /** Without storage, it could not keep a single edit. */
  protected readonly isReadOnly = computed(
    () => this.draft.text() === undefined || !this.outbox.contents(),
  );
  protected readonly placeholder = computed(() => {
    if (!this.isReadOnly()) return 'Every change is saved as you type.';
    return this.draft.loadFailure() || this.outbox.error() ? '' : 'Loading…';
  });
  protected readonly states = {
    ready: { text: 'queued', tone: 'queued' },
    claimed: { text: 'saving', tone: 'running' },
    delayed: { text: 'trying again', tone: 'warn' },
  };

  protected readonly isLeaving = signal(false);
  protected readonly decision$ = new Subject<boolean>();
  private readonly saved$ = toObservable(this.outbox.isSaved).pipe(filter(Boolean));

  constructor() {
    this.draft.refresh();
  }

  /** The second click of a double click may land on the next conflict, which nobody has read. */
  protected resolve(click: MouseEvent, conflict: Conflict, keep: 'edit' | 'saved'): void {
    if (click.detail < 2) this.draft.resolve(conflict, keep);
  }

  /** For the route's guard. It waits until all is saved, or until the user decides. */
  mayLeave(): boolean | Observable<boolean> {
    if (!this.draft.waitsToLeave() || this.outbox.isSaved()) return true;
    this.isLeaving.set(true);
    return merge(this.saved$, this.decision$).pipe(
      take(1),
      finalize(() => this.isLeaving.set(false)),
    );
  }
}
