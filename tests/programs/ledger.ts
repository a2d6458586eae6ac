/* The oracle's books. They hold only what the program itself sees. */
import type { Abandoned } from 'rx-drain';

/** What flows through a program: an item, or what buffers and batches make of several. */
export type Value = Item | Value[];

export const itemsOf = (value: Value): Item[] =>
  Array.isArray(value) ? value.flatMap(itemsOf) : [value];

/** An item that was read, or something that came of one. */
export class Item {
  /** Nothing more is owed for it, though something may be for its children. */
  isFinished = false;
  isStarted = false;
  isHandedBack = false;
  /** Who said that it was never started. */
  calledUnstartedBy?: string;
  /** `pull` had asked for it, but closed its source before it came. */
  isReadLate = false;
  children = 0;

  constructor(
    readonly id: string,
    /** The index of the last step that it is known to have passed; -1 is the source. */
    public passed: number,
    readonly parent?: Item,
  ) {}

  /** Whoever gets an item back does it again, with all that comes of it. */
  get isWithUser(): boolean {
    return this.isHandedBack || !!this.parent?.isWithUser;
  }
}

export class Ledger {
  readonly items: Item[] = [];
  private reads = 0;

  constructor(readonly note: (what: string, value?: Value) => void) {}

  get owed() {
    return this.items.filter((item) => !item.isFinished && !item.isWithUser);
  }

  read(isLate = false) {
    const item = new Item(String(++this.reads), -1);
    item.isReadLate = isLate;
    this.items.push(item);
    this.note('read', item);
    return item;
  }

  /** Makes one child of each item in the value. */
  derive(value: Value, step: number): Value {
    if (Array.isArray(value)) return value.map((part) => this.derive(part, step));
    const child = new Item(`${value.id}.${++value.children}`, step, value);
    this.items.push(child);
    return child;
  }

  start(who: string, value: Value) {
    this.note(`${who} starts`, value);
    for (const item of itemsOf(value)) item.isStarted = true;
  }

  finish(how: string, value: Value) {
    this.note(how, value);
    for (const item of itemsOf(value)) item.isFinished = true;
  }

  handBack(by: string, value: Value, isUnstarted: boolean) {
    this.note(`${by} hands back`, value);
    for (const item of itemsOf(value)) {
      item.isHandedBack = true;
      if (isUnstarted) item.calledUnstartedBy = by;
    }
  }

  /** Nobody does an `undelivered` item again, so only the results that it lists are safe. */
  abandon(by: string, entries: readonly Abandoned<unknown>[]) {
    for (const entry of entries) {
      const value = entry.state === 'undelivered' ? entry.results : entry.item;
      this.handBack(`${by} (${entry.state})`, value as Value, entry.state === 'queued');
    }
  }
}
