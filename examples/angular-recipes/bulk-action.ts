// Runs a bulk action with progress and Cancel. `clear()` removes the mails that have not started,
// and the requests under way finish. `stats()` covers the queue's whole life, so the component
// keeps its own counts for each action.
import { HttpClient } from '@angular/common/http';
import { Component, computed, inject, signal } from '@angular/core';
import { injectWorkQueue } from 'rx-drain/angular';

@Component({
  selector: 'app-archiver',
  template: `
    {{ done() }} of {{ done() + left() }}, {{ failed().length }} failed
    <button [disabled]="left() === 0" (click)="cancel()">Cancel</button>
  `,
})
export class Archiver {
  private readonly queue = injectWorkQueue<number>({ capacity: 10_000 });
  readonly left = computed(() => this.queue.stats().queued + this.queue.stats().running);
  readonly done = signal(0);
  readonly failed = signal<number[]>([]);

  constructor() {
    const http = inject(HttpClient);
    this.queue
      .consume((id) => http.post(`/api/mails/${id}/archive`, {}), {
        concurrency: 2,
        deadLetter: (id) => this.failed.update((ids) => [...ids, id]),
      })
      .subscribe(() => this.done.update((count) => count + 1));
  }

  archive(ids: number[]) {
    if (this.left() === 0) {
      this.done.set(0);
      this.failed.set([]);
    }
    for (const id of ids) {
      if (this.queue.offer(id) !== 'accepted') this.failed.update((ids) => [...ids, id]);
    }
  }

  cancel() {
    this.queue.clear();
  }
}
