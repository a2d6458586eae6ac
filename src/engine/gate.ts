/*
 * A gate is a `takeUntil` on a shutdown's request. Its notifier's subscriber shows the chain that
 * follows, so the stages there join that shutdown, and the gate can close between two items.
 */
import { Observable, type Subscriber } from 'rxjs';
import { deadline } from '../support/clock.js';
import { guard } from '../support/user-code.js';
import { chainFrom, type Chain } from './chain.js';
import { Emission, NOTHING, type DemandLine } from './demand.js';
import { LinkField, nextLink, type Link } from './rxjs-internals.js';
import { linkAfter, stageSubscriberAfter } from './stage-subscriber.js';
import type { Supervisor } from './supervisor.js';

/** Stops reading, and calls `done` once the last item that it has read is through the gate. */
export type FinishReading = (done: () => void) => void;

/** By the link that they complete. */
const gates = new LinkField<Gate>();

class Gate {
  readonly sources = new Set<FinishReading>();
  private readonly chain: Chain | undefined;

  constructor(
    head: Link,
    private readonly line: DemandLine,
    private readonly supervisor: Supervisor,
    private readonly notifier: Subscriber<unknown>,
  ) {
    gates.set(head, this);
    this.chain = chainFrom(head, { name: 'the gate', isPaced: false }, line);
    this.chain?.followItems();
  }

  /** A read of an idle source may never end, so it gets only a moment. */
  close(reason: unknown): void {
    const { supervisor, notifier } = this;
    let reading = this.sources.size + 1;
    const done = (): void => {
      if (--reading === 0) this.shut(reason);
    };
    for (const finish of [...this.sources]) finish(done);
    done();
    if (reading === 0) return;
    const limitMs = Math.min(supervisor.settleMs, Math.floor(supervisor.graceMs / 2));
    notifier.add(deadline(supervisor.after, limitMs, () => this.shut(reason)));
    notifier.add(supervisor.awaitGate());
  }

  private shut(reason: unknown): void {
    const { line, notifier, chain } = this;
    // An operator after the gate has made the request, and still has an item in its hands.
    if (line.emission) return line.emission.defer(() => this.shut(reason));
    if (chain?.isPassing) return chain.whenQuiet(() => this.shut(reason));
    const next = (): void => {
      notifier.next(reason);
      notifier.complete();
    };
    guard(() => line.emit(new Emission(NOTHING, true), { next }));
    chain?.awaitOperators();
  }
}

/** The event of a shutdown, fit to end a source with. */
export function asGate<T>(event$: Observable<T>, supervisor: Supervisor): Observable<T> {
  return new Observable((subscriber) => {
    const head = nextLink(subscriber);
    const stageSubscriber = head && stageSubscriberAfter(head);
    const line =
      stageSubscriber?.isChained && !stageSubscriber.isInHandler
        ? stageSubscriber.demand
        : undefined;
    if (!head || !line) return event$.subscribe(subscriber);
    stageSubscriber?.join(supervisor);
    const gate = new Gate(head, line, supervisor, subscriber);
    return event$.subscribe((reason) => gate.close(reason));
  });
}

/** Has the gates after a source wait for its last item. */
export function beforeGates(subscriber: Subscriber<never>, finish: FinishReading): void {
  for (let link: object | undefined = subscriber; link; link = linkAfter(link)) {
    const sources = gates.get(link)?.sources;
    if (sources?.add(finish)) subscriber.add(() => sources.delete(finish));
  }
}
