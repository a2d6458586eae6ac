import type { Consumer } from '../engine/consumer.js';
import type { ConsumerStatus, RateView, WaitReason } from '../engine/interfaces.js';
import type { Hold } from './attempt-queue.js';
import type { Breaker } from './breaker.js';
import { groupsOf } from './groups.js';
import type { Limiter } from './limiter.js';

/** Works out only the field that is read, since a durable consumer reads some for every item. */
export class PolicyStatus<T> implements ConsumerStatus {
  constructor(
    private readonly consumer: Consumer<T>,
    private readonly windows: readonly RateView[],
    private readonly limiter: Limiter<T> | undefined,
    private readonly pause: Hold | undefined,
    private readonly breaker: Breaker<T> | undefined,
  ) {}

  get rates(): RateView[] {
    return this.windows.filter(({ options }) => options.limit < Infinity);
  }

  get nextStartAt(): number | undefined {
    return this.limiter?.nextStartAt;
  }

  get isPaused(): boolean | undefined {
    return this.pause?.holds();
  }

  get isBreakerOpen(): boolean | undefined {
    return this.breaker?.isOpen;
  }

  get waitingFor(): WaitReason[] {
    const { pool, stage } = this.consumer;
    const forRate = this.limiter?.waitingFor;
    const forGroup = pool.free > 0 && groupsOf(stage)?.isLimiting;
    return [...(forRate ? [forRate] : []), ...(forGroup ? ['group' as const] : [])];
  }
}
