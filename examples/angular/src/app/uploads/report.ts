import { Component, computed, inject } from '@angular/core';
import { Overview } from './overview';
import { Uploader } from './uploader';

const ENDINGS = {
  idle: 'Finished',
  drained: 'Drained',
  'timed-out': 'Stopped at the deadline',
  forced: 'Stopped at once',
};

/** What is going on, or how it ended. */
@Component({
  selector: 'app-report',
  template: `<p role="status" aria-label="Report">{{ summary() }}</p>`,
  host: { class: 'card' },
})
export class Report {
  private readonly uploader = inject(Uploader);
  private readonly overview = inject(Overview);

  protected readonly summary = computed(() => {
    const adding = this.uploader.adding();
    if (adding > 0 && !this.uploader.isStopped())
      return `Adding ${adding} ${adding > 1 ? 'files' : 'file'}… Keep this page open.`;
    const isStopped = ['drained', 'timed-out', 'forced'].includes(this.uploader.state());
    return (
      (this.uploader.isResumed() && !isStopped ? 'Resumed where it left off. ' : '') +
      this.describe()
    );
  });

  private describe(): string {
    const state = this.uploader.state();
    if (state === 'loading') return 'Looking for stored files…';
    if (state === 'broken') return 'Nothing is being uploaded.';
    if (state === 'draining')
      return 'Draining: the accepted files go on until the deadline. The rest are handed back.';
    if (state === 'uploading') {
      if (this.overview.isOffline()) return 'Offline. The files wait until the network is back.';
      return this.uploader.isElsewhere()
        ? 'Another tab is uploading. If it closes, this one goes on.'
        : 'Uploading. Drain finishes the accepted files, and Force hands them back.';
    }
    const { source, uploaded, failed, cancelled } = this.overview.counts();
    if (source + uploaded + failed + cancelled === 0)
      return 'Add files of your own, or press Start for an endless source of made-up ones.';
    const counts = Object.entries({ 'handed back': source, failed, cancelled })
      .filter(([, count]) => count > 0)
      .map(([name, count]) => `, ${count} ${name}`);
    const ending = failed > 0 && source === 0 ? 'Ended with failures' : ENDINGS[state];
    const advice = source > 0 ? ' Resume goes on with the files that were handed back.' : '';
    return `${ending}: ${uploaded} uploaded${counts.join('')}.${advice}`;
  }
}
