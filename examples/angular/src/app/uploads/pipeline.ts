import { NgTemplateOutlet } from '@angular/common';
import { Component, computed, inject, linkedSignal } from '@angular/core';
import { FileStore } from './file-store';
import { Settings } from './settings';
import { Tile } from './tile';
import type { Upload } from './upload';
import { MAX_FAILED } from './upload-run';
import { Uploader } from './uploader';

const SHOWN = 6;
type Slots = (Upload | undefined)[];

const pad = (uploads: Slots, length: number): Slots =>
  Array.from({ length: Math.max(length, uploads.length) }, (_, slot) => uploads[slot]);

/** Draws where each file is, and the ledger under that. */
@Component({
  selector: 'app-pipeline',
  imports: [NgTemplateOutlet, Tile],
  templateUrl: './pipeline.html',
  styleUrl: './pipeline.css',
  host: { class: 'card' },
})
export class Pipeline {
  private readonly store = inject(FileStore);
  private readonly settings = inject(Settings);
  private readonly uploader = inject(Uploader);
  private readonly live = this.uploader.liveRun;

  protected readonly totals = computed(() => this.uploader.run()?.totals());
  protected readonly progress = computed(() => this.live()?.progress() ?? {});
  protected readonly capacity = computed(() => this.live()?.capacity ?? this.settings.capacity());
  protected readonly concurrency = this.settings.concurrency;
  protected readonly uploaded = computed(() => pad(this.uploader.run()?.uploaded() ?? [], SHOWN));

  private readonly places = computed(() => {
    const places = { source: [] as Upload[], queued: [] as Upload[], running: [] as Upload[] };
    for (const { id, item, state } of this.store.unfinished()) {
      if (this.uploaded().some((upload) => upload?.key === id)) continue;
      if (this.progress()[id]) places.running.push(item);
      else places[this.live() && state === 'claimed' ? 'queued' : 'source'].push(item);
    }
    return places;
  });
  protected readonly source = computed(() => this.places().source);
  protected readonly upcoming = computed(() => {
    const hasOnlyStored = this.live()?.isStopping() === false && !this.uploader.makesUpFiles();
    const length = hasOnlyStored ? 0 : SHOWN - this.source().length;
    return Array.from({ length }, (_, ahead) => ({ number: this.store.nextNumber() + ahead }));
  });
  protected readonly queued = computed(() => pad(this.places().queued, this.capacity()));

  /** A file keeps its row, so that its Cancel button does not move. */
  protected readonly running = linkedSignal<[Upload[], number], Slots>({
    source: () => [this.places().running, this.concurrency()],
    computation: ([uploads, concurrency], previous) => {
      const rows = (previous?.value ?? []).map((old) =>
        uploads.find(({ key }) => key === old?.key),
      );
      const fresh = uploads.filter((upload) => !rows.includes(upload));
      const filled = [...rows.map((row) => row ?? fresh.shift()), ...fresh];
      return pad(filled.slice(0, filled.findLastIndex(Boolean) + 1), concurrency);
    },
  });

  protected readonly sourceState = computed(() => {
    const run = this.uploader.run();
    if (this.uploader.isElsewhere()) return { text: 'in another tab', tone: 'running' };
    if (!run) return { text: 'ready', tone: null };
    if (run.isStopping()) return { text: 'stopped', tone: 'warn' };
    if (run.totals().queued >= run.capacity) return { text: 'held back', tone: 'queued' };
    if (this.store.failed().length >= MAX_FAILED) return { text: 'too many failed', tone: 'bad' };
    if (!this.uploader.makesUpFiles() && this.source().length === 0)
      return { text: 'empty', tone: null };
    return { text: 'reading', tone: 'running' };
  });
  protected readonly terms = [
    { count: 'queued', name: 'queued', tone: 'queued' },
    { count: 'running', name: 'running', tone: 'running' },
    { count: 'completed', name: 'uploaded', tone: 'good' },
    { count: 'abandoned', name: 'handed back', tone: 'warn' },
    { count: 'failed', name: 'failed', tone: 'bad' },
    { count: 'dropped', name: 'cancelled', tone: null },
  ] as const;

  protected cancel({ key }: Upload): void {
    void this.uploader.attempt(this.store.queue.remove(key));
  }
}
