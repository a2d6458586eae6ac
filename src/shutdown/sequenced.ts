import type { After } from '../support/clock.js';
import type { Member, MemberScope } from './member.js';
import type { Phase } from './phases.js';
import type { ShutdownReport } from './report.js';
import type { Tally } from './tally.js';

export interface Limits {
  graceMs: number;
  cleanupMs: number;
  phaseLimitsMs: Partial<Record<Phase, number>>;
}

/** Hears of the steps of a shutdown, before user code does. */
export interface SequenceWatcher {
  requested?(reason: unknown): void;
  entered?(phase: Phase): void;
  aborted?(error: Error): void;
  stopped?(report: ShutdownReport): void;
}

/** What a sequence `S` needs of the scope that it stops. */
export interface Sequenced<S> extends MemberScope {
  readonly sequence: S;
  readonly parent?: Sequenced<S> | undefined;
  readonly children: ReadonlySet<Sequenced<S>>;
  readonly limits: Limits;
  readonly after: After;
  readonly settleMs: number;
  readonly tally: Tally;
  /** The open members, by phase. */
  readonly open: readonly ReadonlySet<Member>[];
  readonly members: Member[];
  walk(): Iterable<[Member, string]>;
  tell(event: (watcher: SequenceWatcher) => void): void;
  /** From now on, trouble belongs to the stop. A second call does nothing. */
  beginStop(): void;
  leaveParent(): void;
  /** Does what had to wait until nothing else moves. @returns Whether there was anything. */
  review(): boolean;
  conclude(report: ShutdownReport): void;
}
