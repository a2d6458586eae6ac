/* Puts stages in a row, with a tap for the books on each side of each, and subscribes to them. */
import { Observable, Subscription, concatMap, ignoreElements, mergeMap, tap } from 'rxjs';
import type { Job } from 'rx-drain';
import { handlerFor, policiesFor, settleClaim, workByHand } from './handlers.js';
import type { Owner, StagePlan, StreamPlan } from './scenario.js';
import type { Lane, StageBook } from './stage-book.js';
import { Deadline, enrol, type Supervisor } from './supervisor.js';
import { WorkerBook } from './worker-book.js';
import { PlannedError, type Item, type World } from './world.js';

export const into = (book: StageBook, lane: Lane) => tap((item: Item) => book.sent(item, lane));

export const outOf = (worker: WorkerBook) =>
  tap<Item>({
    next: (item) => worker.delivered(item),
    complete() {
      worker.completed();
      worker.ended();
    },
    error: () => worker.ended(),
    finalize: () => worker.ended(),
  });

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

  /** @returns What adds the plan's stages to a source, and their books. */
  stages(name: string, plan: StreamPlan, lane: Lane, feedsQueue = false) {
    const owner = plan.owner && this.owners[plan.owner];
    const stages = plan.stages.map((stage, place) => {
      const { book, options } = enrol(this.world, `${name} stage ${place + 1}`, stage, owner);
      const worker = new WorkerBook(book, book.name, stage, {
        feedsStage: feedsQueue || place < plan.stages.length - 1,
        isByHand: stage.operator === 'buffer, by hand',
        emitsJobs: stage.operator.startsWith('buffer'),
      });
      const entrance = into(book, place === 0 ? lane : { isPaced: true });
      const operator = operatorFor(worker, stage, options);
      return {
        book,
        add: (from$: Observable<Item>) => from$.pipe(entrance, operator, outOf(worker)),
      };
    });
    return {
      first: stages[0]?.book,
      addTo: (source$: Observable<Item>) => stages.reduce((from$, { add }) => add(from$), source$),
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
  const flatten = concurrency === 1 ? concatMap : mergeMap;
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
    }
  };
}

const CODES = /^(DRAIN_(TIMEOUT|ABORTED)|HANDLER_TIMEOUT|QUEUE_(FULL|CLOSED)|ITEM_TOO_LARGE)$/;

/** Whether it is the scenario's own error, or one with which the library stops or refuses. */
export function isExpected(error: unknown): boolean {
  if (error instanceof AggregateError) return error.errors.every(isExpected);
  return error instanceof PlannedError || CODES.test((error as { code?: string })?.code ?? '');
}
