import { callers, type Caller } from './spy.js';

export type ItemEventKind =
  /** What the probe is told. */
  | 'entered'
  | 'finished'
  | 'handed back'
  | 'acked'
  | 'nacked'
  /** It passed `finished()` with no id function, so it may not be an item. It resolves to `finished`. */
  | 'result'
  /** What stages did: handed it back, gave it up with an error, or replaced or cancelled it. */
  | 'abandoned'
  | 'failed'
  | 'dropped'
  /** It succeeded after the abort, when its result could reach no probe. */
  | 'finished late'
  /** It went to one more branch of a broadcast, which owes it too. It resolves to `entered`. */
  | 'copied';

export interface ItemEvent {
  frame: number;
  kind: ItemEventKind;
  id: unknown;
  caller?: Caller | undefined;
}

export type IdOf = (item: never) => unknown;

/** What happened to one id, before the process ended and after. */
export class History {
  readonly events: ItemEvent[] = [];
  readonly afterEnd: ItemEvent[] = [];

  constructor(readonly id: unknown) {}

  count(...kinds: ItemEventKind[]): number {
    return this.events.reduce((sum, { kind }) => sum + Number(kinds.includes(kind)), 0);
  }

  firstAfterEnd(...kinds: ItemEventKind[]): ItemEvent | undefined {
    return this.afterEnd.find(({ kind }) => kinds.includes(kind));
  }
}

/** Where each item's way began and ended, in one run of a sweep. */
export class ItemLog {
  readonly idFunctions = new Set<IdOf>();
  /** The ids that want an answer. */
  readonly messages = new Set<unknown>();
  /** How many subscriptions through a probe are open. */
  subscriptions = 0;
  isProbed = false;
  isStopping = false;
  /** The ids that entered after the request. */
  readonly enteredInStop = new Set<unknown>();
  /** Whether a stock operator that may hold items lies between `probe.entered` and a stage. */
  mayHold = false;
  /** Whether `resolve` had to count the results, because none named its item. */
  isCounted = false;
  private readonly entered = new Set<unknown>();
  private readonly events: ItemEvent[] = [];

  constructor(private readonly now: () => number) {}

  get hasCopies(): boolean {
    return this.events.some(({ kind }) => kind === 'copied');
  }

  add(kind: ItemEventKind, id: unknown, frame = this.now()): void {
    this.events.push({ frame, kind, id, caller: callers.getStore() });
    this.isProbed ||= kind === 'entered' || kind === 'finished';
    for (const each of kind === 'entered' ? flatten(id) : []) {
      this.entered.add(each);
      if (this.isStopping) this.enteredInStop.add(each);
    }
  }

  /** The ids with which a value, or the items in it, have entered. If none has, the value itself. */
  idsOf(value: unknown): unknown[] {
    const { entered } = this;
    if (entered.has(value)) return [value];
    for (const idOf of this.idFunctions) {
      const ids = flatten(attempt(idOf, value));
      if (ids.length > 0 && ids.every((id) => entered.has(id))) return ids;
    }
    return Array.isArray(value) ? value.flatMap((each) => this.idsOf(each)) : [value];
  }

  knownIdsOf(value: unknown): unknown[] {
    return this.idsOf(value).filter((id) => this.entered.has(id));
  }

  /** The events, each under the id with which its item entered, if it did. */
  resolve(): ItemEvent[] {
    const results = this.events.filter(({ kind }) => kind === 'result');
    this.isCounted = results.length > 0 && !results.some(({ id }) => this.knownIdsOf(id).length);
    const resolved: ItemEvent[] = [];
    for (const { frame, kind, id, caller } of this.events) {
      const add = (kind: ItemEventKind, ids: unknown[]): void => {
        for (const id of ids) resolved.push({ frame, kind, id, caller });
      };
      if (kind === 'entered') add(kind, flatten(id));
      else if (kind === 'copied') add('entered', this.knownIdsOf(id));
      else if (kind !== 'result') add(kind, this.idsOf(id));
      else if (this.isCounted) add(kind, [id]);
      else add('finished', this.idsOf(id));
    }
    return this.isCounted ? countResults(resolved) : resolved;
  }
}

function flatten(id: unknown): unknown[] {
  return Array.isArray(id) ? id.flatMap(flatten) : [id];
}

/** A stage hands back items of its own type, which an id function may not be meant for. */
function attempt(idOf: IdOf, value: unknown): unknown {
  try {
    return idOf(value as never);
  } catch {
    return [];
  }
}

/**
 * Gives ids to results that name no item, such as the `undefined` of a handler that only saves. Each
 * finishes the oldest item that nothing else accounts for, or else one that came back after giving
 * its result. A result that is left over keeps its own value.
 */
function countResults(events: ItemEvent[]): ItemEvent[] {
  const owed = new Map<unknown, number>();
  const finished = new Set<unknown>();
  const owe = (id: unknown, count: number): unknown => owed.set(id, (owed.get(id) ?? 0) + count);
  for (const { id, kind } of events) {
    if (kind !== 'result' && kind !== 'acked') owe(id, kind === 'entered' ? 1 : -1);
    if (kind === 'finished') finished.add(id);
  }
  const open: unknown[] = [];
  return events.map((event) => {
    if (event.kind === 'entered' && !finished.has(event.id)) open.push(event.id);
    if (event.kind !== 'result') return event;
    const oldest = open.findIndex((id) => (owed.get(id) as number) > 0);
    const id = open.length > 0 ? open.splice(Math.max(oldest, 0), 1)[0] : event.id;
    owe(id, -1);
    return { ...event, kind: 'finished', id };
  });
}
