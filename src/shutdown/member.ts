import type { Stoppable } from '../engine/interfaces.js';
import type { AckSourceView } from '../engine/supervisor.js';
import type { Warning } from '../support/warning.js';
import type { Phase } from './phases.js';
import type { Problem } from './report.js';

/** Something that a shutdown waits for. It leaves its scope when it has ended. */
export interface Member {
  readonly kind: Problem['kind'];
  readonly name: string;
  /** The phase that waits for it. */
  readonly phase: Phase;
  readonly stage?: Stoppable;
  /** For a consumer: its queue, which is not this scope's to stop. */
  readonly takesFrom?: Stoppable;
  readonly answers?: AckSourceView;
  /** Whether it is a task whose end requests the shutdown, and has not ended. */
  readonly isMainAtWork?: boolean;
  /** An abort is coming: start nothing new. All members hear this before any is aborted. */
  halt?(error: Error): void;
  abort?(error: Error): void;
  /** Its time is up: report what is left, and leave now. */
  giveUp(): void;
}

/** What a member needs of its scope. */
export interface MemberScope {
  join(member: Member): void;
  leave(member: Member): void;
  addProblem(problem: Problem): void;
  /** Hears that a user's callback threw. */
  report(name: string, error: unknown): void;
  advise(warning: Warning): void;
}

/** Stages go first, so that their subscribers hear the error before a task unsubscribes them. */
export function abortAll(members: Member[], error: Error): void {
  for (const member of members) if (member.stage) member.abort?.(error);
  for (const member of members) if (!member.stage) member.abort?.(error);
}

/** A stage times its own pending promises, whose answers come after that. A callback is an `onUnsent`. */
export function giveUpAllButHandBacks(members: Member[]): void {
  for (const member of members) {
    if (!member.stage && !member.answers && member.kind !== 'callback') member.giveUp();
  }
}
