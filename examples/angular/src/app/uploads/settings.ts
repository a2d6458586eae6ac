import { Injectable } from '@angular/core';
import { toObservable } from '@angular/core/rxjs-interop';
import { stored } from '../storage';

/** The sliders. */
@Injectable({ providedIn: 'root' })
export class Settings {
  readonly capacity = stored('uploads.capacity', 8);
  readonly concurrency = stored('uploads.concurrency', 3);
  readonly workMs = stored('uploads.workMs', 1_500);
  readonly graceMs = stored('uploads.graceMs', 8_000);
  readonly concurrency$ = toObservable(this.concurrency);
}
