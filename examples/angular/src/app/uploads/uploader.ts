import {
  Injectable,
  Injector,
  computed,
  effect,
  inject,
  runInInjectionContext,
  signal,
  untracked,
} from '@angular/core';
import { toSignal } from '@angular/core/rxjs-interop';
import { QueueFullError, type ShutdownReport } from 'rx-drain';
import { injectWorkQueue } from 'rx-drain/angular';
import { StoreError } from 'rx-drain/indexeddb';
import { firstValueFrom, fromEvent, map } from 'rxjs';
import { explainStorage, stored } from '../storage';
import { FileStore, MAX_FILES } from './file-store';
import { Settings } from './settings';
import { uploadOf } from './upload';
import { UploadRun } from './upload-run';

/** A drain has the keys of the files that it waits for. */
type Stop =
  { state: 'draining'; deadline: number; keys: string[] } | { state: ShutdownReport['outcome'] };

/**
 * Has a run going whenever there are files to upload and no stop. The buttons only store what the
 * user wants, and the run follows that, so they work from any tab and through a reload.
 */
@Injectable({ providedIn: 'root' })
export class Uploader {
  private readonly injector = inject(Injector);
  private readonly store = inject(FileStore);
  private readonly settings = inject(Settings);
  private readonly stop = stored<Stop | null>('uploads.stop', null);
  private readonly makesUpFiles = stored('uploads.makesUpFiles', false);
  /** Until a selection is copied into the store, only this page has it. */
  private readonly selections = injectWorkQueue<File[]>({ warnBeforeUnload: true });
  private readonly wantsTurn = signal(false);
  private readonly isHidden = toSignal(
    fromEvent(document, 'visibilitychange').pipe(map(() => document.hidden)),
    { initialValue: document.hidden },
  );
  private readonly hasBegunHere = signal(false);
  private readonly unfinished = computed(() =>
    this.store.entries().filter(({ state }) => state === 'waiting' || state === 'claimed'),
  );

  /** How many files are on their way into the store. */
  readonly adding = signal(0);
  readonly problem = signal('');
  /** This tab's latest run, which may be over. */
  readonly run = signal<UploadRun | undefined>(undefined);
  readonly liveRun = computed(() => (this.run()?.report() ? undefined : this.run()));
  readonly isResumed = computed(() => Boolean(this.run()) && !this.hasBegunHere());

  readonly state = computed(() => {
    if (this.store.error()) return 'broken';
    if (!this.store.isLoaded()) return 'loading';
    const hasWork = this.makesUpFiles() || this.unfinished().length + this.adding() > 0;
    return this.stop()?.state ?? (hasWork ? 'uploading' : 'idle');
  });
  readonly isActive = computed(() => ['uploading', 'draining'].includes(this.state()));
  readonly isStopped = computed(() => ['drained', 'timed-out', 'forced'].includes(this.state()));
  readonly canStart = computed(() => this.isStopped() || this.state() === 'idle');
  readonly handedBack = computed(() => (this.isStopped() ? this.unfinished() : []));
  readonly isElsewhere = computed(
    () =>
      !this.liveRun() &&
      this.wantsTurn() &&
      this.unfinished().some(({ state }) => state === 'claimed'),
  );

  constructor() {
    this.selections.consume((files) => this.storeAll(files)).subscribe();
    effect(() => {
      const isNeeded = this.isActive() || (this.state() === 'idle' && this.store.hasWork());
      const hasWork = this.stop() || this.makesUpFiles() || this.store.hasWork();
      if (isNeeded && hasWork && !this.wantsTurn() && !this.isHidden()) void this.takeTurn();
    });
    effect(() => {
      const [run, state] = [this.liveRun(), this.stop()?.state];
      if (state === 'draining') untracked(() => run?.drain());
      else if (state) untracked(() => run?.shutdown.force('Force'));
    });
  }

  /** Goes on with the files that were handed back or, if there are none, with made-up ones. */
  start(): void {
    if (!this.canStart()) return;
    if (this.begin()) this.makesUpFiles.set(true);
    this.stop.set(null);
  }

  drain(): void {
    if (this.state() !== 'uploading') return;
    const deadline = Date.now() + (this.liveRun()?.graceMs ?? this.settings.graceMs());
    const claimed = this.unfinished().filter(({ state }) => state === 'claimed');
    this.stopAs({ state: 'draining', deadline, keys: claimed.map(({ key }) => key) });
  }

  force(): void {
    if (this.isActive()) this.stopAs({ state: 'forced' });
  }

  add(files: File[]): void {
    this.begin();
    this.adding.update((count) => count + files.length);
    void this.selections.put(files);
  }

  putBack(keys: string[]): void {
    if (keys.length === 0) return;
    if (this.isStopped() && this.handedBack().length === 0) this.stop.set(null);
    this.hasBegunHere.set(true);
    this.attempt(this.store.putBack(keys));
  }

  discard(keys: string[]): void {
    this.attempt(this.store.discard(keys));
  }

  /** Counts from zero, unless earlier files are still to be uploaded. @returns Whether it does. */
  private begin(): boolean {
    this.problem.set('');
    this.hasBegunHere.set(true);
    if (!this.canStart() || this.handedBack().length + this.adding() > 0) return false;
    this.stop.set(null);
    this.store.uploaded.set({ count: 0, latest: [] });
    return true;
  }

  private stopAs(stop: Stop): void {
    this.makesUpFiles.set(false);
    this.stop.set(stop);
  }

  private attempt(change: Promise<unknown>): void {
    this.problem.set('');
    change.catch((error) => this.problem.set(explainStorage(error)));
  }

  private async storeAll(files: File[]): Promise<void> {
    const puts = await Promise.allSettled(files.map((file) => this.store.add(uploadOf(file))));
    this.adding.update((count) => count - files.length);
    const refusal = puts.find((put) => put.status === 'rejected');
    if (!refusal) return;
    const names = files.filter((_, at) => puts[at].status === 'rejected').map(({ name }) => name);
    const more = names.length > 3 ? ` and ${names.length - 3} more` : '';
    this.problem.set(
      `Not added: ${names.slice(0, 3).join(', ')}${more}. ${explain(refusal.reason)}`,
    );
  }

  /** One tab uploads at a time. This one goes on with the files that another leaves. */
  private async takeTurn(): Promise<void> {
    this.wantsTurn.set(true);
    // A page in the back/forward cache keeps its locks, so it must let go as it is left.
    const turn = new AbortController();
    const { signal } = turn;
    const leaving = fromEvent(window, 'pagehide').subscribe(() => {
      this.liveRun()?.shutdown.force('the page was left');
      turn.abort();
    });
    try {
      await navigator.locks.request('upload-run', { signal }, () =>
        Promise.race([this.runOnce(signal), firstValueFrom(fromEvent(signal, 'abort'))]),
      );
    } catch (error) {
      if (signal.aborted) return;
      // Another run would only fail again, so it waits for the user.
      this.problem.set(`The uploads have stopped. ${explainStorage(error)}`);
      this.stopAs({ state: 'forced' });
    } finally {
      leaving.unsubscribe();
      this.wantsTurn.set(false);
    }
  }

  private async runOnce(signal: AbortSignal): Promise<void> {
    const left = await this.store.queue.list({ limit: MAX_FILES });
    signal.throwIfAborted();
    const stop = this.stop();
    let rest: { files: number; graceMs: number } | undefined;
    if (stop?.state === 'draining') {
      const files = left.filter(({ id }) => stop.keys.includes(id)).length;
      rest = { files, graceMs: stop.deadline - Date.now() };
      if (files === 0) return this.stop.set({ state: 'drained' });
      if (rest.graceMs <= 0) return this.stop.set({ state: 'timed-out' });
    } else if (stop || (left.length === 0 && !this.makesUpFiles())) return;

    const run = runInInjectionContext(this.injector, () => new UploadRun(this.makesUpFiles, rest));
    this.run.set(run);
    const { outcome, problems } = await run.shutdown.done;
    signal.throwIfAborted();
    if (this.stop()?.state === 'draining') this.stop.set({ state: outcome });
    const failure = problems.find(({ state }) => state === 'failed');
    if (failure) throw failure.error;
  }
}

function explain(refusal: unknown): string {
  if (refusal instanceof QueueFullError)
    return `At most ${MAX_FILES} files can wait. Add the rest later.`;
  const mayBeTheFile = refusal instanceof StoreError && refusal.reason === 'other';
  return mayBeTheFile ? 'The browser could not read or store a copy.' : explainStorage(refusal);
}
