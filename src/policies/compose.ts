import { plainCall } from '../engine/call.js';
import type { Consumer, ConsumerPlan } from '../engine/consumer.js';
import type { ConsumerHooks } from '../engine/consumer-hooks.js';
import type { CallListener, Call, CallMaker, SlotView, Work } from '../engine/call-interfaces.js';
import { AttemptQueue, type OnWait } from './attempt-queue.js';
import { Breaker, BreakerLayer } from './breaker.js';
import { CheckpointCommitter } from './checkpoint.js';
import { CostCheck } from './costs.js';
import { DeadLetterLayer } from './dead-letter.js';
import { groupsOf } from './groups.js';
import { Limiter } from './limiter.js';
import { follow, followConcurrency, followPause, followUntil } from './live.js';
import type { ConsumeOptions } from './options.js';
import { failIfCheckpointed, inOrder, reorders } from './order.js';
import type { RateWindow } from './rate-window.js';
import { checkRateOptions, windowsOf } from './rate.js';
import { Retry } from './retry.js';
import { returnTheRest } from './return-queued.js';
import { PolicyStatus } from './status.js';
import { TimeoutTimer } from './timeout-timer.js';
import { Timeout } from './timeout.js';

type Wrap<T> = (slot: SlotView<T>, outer: CallListener, makeInner: CallMaker<T>) => Call;

/** What sets a kind of consumer apart. They are passed in, so a bundle that needs none has none. */
export interface ConsumerKind<T> {
  picker?: ((consumer: Consumer<T>) => ConsumerHooks<T>['picker']) | undefined;
  /** The layer that gives items out as claims. Attempts are inside it, dead letters outside. */
  claims?: (consumer: Consumer<T>) => Wrap<T>;
  /** The layer that lets a batch fail in part. The breaker and retries are outside it. */
  parts?: (consumer: Consumer<T>) => Wrap<T>;
  /** Those of the options, where they must outlive this plan. */
  windows?: RateWindow<T>[];
  isClaim?: (value: unknown) => boolean;
  /** For items that a store can take back, and that it gives a new index at each delivery. */
  onWait?: OnWait<T>;
  identify?: (slot: SlotView<T>) => string;
}

/** Turns options, which must have been checked, into a consumer's plan. */
export function compose<T>(
  handler: Work,
  options: ConsumeOptions<T>,
  kind: ConsumerKind<T> = {},
): ConsumerPlan<T> {
  const { concurrency = 1, demand, ordered, timeoutMs, retry, deadLetter, breaker } = options;
  const { paused$, concurrency$, until, onCheckpoint } = options;
  const windows = kind.windows ?? windowsOf(options);
  const isLayered = timeoutMs ?? retry ?? deadLetter ?? breaker ?? kind.claims;
  const isSteered = windows[0] ?? paused$ ?? concurrency$ ?? until ?? onCheckpoint;
  const isPlain = !isLayered && !isSteered && !ordered && !kind.picker;
  return {
    handler,
    concurrency,
    demand,
    isClaim: kind.isClaim,
    makeHooks(consumer) {
      if (reorders(consumer, options)) failIfCheckpointed(consumer);
      const needsNone = isPlain && !groupsOf(consumer.stage);
      return needsNone ? undefined : makeHooks(consumer, options, kind, windows);
    },
  };
}

function makeHooks<T>(
  consumer: Consumer<T>,
  options: ConsumeOptions<T>,
  kind: ConsumerKind<T>,
  windows: RateWindow<T>[],
): ConsumerHooks<T> {
  const { timeoutMs, retry, onRetry, deadLetter, rate$, paused$, concurrency$, until } = options;
  const limiter = windows[0] && new Limiter(consumer, windows);
  const mayWeigh = rate$ || limiter?.costs.isWeighted;
  const groups = groupsOf(consumer.stage);
  const breaker = options.breaker && new Breaker(consumer, options.breaker, kind.identify);
  const pause = paused$ && followPause(consumer, paused$);
  const holds = [pause, breaker].filter((hold) => hold !== undefined);
  const attempts = new AttemptQueue(consumer, holds, limiter, kind.onWait);
  const picker = kind.picker?.(consumer);
  const timer = timeoutMs === undefined ? undefined : new TimeoutTimer(consumer, timeoutMs);
  const keepsOrder = options.key ?? options.ordered;
  // From the inside out.
  const layers: (Wrap<T> | undefined)[] = [
    timer && ((...own) => new Timeout(...own, timer)),
    kind.parts?.(consumer),
    breaker && ((...own) => new BreakerLayer(...own, attempts, breaker, retry)),
    retry && ((...own) => new Retry(...own, attempts, retry, onRetry, breaker)),
    kind.claims?.(consumer),
    limiter && mayWeigh ? (...own) => new CostCheck(...own, limiter.costs) : undefined,
    deadLetter && ((...own) => new DeadLetterLayer(...own, deadLetter)),
  ];

  if (options.ordered) consumer.outlet.keep(inOrder(consumer));
  if (rate$) follow(consumer, 'rate$', rate$, (rate) => limiter?.change(checkRateOptions(rate)));
  if (timer) consumer.onStop(timer);
  if (concurrency$) followConcurrency(consumer, concurrency$);
  if (until) followUntil(consumer, until);
  return {
    makeCall: layers.reduce<CallMaker<T>>(
      (inner, wrap) => (wrap ? (slot, outer) => wrap(slot, outer, inner) : inner),
      plainCall,
    ),
    picker: groups ? groups.counting(consumer, options.groupConcurrency, picker) : picker,
    starter: retry || limiter || holds.length > 0 ? attempts : undefined,
    admission: limiter,
    onIdle: timer && (() => timer.stopIfIdle()),
    isBusy: options.onCheckpoint && new CheckpointCommitter(consumer, options.onCheckpoint).isBusy,
    gaveBack: keepsOrder ? (reason) => returnTheRest(consumer.stage, reason) : undefined,
    status: new PolicyStatus(consumer, windows, limiter, pause, breaker),
  };
}
