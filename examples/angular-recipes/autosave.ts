// Saves the last version of each of several documents. Call `save` at every keystroke.
//
// `rate` makes versions wait, and `latestBy` lets a new one replace the one that waits, so
// `capacity` counts documents. `key` sends one version of a document at a time. `switchMap` would
// not do: it cancels the older request, but the server may still apply that one last.
import { HttpClient } from '@angular/common/http';
import { Injectable, computed, inject, signal } from '@angular/core';
import { injectWorkQueue } from 'rx-drain/angular';
import { map } from 'rxjs';

type Draft = { id: string; text: string };
const byId = (draft: Draft) => draft.id;

@Injectable({ providedIn: 'root' })
export class Drafts {
  private readonly queue = injectWorkQueue<Draft>({
    capacity: 50,
    latestBy: byId,
    warnBeforeUnload: true,
  });

  /** The newest version of each document, until the server has it. */
  readonly unsaved = signal<Draft[]>([]);

  /** Nothing more is being tried. Show a button that passes `unsaved` to `save` again. */
  readonly hasFailed = computed(() => {
    const { queued, running } = this.queue.stats();
    return this.unsaved().length > 0 && queued + running === 0;
  });

  constructor() {
    const http = inject(HttpClient);
    this.queue
      .consume((draft) => http.put(`/api/drafts/${draft.id}`, draft).pipe(map(() => draft)), {
        key: byId,
        concurrency: 4,
        rate: { limit: 2, perMs: 1_000 },
        retry: { attempts: 3 },
        deadLetter: (draft, error) => console.warn('Not saved:', draft.id, error),
      })
      .subscribe({
        next: (saved) => this.unsaved.update((all) => all.filter((draft) => draft !== saved)),
        error: console.error,
      });
  }

  save(draft: Draft) {
    this.unsaved.update((all) => [...all.filter(({ id }) => id !== draft.id), draft]);
    this.queue.offer(draft); // if it is refused, it stays in `unsaved`
  }
}
