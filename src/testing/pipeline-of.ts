import { Observable, Subscription, from, type ObservableInput } from 'rxjs';
import { Relay, passingOn, publishing } from '../engine/relay.js';
import type { Supervisor } from '../engine/supervisor.js';

/**
 * What a test's function returned, as an Observable whose stages join the shutdown, as under `spawn`.
 * There is none if it spawned its work.
 */
export function pipelineOf(
  built: ObservableInput<unknown> | void,
  supervisor: Supervisor,
): Observable<unknown> | undefined {
  if (built instanceof Subscription) {
    throw new TypeError('build returned a Subscription. Return the pipeline without subscribing.');
  }
  if (built === undefined) return undefined;
  const pipeline$ = from(built);
  return new Observable((subscriber) => {
    // A stop that is over would not have spawned it.
    const own = supervisor.isPastConsumers ? undefined : supervisor;
    const relay = new Relay({ ...passingOn(subscriber), supervisor: own });
    subscriber.add(relay);
    publishing(relay, () => relay.observe(pipeline$));
  });
}
