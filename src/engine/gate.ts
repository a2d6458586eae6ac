/*
 * A gate is a `takeUntil` on a shutdown's request. Its notifier's subscriber shows the chain that
 * follows, so the stages there join that shutdown, and the gate can close between two items.
 */
import { Observable } from 'rxjs';
import { guard } from '../support/user-code.js';
import { chainFrom } from './chain.js';
import { Emission, NOTHING } from './demand.js';
import type { Supervisor } from './supervisor.js';
import { nextLink } from './links.js';
import { relayAfter } from './relay.js';

/** The event of a shutdown, fit to end a source with. */
export function asGate<T>(event$: Observable<T>, supervisor: Supervisor): Observable<T> {
  return new Observable((subscriber) => {
    const head = nextLink(subscriber);
    const relay = head && relayAfter(head);
    const line = relay?.isChained && !relay.isInHandler ? relay.demand : undefined;
    if (!head || !line) return event$.subscribe(subscriber);
    relay?.join(supervisor);
    const chain = chainFrom(head, { name: 'the gate', isPaced: false }, line);
    chain?.followItems();
    return event$.subscribe((value) => {
      const close = (): void => {
        guard(() =>
          line.emit(new Emission(NOTHING, true), () => {
            subscriber.next(value);
            subscriber.complete();
          }),
        );
        chain?.awaitOperators();
      };
      // An operator after the gate has made the request, and still has an item in its hands.
      if (line.emission?.hasArrived === false) line.emission.defer(close);
      else close();
    });
  });
}
