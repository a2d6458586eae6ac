import { HttpClient } from '@angular/common/http';
import { inject, signal, type WritableSignal } from '@angular/core';
import { boundedConcatMap, type ShutdownReport } from 'rx-drain';
import { injectShutdown } from 'rx-drain/angular';
import type { DurableContext } from 'rx-drain/indexeddb';
import { delay, filter, merge, take, takeUntil, tap, type Observable } from 'rxjs';
import { offline$ } from '../network';
import { FileStore } from './file-store';
import { askStatus, mayPass, sendFile } from './send-file';
import { Settings } from './settings';
import type { Upload } from './upload';

export const PHASES = ['traffic', 'requests', 'producers', 'consumers', 'resources'] as const;
/** After so many failed files, no more are made up, or an outage would fill the storage. */
const MAX_FAILED = 10;

export interface Progress {
  share: number;
  /** Why the last attempt failed. */
  failure?: string;
}

/** One consumer of the stored files, from its start to its report. It needs an injection context. */
export class UploadRun {
  private readonly http = inject(HttpClient);
  private readonly settings = inject(Settings);
  private readonly store = inject(FileStore);
  private failures = 0;

  readonly capacity = this.settings.capacity();
  readonly graceMs: number;
  readonly shutdown;
  readonly report = signal<ShutdownReport | undefined>(undefined);
  readonly phaseStarts = signal<number[]>([]);
  /** For each file that is running, by its key. */
  readonly progress = signal<Record<string, Progress | undefined>>({});

  /**
   * @param makesUpFiles - Whether the source never ends. If not, the run ends with its files.
   * @param rest - What a drain had left when its page closed. The run then does only that.
   */
  constructor(
    private readonly makesUpFiles: WritableSignal<boolean>,
    private readonly rest?: { files: number; graceMs: number },
  ) {
    const { queue } = this.store;
    const { concurrency$ } = this.settings;
    this.graceMs = rest?.graceMs ?? this.settings.graceMs();
    const shutdown = (this.shutdown = injectShutdown({ name: 'uploads', graceMs: this.graceMs }));
    const concurrency = Math.min(this.settings.concurrency(), rest?.files ?? Infinity);

    shutdown.spawn('upload', () =>
      queue.consume((upload, context) => this.send(upload, context), {
        concurrency,
        ...(rest
          ? { capacity: rest.files - concurrency }
          : { capacity: this.capacity, concurrency$ }),
        paused$: offline$,
        // The user is watching, and would not wait for the default's half hour of attempts.
        retry: { attempts: 3, delayMs: 1_000, when: mayPass },
        onRetry: ({ key }, error) =>
          this.show(key, { share: 0, ...this.progress()[key], failure: (error as Error).message }),
        deadLetter: ({ key }) => this.setAside(key),
      }),
    );
    shutdown.spawn(
      'source',
      () =>
        merge(queue.stats$, concurrency$).pipe(
          takeUntil(shutdown.requested$),
          boundedConcatMap(() => this.fillSource(), { latestBy: () => 'change' }),
        ),
      { phase: 'producers' },
    );

    merge(...PHASES.map((phase) => shutdown.phase$(phase))).subscribe(() =>
      this.phaseStarts.update((starts) => [...starts, performance.now()]),
    );
    shutdown.report$.subscribe((report) => this.report.set(report));
    if (rest) this.drainOnceClaimed();
  }

  drain(): void {
    if (!this.rest) this.shutdown.request('Drain');
  }

  /** A consumer claims nothing once it drains, so it must first take the files again. */
  private drainOnceClaimed(): void {
    const claimed$ = this.shutdown.snapshot$.pipe(
      filter(({ stages }) => stages.some(({ name, accepted }) => name === 'files' && accepted > 0)),
    );
    merge(claimed$, offline$.pipe(filter(Boolean)))
      .pipe(take(1), delay(0), takeUntil(this.shutdown.report$))
      .subscribe(() => this.shutdown.request('Drain'));
  }

  /** Makes up files only while the consumer has room for them. */
  private async fillSource(): Promise<void> {
    const { ready, delayed, claimed = 0 } = await this.store.queue.stats();
    const unfinished = ready + delayed + claimed;
    if (this.makesUpFiles()) {
      const room = this.capacity + this.settings.concurrency() - unfinished;
      await Promise.all(Array.from({ length: room }, () => this.store.addMadeUp()));
    } else if (unfinished === 0) this.shutdown.request('the source is empty');
  }

  private send(upload: Upload, { attempt, redelivered }: DurableContext): Observable<number> {
    const { key } = upload;
    this.show(key, this.progress()[key] ?? { share: 0 });
    return sendFile(this.http, upload, {
      isRepeat: redelivered || attempt > 1,
      isCancelled: () => this.store.isCancelled(key),
      workMs: this.settings.workMs(),
    }).pipe(
      tap({
        next: (share) => this.show(key, { share }),
        complete: () => {
          this.show(key, undefined);
          this.store.noteUploaded(upload);
        },
        unsubscribe: () => this.checkInterrupted(upload),
      }),
    );
  }

  /** A stop may cut off the answer to a last part that the server has kept. */
  private checkInterrupted(upload: Upload): void {
    this.show(upload.key, undefined);
    askStatus(this.http, upload.key)
      .pipe(filter(({ sha256 }) => Boolean(sha256)))
      .forEach(() => {
        this.store.noteUploaded(upload);
        this.store.discard([upload.key]).catch(console.warn);
      })
      // Then the file stays handed back, and its next attempt asks again.
      .catch(console.warn);
  }

  private setAside(key: string): void {
    this.show(key, undefined);
    if (!this.store.isCancelled(key) && ++this.failures >= MAX_FAILED) this.makesUpFiles.set(false);
  }

  private show(key: string, progress: Progress | undefined): void {
    const all = { ...this.progress(), [key]: progress };
    if (!progress) delete all[key];
    this.progress.set(all);
  }
}
