import { defer, finalize, tap, type MonoTypeOperatorFunction } from 'rxjs';
import { check } from '../support/checks.js';
import { countResults } from './count-results.js';
import type { Fate, Sighting } from './sighting.js';

/**
 * Tells a sweep where your responsibility for an item begins and ends. Items are told apart by their
 * ids, compared as by `Map`. The default id is the item itself, and an array stands for its elements.
 */
export interface Probe {
  /** Marks each item that passes as one that must not be lost. */
  entered<T>(idOf?: (item: T) => unknown): MonoTypeOperatorFunction<T>;
  /**
   * Marks each item that passes as done. Without `idOf`, if no result is an item that entered, the
   * results are counted: one for each item.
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
}

export type IdOf = (item: never) => unknown;

/** What was seen of the items in one run. */
export class Sightings {
  /** How many subscriptions through a probe are open. */
  subscriptions = 0;
  /** Whether `resolve` had to count the results, because none named its item. */
  isCounted = false;
  /** How many items have passed an `entered` operator. */
  piped = 0;
  /** Whether any item went to several branches of a broadcast. */
  hasCopies = false;
  readonly probe: Probe;
  private lastAccepted: { stage: object; item: unknown } | undefined;
  private readonly seen: Sighting[] = [];
  private readonly idFunctions = new Set<IdOf>();
  private readonly now: () => number;

  /** @param probed - Called after each sighting by a probe. */
  constructor(now: () => number, probed: () => void, idOf: IdOf | undefined) {
    if (idOf) this.idFunctions.add(idOf);
    this.now = now;
    const call = (fate: Fate) => (id: unknown) => {
      this.add(fate, id);
      probed();
    };
    const pipeIn = (id: unknown): void => {
      this.piped++;
      call('entered')(id);
    };
    this.probe = {
      entered: (idOf) => this.operator(pipeIn, idOf),
      finished: (idOf) => this.operator(call(idOf ? 'finished' : 'result'), idOf),
      enter: call('entered'),
      finish: call('finished'),
      handBack: call('handed back'),
    };
  }

  add(fate: Fate, id: unknown, frame = this.now()): void {
    if (fate === 'entered') this.moveOn();
    this.seen.push({ frame, fate, id });
  }

  /**
   * Only a broadcast has two stages accept one item with no work in between. A branch with an
   * `entered` probe of its own has counted its copy already.
   */
  accepted(stage: object, item: unknown): void {
    const last = this.lastAccepted;
    this.lastAccepted = { stage, item };
    if (!last || last.stage === stage || !Object.is(last.item, item)) return;
    this.hasCopies = true;
    this.add('copy', item);
  }

  /** Whatever is accepted next is no copy. */
  moveOn(): void {
    this.lastAccepted = undefined;
  }

  /** The sightings, each under the id with which its item entered, if it did. */
  resolve(): Sighting[] {
    const entered = new Set<unknown>();
    const flatten = (id: unknown): unknown[] => (Array.isArray(id) ? id.flatMap(flatten) : [id]);
    const idsOf = (value: unknown): unknown[] => {
      if (entered.has(value)) return [value];
      for (const idOf of this.idFunctions) {
        const ids = flatten(attempt(idOf, value));
        if (ids.length > 0 && ids.every((id) => entered.has(id))) return ids;
      }
      return Array.isArray(value) ? value.flatMap(idsOf) : [value];
    };
    for (const { fate, id } of this.seen) {
      if (fate !== 'entered') continue;
      if (Array.isArray(id)) for (const each of flatten(id)) entered.add(each);
      else entered.add(id);
    }
    const results = this.seen.filter(({ fate }) => fate === 'result');
    const namesItem = ({ id }: Sighting): boolean => idsOf(id).some((each) => entered.has(each));
    this.isCounted = results.length > 0 && !results.some(namesItem);
    const resolved: Sighting[] = [];
    for (const { frame, fate: seenAs, id: value } of this.seen) {
      const fate = seenAs === 'result' && !this.isCounted ? 'finished' : seenAs;
      if (fate === 'copy') {
        const ids = idsOf(value).filter((id) => entered.has(id));
        for (const id of ids) resolved.push({ frame, fate: 'entered', id });
      } else if (fate === 'result' || entered.has(value)) resolved.push({ frame, fate, id: value });
      else {
        const ids = fate === 'entered' ? flatten(value) : idsOf(value);
        for (const id of ids) resolved.push({ frame, fate, id });
      }
    }
    return this.isCounted ? countResults(resolved) : resolved;
  }

  private operator<T>(
    see: (id: unknown) => void,
    idOf?: (item: T) => unknown,
  ): MonoTypeOperatorFunction<T> {
    const takes = 'a function (the plain calls are probe.enter and probe.finish)';
    check(idOf === undefined || typeof idOf === 'function', 'idOf', takes, idOf);
    if (idOf) this.idFunctions.add(idOf);
    return (source) =>
      defer(() => {
        this.subscriptions++;
        return source.pipe(
          tap((item) => see(idOf ? idOf(item) : item)),
          finalize(() => this.subscriptions--),
        );
      });
  }
}

/** A stage hands back items of its own type, which an id function may not be meant for. */
function attempt(idOf: IdOf, value: unknown): unknown {
  try {
    return idOf(value as never);
  } catch {
    return [];
  }
}
