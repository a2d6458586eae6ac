import type { Warning } from '../support/warning.js';
import { printable, summarize } from '../support/printable.js';
import type { ShutdownReport } from './report.js';

type Counted = NonNullable<ShutdownReport['warnings']>[number];

/** How many different warnings a scope remembers. */
const KEPT = 100;

/** The latest warnings of a scope and its descendants. Equal ones are counted, whoever gave them. */
export class Warnings {
  private readonly latest = new Map<string, Counted>();

  /** @param child - The path of the descendant that gave it, or `''`. */
  add({ code, message }: Warning, child: string): void {
    const { latest } = this;
    const count = (latest.get(message)?.count ?? 0) + 1;
    latest.delete(message);
    latest.set(message, { code, message, count, ...(child !== '' && { child }) });
    const [oldest = ''] = latest.keys();
    if (latest.size > KEPT) latest.delete(oldest);
  }

  /** The field for a snapshot or a report, which has none unless there is a warning. */
  get field(): Pick<ShutdownReport, 'warnings'> {
    const warnings = [...this.latest.values()].map((warning) => ({ ...warning }));
    return warnings.length > 0 ? { warnings } : {};
  }
}

export function describeWarning({ code, message, count, child }: Counted): string {
  const where = child === undefined ? '' : ` in ${child}`;
  const times = count > 1 ? ` (${count} times${where && `, last${where}`})` : where;
  return `${printable(code + times)}: ${summarize(message)}`;
}
