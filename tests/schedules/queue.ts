/* A `WorkQueue`, its consumers, and what a program can do to it. */
import { acknowledge, type WorkQueue } from 'rx-drain';
import { identity } from 'rxjs';
import { bytesOf } from './bound.js';
import { checkCounts, checkEquation } from './counts.js';
import { handlerFor, loopOver, policiesFor, settleClaim, workByHand } from './handlers.js';
import type { ConsumerPlan, QueuePlan } from './scenario.js';
import { Senders } from './senders.js';
import type { StageBook } from './stage-book.js';
import { outOf, type Streams } from './streams.js';
import { enrol } from './supervisor.js';
import { WorkerBook } from './worker-book.js';
import { isExpected, type Auditor, type Item, type World } from './world.js';

export class Queue implements Auditor {
  readonly book: StageBook;
  readonly queue: WorkQueue<Item, Item>;
  private readonly senders: Senders;
  private readonly returned = new Set<Item>();
  private mayPause = true;
  private isAborted = false;
  private waitingTakers = 0;

  constructor(
    private readonly world: World,
    private readonly plan: QueuePlan,
    private readonly streams: Streams,
  ) {
    const owner = plan.owner && streams.owners[plan.owner];
    const { book, options } = enrol(world, 'queue', plan, owner, plan.findsOwner);
    const queue = new world.library.WorkQueue<Item, Item>({
      ...options,
      maxWaiting: plan.maxWaiting,
      priority: plan.prioritized && ((item) => item.priority),
    });
    this.book = book;
    this.queue = queue;
    this.senders = new Senders(book, queue);
    world.auditors.push(this);
    owner?.shutdown.requested$.subscribe(() => this.liftPause());
    Object.assign(world.actions, {
      offer: () => this.senders.offer(queue),
      put: () => void this.senders.put(queue),
      close: () => this.close(false),
      'close after producers': () => this.close(true),
      abort: () => this.abort(),
      pause: () => {
        book.isPaused = this.mayPause;
        queue.pause();
      },
      resume: () => {
        book.isPaused = false;
        queue.resume();
      },
    });
  }

  /** A queue outlives its streams, unless a shutdown ends it. */
  get mayBeAlive() {
    return !this.plan.owner && !this.isAborted;
  }

  start() {
    const { world, plan } = this;
    if (plan.watched) {
      this.queue.stats$.subscribe((stats) => {
        checkEquation(world, stats, 'stats$');
        world.inside('stats$');
      });
    }
    plan.consumers.forEach((consumer, place) => {
      const join = () => this.join(`consumer ${place + 1}`, consumer);
      if (consumer.joinsAt === undefined) join();
      else world.clock.after(consumer.joinsAt, join);
    });
    for (const sender of plan.senders) this.senders.run(sender).catch(world.unexpected);
  }

  look() {
    checkEquation(this.world, this.queue.stats(), 'stats()');
  }

  atRest() {
    const { world, book, senders } = this;
    const stats = this.queue.stats();
    checkEquation(world, stats, 'stats()');
    if (stats.waiting > 0 && book.hasRoom) world.broke('stall', 'A sender waits beside room');
    if (stats.waiting > (this.plan.maxWaiting ?? Infinity)) {
      world.broke('capacity', `${stats.waiting} senders wait`);
    }
    // After a stop, the books hear of queued items only when they are handed back.
    // Nor do they know whether a `submit` waits for room or for a worker.
    const { queued, mayBeQueued } = book;
    const submitters = stats.waiting - senders.waiting;
    const unsure = mayBeQueued.length - queued.length;
    const agrees =
      stats.queued + submitters === mayBeQueued.length &&
      stats.bytes >= this.bytesOf(queued) &&
      stats.bytes <= this.bytesOf(book.bound.mayTakePlaces);
    if (submitters < 0 || submitters > unsure || (world.isCalm && !agrees)) {
      const own = `${queued.length} queued and ${senders.waiting} waiting`;
      world.broke('counts', `stats(): ${JSON.stringify(stats)}; the books: ${own}`);
    }
  }

  atEnd() {
    const { world, book, senders } = this;
    checkCounts(world, this.queue.stats(), [book], 'stats()');
    if (senders.waiting + this.waitingTakers > 0) world.broke('leak', 'A wait never ended');
  }

  private bytesOf(entries: StageBook['queued']) {
    return this.plan.maxBytes ? bytesOf(entries) : 0;
  }

  private abort() {
    const { world, book, returned } = this;
    const isFirstStop = world.isCalm;
    world.expectStop();
    this.isAborted = true;
    this.closed(false);
    const { queued } = book;
    for (const { item } of this.queue.abort()) {
      const isKnown = book.entryOf(item).handedBack || this.plan.handBack === 'in the report';
      if (!isKnown) book.broke('exactly once', item, 'came from abort(), and not to onAbandon');
      if (returned.has(item)) book.broke('exactly once', item, 'came twice from abort()');
      returned.add(item);
    }
    const missed =
      isFirstStop && queued.find(({ item, handedBack }) => handedBack && !returned.has(item));
    if (missed) book.broke('exactly once', missed.item, 'did not come from abort()');
  }

  private close(afterProducers: boolean) {
    // That cuts off a feed, and so the stages before it.
    this.world.expectStop();
    this.liftPause();
    this.closed(afterProducers);
    this.queue.close({ afterProducers });
  }

  private closed(afterProducers: boolean) {
    const { book, world } = this;
    if (!afterProducers) book.closedAt = Math.min(book.closedAt, world.moment());
    this.senders.closed(afterProducers);
  }

  private liftPause() {
    this.mayPause = this.book.isPaused = false;
  }

  private join(name: string, plan: ConsumerPlan) {
    const { world, queue, streams } = this;
    const isByHand = plan.method !== 'consume';
    const feedsStage = plan.stages.length > 0;
    const worker = new WorkerBook(this.book, name, plan, {
      isByHand,
      isTaker: isByHand,
      isOfQueue: true,
      feedsStage,
    });
    if (isByHand) {
      const loop =
        plan.method === 'take' ? this.take(worker, plan.givesUpMs) : loopOver(worker, queue);
      return void loop
        .catch((error) => isExpected(error) || world.unexpected(error))
        .finally(() => worker.ended());
    }
    this.followChild(worker, plan);
    const { size, ...policies } = policiesFor(worker);
    const results$ = size
      ? queue.consumeBatches<Item>(handlerFor(worker), { ...policies, size })
      : queue.consume<Item>(handlerFor(worker), policies);
    const stages = streams.stages(name, plan, { isPaced: true }, { followsStage: true });
    // These books do not follow a submitted item into later stages: tests/acknowledge does.
    const submits = this.plan.senders.some(({ method }) => method.startsWith('submit'));
    const settled$ = results$.pipe(outOf(worker), submits ? acknowledge() : identity);
    streams.subscribe(name, plan, stages.addTo(settled$));
  }

  /** A child that stops alone retires its own consumer, and leaves the queue to the others. */
  private followChild({ controls }: WorkerBook, { owner, stages, spawned }: ConsumerPlan) {
    const { root, child } = this.streams.owners;
    const isTied = stages.length > 0 || (spawned && child.shutdown.state === 'running');
    if (owner !== 'child' || !isTied || this.plan.owner === 'child') return;
    child.shutdown.phase$('consumers').subscribe(() => {
      if (root.shutdown.state === 'running') controls.isRetired = true;
    });
  }

  private async take(worker: WorkerBook, givesUpMs?: number) {
    const signal = givesUpMs === undefined ? undefined : this.world.signalIn(givesUpMs);
    for (;;) {
      const askedAt = this.world.moment();
      this.waitingTakers++;
      const claim = await this.queue.take({ signal }).finally(() => this.waitingTakers--);
      await new Promise<void>((resolve) =>
        workByHand(worker, claim.value, askedAt, (call, error) => {
          settleClaim(claim, call, error);
          resolve();
        }),
      );
    }
  }
}
