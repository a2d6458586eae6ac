/*
 * Counts what is outstanding of one item, through every stage that its results reach.
 *
 * Invariants:
 * - Each entry that carries it holds one count, and so does each slot that may yet emit for it. So
 *   a result is counted before its parent completes.
 * - It answers once, when the count reaches zero. A failure therefore waits for its siblings.
 * - An answer may run user code, so it never comes in the middle of a stage's bookkeeping.
 */

export type Outcome = 'completed' | 'failed' | 'dropped' | 'abandoned';

/** What sets a kind of acknowledger apart. One that stands for others has theirs. */
export interface AckTraits {
  /** Someone takes a failure, so that the stream goes on. */
  readonly takesFailure: boolean;
  /** Answering early would lose the item, so it must not go where it cannot be followed. */
  readonly isStrict: boolean;
  readonly isCancellable: boolean;
  /** Something waits on the item, so a batch does not linger for it. */
  readonly isAwaited: boolean;
}

/** Work that came of an item, and that ends if the item is cancelled. */
export interface Descendant {
  isOver(): boolean;
  isRunning(): boolean;
  cancel(reason: unknown, outcome: Outcome): void;
}

const NONE: readonly Acknowledger[] = [];

let depth = 0;
const afterwards = new Set<() => void>();

/** Runs `work` once, when all the items that are ending together, as a batch's do, have ended. */
export function afterAnswers(work: () => void): void {
  if (depth > 0) afterwards.add(work);
  else work();
}

export class Acknowledger {
  /** Its items are batched only with those of the same group. */
  group: object | undefined;
  protected outcome: Exclude<Outcome, 'dropped'> = 'completed';
  protected why: unknown = undefined;
  protected isCancelled = false;
  private outstanding = 0;
  private descendants: Descendant[] | undefined = undefined;

  /** @param parents - It takes over one count of each, and passes its outcome on to them. */
  constructor(
    readonly traits: AckTraits,
    private readonly parents = NONE,
  ) {
    this.group = parents[0]?.group;
    if (parents !== NONE && traits.isCancellable) this.followParents();
  }

  /** Its outcome, in the words in which whole items are counted. */
  get countedAs(): 'done' | 'failed' | 'handedBack' {
    const { outcome } = this;
    return outcome === 'completed' ? 'done' : outcome === 'failed' ? outcome : 'handedBack';
  }

  retain(): this {
    this.outstanding++;
    return this;
  }

  release(): void {
    if (--this.outstanding > 0) return;
    if (this.parents === NONE) return this.answer();
    depth++;
    this.answer();
    for (const parent of this.parents) {
      parent.note(this.outcome, this.why);
      parent.release();
    }
    if (--depth > 0) return;
    for (const work of afterwards) if (afterwards.delete(work)) work();
  }

  /** `release` for a stage that is in the middle of its work. */
  releaseIn(stage: { soon(work: () => void): void }): void {
    if (this.outstanding > 1) this.outstanding--;
    else stage.soon(() => this.release());
  }

  /** Hears how one part has ended. A failure outweighs a hand-back, and a dropped part is done. */
  note(outcome: Outcome, why: unknown): void {
    if (outcome === 'completed' || outcome === 'dropped' || this.outcome === 'failed') return;
    if (outcome === this.outcome) return;
    this.outcome = outcome;
    this.why = why;
  }

  adopt(descendant: Descendant): void {
    const all = (this.descendants ??= []);
    // An item may have any number of results, of which only a few are under way at a time.
    if (all.length > 2 * this.outstanding + 16)
      this.descendants = all.filter((each) => !each.isOver());
    this.descendants.push(descendant);
  }

  cancel(reason?: unknown): void {
    Acknowledger.cancelAll([this], reason, 'dropped');
  }

  /** Ends all work on the items. What waits goes first, or the end of what runs would start it. */
  static cancelAll(items: readonly Acknowledger[], reason: unknown, outcome: Outcome): void {
    const all = items.flatMap(({ descendants }) => descendants ?? []);
    for (const item of items) item.isCancelled = true;
    for (const each of all) if (!each.isOver() && !each.isRunning()) each.cancel(reason, outcome);
    for (const each of all) if (!each.isOver()) each.cancel(reason, outcome);
  }

  /** A part was stopped, but its promise is pending, so the answer will come later. */
  interrupted(reason: unknown): void {
    for (const parent of this.parents) parent.interrupted(reason);
  }

  /** A part was filtered out before a stage. */
  filtered(): void {
    for (const parent of this.parents) parent.filtered();
  }

  /** A part is being handed back, though perhaps as failed. */
  handedBack(): void {
    for (const parent of this.parents) parent.handedBack();
  }

  /** A part has failed in a batch with other items, so the fault may be theirs. */
  failedInCompany(): void {
    for (const parent of this.parents) parent.failedInCompany();
  }

  /** After a failure, tells whether that was taken in the end. A store may try the item again first. */
  whenTaken(listener: (isTaken: boolean) => void): void {
    let left = this.parents.length + 1;
    let areTaken = true;
    const hear = (isTaken: boolean): void => {
      areTaken &&= isTaken;
      if (--left === 0) listener(areTaken);
    };
    for (const parent of this.parents) parent.whenTaken(hear);
    hear(this.traits.takesFailure);
  }

  protected answer(): void {}

  /** Work that several items share goes on until all of them are cancelled. */
  private followParents(): void {
    const descendant: Descendant = {
      isOver: () => this.outstanding === 0 || this.isCancelled,
      isRunning: () => true,
      cancel: (reason, outcome) => {
        if (this.parents.some(({ isCancelled }) => !isCancelled)) return;
        Acknowledger.cancelAll([this], reason, outcome);
      },
    };
    for (const parent of this.parents) parent.adopt(descendant);
  }
}

/** Stands for the members of a batch, whose results carry them all. */
class BatchAcknowledger extends Acknowledger {
  constructor(
    traits: AckTraits,
    members: Acknowledger[],
    private readonly isMixed: boolean,
  ) {
    super(traits, members);
  }

  override note(outcome: Outcome, why: unknown): void {
    if (outcome === 'failed' && this.isMixed) this.failedInCompany();
    super.note(outcome, why);
  }
}

/** @param all - That of each member of a batch, if it has one. */
export function acknowledgerOfBatch(all: (Acknowledger | undefined)[]): Acknowledger | undefined {
  const members = all.filter((member) => member !== undefined);
  if (members.length === 0) return undefined;
  const some = (trait: keyof AckTraits): boolean => members.some(({ traits }) => traits[trait]);
  const every = (trait: keyof AckTraits): boolean => all.every((member) => member?.traits[trait]);
  const traits = {
    takesFailure: every('takesFailure'),
    isCancellable: every('isCancellable'),
    isStrict: some('isStrict'),
    isAwaited: some('isAwaited'),
  };
  for (const member of members) member.retain();
  return new BatchAcknowledger(
    traits,
    members,
    all.some((member) => member !== all[0]),
  );
}
