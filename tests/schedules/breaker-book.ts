/* A model of `breaker`, told of each attempt just before the library is. */
import type { Call, Run } from './run.js';
import { Deadline } from './clock.js';
import type { WorkerBook } from './worker-book.js';

export class BreakerBook {
  private streak: Run[] = [];
  private open?: { at: number; ends: Deadline };
  private trial?: Call;
  private lastTried?: Run;
  private readonly underWay = new Set<Call>();

  constructor(
    private readonly worker: WorkerBook,
    private readonly plan: { failures: number; openMs: number },
  ) {}

  get mayHold() {
    return !!this.trial || (!!this.open && this.open.ends.lateMs < 0);
  }

  started(run: Run) {
    const { worker, open } = this;
    this.underWay.add(run.last);
    if (!open) return;
    if (this.trial) worker.broke('breaker', run, 'starts beside a trial');
    if (worker.world.clock.now < open.at + this.plan.openMs) {
      worker.broke('breaker', run, 'starts while the breaker is open');
    }
    if (run === this.lastTried && this.hasOtherItem()) {
      worker.broke('breaker', run, 'is tried twice in a row, though another item waits');
    }
    this.trial = run.last;
    this.lastTried = run;
    run.last.isTrial = true;
  }

  /** Only the first word on a call counts: a promise may settle after its timeout. */
  ended(run: Run, call: Call, how: 'succeeded' | 'failed' | 'cancelled') {
    if (!this.underWay.delete(call)) return;
    if (how === 'succeeded') this.streak = [];
    if (call === this.trial) {
      this.trial = this.open = undefined;
      if (how !== 'succeeded') this.trip();
    } else if (how === 'failed' && !this.open) {
      this.streak.push(run);
      if (this.streak.length >= this.plan.failures && new Set(this.streak).size > 1) this.trip();
    }
  }

  private trip() {
    const { world, name } = this.worker;
    world.note(name, 'opens its breaker');
    this.open = { at: world.clock.now, ends: new Deadline(world.clock) };
    this.open.ends.within(this.plan.openMs);
  }

  private hasOtherItem() {
    const { plan, stage, world, controls } = this.worker;
    if (plan.keyed || plan.batch || stage.workers.length > 1) return false;
    return world.isCalm && !stage.isPaused && controls.takesItems && stage.queued.length > 0;
  }
}
