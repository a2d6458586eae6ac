// Uploads three files at a time, each with its own progress and Cancel button. Unsubscribing from
// `submit$` cancels a file, so this is a service: leaving the route then cancels nothing.
//
// Only the XMLHttpRequest backend reports an upload's progress. From Angular 22, ask for it with
// `provideHttpClient(withXhr())`.
import { HttpClient, HttpEventType } from '@angular/common/http';
import { Injectable, inject, signal } from '@angular/core';
import { injectWorkQueue } from 'rx-drain/angular';
import { filter, map, noop } from 'rxjs';

@Injectable({ providedIn: 'root' })
export class Uploads {
  private readonly queue = injectWorkQueue<File, number>({
    capacity: 100,
    maxWaiting: 0, // when it is full, fail the upload at once
    warnBeforeUnload: true,
  });

  constructor() {
    const http = inject(HttpClient);
    const send = (file: File) =>
      http
        .put(`/api/files/${encodeURIComponent(file.name)}`, file, {
          observe: 'events',
          reportProgress: true,
        })
        .pipe(
          filter((event) => event.type === HttpEventType.UploadProgress),
          map(({ loaded, total }) => (total ? Math.round((100 * loaded) / total) : 0)),
        );
    // Each item tells its own sender of a failure or a stop.
    this.queue.consume(send, { concurrency: 3 }).subscribe({ error: noop });
  }

  start(file: File) {
    const percent = signal(0);
    const state = signal<'pending' | 'done' | 'failed' | 'cancelled'>('pending');
    const upload = this.queue.submit$(file).subscribe({
      next: (value) => percent.set(value),
      complete: () => state.set('done'),
      error: () => state.set('failed'),
    });
    const cancel = () => {
      if (!upload.closed) state.set('cancelled');
      upload.unsubscribe();
    };
    return { name: file.name, percent, state, cancel };
  }
}
