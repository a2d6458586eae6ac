/* Pulled and pushed sources. Whatever `pull` reads must be emitted or given to `onUnsent`. */
import {
  EMPTY,
  Observable,
  concat,
  defer,
  identity,
  merge,
  of,
  retry,
  share,
  takeUntil,
  tap,
} from 'rxjs';
import type { Shutdown } from 'rx-drain';
import type { ChainPlan, SourcePlan } from './scenario.js';
import type { Supervisor } from './supervisor.js';
import type { Lanes, StageBook } from './stage-book.js';
import { pacedBy } from './streams.js';
import { names, type Item, type World } from './world.js';

const isPulled = ({ kind }: SourcePlan) => kind === 'iterable' || kind === 'async iterable';

export const lanesOf = (plan: SourcePlan): Lanes => ({
  isPaced: isPulled(plan),
  beside: plan.beside && { items: new Set() },
});

/** @param next - The stage that the source fills, or the branches of a broadcast. */
export function sourceFor(
  world: World,
  chain: ChainPlan,
  lanes: Lanes,
  owner: Supervisor,
  next: StageBook[],
) {
  const plan = chain.source;
  const shutdown = chain.findsOwner ? undefined : owner.shutdown;
  const read = (own: SourcePlan) => pulled(world, own, shutdown, next);
  let source$ = isPulled(plan) ? boundLate(world, plan, read) : pushed(world, plan);
  if (plan.beside) {
    const beside$ = pushed(world, plan.beside).pipe(tap((item) => lanes.beside!.items.add(item)));
    source$ = merge(source$, beside$);
  }
  // Stages would join a shutdown through its own Observable.
  const gate$ = chain.owner ? owner.shutdown.requested$ : owner.shutdown.requested$.pipe(share());
  return source$.pipe(plan.ungated ? identity : takeUntil(gate$));
}

function boundLate(world: World, plan: SourcePlan, read: (plan: SourcePlan) => Observable<Item>) {
  if (!plan.late) return read(plan);
  const { by, ms } = plan.late;
  const before = { kind: plan.kind, gapsMs: plan.gapsMs.slice(0, 2) };
  const wait$ = <T>(then$: Observable<T>) =>
    ms === undefined
      ? then$
      : new Observable<T>((subscriber) => world.clock.after(ms, () => then$.subscribe(subscriber)));
  if (by === 'concat') return concat(read(before), wait$(EMPTY), read(plan));
  const tries = [read({ ...before, end: 'error' }), read(plan)];
  return defer(() => tries.shift()!).pipe(retry({ count: 1, delay: () => wait$(of(0)) }));
}

function pushed(world: World, { kind, gapsMs, end }: SourcePlan) {
  return new Observable<Item>((subscriber) => {
    const send = (sent: number) => {
      if (subscriber.closed) return;
      if (sent === gapsMs.length) {
        if (end === 'error') subscriber.error(world.error());
        else if (!end) subscriber.complete();
        return;
      }
      const emit = () => {
        subscriber.next(world.item());
        send(sent + 1);
      };
      if (kind === 'subject' && (sent === 0 || gapsMs[sent]))
        world.clock.after(gapsMs[sent]!, emit);
      else emit();
    };
    subscriber.add(() => world.inside('teardown'));
    send(0);
  });
}

function pulled(world: World, plan: SourcePlan, shutdown: Shutdown | undefined, next: StageBook[]) {
  const { gapsMs, end } = plan;
  const held = new Set<Item>();
  let reads = 0;
  let isOpen = false;
  let isReading = false;

  const step = (): IteratorResult<Item> => {
    world.inside('source');
    isReading = false;
    if (reads++ >= gapsMs.length) {
      isOpen = false;
      if (end === 'error') throw world.error();
      return { done: true, value: undefined };
    }
    const value = world.item();
    world.note('source', 'gives', value);
    if (held.size > 0) world.broke('demand', `pull reads on while it holds ${names([...held])}`);
    held.add(value);
    return { done: false, value };
  };
  const stepLater = async () => {
    isReading = true;
    if (reads === gapsMs.length && end === 'never') await new Promise(() => {});
    if (gapsMs[reads]) await world.clock.sleep(gapsMs[reads]!);
    return step();
  };
  const close = (): IteratorResult<Item> => {
    isOpen = false;
    world.inside('teardown');
    return { done: true, value: undefined };
  };
  const open = <T>(iterator: T) => {
    isOpen = true;
    return iterator;
  };
  const release = (item: Item) => {
    if (!held.delete(item)) world.broke('exactly once', `pull gave out #${item.id} twice`);
  };
  const onUnsent = (item: Item) => {
    world.note('source', 'gets back', item);
    release(item);
  };

  const isRetired = ({ isQueue, workers }: StageBook) => !isQueue && workers[0]?.controls.isRetired;
  // An aborted branch holds its broadcast until it has failed, which a busy `for await` loop does late.
  const isAbortedLoop = ({ isQueue, workers, entries }: StageBook) =>
    !isQueue && workers[0]?.isTaker && entries.some(({ handedBack }) => handedBack);
  const isHeld = () =>
    next.some(isAbortedLoop) ||
    next.every(isRetired) ||
    next.some((book) => book.hasOverflowed && !book.isQueue);

  world.auditors.push({
    atRest() {
      if (isOpen && !isReading && next.every((book) => book.hasRoom) && !isHeld()) {
        world.broke('stall', `pull does not read, though ${next[0]!.name} has room`);
      }
    },
    atEnd() {
      if (held.size > 0) world.broke('exactly once', `pull lost ${names([...held])}`);
      if (isOpen) world.broke('leak', 'pull never closed its source');
    },
  });
  const source =
    plan.kind === 'iterable'
      ? { [Symbol.iterator]: () => open({ next: step, return: close }) }
      : { [Symbol.asyncIterator]: () => open({ next: stepLater, return: async () => close() }) };
  return world.library.pull<Item>(source, { onUnsent, shutdown }).pipe(tap(release), pacedBy(next));
}
