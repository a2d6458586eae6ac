import { Injectable, signal } from '@angular/core';
import { toObservable } from '@angular/core/rxjs-interop';

/** The sliders. They outlive the page, as a run does. */
@Injectable({ providedIn: 'root' })
export class Settings {
  readonly capacity = signal(8);
  readonly concurrency = signal(3);
  readonly workMs = signal(1_500);
  readonly graceMs = signal(8_000);
  readonly concurrency$ = toObservable(this.concurrency);
}
