import { Observable, from, isObservable, type ObservableInput } from 'rxjs';
import { Inlet } from '../engine/inlet.js';
import { downstreamOf, tellEnd } from '../engine/stage-subscriber.js';
import type { Stage } from '../engine/stage.js';
import { pull } from '../operators/pull.js';
import { QueueClosedError, type Failure } from '../support/errors.js';
import { isIterable } from '../support/iterators.js';
import { ask } from '../support/user-code.js';
import type { Senders, Handle } from './senders.js';

/** `Sender.feed`. Each subscription holds a handle of its own, named after the sender's. */
export function feed<T>(
  stage: Stage<T>,
  senders: Senders<T>,
  sender: Handle | undefined,
  source: ObservableInput<T>,
): Observable<never> {
  const name = sender?.name ?? 'feed';
  const isPullable = !isObservable(source) && isIterable(source);
  const items$ = isPullable ? pull(source as Iterable<T>, { name }) : from(source);
  return new Observable<never>((subscriber) => {
    const closed = (): Failure => ({ error: new QueueClosedError(stage.name, undefined) });
    if (!senders.isOpenTo(sender)) return tellEnd(subscriber, closed());
    const end = (failure?: Failure): void =>
      ask(stage, 'teardown', () =>
        tellEnd(subscriber, senders.isOpenTo(handle) ? failure : closed()),
      );
    const inlet = new Inlet(stage, end, undefined, downstreamOf(subscriber)?.supervisor);
    const handle: Handle = {
      name,
      cut(reason) {
        inlet.stop(reason);
        end();
      },
    };
    senders.open(handle);
    subscriber.add(inlet);
    subscriber.add(() => senders.release(handle));
    stage.stopServing();
    inlet.subscribe(items$);
    stage.resumeServing();
  });
}
