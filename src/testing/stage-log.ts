import type { Entry, Outcome } from '../engine/entry.js';
import type { Stage } from '../engine/stage.js';
import type { Scope } from '../shutdown/scope.js';
import type { ShutdownState } from '../shutdown/sequence.js';
import type { ItemLog } from './item-log.js';

export interface StageEvent {
  frame: number;
  kind: 'accepted' | 'started' | 'full' | 'closed' | Outcome;
  stage: Stage<unknown>;
  item: unknown;
  /** A refused item has none. */
  entry?: Entry<unknown> | undefined;
  /** The handler's error, or the reason for a stop or a cancellation. */
  why?: unknown;
  /** The shutdown's, or `'requesting'` within the very call that makes the request. */
  state: ShutdownState | 'requesting';
}

/** What the stages did with their items, in one run of a sweep. It tells `items` how they ended. */
export class StageLog {
  readonly stages: Stage<unknown>[] = [];
  readonly events: StageEvent[] = [];
  isRequesting = false;
  /** The first stage that the request itself has aborted. */
  abortedByRequest: Stage<unknown> | undefined;
  /** Forgotten whenever a stage works: only a broadcast has two accept one item with none between. */
  lastAccepted: { stage: object; item: unknown } | undefined;
  /** When each item was abandoned that no `onAbandon` takes. It counts only if the report has it. */
  private readonly dueInReport = new Map<unknown, number>();

  constructor(
    private readonly scope: Scope,
    private readonly items: ItemLog,
    private readonly now: () => number,
  ) {
    scope.watch({
      stopped: ({ stages, outcome }) => {
        for (const { item } of stages.flatMap((stage) => stage.abandonedItems)) {
          const frame = this.dueInReport.get(item);
          if (frame !== undefined) items.add('abandoned', item, frame);
          // What no stage has seen comes from `pull`, which only a forced stop may cut off.
          else if (outcome === 'forced' && !this.events.some((each) => each.item === item))
            items.add('abandoned', item);
        }
      },
    });
  }

  hasJoined(stage: Stage<unknown>): boolean {
    return (stage.supervisor as Scope | undefined)?.root === this.scope;
  }

  /** What happened to one id, in the stages where it can be recognised. */
  eventsOf(id: unknown): StageEvent[] {
    return this.events.filter(({ item }) => this.items.idsOf(item).includes(id));
  }

  watch(stage: Stage<unknown>): void {
    const running = new Set<Entry<unknown>>();
    let interrupted: Set<Entry<unknown>> | undefined;
    let newest: Entry<unknown> | undefined;
    const add = (
      kind: StageEvent['kind'],
      item: unknown,
      entry?: Entry<unknown>,
      why?: unknown,
    ): void => {
      const state = this.isRequesting ? 'requesting' : this.scope.sequence.state;
      this.events.push({ frame: this.now(), kind, stage, item, entry, why, state });
      if (kind !== 'accepted' && kind !== 'dropped') this.lastAccepted = undefined;
    };
    this.stages.push(stage);
    stage.watch({
      refused: (item) => add(stage.isOpen ? 'full' : 'closed', item),
      accepted: (entry) => {
        newest = entry;
        add('accepted', entry.item, entry);
        if (this.hasJoined(stage)) this.findCopy(stage, entry.item);
      },
      started: (entry) => {
        running.add(entry);
        add('started', entry.item, entry);
      },
      changed: () => {
        this.lastAccepted = undefined;
        if (this.isRequesting && stage.isAborted) this.abortedByRequest ??= stage;
        interrupted = stage.isHandingBack ? withoutConsumer(running, stage) : undefined;
      },
      settled: (entry, outcome, why) => {
        const { items } = this;
        const { item } = entry;
        running.delete(entry);
        add(outcome, item, entry, why);
        if (!this.hasJoined(stage)) return;
        if (outcome === 'failed') items.add('failed', item);
        else if (outcome === 'completed') {
          if (stage.isAborted || interrupted?.has(entry)) items.add('finished late', item);
        } else if (outcome === 'dropped') {
          // Only a cancellation has a reason. One that the request causes is work lost to the stop.
          const isMeant = why === undefined ? replaces(newest, entry) : !this.isRequesting;
          if (isMeant) items.add('dropped', item);
        } else if (stage.hasOnAbandon || entry.ack) items.add('abandoned', item);
        else this.dueInReport.set(item, this.now());
      },
    });
  }

  private findCopy(stage: object, item: unknown): void {
    const last = this.lastAccepted;
    this.lastAccepted = { stage, item };
    if (last && last.stage !== stage && Object.is(last.item, item)) this.items.add('copied', item);
  }
}

/** Whether `latestBy`, and not an overflow, is why an entry was dropped. */
function replaces(newest: Entry<unknown> | undefined, dropped: Entry<unknown>): boolean {
  const key = dropped.label?.latestKey;
  return key !== undefined && newest !== dropped && Object.is(newest?.label?.latestKey, key);
}

/** The running items whose consumer has left, so that their results will go nowhere. */
function withoutConsumer<T>(running: Set<Entry<T>>, stage: Stage<T>): Set<Entry<T>> {
  const rest = new Set(running);
  for (const slot of stage.consumers.flatMap(({ slots: tasks }) => tasks)) {
    for (let entry = slot.entries; entry; entry = entry.next) rest.delete(entry);
  }
  return rest;
}
