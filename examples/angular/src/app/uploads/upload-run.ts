import { HttpClient } from '@angular/common/http';
import { computed, inject, signal, type Signal } from '@angular/core';
import { boundedConcatMap, type Counts, type ShutdownReport } from 'rx-drain';
import { injectIndexedDbQueue, injectShutdown } from 'rx-drain/angular';
import { interval, merge, takeUntil, tap, type Observable } from 'rxjs';
import { mayPass, offline$ } from '../network';
import { FILES, FileStore } from './file-store';
import { sendFile } from './send-file';
import { Settings } from './settings';
import type { Upload } from './upload';

export const PHASES = ['traffic', 'requests', 'producers', 'consumers', 'resources'] as const;
/** With this many failed files, no more are made up, or an outage would fill the storage. */
export const MAX_FAILED = 10;
const SOURCE_IS_EMPTY = 'the source is empty';

/** One consumer of the stored files, from its start to its report. It needs an injection context. */
export class UploadRun {
  private readonly http = inject(HttpClient);
  private readonly settings = inject(Settings);
  private readonly store = inject(FileStore);

  readonly id = crypto.randomUUID();
  readonly capacity = this.settings.capacity();
  readonly graceMs = this.settings.graceMs();
  readonly shutdown = injectShutdown({ name: 'uploads', graceMs: this.graceMs });
  /** A second handle on the store's queue, which closes with this run. */
  private readonly queue = injectIndexedDbQueue<Upload>({ ...FILES, shutdown: this.shutdown });

  readonly totals = signal(this.shutdown.snapshot().totals);
  readonly report = signal<ShutdownReport | undefined>(undefined);
  readonly phaseStarts = signal<number[]>([]);
  readonly isStopping = computed(() => this.phaseStarts().length > 0);
  /** For each file that has started, by its key. */
  readonly progress = signal<Record<string, { share: number; isRetry?: boolean } | undefined>>({});
  /** The latest few, newest first. */
  readonly uploaded = signal<Upload[]>([]);

  /** @param makesUpFiles - Whether the source never ends. If not, the run ends with its files. */
  constructor(private readonly makesUpFiles: Signal<boolean>) {
    const { shutdown, queue, settings } = this;
    shutdown.spawn('upload', () =>
      queue.consume((upload) => this.send(upload), {
        capacity: this.capacity,
        concurrency: settings.concurrency(),
        concurrency$: settings.concurrency$,
        paused$: offline$,
        retry: { attempts: 3, delayMs: 1_000, when: mayPass },
        onRetry: ({ key }) => this.show(key, { share: 0, ...this.progress()[key], isRetry: true }),
        deadLetter: ({ key }) => this.show(key, undefined),
      }),
    );
    const fills$ = merge(queue.stats$, settings.concurrency$).pipe(
      takeUntil(shutdown.requested$),
      boundedConcatMap(() => this.fillSource(), { capacity: 1, latestBy: () => 'change' }),
    );
    shutdown.spawn('source', () => fills$, { phase: 'producers' });

    interval(50)
      .pipe(takeUntil(shutdown.report$))
      .subscribe(() => this.count(shutdown.snapshot().stages));
    merge(...PHASES.map((phase) => shutdown.phase$(phase))).subscribe(() =>
      this.phaseStarts.update((starts) => [...starts, performance.now()]),
    );
  }

  /** Waits for the stop, and then hands back what it has left. */
  async finish(): Promise<void> {
    const report = await this.shutdown.done;
    this.count(report.stages);
    try {
      // Nobody asked for this stop, so a file that came during it goes to the next run.
      if (report.reason === SOURCE_IS_EMPTY) return;
      await this.store.handBack((upload, place) => {
        const unstarted = place < this.totals().abandoned ? 'queued' : 'unread';
        const state = this.progress()[upload.key] ? 'interrupted' : unstarted;
        return { ...upload, state, runId: this.id };
      });
    } finally {
      this.report.set({ ...report, totals: this.totals() });
    }
  }

  /** The shutdown's own totals also count the stage that fills the source. */
  private count(stages: (Counts & { name: string })[]): void {
    const files = stages.find(({ name }) => name === FILES.name);
    if (files) this.totals.set(files);
  }

  /** Makes up files only while the consumer has room for them. */
  private async fillSource(): Promise<void> {
    const { ready, delayed, claimed = 0, dead } = await this.queue.stats();
    const unfinished = ready + delayed + claimed;
    if (!this.makesUpFiles() && unfinished === 0) this.shutdown.request(SOURCE_IS_EMPTY);
    if (!this.makesUpFiles() || dead >= MAX_FAILED) return;
    const room = this.capacity + this.settings.concurrency() - unfinished;
    await Promise.all(Array.from({ length: room }, () => this.store.addMadeUp()));
  }

  private send(upload: Upload): Observable<number> {
    this.show(upload.key, this.progress()[upload.key] ?? { share: 0 });
    return sendFile(this.http, upload, this.settings.workMs()).pipe(
      tap({
        next: (share) => this.show(upload.key, { share }),
        complete: () => {
          this.show(upload.key, undefined);
          this.uploaded.update((earlier) => [upload, ...earlier].slice(0, 6));
        },
      }),
    );
  }

  private show(key: string, progress?: { share: number; isRetry?: boolean }): void {
    const all = { ...this.progress(), [key]: progress };
    if (!progress) delete all[key];
    this.progress.set(all);
  }
}
