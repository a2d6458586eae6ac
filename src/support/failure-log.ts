import { now } from './clock.js';
import { summarize } from './printable.js';
import type { Warning } from './warning.js';

const QUIET_MS = 60_000;

/** Warns of failures that nobody would hear of. An outage fails every item, so it does so once a minute. */
export class FailureLog {
  private quietUntil = -Infinity;

  constructor(
    private readonly host: { advise(warning: Warning): void },
    private readonly code: Warning['code'] = 'HANDLER_FAILED',
  ) {}

  tell(what: string, error: unknown): void {
    if (now() < this.quietUntil) return;
    this.quietUntil = now() + QUIET_MS;
    this.host.advise({ code: this.code, message: `${what}: ${summarize(error)}` });
  }
}
