// Drains a pipeline of your own when its component is destroyed. The stage needs no
// `takeUntilDestroyed` after it, which would cancel the drain.
import { HttpClient } from '@angular/common/http';
import { Component, inject } from '@angular/core';
import { boundedConcatMap } from 'rx-drain';
import { injectShutdown } from 'rx-drain/angular';
import { Subject, debounceTime, takeUntil } from 'rxjs';

@Component({
  selector: 'app-notes',
  template: '<textarea #notes (input)="edits$.next(notes.value)"></textarea>',
})
export class Notes {
  readonly edits$ = new Subject<string>();

  constructor() {
    const http = inject(HttpClient);
    const shutdown = injectShutdown({ name: 'notes', graceMs: 5_000 });
    shutdown.spawn('autosave', () =>
      this.edits$.pipe(
        takeUntil(shutdown.requested$), // first, so that debounceTime lets the last edit out
        debounceTime(300),
        boundedConcatMap((text) => http.put('/api/notes', text), {
          capacity: 1,
          latestBy: () => 'notes',
          deadLetter: (text) => console.warn('Not saved:', text),
          onAbandon: (items) => console.warn('Not saved:', items),
        }),
      ),
    );
  }
}
