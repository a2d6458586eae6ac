import { Component, computed, inject, signal } from '@angular/core';
import { FileStore } from './file-store';
import { Overview, type Row } from './overview';
import { Settings } from './settings';
import { Uploader } from './uploader';

const UPLOADED_SHOWN = 8;

/**
 * Lists the files by where they are. They move all the time, so none has a button: the user selects
 * one, and the buttons act on that file wherever it has gone since.
 */
@Component({
  selector: 'app-pipeline',
  templateUrl: './pipeline.html',
  styleUrl: './pipeline.css',
  host: { class: 'card' },
})
export class Pipeline {
  private readonly store = inject(FileStore);
  private readonly settings = inject(Settings);
  private readonly overview = inject(Overview);
  protected readonly uploader = inject(Uploader);

  protected readonly columns = computed(() => {
    const { source, queued, running, setAside } = this.overview.places();
    const { count, latest } = this.store.uploaded();
    const run = this.uploader.liveRun();
    const capacity = run?.capacity ?? this.settings.capacity();
    const limit = this.settings.concurrency();
    const column = (name: string, tone: string, rows: Row[], badge = String(rows.length)) => ({
      name,
      tone,
      rows,
      badge,
    });
    const outOf = ({ length }: Row[], most: number) => {
      if (this.uploader.isElsewhere()) return String(length);
      return length > most ? `${length}, going down to ${most}` : `${length} of ${most}`;
    };
    return [
      column('Source', 'warn', source, this.sourceState(queued.length >= capacity)),
      column('Queued', 'queued', queued, outOf(queued, capacity)),
      column('Running', 'running', running, outOf(running, limit)),
      column('Uploaded', 'good', latest.slice(0, UPLOADED_SHOWN), String(count)),
      column('Set aside', 'bad', setAside),
    ];
  });
  protected readonly hints: Record<string, string> = {
    Source: 'Read only when there is room',
    Queued: 'Accepted, and waiting for a turn',
    Running: 'A bar shows what the server has',
    Uploaded: 'Confirmed by the server',
    'Set aside': 'Failed or cancelled, and kept on this device',
  };

  protected readonly ledger = computed(() => {
    const { source, queued, running, uploaded, failed, cancelled } = this.overview.counts();
    const waiting = this.uploader.isStopped() ? 'handed back' : 'waiting';
    const terms = Object.entries({
      [waiting]: source,
      queued,
      running,
      uploaded,
      failed,
      cancelled,
    });
    return { terms, total: terms.reduce((sum, [, count]) => sum + count, 0) };
  });

  protected readonly selectedKey = signal('');
  private readonly rows = computed(() => this.columns().flatMap(({ rows }) => rows));
  protected readonly selected = computed(() =>
    this.rows().find(({ key }) => key === this.selectedKey()),
  );
  protected readonly canCancel = computed(() =>
    ['waiting', 'claimed'].includes(this.selected()?.state ?? ''),
  );
  protected readonly setAside = computed(() =>
    this.overview.places().setAside.map(({ key }) => key),
  );
  protected readonly canPutBack = computed(() => this.setAside().includes(this.selectedKey()));
  protected readonly discardable = computed(() => [
    ...this.uploader.handedBack().map(({ key }) => key),
    ...this.setAside(),
  ]);
  /** The files that the user is asked about. One that fails meanwhile is not among them. */
  protected readonly doomed = signal<string[]>([]);

  protected cancel(): void {
    if (this.canCancel()) this.store.cancel(this.selectedKey());
  }

  protected putBack(): void {
    if (this.canPutBack()) this.uploader.putBack([this.selectedKey()]);
  }

  protected askToDiscard(dialog: HTMLDialogElement): void {
    this.doomed.set(this.discardable());
    if (this.doomed().length > 0) dialog.showModal();
  }

  protected moveSelection(event: Event, step: number): void {
    event.preventDefault();
    const rows = this.rows();
    const row = rows[Math.max(0, rows.findIndex(({ key }) => key === this.selectedKey()) + step)];
    if (!row) return;
    this.selectedKey.set(row.key);
    document.getElementById(row.key)?.scrollIntoView({ block: 'nearest' });
  }

  private sourceState(isFull: boolean): string {
    const { source } = this.overview.counts();
    if (this.uploader.isStopped() && source > 0) return `${source} handed back`;
    if (this.uploader.state() === 'draining') return 'stopped';
    if (!this.uploader.isActive()) return 'empty';
    return isFull ? `${source || ''} held back`.trim() : `${source} waiting`;
  }
}
