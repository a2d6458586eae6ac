/* A model of `breaker`, told of each attempt just before the library is. */
import type { Call, Run } from './run.js';
import { Deadline } from './clock.js';
import type { WorkerBook } from './worker-book.js';

type End = 'succeeded' | 'failed' | 'cancelled';

interface Wait {
  until: number;
  ends: Deadline;
}

export class BreakerBook {
  private streak: Run[] = [];
  /** The pause before the next trial. */
  private pause?: Wait;
  private named: Wait[] = [];
  private isOpen = false;
  private lastTried?: Run;
  private readonly underWay = new Set<Call>();

  constructor(
    private readonly worker: WorkerBook,
    private readonly plan: { failures: number; openMs: number },
  ) {}

  get mayHold() {
    return this.waits.some(({ ends }) => ends.lateMs < 0);
  }

  private get waits() {
    return this.isOpen ? [this.pause ?? [], this.named].flat() : [];
  }

  started(run: Run) {
    const { worker } = this;
    this.underWay.add(run.last);
    if (!this.isOpen) return;
    if (this.waits.some(({ until }) => worker.world.clock.now < until)) {
      worker.broke('breaker', run, 'starts while the breaker is open');
    }
    if (run === this.lastTried && this.hasOtherItem()) {
      worker.broke('breaker', run, 'is tried twice in a row, though another item waits');
    }
    this.lastTried = run;
    run.last.isTrial = true;
    this.pause = this.wait(this.plan.openMs);
  }

  /** Only the first word on a call counts: a promise may settle after its timeout. */
  ended(run: Run, call: Call, how: End) {
    // The breaker first asks `retry.when`, from which the item may yet be cancelled.
    if (how !== 'failed' || !this.worker.plan.retry?.refusesOddErrors) this.hear(run, call, how);
  }

  /** `retry.when` is about to return its answer on this error. */
  judged(error: unknown) {
    const run = this.worker.runs.find(({ last }) => last.error === error);
    if (run) this.hear(run, run.last, 'failed');
  }

  private hear(run: Run, call: Call, how: End) {
    if (!this.underWay.delete(call) || how === 'cancelled') return;
    if (how === 'succeeded') {
      if (this.isOpen && !call.isTrial) return;
      [this.isOpen, this.streak, this.named] = [false, [], []];
    } else if (this.worker.isWorthRetrying(call.error)) this.failed(run, call);
    else if (call.isTrial) this.pause = undefined;
  }

  private failed(run: Run, call: Call) {
    const { worker, plan, streak } = this;
    const namedMs = call.attempt === 1 && worker.plan.retry?.firstDelayMs;
    if (namedMs) this.named.push(this.wait(namedMs));
    const isLong = streak.push(run) >= plan.failures;
    call.letsOthersPass = isLong || this.isOpen;
    if (this.isOpen ? !call.isTrial : !isLong || new Set(streak).size < 2) return;
    worker.world.note(worker.name, 'opens its breaker');
    this.isOpen = true;
    this.pause = this.wait(plan.openMs);
  }

  private wait(ms: number): Wait {
    const { clock } = this.worker.world;
    const ends = new Deadline(clock);
    ends.within(ms);
    return { until: clock.now + ms, ends };
  }

  private hasOtherItem() {
    const { plan, stage, world, controls } = this.worker;
    if (plan.keyed || plan.batch || stage.workers.length > 1) return false;
    return world.isCalm && !stage.isPaused && controls.takesItems && stage.queued.length > 0;
  }
}
