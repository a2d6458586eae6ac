/* Every kind of handler, and the policies around one. Each tells the books what it sees. */
import { NEVER, Observable, concatWith, defer, identity, map, tap } from 'rxjs';
import type { Claim, HandlerContext } from 'rx-drain';
import { retryFor } from './retries.js';
import type { Call, Run } from './run.js';
import type { Work } from './scenario.js';
import type { WorkerBook } from './worker-book.js';
import type { Item, World } from './world.js';

/** Failed trials spend no attempts, so they would go on for ever. */
const OUTAGE_CALLS = 10;

/** One call of a handler, as each kind needs it. */
interface Task {
  world: World;
  work: Work;
  run: Run;
  call: Call;
  /** Set if the work heeds it. */
  signal?: AbortSignal;
  result(): Item;
  /** Ends the call as planned. Throws if that is with an error. */
  finish(): void;
}

const KINDS: Record<Work['kind'], (task: Task) => unknown> = {
  nothing: (task) => task.finish(),

  array(task) {
    if (task.work.end === 'error') task.finish();
    const results = Array.from({ length: task.work.results }, task.result);
    task.finish();
    return results;
  },

  promise: (task) =>
    later(task, task.work.end === 'never', () => {
      task.finish();
      return task.result();
    }),

  observable: ({ world, work, call, result, finish }) =>
    new Observable((subscriber) => {
      let left = work.results;
      const step = () => {
        if (subscriber.closed || (left === 0 && work.end === 'never')) return;
        if (left-- > 0) {
          subscriber.next(result());
          return wait();
        }
        try {
          finish();
        } catch (error) {
          return subscriber.error(error);
        }
        subscriber.complete();
      };
      const wait = (): void => (work.ms === undefined ? step() : world.clock.after(work.ms, step));
      call.outcome = undefined;
      call.awaitsTeardown = !!work.holdsUntilTeardown;
      subscriber.add(() => {
        call.awaitsTeardown = false;
        call.end('stopped');
        world.inside('teardown');
      });
      wait();
    }),

  // Only an iterator is flattened, and `next` marks it as one.
  iterable: (task) => ({
    next: () => task.world.broke('unhandled error', 'An iterator is read before it is opened'),
    [Symbol.iterator]() {
      const { step, close } = cursor(task);
      return { next: step, return: close };
    },
  }),

  'async iterable': (task) => ({
    [Symbol.asyncIterator]() {
      const { step, close, isAtEnd } = cursor(task);
      return {
        next: () => later(task, isAtEnd() && task.work.end === 'never', step),
        return: async () => close(),
      };
    },
  }),

  pull: (task) => paced(task, task.world.library.pull(steps(task, task.work.ms))),

  stage(task) {
    const { world, work } = task;
    const { pull, boundedMergeMap } = world.library;
    const handler = () => (work.ms === undefined ? [0] : world.clock.sleep(work.ms));
    const nested = boundedMergeMap<void, unknown>(handler, { capacity: 1, concurrency: 2 });
    return paced(task, pull(steps(task)).pipe(nested));
  },
};

/** One step for each result. With `ms`, it is an async generator. */
function steps({ world, work }: Task, ms?: number) {
  const all = Array.from<void>({ length: work.results });
  if (ms === undefined) return all;
  return async function* () {
    for (const step of all) yield world.clock.sleep(ms).then(() => step);
  };
}

/** Makes a result of each value of a source that the handler's own slot must pace. */
function paced({ world, work, run, call, result, finish }: Task, source$: Observable<unknown>) {
  return defer(() => {
    call.outcome = undefined;
    call.isIterated = true;
    return source$.pipe(
      map(() => {
        if (run.owed.length > 0) run.worker.broke('demand', run, 'reads on while a result waits');
        return result();
      }),
      work.end === 'never' ? concatWith(NEVER) : identity,
      tap({
        complete: finish,
        finalize() {
          call.end('stopped');
          world.inside('teardown');
        },
      }),
    );
  });
}

function cursor({ world, work, call, result, finish }: Task) {
  let left = work.results;
  call.outcome = undefined;
  call.isIterated = true;
  return {
    isAtEnd: () => left === 0,
    step() {
      world.clock.burn(work.cpuMs ?? 0);
      if (left-- > 0) return { done: false, value: result() };
      finish();
      return { done: true, value: undefined };
    },
    close() {
      call.end('stopped');
      world.inside('teardown');
      return { done: true, value: undefined };
    },
  };
}

/** A promise of the step's outcome, during which the call is pending. */
function later({ world, work, call, signal }: Task, never: boolean, step: () => unknown) {
  call.isPending = true;
  return new Promise((resolve, reject) => {
    let isSettled = false;
    const settle = (outcome: () => unknown) => {
      if (isSettled) return;
      isSettled = true;
      call.settle();
      try {
        resolve(outcome());
      } catch (error) {
        reject(error);
      }
    };
    const giveUp = () =>
      settle(() => {
        call.end('stopped');
        throw signal!.reason;
      });
    if (signal?.aborted) return giveUp();
    signal?.addEventListener('abort', giveUp);
    if (never) return;
    if (work.ms === undefined) settle(step);
    else world.clock.after(work.ms, () => settle(step));
  });
}

function nextWork({ plan, runs }: WorkerBook): Work {
  const calls = runs.reduce((sum, run) => sum + run.attempts.length, -1);
  const isOutageOver = plan.breaker && calls >= OUTAGE_CALLS;
  return (!isOutageOver && plan.work[calls % plan.work.length]) || { kind: 'nothing', results: 0 };
}

export function handlerFor(worker: WorkerBook) {
  const { world, plan } = worker;
  return (input: Item | Item[], context: HandlerContext) => {
    const run = worker.started([input].flat(), context);
    const call = run.last;
    const work = nextWork(worker);
    // The library makes a signal only for a handler that reads it, so most must not.
    if (work.heedsSignal || plan.timeoutMs) watchSignal(run, context.signal);
    world.inside('handler');
    world.clock.burn(work.cpuMs ?? 0);
    call.settle();
    // The library may never open a lazy result, and then has nothing to close.
    if (!['nothing', 'array', 'promise'].includes(work.kind)) call.outcome = 'stopped';
    const tellBreaker = () =>
      worker.breaker?.ended(run, call, call.outcome === 'succeeded' ? 'succeeded' : 'failed');
    const returned = KINDS[work.kind]({
      world,
      work,
      run,
      call,
      signal: work.heedsSignal && context.signal,
      result: () => run.produce(world.item(), call),
      finish() {
        const error = work.end === 'error' ? world.error() : undefined;
        call.end(error ? 'failed' : 'succeeded', error);
        if (work.kind !== 'promise') tellBreaker();
        if (!error) return;
        expectFailure(run);
        throw error;
      },
    });
    if (worker.breaker && returned instanceof Promise) returned.then(tellBreaker, tellBreaker);
    return returned as Item[];
  };
}

function expectFailure({ isSpent, worker }: Run) {
  if (isSpent && !worker.plan.deadLetter) worker.world.expectStop();
}

function watchSignal(run: Run, signal: AbortSignal) {
  const { worker, last: call } = run;
  const { world, plan } = worker;
  signal.addEventListener('abort', () => {
    // A timeout that fails the stream is also the reason for which the other calls are aborted.
    const isOthers = worker.runs.some(({ last }) => last.error === signal.reason);
    if (signal.reason instanceof world.library.HandlerTimeoutError && !isOthers) {
      const isEarly = world.clock.now < call.startedAt + (plan.timeoutMs ?? Infinity);
      if (isEarly || call.endedInTurn < world.clock.turn) {
        worker.broke('timeout', run, 'timed out, though it was in time');
      }
      call.timeOut(signal.reason);
      expectFailure(run);
    } else if (world.isCalm && !run.mayBeCancelled) {
      worker.broke('needless stop', run, 'had its signal aborted');
    }
    world.inside('signal');
    // The breaker hears of a timeout after the signal, whose listener may cancel the item.
    if (call.timedOut) worker.breaker?.ended(run, call, 'failed');
  });
}

/**
 * Works on an item that no handler is called for.
 *
 * @param settle - Gets the error, if the work fails.
 */
export function workByHand(
  worker: WorkerBook,
  item: Item,
  askedAt: number | undefined,
  settle: (call: Call, error?: Error) => void,
) {
  const { world } = worker;
  const call = worker.started([item], undefined, askedAt).last;
  const work = nextWork(worker);
  const finish = () => {
    call.settle();
    settle(call, work.end === 'error' ? world.error() : undefined);
  };
  world.inside('handler');
  world.clock.burn(work.cpuMs ?? 0);
  if (work.end === 'never') return;
  if (work.ms === undefined) finish();
  else world.clock.after(work.ms, finish);
}

/**
 * The body of a `for await` loop. Work that fails leaves the loop.
 *
 * @param left - Aborts when the program has ended the iterator from outside the loop.
 */
export async function loopOver(worker: WorkerBook, items: AsyncIterable<Item>, left?: AbortSignal) {
  const { world } = worker;
  let askedAt = world.moment();
  for await (const item of items) {
    if (left?.aborted) return worker.started([item], undefined, askedAt).last.letGo();
    const leaves = await new Promise((resolve) =>
      workByHand(worker, item, askedAt, (call, error) => {
        call.end(error ? 'stopped' : 'succeeded');
        resolve(error);
      }),
    );
    if (leaves) return world.expectStop();
    askedAt = world.moment();
  }
}

export function settleClaim(claim: Claim<Item>, call: Call, error?: Error) {
  call.end(error ? 'failed' : 'succeeded', error);
  if (error) claim.fail(error);
  else claim.done();
}

export function policiesFor(worker: WorkerBook) {
  const { concurrency, ordered, keyed, batch, breaker, timeoutMs, rate, deadLetter } = worker.plan;
  return {
    concurrency,
    ordered,
    key: keyed && ((item: Item) => item.key),
    ...batch,
    ...retryFor(worker),
    ...worker.controls.options,
    onCheckpoint: worker.checkpoints?.commit,
    breaker,
    timeoutMs,
    rate,
    deadLetter: deadLetter && deadLetterFor(worker, deadLetter),
  };
}

function deadLetterFor(worker: WorkerBook, { ms, fails }: { ms?: number; fails?: true }) {
  const { world } = worker;
  return (item: Item, error: unknown) => {
    const call = worker.lettered(item, error);
    const finish = () => {
      call.settle();
      call.end(fails ? 'failed' : 'succeeded');
      if (!fails) return;
      world.expectStop();
      throw world.error();
    };
    world.inside('deadLetter');
    return ms === undefined ? finish() : world.clock.sleep(ms).then(finish);
  };
}
