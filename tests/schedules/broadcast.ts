/* A `broadcast` to stages, each of which must be given every item. */
import { pipe, tap, type MonoTypeOperatorFunction } from 'rxjs';
import { laneOf, type Lanes } from './stage-book.js';
import type { WorkerBook } from './worker-book.js';
import type { Item, World } from './world.js';

export interface Branch {
  worker: WorkerBook;
  operator: MonoTypeOperatorFunction<Item>;
}

export function broadcastTo(world: World, branches: Branch[], lanes: Lanes) {
  const owed: [WorkerBook, Item][] = [];
  let sourceError: unknown;
  // A source that cannot wait may push while a stop goes from one branch to the next.
  const isExcused = ({ stage, controls }: WorkerBook, item: Item) =>
    controls.isRetired || (!laneOf(lanes, item).isPaced && (!world.isCalm || stage.hasOverflowed));

  world.auditors.push({
    atEnd() {
      for (const [{ stage }, item] of owed) {
        if (stage.entries.some((entry) => entry.item === item)) continue;
        stage.broke('broadcast', item, 'never reached this branch');
      }
    },
  });
  const operators = branches.map(({ operator }) =>
    // When one branch fails, the others hand back. A failed source is drained by all.
    pipe(operator, tap<Item>({ error: (error) => error === sourceError || world.expectStop() })),
  );
  return pipe(
    tap<Item>({
      next(item) {
        for (const { worker } of branches) if (!isExcused(worker, item)) owed.push([worker, item]);
      },
      error: (error) => (sourceError = error),
    }),
    world.library.broadcast<Item, Item[]>(...operators),
  );
}
