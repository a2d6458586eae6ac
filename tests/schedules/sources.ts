/* Pulled and pushed sources. Whatever `pull` reads must be emitted or given to `onUnsent`. */
import { Observable, identity, takeUntil, tap } from 'rxjs';
import type { SourcePlan } from './scenario.js';
import type { Supervisor } from './supervisor.js';
import type { StageBook } from './stage-book.js';
import { names, type Item, type World } from './world.js';

export const isPulled = ({ kind }: SourcePlan) => kind === 'iterable' || kind === 'async iterable';

/** @param next - The stage that the source fills. */
export function sourceFor(world: World, plan: SourcePlan, owner: Supervisor, next: StageBook) {
  const source$ = isPulled(plan) ? pulled(world, plan, owner, next) : pushed(world, plan);
  return source$.pipe(plan.ungated ? identity : takeUntil(owner.shutdown.requested$));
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

function pulled(world: World, plan: SourcePlan, owner: Supervisor, next: StageBook) {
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

  world.auditors.push({
    atRest() {
      if (isOpen && !isReading && next.hasRoom) {
        world.broke('stall', `pull does not read, though ${next.name} has room`);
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
  return world.library
    .pull<Item>(source, { onUnsent, shutdown: owner.shutdown })
    .pipe(tap(release));
}
