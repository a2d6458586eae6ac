/* Tells of what a consumer goes on through: an outage of its store, and dead letters. */
import type { CallHost } from '../engine/call-interfaces.js';
import type { Scope } from '../shutdown/scope.js';
import { FailureLog } from '../support/failure-log.js';
import type { StoreError } from './errors.js';
import type { DeadLetter } from './interfaces.js';

export class TroubleLog {
  /** Why the consumer is waiting for its store, while it is. */
  outage: StoreError | undefined;
  readonly #outages: FailureLog;
  #hasDeadLetters = false;

  constructor(
    private readonly host: Pick<CallHost, 'name' | 'advise'>,
    private readonly scope: Scope | undefined,
  ) {
    this.#outages = new FailureLog(host, 'STORE_UNAVAILABLE');
  }

  unavailable(error: StoreError): void {
    this.outage = error;
    this.#outages.tell(`"${this.host.name}" is waiting for its store`, error);
  }

  /** Each is logged. The report has their count, and needs only the first to be not `ok`. */
  deadLetter({ id, reason, error }: DeadLetter, cause: unknown): void {
    const { name } = this.host;
    const message = `Item ${JSON.stringify(id)} of "${name}" is a dead letter (${reason}): ${error}`;
    this.host.advise({ code: 'DEAD_LETTER', message });
    if (this.#hasDeadLetters) return;
    this.#hasDeadLetters = true;
    const problem = { name: `${name}/dead letters`, error: cause };
    this.scope?.addProblem({ kind: 'stage', state: 'failed', ...problem });
  }
}
