/* What follows from the changes of a scope: its live snapshot, and the moment at which it is idle. */
import { Observable, audit, distinctUntilChanged, first, firstValueFrom, map } from 'rxjs';
import type { StageView } from '../engine/interfaces.js';
import type { Member } from './member.js';
import type { Scope } from './scope.js';
import { takeSnapshot, type ShutdownSnapshot } from './snapshot.js';

/** These change with the clock alone. */
const TIMES = ['timeLeftMs', 'oldestQueuedMs', 'runningMs', 'ageMs'];

/** Emits now, and whenever a stage comes to rest or the scope moves on, until that has stopped. */
function changesOf(scope: Scope): Observable<void> {
  return new Observable((subscriber) => {
    const watches = new Map<Member, (() => void) | undefined>();
    const changed = (): void => subscriber.next();
    const follow = (member: Member): void =>
      void watches.set(member, stageOf(member)?.watch({ changed }));
    const stopped = (): void => {
      changed();
      subscriber.complete();
    };
    const unwatch = scope.watch({
      joined(member) {
        follow(member);
        changed();
      },
      left(member) {
        watches.get(member)?.();
        watches.delete(member);
        changed();
      },
      requested: changed,
      entered: changed,
      aborted: changed,
      stopped,
    });
    subscriber.add(() => [unwatch, ...watches.values()].forEach((stop) => stop?.()));
    for (const [member] of scope.walk()) follow(member);
    if (scope.sequence.state === 'stopped') stopped();
    else changed();
  });
}

export function watchSnapshot(scope: Scope): Observable<ShutdownSnapshot> {
  const textOf = (snapshot: ShutdownSnapshot): string =>
    JSON.stringify(snapshot, (key, value) => (TIMES.includes(key) ? undefined : value));
  return changesOf(scope).pipe(
    map(() => takeSnapshot(scope)),
    distinctUntilChanged(Object.is, textOf),
  );
}

function stageOf({ stage, takesFrom }: Member): StageView | undefined {
  return stage ?? takesFrom;
}

function holdsItems(member: Member): boolean {
  const stage = stageOf(member);
  if (!stage) return (member.answers?.items.unacknowledged ?? 0) > 0;
  return stage.counts.queued + stage.counts.running > 0 || stage.isHandingBack;
}

export async function whenIdle(scope: Scope): Promise<void> {
  const isIdle = (): boolean => ![...scope.walk()].some(([member]) => holdsItems(member));
  // A moment later, so that an item on its way between two stages has arrived.
  const settled$ = changesOf(scope).pipe(audit(() => Promise.resolve()));
  const idle = (): Promise<void> => firstValueFrom(settled$.pipe(first(isIdle, undefined)));
  await idle();
  // What was put in a store reaches its consumer only with the next claim.
  const stores = [...scope.walk()].flatMap(([{ stage }]) => stage?.intake?.caughtUp?.() ?? []);
  if (stores.length > 0) await Promise.all(stores).then(idle);
}
