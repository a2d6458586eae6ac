/*
 * How a process has fared, and the exit code that says so.
 *
 * Invariants:
 * - The code is never 0 after a crash, even one that came after the report.
 * - The first thing that cut the work short is the one that counts.
 */
import type { ShutdownReport } from '../shutdown/report.js';
import { isError } from '../support/printable.js';

export const KINDS = ['service', 'job'] as const;

/** Whether a stop was requested because something went wrong. A signal's own reason is no such thing. */
export function isFailure(reason: unknown): boolean {
  return isError(reason) && reason.name !== 'AbortError';
}

export class ExitCode {
  private crashed = false;
  private cut: { why: string; code: number } | undefined;

  constructor(private readonly kind: (typeof KINDS)[number]) {}

  get hasCrashed(): boolean {
    return this.crashed;
  }

  /** Why a job did not run to its own end, unless its report tells of a failure that stopped it. */
  whyUnfinished({ problems, reason }: ShutdownReport): string | undefined {
    const isTold = problems.some(({ state, error }) => state === 'failed' && error === reason);
    return this.kind === 'job' && !isTold ? this.cut?.why : undefined;
  }

  crash(): void {
    this.crashed = true;
  }

  /** The work was stopped before its own end. Only a job minds. */
  cutShort(why: string, code = 1): void {
    this.cut ??= { why, code };
  }

  for({ ok, drainOk, reason }: ShutdownReport): number {
    if (this.kind === 'job' && this.cut) return this.cut.code;
    const isClean = this.kind === 'service' ? drainOk : ok;
    return isClean && !this.crashed && !isFailure(reason) ? 0 : 1;
  }
}
