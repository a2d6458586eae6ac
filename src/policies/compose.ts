import { plainCall } from '../engine/call.js';
import type { Consumer, ConsumerPlan } from '../engine/consumer.js';
import type { Equipment } from '../engine/equipment.js';
import type { CallListener, Call, CallMaker, Task, Work } from '../engine/task.js';
import { Breaker, Trial } from './breaker.js';
import { Committer } from './checkpoint.js';
import { DeadLetter } from './dead-letter.js';
import { follow, followConcurrency, followPause, followUntil } from './live.js';
import type { ConsumeOptions } from './options.js';
import { inOrder } from './order.js';
import { RateLimit } from './rate.js';
import { Retry } from './retry.js';
import { returnTheRest } from './return-queued.js';
import { Timeout } from './timeout.js';
import { Turnstile, type OnWait } from './turnstile.js';

type Wrap<T> = (task: Task<T>, outer: CallListener, makeInner: CallMaker<T>) => Call;

/** What sets a kind of consumer apart. They are passed in, so a bundle that needs none has none. */
export interface Kind<T> {
  picker?: ((consumer: Consumer<T>) => Equipment<T>['picker']) | undefined;
  /** The layer that gives items out as claims. Attempts are inside it, dead letters outside. */
  claims?: (consumer: Consumer<T>) => Wrap<T>;
  isClaim?: (value: unknown) => boolean;
  /** For items that a store can take back, and that it gives a new index at each delivery. */
  onWait?: OnWait<T>;
  identify?: (task: Task<T>) => string;
}

/** Turns options, which must have been checked, into a consumer's plan. */
export function compose<T>(
  handler: Work,
  options: ConsumeOptions<T>,
  kind: Kind<T> = {},
): ConsumerPlan<T> {
  const { concurrency = 1, demand, ordered, timeoutMs, retry, deadLetter, breaker } = options;
  const { rate, rate$, paused$, concurrency$, until, onCheckpoint } = options;
  const isLayered = timeoutMs ?? retry ?? deadLetter ?? breaker ?? kind.claims;
  const isSteered = rate ?? rate$ ?? paused$ ?? concurrency$ ?? until ?? onCheckpoint;
  const isPlain = !isLayered && !isSteered && !ordered && !kind.picker;
  return {
    handler,
    concurrency,
    demand,
    isClaim: kind.isClaim,
    equip: isPlain ? undefined : (consumer) => equip(consumer, options, kind),
  };
}

function equip<T>(consumer: Consumer<T>, options: ConsumeOptions<T>, kind: Kind<T>): Equipment<T> {
  const { timeoutMs, retry, onRetry, deadLetter, rate$, paused$, concurrency$, until } = options;
  const rate = (options.rate ?? rate$) && new RateLimit(consumer, options.rate);
  const breaker = options.breaker && new Breaker(consumer, options.breaker, kind.identify);
  const pause = paused$ && followPause(consumer, paused$);
  const brakes = [pause, breaker, rate].filter((brake) => brake !== undefined);
  const turnstile = new Turnstile(consumer, brakes, kind.onWait);
  const keepsOrder = options.key ?? options.ordered;
  // From the inside out.
  const layers: (Wrap<T> | undefined)[] = [
    timeoutMs === undefined ? undefined : (...own) => new Timeout(...own, timeoutMs),
    breaker && ((...own) => new Trial(...own, turnstile, breaker, retry)),
    retry && ((...own) => new Retry(...own, turnstile, retry, onRetry)),
    kind.claims?.(consumer),
    deadLetter && ((...own) => new DeadLetter(...own, deadLetter)),
  ];

  if (options.ordered) consumer.outlet.keep(inOrder(consumer));
  if (rate) consumer.onStop(rate);
  if (rate && rate$) follow(consumer, 'rate$', rate$, (limit) => rate.change(limit));
  if (concurrency$) followConcurrency(consumer, concurrency$);
  if (until) followUntil(consumer, until);
  return {
    makeCall: layers.reduce<CallMaker<T>>(
      (inner, wrap) => (wrap ? (task, outer) => wrap(task, outer, inner) : inner),
      plainCall,
    ),
    picker: kind.picker?.(consumer),
    starter: retry || brakes.length > 0 ? turnstile : undefined,
    isBusy: options.onCheckpoint && new Committer(consumer, options.onCheckpoint).isBusy,
    gaveBack: keepsOrder ? (reason) => returnTheRest(consumer.stage, reason) : undefined,
    status: () => ({
      rate: rate?.options,
      nextStartAt: rate?.nextStartAt,
      isPaused: pause?.holds(),
      isBreakerOpen: breaker?.isOpen,
    }),
  };
}
