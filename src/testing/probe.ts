import { Observable, finalize, tap, type MonoTypeOperatorFunction } from 'rxjs';
import { interceptsCompletion, interceptsErrors, nextLink } from '../engine/rxjs-internals.js';
import { StageSubscriber } from '../engine/stage-subscriber.js';
import { check } from '../support/checks.js';
import type { ItemEventKind, ItemLog } from './item-log.js';

/**
 * Tells a sweep where your responsibility for an item begins and ends. Items are told apart by their
 * ids, compared as by `Map`. The default id is the item itself, and an array stands for its elements.
 *
 * What a stage of the shutdown abandons, fails or dead-letters counts as handed back. An item that
 * `latestBy` replaces, or that its sender cancels, is dropped on purpose, unless the shutdown's request
 * is what cancels it. Each branch of a `broadcast` owes the items that it accepts; if a branch changes
 * them before its stage, probe inside each branch.
 */
export interface Probe {
  /** Marks each item that passes as one that must not be lost. It goes after any `filter`. */
  entered<T>(idOf?: (item: T) => unknown): MonoTypeOperatorFunction<T>;
  /**
   * Marks each item that passes as done. Without `idOf`, if no result is an item that entered, the
   * results are counted: one for each item. A count may blame the wrong item, and a loss and a
   * double in one run cancel out.
   */
  finished<T>(idOf?: (item: T) => unknown): MonoTypeOperatorFunction<T>;
  /** `entered` as a plain call, such as where a request is acknowledged. */
  enter: (id: unknown) => void;
  /** `finished` as a plain call, such as at the end of a handler. */
  finish: (id: unknown) => void;
  /**
   * Marks an item as given back in a way that the shutdown does not see: by the `onDrop` of an
   * overflow, `onUnsent`, or the `onAbandon` of a stage inside a handler.
   */
  handBack: (id: unknown) => void;
  /**
   * `enter` for an item that wants one answer, as a broker's message does. It must have finished
   * before `ack`, and `nack` hands it back. Only a stop that is cut short may leave it unanswered.
   */
  message: <T>(id: T) => { id: T; ack: () => void; nack: () => void };
}

/** @param onCall - Hears of each item that passes the probe. */
export function createProbe(log: ItemLog, onCall: () => void): Probe {
  const record = (kind: ItemEventKind) => (id: unknown) => {
    log.add(kind, id);
    onCall();
  };

  function operator<T>(
    kind: ItemEventKind,
    idOf?: (item: T) => unknown,
  ): MonoTypeOperatorFunction<T> {
    const takes = 'a function (the plain calls are probe.enter and probe.finish)';
    check(idOf === undefined || typeof idOf === 'function', 'idOf', takes, idOf);
    if (idOf) log.idFunctions.add(idOf);
    return (source) =>
      new Observable((subscriber) => {
        log.isProbed = true;
        log.mayHold ||= kind === 'entered' && leadsToHoldingOperator(subscriber);
        log.subscriptions++;
        const probed$ = source.pipe(
          tap((item) => record(kind)(idOf ? idOf(item) : item)),
          finalize(() => log.subscriptions--),
        );
        probed$.subscribe(subscriber);
      });
  }

  return {
    entered: (idOf) => operator('entered', idOf),
    finished: (idOf) => operator(idOf ? 'finished' : 'result', idOf),
    enter: record('entered'),
    finish: record('finished'),
    handBack: record('handed back'),
    message(id) {
      log.messages.add(id);
      log.idFunctions.add(idOfMessage);
      record('entered')(id);
      return { id, ack: () => record('acked')(id), nack: () => record('nacked')(id) };
    },
  };
}

const idOfMessage = ({ id }: { id: unknown }): unknown => id;

/** `tap` sees completion too, but also errors. */
function leadsToHoldingOperator(link: object | undefined): boolean {
  if (!link || link instanceof StageSubscriber) return false;
  return (
    (interceptsCompletion(link) && !interceptsErrors(link)) ||
    leadsToHoldingOperator(nextLink(link))
  );
}
