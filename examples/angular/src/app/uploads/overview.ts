import { Injectable, computed, inject } from '@angular/core';
import { toSignal } from '@angular/core/rxjs-interop';
import { offline$ } from '../network';
import { FileStore, type Entry } from './file-store';
import { Uploader } from './uploader';

export type Row = Entry & { share?: number };

/** Where each file is, and the state of it all in a few words. */
@Injectable({ providedIn: 'root' })
export class Overview {
  private readonly store = inject(FileStore);
  private readonly uploader = inject(Uploader);
  readonly isOffline = toSignal(offline$);

  readonly places = computed(() => {
    const [source, queued, running, setAside]: Row[][] = [[], [], [], []];
    const isActive = !this.uploader.isStopped();
    const progress = (isActive && this.uploader.liveRun()?.progress()) || {};
    for (const entry of this.store.entries()) {
      const { key, state } = entry;
      if (progress[key]) {
        const { share, failure } = progress[key];
        const note = state === 'cancelled' ? 'Cancelling…' : failure && `${failure} Trying again.`;
        running.push({ ...entry, share, note });
      } else if (state === 'failed' || state === 'cancelled') setAside.push(entry);
      else (state === 'claimed' && isActive ? queued : source).push(entry);
    }
    return { source, queued, running, setAside };
  });

  readonly counts = computed(() => {
    const { source, queued, running, setAside } = this.places();
    const failed = setAside.filter(({ state }) => state === 'failed').length;
    return {
      source: source.length,
      queued: queued.length,
      running: running.length,
      uploaded: this.store.uploaded().count,
      failed,
      cancelled: setAside.length - failed,
    };
  });

  readonly badge = computed(() => {
    const { uploader } = this;
    const { source, failed } = this.counts();
    if (uploader.state() === 'broken') return { tone: 'bad', text: 'Files cannot be stored' };
    if (uploader.adding() > 0) return { tone: 'running', text: 'Adding files' };
    if (uploader.state() === 'draining') return { tone: 'warn', text: 'Uploads draining' };
    const isUploading = uploader.isActive();
    if (isUploading && this.isOffline()) return { tone: 'warn', text: 'Uploads paused: offline' };
    if (failed > 0)
      return { tone: 'bad', text: `${isUploading ? 'Uploading, ' : ''}${failed} failed` };
    if (!isUploading)
      return source > 0 ? { tone: 'warn', text: `${source} handed back` } : undefined;
    return {
      tone: 'running',
      text: uploader.isElsewhere() ? 'Uploading in another tab' : 'Uploading',
    };
  });
}
