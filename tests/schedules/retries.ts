/* When an item may be tried again, when it must be, and what `onRetry` hears of it. */
import type { Run } from './run.js';
import type { Entry } from './stage-book.js';
import type { WorkerBook } from './worker-book.js';
import type { Item } from './world.js';

/** The least and the most that the item must wait after its last attempt. */
function delayOf({ last, worker }: Run) {
  const { delayMs = 0, jitter = 0, firstDelayMs } = worker.plan.retry ?? {};
  if (last.attempt === 1 && firstDelayMs !== undefined) {
    return { leastMs: firstDelayMs, mostMs: firstDelayMs };
  }
  if (last.isTrial) return { leastMs: 0, mostMs: 0 };
  const mostMs = delayMs * 2 ** (last.attempt - 1);
  return { leastMs: Math.floor(mostMs * (1 - jitter)), mostMs };
}

/** Whether its delay is surely over, not counting CPU time that the program took since. */
export function isRetryDue(run: Run) {
  const { last, worker } = run;
  const { now, burnt } = worker.world.clock;
  if (!run.awaitsRetry || last.isActive) return false;
  return now - burnt >= last.failedAt - last.burntAtFailure + delayOf(run).mostMs;
}

export function checkRetry(run: Run, entries: Entry[], attempt: number) {
  const { last, worker } = run;
  const broke = (what: string) => worker.broke('retry', run, what);
  if (!last.hasFailed || run.isSpent) broke('is retried without a right to');
  else if (last.isActive) broke('is retried beside its last attempt');
  else if (worker.world.clock.now < last.failedAt + delayOf(run).leastMs) broke('is early');
  if (attempt !== last.attempt + (last.isTrial ? 0 : 1)) broke(`has attempt ${attempt}`);
  const isMissing = (entry: Entry) => !entry.cancelled && !entries.includes(entry);
  if (run.entries.some(isMissing) || entries.some((entry) => entry.run !== run)) {
    broke('is retried in another batch');
  }
  const isUnannounced = ({ item }: Entry) => !last.announced.includes(item);
  if (worker.plan.retry?.hasOnRetry && !last.isTrial && entries.some(isUnannounced)) {
    worker.broke('onRetry', run, 'is retried unannounced');
  }
}

export function retryFor(worker: WorkerBook) {
  const { world, plan, stage } = worker;
  if (!plan.retry) return {};
  const { refusesOddErrors, firstDelayMs, hasOnRetry, ...plain } = plan.retry;
  const when = (error: unknown) => {
    world.inside('retry.when');
    worker.breaker?.judged(error);
    return worker.isWorthRetrying(error);
  };
  const delay = (_error: unknown, attempt: number) => (attempt === 1 ? firstDelayMs : undefined);
  const onRetry = (item: Item, error: unknown, attempt: number) => {
    const { run } = stage.entryOf(item);
    const call = run?.last;
    const isRight = call?.error === error && call?.attempt === attempt && !run?.isSpent;
    if (!isRight || call.isTrial || call.announced.includes(item)) {
      stage.broke('onRetry', item, `is announced wrongly, after attempt ${attempt}`);
    }
    call?.announced.push(item);
    world.inside('onRetry');
  };
  return {
    retry: {
      ...plain,
      when: refusesOddErrors && when,
      delay: firstDelayMs === undefined ? undefined : delay,
    },
    onRetry: hasOnRetry && onRetry,
  };
}
