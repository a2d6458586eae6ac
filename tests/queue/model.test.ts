import fc from 'fast-check';
import { BehaviorSubject, Subject } from 'rxjs';
import { WorkQueue } from 'rx-drain';
import { taking, useFakeClock } from '../../marble-tests/helpers';

const { tick } = useFakeClock();
const MAX_WAITING = 3;

/**
 * The queue as plain arrays. It says what is accepted, in what order, and how every wait ends.
 * Which of several free consumers gets an item is the queue's choice, so the model follows the
 * starts that it is told of, and checks each.
 */
class Model {
  state = 'open';
  paused = false;
  queued = [];
  waiters = [];
  permits = 0;
  accepted = [];
  refused = 0;
  answers = new Map();

  dropped = [];
  /** The place of each item in the order of service. One that replaces another inherits its place. */
  places = new Map();

  /** @param keyOf - The queue's `latestBy`. Without one, each item is its own key. */
  constructor(
    readonly capacity,
    readonly keyOf = (id) => id,
  ) {}

  rivalOf(id) {
    return this.queued.find((other) => this.keyOf(other) === this.keyOf(id));
  }

  /** Whether an item replaces one at once, which it may not do past a waiting put of its key. */
  cutsIn(id) {
    const isAhead = (waiter) => waiter.isPut && this.keyOf(waiter.id) === this.keyOf(id);
    return this.rivalOf(id) !== undefined && !this.waiters.some(isAhead);
  }

  get hasRoom() {
    return this.queued.length + this.permits < this.capacity;
  }

  accept(id) {
    const rival = this.rivalOf(id);
    this.places.set(id, this.places.get(rival) ?? this.accepted.length);
    this.accepted.push(id);
    if (rival === undefined) return void this.queued.push(id);
    this.queued[this.queued.indexOf(rival)] = id;
    this.dropped.push(rival);
    this.finish(rival, 'ITEM_DROPPED');
  }

  /** An accepted item has met its fate. Only its `submit` is still waiting to hear of it. */
  finish(id, answer) {
    if (this.answers.get(id) === 'pending') this.answers.set(id, answer);
  }

  cancel(id) {
    this.queued = this.queued.filter((other) => other !== id);
    this.dropped.push(id);
    this.finish(id, 'cancelled');
    this.admit();
  }

  offer(id) {
    const fits = this.hasRoom || this.cutsIn(id);
    if (this.state === 'open' && fits) return (this.accept(id), 'accepted');
    this.refused++;
    return this.state === 'open' ? 'full' : 'closed';
  }

  wait(waiter) {
    this.answers.set(waiter.id, 'pending');
    if (this.state !== 'open') this.reject(waiter, 'QUEUE_CLOSED');
    else if (waiter.isPut && this.cutsIn(waiter.id)) this.serve(waiter);
    else if (!this.hasRoom && this.waiters.length >= MAX_WAITING) this.reject(waiter, 'QUEUE_FULL');
    else this.waiters.push(waiter);
    this.admit();
  }

  admit() {
    while (this.hasRoom && this.waiters.length > 0) {
      do this.serve(this.waiters.shift());
      while (this.waiters[0]?.isPut && this.rivalOf(this.waiters[0].id) !== undefined);
    }
  }

  serve({ id, isPut, isSubmit }) {
    if (isPut) this.accept(id);
    else this.permits++;
    if (!isSubmit) this.answers.set(id, 'resolved');
  }

  reject(waiter, answer) {
    this.waiters = this.waiters.filter((other) => other !== waiter);
    this.answers.set(waiter.id, answer);
    if (waiter.isPut) this.refused++;
  }

  start(id) {
    expect([this.paused, this.queued.shift()]).toEqual([false, id]);
    this.admit();
  }

  close(state) {
    if (this.state !== 'aborted') this.state = state;
    this.paused = false;
    for (const waiter of this.waiters) this.reject(waiter, 'QUEUE_CLOSED');
    if (state === 'aborted') this.queued = [];
  }
}

function world(capacity, keys) {
  const latestBy = keys ? (id) => id % keys : undefined;
  const model = new Model(capacity, latestBy);
  const fates = [];
  const meet = (id, answer) => (fates.push(id), model.finish(id, answer));
  const onAbandon = (items) => items.forEach(({ item }) => meet(item, 'DRAIN_ABORTED'));
  const replaced = [];
  const onDrop = (id) => replaced.push(id);
  const queue = new WorkQueue({ capacity, maxWaiting: MAX_WAITING, latestBy, onAbandon, onDrop });
  const submits = [];
  const cancelled = new Set();
  const answers = new Map();
  const [permits, claims, takers, consumers] = [[], [], new Set(), []];
  /** Starts in the order that they were heard of; a claim is heard of a microtask late. */
  const starts = [];
  let nextId = 0;

  const pick = (list, n) => list.splice(n % (list.length || 1), 1)[0];
  const any = (n) => consumers[n % consumers.length];
  const wantsMore = ({ running, concurrency$, paused$, isRetiring }) =>
    running.size < concurrency$.value && !paused$.value && !isRetiring;
  const wait = (isPut, send, isSubmit = false) => {
    const waiter = { id: nextId++, isPut, isSubmit, controller: new AbortController() };
    if (isSubmit) submits.push(waiter);
    model.wait(waiter);
    answers.set(waiter.id, 'pending');
    send(waiter.id, { signal: waiter.controller.signal }).then(
      (permit) => (answers.set(waiter.id, 'resolved'), isPut || permits.push(permit)),
      (error) => answers.set(waiter.id, error.code ?? error),
    );
  };

  const actions = {
    offer: () => expect(queue.offer(nextId)).toBe(model.offer(nextId++)),
    put: () => wait(true, (id, options) => queue.put(id, options)),
    reserve: () => wait(false, (_, options) => queue.reserve(options)),
    submit: () => wait(true, (id, options) => queue.submit(id, options), true),
    withdraw(n) {
      const isOpen = ({ id }) => model.places.has(id) && model.answers.get(id) === 'pending';
      const waiter = pick(submits.filter(isOpen), n);
      if (!waiter) return;
      model.cancel(waiter.id);
      cancelled.add(waiter.id);
      for (const { running } of consumers) running.delete(waiter.id);
      waiter.controller.abort('cancelled');
    },
    cancel(n) {
      const waiter = model.waiters[n % model.waiters.length];
      if (!waiter) return [...takers][0]?.abort();
      model.reject(waiter, 'cancelled');
      waiter.controller.abort('cancelled');
    },
    usePermit(n) {
      const permit = pick(permits, n);
      if (!permit) return;
      model.permits--;
      if (n % 2 === 0 && model.state !== 'aborted') {
        model.accept(nextId);
        model.admit();
        return permit.put(nextId++);
      }
      model.admit();
      permit.release();
    },
    take() {
      const controller = new AbortController();
      takers.add(controller);
      const taken = (claim) => (starts.push(claim.value), claims.push(claim));
      queue
        .take({ signal: controller.signal })
        .then(taken, () => {})
        .then(() => takers.delete(controller));
    },
    settle(n) {
      const claim = pick(claims, n);
      // A failed item that has no submitter comes back through onAbandon.
      const isTold = n % 2 || submits.some(({ id }) => id === claim?.value);
      if (claim && !claim.signal.aborted && isTold) meet(claim.value, n % 2 ? 'resolved' : 'boom');
      claim?.[n % 2 ? 'done' : 'fail']('boom');
    },
    consume(n) {
      const consumer = {
        concurrency$: new BehaviorSubject(1 + (n % 3)),
        paused$: new BehaviorSubject(false),
        until: new Subject(),
        running: new Set(),
        results: [],
        ordered: n % 2 === 0,
      };
      const { concurrency$, paused$, until, ordered, running } = consumer;
      const handler = (id) => {
        starts.push(id);
        expect(wantsMore(consumer)).toBe(true);
        running.add(id);
        return taking(1 + ((id * 7) % 5))(id);
      };
      const options = { concurrency$, paused$, until, ordered };
      consumer.subscription = queue.consume(handler, options).subscribe({
        next: (id) => (running.delete(id), consumer.results.push(id), meet(id, 'resolved')),
        error: (error) => expect([error.code, model.state]).toEqual(['DRAIN_ABORTED', 'aborted']),
      });
      consumers.push(consumer);
    },
    unsubscribe: (n) => pick(consumers, n)?.subscription.unsubscribe(),
    resize: (n) => any(n)?.concurrency$.next(1 + (n % 4)),
    hold: (n) => any(n)?.paused$.next(!any(n).paused$.value),
    retire(n) {
      if (any(n)) any(n).isRetiring = true;
      any(n)?.until.next(0);
    },
    pause: () => ((model.paused = model.state === 'open'), queue.pause()),
    resume: () => ((model.paused = false), queue.resume()),
    close: () => (model.close('closed'), queue.close()),
    abort: () => (model.close('aborted'), queue.abort()),
    time: (n) => tick(n),
  };

  function verify() {
    // Order is kept: what has started since the last step is the front of the line.
    for (const id of starts.splice(0).sort((a, b) => order(a) - order(b))) model.start(id);
    const stats = queue.stats();
    const live = consumers.filter(({ subscription }) => !subscription.closed);
    const running =
      live.reduce((sum, consumer) => sum + consumer.running.size, 0) +
      claims.filter(({ signal }) => !signal.aborted).length;

    // The ledger balances, and agrees with the model and with what the user has seen.
    const ended = stats.completed + stats.failed + stats.dropped + stats.abandoned;
    expect(ended + stats.queued + stats.running).toBe(stats.accepted);
    expect(stats).toMatchObject({
      accepted: model.accepted.length,
      queued: model.queued.length,
      waiting: model.waiters.length,
      refused: model.refused,
      dropped: model.dropped.length,
      running,
    });
    expect(stats.queued + model.permits).toBeLessThanOrEqual(capacity);
    expect([...answers]).toEqual([...model.answers]);

    // Nothing is lost or doubled.
    expect(replaced).toEqual(model.dropped.filter((id) => !cancelled.has(id)));
    expect(new Set([...fates, ...model.dropped]).size).toBe(ended);
    expect(fates.length + model.dropped.length + running + stats.queued).toBe(stats.accepted);
    for (const { ordered, results } of consumers) {
      if (ordered) expect(results).toEqual(results.toSorted((a, b) => order(a) - order(b)));
    }

    // Nobody is left asleep.
    const idle = takers.size + live.filter(wantsMore).length;
    const isSpent =
      model.state === 'aborted' || (model.state === 'closed' && stats.queued + model.permits === 0);
    if (stats.queued > 0 && !model.paused) expect(idle).toBe(0);
    const resting = live.filter((each) => each.running.size === 0);
    if (isSpent) expect(takers.size + resting.length).toBe(0);
    expect(resting.filter((each) => each.isRetiring)).toEqual([]);
  }

  /** The place in which an item was, or is about to be, accepted. */
  const order = (id) =>
    model.places.get(id) ??
    model.accepted.length + model.waiters.findIndex((waiter) => waiter.id === id);

  return { actions, verify };
}

const weights = {
  offer: 8,
  put: 12,
  submit: 12,
  withdraw: 6,
  reserve: 4,
  cancel: 3,
  usePermit: 5,
  take: 4,
  settle: 4,
  consume: 5,
  resize: 3,
  hold: 3,
  retire: 1,
  unsubscribe: 3,
  pause: 2,
  resume: 3,
  time: 10,
  close: 1,
  abort: 0.5,
};
const action = fc.constantFrom(
  ...Object.entries(weights).flatMap(([name, weight]) => Array(weight * 2).fill(name)),
);

test.each([0, 4])('the queue follows its model, with %i keys for latestBy', async (keys) => {
  const steps = fc.array(fc.tuple(action, fc.nat(6)), { maxLength: 60, size: 'max' });
  const property = fc.asyncProperty(
    fc.integer({ min: 1, max: 3 }),
    steps,
    async (capacity, sequence) => {
      const { actions, verify } = world(capacity, keys);
      for (const [name, n] of [...sequence, ['abort']]) {
        await actions[name](n);
        for (let i = 0; i < 4; i++) await Promise.resolve();
        verify();
      }
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 100 });
});
