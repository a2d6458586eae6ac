import { Component, computed, inject, output } from '@angular/core';
import { FileStore } from './file-store';
import { Tile } from './tile';
import { Uploader } from './uploader';

/** How the run ended, and the files that wait for the user's decision. */
@Component({
  selector: 'app-report',
  imports: [Tile],
  templateUrl: './report.html',
  styleUrl: './report.css',
  host: { class: 'card' },
})
export class Report {
  /** A button was pressed that is about to go away, and with it the keyboard's focus. */
  readonly decided = output();

  protected readonly store = inject(FileStore);
  protected readonly uploader = inject(Uploader);
  protected readonly report = computed(() => this.uploader.run()?.report());
  protected readonly groups = computed(() => {
    const id = this.uploader.run()?.id;
    const all = this.store.handedBack();
    return [
      { title: 'Handed back by this run', files: all.filter(({ runId }) => runId === id) },
      { title: 'Handed back by an earlier run', files: all.filter(({ runId }) => runId !== id) },
    ].filter(({ files }) => files.length > 0);
  });

  protected readonly summary = computed(() => {
    const run = this.uploader.run();
    const report = this.report();
    if (this.uploader.isElsewhere())
      return 'Another tab is uploading. If it closes, this one goes on with its files.';
    if (!run) return 'Add files of your own, or press Start for an endless source of made-up ones.';
    if (!report) {
      return run.isStopping()
        ? 'Draining: the source has stopped, and the accepted files are still going up. Whatever is left at the deadline is handed back here.'
        : 'Drain stops the source and finishes the accepted files. Force interrupts them and hands them back. A reload loses none.';
    }
    const { accepted, completed, abandoned, failed, dropped } = report.totals;
    const unread = this.store
      .handedBack()
      .filter(({ runId, state }) => runId === run.id && state === 'unread').length;
    return [
      `Stopped in ${(report.durationMs / 1000).toFixed(1)} s: `,
      `${accepted} accepted, ${completed} uploaded, ${abandoned} handed back`,
      failed ? `, ${failed} failed` : '',
      dropped ? `, ${dropped} cancelled` : '',
      unread ? `. The source handed back ${unread} more, unread.` : '.',
    ].join('');
  });

  protected decide(change: Promise<unknown>): void {
    void this.uploader.attempt(change);
    this.decided.emit();
  }
}
