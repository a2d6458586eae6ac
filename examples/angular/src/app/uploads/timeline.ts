import { Component, computed, input } from '@angular/core';
import { toObservable, toSignal } from '@angular/core/rxjs-interop';
import { animationFrames, map, of, startWith, switchMap, takeUntil } from 'rxjs';
import { PHASES, type UploadRun } from './upload-run';

/** The phases of the shutdown on one scale, which ends at the deadline. */
@Component({
  selector: 'app-timeline',
  template: `
    <div class="row">
      <h2>Phases</h2>
      <span class="muted">{{ caption() }}</span>
    </div>
    <p class="hint">
      A stop goes through five phases in order, so that nothing closes while it is still needed. All
      five share the grace, and the red line is the deadline.
    </p>
    <ol aria-label="Phases">
      @for (phase of phases(); track phase.name) {
        <li [attr.aria-current]="phase.isCurrent ? 'step' : null" [attr.data-tone]="phase.tone">
          <span>{{ phase.name }}</span>
          <span class="track">
            <span class="span" [style.--from]="phase.from" [style.--share]="phase.share"></span>
          </span>
          <span class="time">{{ phase.isReached ? phase.ms + ' ms' : '–' }}</span>
          <span class="hint">{{ meanings[phase.name] }}</span>
        </li>
      }
    </ol>
  `,
  styleUrl: './timeline.css',
  host: { class: 'card' },
})
export class Timeline {
  readonly run = input<UploadRun>();
  /** The scale before the first run. */
  readonly graceMs = input.required<number>();

  protected readonly meanings = {
    traffic: 'On a server, new visitors are turned away.',
    requests: 'On a server, open requests are answered.',
    producers: 'The source ends.',
    consumers: 'The queued and running files finish.',
    resources: 'On a server, connections are closed.',
  };

  private readonly grace = computed(() => this.run()?.graceMs ?? this.graceMs());

  /** A clock that ticks only during a drain. */
  private readonly now = toSignal(
    toObservable(this.run).pipe(
      switchMap((run) => {
        if (!run) return of(undefined);
        const { requested$, report$ } = run.shutdown;
        return requested$.pipe(
          switchMap(() => animationFrames()),
          takeUntil(report$),
          map(() => performance.now()),
          startWith(undefined),
        );
      }),
    ),
  );

  protected readonly caption = computed(() => {
    const run = this.run();
    const leftMs = this.now() && !run?.report() ? run?.shutdown.snapshot().timeLeftMs : null;
    return typeof leftMs === 'number'
      ? `${(leftMs / 1000).toFixed(1)} s to the deadline`
      : `Grace: ${this.grace()} ms`;
  });

  protected readonly phases = computed(() => {
    const run = this.run();
    const report = run?.report();
    const starts = run?.phaseStarts() ?? [];
    const now = this.now() ?? 0;
    let elapsedMs = 0;
    return PHASES.map((name, index) => {
      const isReached = index < starts.length;
      const liveMs = isReached ? Math.max(0, (starts[index + 1] ?? now) - starts[index]) : 0;
      const ms = Math.round(report?.phases[index].durationMs ?? liveMs);
      const from = Math.min(1, elapsedMs / this.grace());
      elapsedMs += ms;
      const share = Math.min(1, elapsedMs / this.grace()) - from;
      const isCurrent = !report && index === starts.length - 1;
      const wasCut = name === 'consumers' && report && report.outcome !== 'drained';
      const tone = isCurrent ? 'warn' : wasCut ? 'bad' : isReached ? 'good' : null;
      return { name, ms, from, share, isReached, isCurrent, tone };
    });
  });
}
