/* Puts stages in a row, with a tap for the books on each side of each, and subscribes to them. */
import { Observable, Subscription, concatMap, ignoreElements, mergeMap, pipe, tap } from 'rxjs';
import type { Job } from 'rx-drain';
import { broadcastTo } from './broadcast.js';
import { Deadline } from './clock.js';
import { handlerFor, loopOver, policiesFor, settleClaim, workByHand } from './handlers.js';
import type { Owner, StagePlan, StreamPlan } from './scenario.js';
import { laneOf, type Lanes, type StageBook } from './stage-book.js';
import { enrol, type Supervisor } from './supervisor.js';
import { WorkerBook } from './worker-book.js';
import { isExpected, type Item, type World } from './world.js';

interface Around {
  followsStage?: boolean;
  feedsQueue?: boolean;
}

export const into = (book: StageBook, lanes: Lanes) =>
  tap((item: Item) => book.sent(item, laneOf(lanes, item)));

/** Tells the books for how long a source that they pace is subscribed. */
export const pacedBy = (books: StageBook[]) =>
  tap<Item>({
    subscribe: () => books.forEach(({ bound }) => bound.pace(1)),
    finalize: () => books.forEach(({ bound }) => bound.pace(-1)),
  });

export const outOf = (worker: WorkerBook) => (results$: Observable<Item>) =>
  new Observable<Item>((subscriber) => {
    // A `finalize` would run after the consumer's teardown, in which others may take over its keys.
    subscriber.add(() => worker.ended());
    worker.isSubscribed = true;
    results$.subscribe(subscriber);
  }).pipe(
    tap({
      next: (item) => worker.delivered(item),
      complete() {
        worker.completed();
        worker.ended();
      },
      error: () => worker.ended(),
    }),
  );

/** The subscriptions of a play. */
export class Streams {
  private readonly open: Subscription[] = [];

  constructor(
    private readonly world: World,
    readonly owners: Record<Owner, Supervisor>,
  ) {
    world.actions['unsubscribe first'] = () => this.unsubscribe(0);
    world.actions['unsubscribe last'] = () => this.unsubscribe(-1);
  }

  get haveEnded() {
    return this.open.length === 0;
  }

  /** @returns What adds the plan's stages to a source, and the books that the source fills. */
  stages(name: string, plan: StreamPlan, lane: Lanes, around: Around) {
    const { world } = this;
    const owner = plan.owner && this.owners[plan.owner];
    const steps = plan.stages.map((step, place) => {
      const followsStage = place > 0 || around.followsStage;
      const ownLane = place === 0 ? lane : { isPaced: true };
      const branches = [step, ...(step.siblings ?? [])].map((stage, branch) => {
        const label = `${name} stage ${place + 1}${step.siblings ? 'abc'[branch] : ''}`;
        // A loop subscribes by itself, so `spawn` cannot reach it.
        const findsOwner = stage.operator === 'for await' ? undefined : plan.findsOwner;
        const { book, options } = enrol(world, label, stage, owner, findsOwner);
        const worker = new WorkerBook(book, label, stage, {
          feedsStage: around.feedsQueue || place < plan.stages.length - 1,
          followsStage,
          isByHand: stage.operator === 'buffer, by hand' || stage.operator === 'for await',
          isTaker: stage.operator === 'for await',
          emitsJobs: stage.operator.startsWith('buffer'),
        });
        const operator = pipe(
          into(book, ownLane),
          operatorFor(worker, stage, options),
          outOf(worker),
        );
        return { worker, operator };
      });
      const books = branches.map(({ worker }) => worker.stage);
      for (const { bound } of books) bound.isBranch = step.siblings !== undefined;
      const entrance = pacedBy(followsStage ? books : []);
      const operator = step.siblings
        ? broadcastTo(world, branches, ownLane)
        : branches[0]!.operator;
      return { books, add: pipe(entrance, operator) };
    });
    return {
      first: steps[0]?.books,
      addTo: (source$: Observable<Item>) => steps.reduce((from$, { add }) => add(from$), source$),
    };
  }

  subscribe(name: string, plan: StreamPlan, stream$: Observable<unknown>) {
    const { world } = this;
    const { shutdown } = this.owners[plan.owner ?? 'root'];
    const subscription = new Subscription();
    const deadline = new Deadline(world.clock);
    const { drainTimeoutMs } = plan;
    if (drainTimeoutMs !== undefined) {
      const notifier$ = shutdown.requested$.pipe(
        tap(() => {
          world.expectStop(drainTimeoutMs);
          deadline.within(drainTimeoutMs);
        }),
      );
      stream$ = stream$.pipe(world.library.drainTimeout(notifier$, drainTimeoutMs));
      world.auditors.push({
        atRest() {
          if (subscription.closed || deadline.lateMs < 0) return;
          world.broke('deadline', `${name} outlives its drainTimeout`);
        },
      });
    }
    const end = (how: string) => {
      world.note(name, how);
      this.forget(subscription);
      world.inside('stream end');
    };
    const observed$ = stream$.pipe(
      tap({
        next: () => world.inside('subscriber'),
        complete: () => end('completes'),
        error(error) {
          if (!isExpected(error)) world.unexpected(error);
          end(`fails with ${error}`);
        },
      }),
    );
    // The subscriber is kept before the stream starts, so that even its first item can stop it.
    const held$ = new Observable((subscriber) => {
      this.open.push(subscription);
      subscription.add(() => subscriber.complete());
      subscriber.add(() => {
        this.forget(subscription);
        subscription.unsubscribe();
      });
      return observed$.subscribe(subscriber);
    });
    const isSpawned = plan.spawned && shutdown.state === 'running';
    if (isSpawned) void shutdown.spawn(name, () => held$, { critical: false });
    else held$.subscribe({ error() {} });
  }

  private forget(subscription: Subscription) {
    const place = this.open.indexOf(subscription);
    if (place >= 0) this.open.splice(place, 1);
  }

  private unsubscribe(place: number) {
    const subscription = this.open.at(place);
    if (!subscription) return;
    this.world.expectStop();
    this.forget(subscription);
    subscription.unsubscribe();
  }
}

function operatorFor(worker: WorkerBook, plan: StagePlan, buffer: { capacity: number }) {
  const { library } = worker.world;
  const { concurrency = 1, size = 1, ...policies } = policiesFor(worker);
  const options = { ...buffer, ...policies };
  const handler = handlerFor(worker);
  const jobs = () => library.boundedBuffer<Item>({ ...options, concurrency });
  const flatten = concurrency === 1 && !policies.concurrency$ ? concatMap : mergeMap;
  const byHand = (job: Job<Item>) =>
    workByHand(worker, job.value, undefined, (call, error) => settleClaim(job, call, error));

  return (source$: Observable<Item>): Observable<Item> => {
    switch (plan.operator) {
      case 'concatMap':
        return source$.pipe(library.boundedConcatMap<Item, Item>(handler, options));
      case 'mergeMap':
        return source$.pipe(
          library.boundedMergeMap<Item, Item>(handler, { ...options, concurrency }),
        );
      case 'batchMap':
        return source$.pipe(
          library.boundedBatchMap<Item, Item>(handler, { ...options, concurrency, size }),
        );
      case 'buffer, run':
        return source$.pipe(
          jobs(),
          flatten((job: Job<Item>) => job.run(handler)),
        );
      case 'buffer, by hand':
        return source$.pipe(jobs(), tap(byHand), ignoreElements());
      case 'for await':
        return looping(worker, library.toAsyncIterable(source$, buffer));
    }
  };
}

/** A `for await` loop as a stream, so that it can stand wherever a stage can. */
function looping(worker: WorkerBook, items: AsyncIterable<Item>) {
  return new Observable<never>((subscriber) => {
    const iterator = items[Symbol.asyncIterator]();
    const left = new AbortController();
    loopOver(worker, { [Symbol.asyncIterator]: () => iterator }, left.signal).then(
      () =>
        worker.runs.at(-1)?.last.outcome === 'stopped'
          ? subscriber.error(worker.world.error())
          : subscriber.complete(),
      (error) => subscriber.error(error),
    );
    return () => {
      left.abort(null);
      worker.runs.at(-1)?.last.letGo();
      void iterator.return?.();
    };
  });
}
