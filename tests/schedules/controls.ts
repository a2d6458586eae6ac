/* The options that change a consumer while it runs, and the limits that are in force. */
import { ReplaySubject } from 'rxjs';
import type { RateOptions } from 'rx-drain';
import type { Run } from './run.js';
import type { Control } from './scenario.js';
import type { WorkerBook } from './worker-book.js';

export class Controls {
  concurrency: number;
  /** Lowering the limit takes no worker from an item that has one. */
  mostConcurrency: number;
  rate?: RateOptions;
  isPaused = false;
  /** `until` has emitted. */
  isRetired = false;
  readonly options: {
    concurrency$?: ReplaySubject<number>;
    rate$?: ReplaySubject<RateOptions>;
    paused$?: ReplaySubject<boolean>;
    until?: ReplaySubject<true>;
  } = {};
  private starts: number[] = [];

  constructor(private readonly worker: WorkerBook) {
    const { plan, world } = worker;
    const { options } = this;
    this.concurrency = this.mostConcurrency = plan.concurrency ?? 1;
    this.rate = plan.rate;
    for (const control of plan.controls ?? []) {
      if (control.concurrency) options.concurrency$ ??= new ReplaySubject(1);
      if (control.rate) options.rate$ ??= new ReplaySubject(1);
      if (control.paused !== undefined) options.paused$ ??= new ReplaySubject(1);
      if (control.until) options.until ??= new ReplaySubject(1);
    }
    for (const control of plan.controls ?? []) {
      const apply = () => this.apply(control);
      if (control.when === 'at first') apply();
      else if (control.when === 'on steer') world.steps.push(apply);
      else world.clock.after(control.when, apply);
    }
  }

  /** An operator has its whole buffer to finish. */
  get takesItems() {
    return !this.isRetired || !this.worker.traits.isOfQueue;
  }

  checkStart(run: Run) {
    const { worker, rate, starts } = this;
    const { now } = worker.world.clock;
    if (this.isPaused) worker.broke('pause', run, 'starts while paused$ is true');
    if (!this.takesItems && run.attempts.length === 0) worker.broke('until', run, 'is taken');
    if (!rate) return;
    if (now - (starts.at(-rate.limit) ?? -Infinity) < rate.perMs) {
      worker.broke('rate', run, `starts too soon after those at ${starts.slice(-rate.limit)} ms`);
    }
    starts.push(now);
  }

  private apply({ concurrency, rate, paused, until }: Control) {
    const { world, name, traits } = this.worker;
    const { options } = this;
    if (concurrency) {
      world.note(name, `gets concurrency ${concurrency}`);
      this.concurrency = concurrency;
      this.mostConcurrency = Math.max(this.mostConcurrency, concurrency);
      options.concurrency$!.next(concurrency);
    } else if (rate) {
      world.note(name, `gets a rate of ${rate.limit} in ${rate.perMs} ms`);
      // A longer window need not remember what had left the shorter one.
      this.starts = this.starts.filter((at) => world.clock.now - at < this.rate!.perMs);
      this.rate = rate;
      options.rate$!.next(rate);
    } else if (paused !== undefined) {
      world.note(name, paused ? 'is paused' : 'is resumed');
      this.isPaused = paused;
      options.paused$!.next(paused);
    } else if (until) {
      world.note(name, 'is retired');
      // That unsubscribes the stage before it.
      if (traits.followsStage) world.expectStop();
      this.isRetired = true;
      options.until!.next(true);
    }
  }
}
