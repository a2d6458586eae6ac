import {
  Injectable,
  Injector,
  computed,
  effect,
  inject,
  runInInjectionContext,
  signal,
} from '@angular/core';
import { toSignal } from '@angular/core/rxjs-interop';
import { fromEvent, map } from 'rxjs';
import { offline$ } from '../network';
import { FileStore } from './file-store';
import { uploadOf } from './upload';
import { UploadRun } from './upload-run';

/** Has a run going whenever there are files to upload. There is one at a time, across all tabs. */
@Injectable({ providedIn: 'root' })
export class Uploader {
  private readonly injector = inject(Injector);
  private readonly store = inject(FileStore);
  private readonly isOffline = toSignal(offline$);
  private readonly isHidden = toSignal(
    fromEvent(document, 'visibilitychange').pipe(map(() => document.hidden)),
    { initialValue: document.hidden },
  );
  /** A run that fails would only fail again, so the next one waits for the user. */
  private readonly turn = signal<'none' | 'requested' | 'failed'>('none');

  readonly makesUpFiles = signal(false);
  /** This tab's latest run, which may be over. */
  readonly run = signal<UploadRun | undefined>(undefined);
  readonly liveRun = computed(() => (this.run()?.report() ? undefined : this.run()));
  readonly isElsewhere = computed(
    () => !this.liveRun() && this.store.unfinished().some(({ state }) => state === 'claimed'),
  );
  readonly problem = signal('');

  readonly summary = computed(() => {
    const run = this.liveRun();
    const [failed, handedBack] = [this.store.failed().length, this.store.handedBack().length];
    if (this.store.error() || this.turn() === 'failed')
      return { tone: 'bad', text: 'Files cannot be stored' };
    if (run?.isStopping()) return { tone: 'warn', text: 'Uploads draining' };
    if (run && this.isOffline()) return { tone: 'warn', text: 'Uploads paused: offline' };
    if (failed > 0) return { tone: 'bad', text: `${run ? 'Uploading, ' : ''}${failed} failed` };
    if (run) return { tone: 'running', text: 'Uploading' };
    if (this.isElsewhere()) return { tone: 'running', text: 'Uploading in another tab' };
    return handedBack > 0 ? { tone: 'warn', text: `${handedBack} handed back` } : undefined;
  });

  constructor() {
    effect(() => {
      const hasWork = this.makesUpFiles() || this.store.unfinished().length > 0;
      if (hasWork && this.turn() === 'none' && !this.isHidden()) void this.takeTurn();
    });
  }

  /** Starts a run with an endless source. Stored files start one by themselves. */
  start(): void {
    if (this.liveRun() || this.isElsewhere()) return;
    this.clearProblem();
    this.makesUpFiles.set(true);
  }

  async add(files: File[]): Promise<void> {
    this.clearProblem();
    const puts = await Promise.allSettled(files.map((file) => this.store.add(uploadOf(file))));
    const names = files.filter((_, at) => puts[at].status === 'rejected').map(({ name }) => name);
    const refusal = puts.find((put) => put.status === 'rejected');
    if (refusal) this.problem.set(`Not added: ${names.join(', ')}. ${refusal.reason}`);
  }

  /** Shows the user why a change to the stored files failed. */
  async attempt(change: Promise<unknown>): Promise<void> {
    this.clearProblem();
    await change.catch((error) => this.problem.set(String(error)));
  }

  private clearProblem(): void {
    this.problem.set('');
    if (this.turn() === 'failed') this.turn.set('none');
  }

  /** If another tab has the lock, this one goes on with the files that it leaves when it closes. */
  private async takeTurn(): Promise<void> {
    this.turn.set('requested');
    try {
      await navigator.locks.request('upload-run', async () => {
        const left = await this.store.queue.list({ limit: 1 });
        if (left.length > 0 || this.makesUpFiles()) await this.runOnce();
      });
      this.turn.set('none');
    } catch (error) {
      this.problem.set(`The uploads have stopped. ${error}`);
      this.turn.set('failed');
    }
  }

  private async runOnce(): Promise<void> {
    const run = runInInjectionContext(this.injector, () => new UploadRun(this.makesUpFiles));
    this.run.set(run);
    run.shutdown.requested$.subscribe(() => this.makesUpFiles.set(false));
    await run.finish();
    const failure = run.report()?.problems.find(({ state }) => state === 'failed');
    if (failure) throw failure.error;
  }
}
