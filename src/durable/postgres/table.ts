import type { Pool } from 'pg';
import { noop } from 'rxjs';
import { errorTextOf, withError } from '../dead-letter.js';
import { StoreError } from '../errors.js';
import { GroupCommit } from '../lease/group-commit.js';
import {
  STEP_ROWS,
  type Answer,
  type Claim,
  type LeaseTable,
  type Round,
  type Selection,
  type Verdict,
} from '../lease/table.js';
import type { DeadLetter, DurableStats, StoredDeadLetter } from '../port.js';
import type { Parcel } from '../store.js';
import { SilenceError, sqlStateOf, storeError } from './errors.js';
import { Listener } from './listener.js';
import { Server, type PostgresTransaction, type ServerOptions } from './server.js';

interface TableOptions extends ServerOptions {
  name: string;
  capacity: number | undefined;
  leaseMs: number;
  notify: boolean;
}

interface Row extends Claim {
  readonly lease: string;
}

/** What a type becomes depends on the user's parsers, so each number is converted. */
type Fields = Record<string, string>;

/** Puts share a statement up to this many characters. A larger item goes alone. */
const GROUP_LENGTH = 4_000_000;
/** A round that a blocked event loop has made late still gets the time to succeed. */
const LEAST_PATIENCE_MS = 2_000;

function fit(parcels: Parcel[]): number {
  let length = 0;
  const over = parcels.findIndex(({ body }) => (length += body.length) > GROUP_LENGTH);
  return Math.min(over < 0 ? parcels.length : Math.max(1, over), STEP_ROWS);
}

/** An error's text must not fail its round, whether with a NUL or what the encoding lacks. */
function toAsciiJson(text: string): string {
  const escape = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return JSON.stringify(text).replace(/[^ -~]/g, escape);
}

function describe({ id, lease }: Row, verdict: Verdict | { kind: 'renew' }): object {
  const { kind } = verdict;
  if (kind === 'postpone') {
    return { kind, id, lease, ms: verdict.delayMs, attempts: verdict.attempts };
  }
  if (kind !== 'bury') return { kind, id, lease };
  const { letter } = verdict;
  return { kind, id, lease, reason: letter.reason, error: toAsciiJson(errorTextOf(letter)) };
}

export class PostgresTable implements LeaseTable<Row> {
  readonly backend = 'PostgreSQL';
  readonly features = ['delay', 'key', 'transaction'] as const;
  readonly #pool: Pool;
  readonly #options: TableOptions;
  readonly #server: Server;
  readonly #puts = new GroupCommit<Parcel>({
    defer: (flush) => setImmediate(flush),
    fit,
    commit: (parcels) => this.#insert(parcels),
    // Bad data, such as a character that the database's encoding lacks, or a limit.
    remedy: (error) => (/^(22|54)/.test(sqlStateOf(error) ?? '') ? 'split' : undefined),
  });

  constructor(pool: Pool, options: TableOptions) {
    this.#pool = pool;
    this.#options = options;
    this.#server = new Server(pool, options);
  }

  async ready(): Promise<void> {
    await this.#server.ready().catch(this.#fail);
  }

  async put(parcel: Parcel): Promise<boolean> {
    const transaction = parcel.transaction as PostgresTransaction | undefined;
    try {
      if (!transaction) return await this.#puts.add<boolean>(parcel);
      const values = this.#putValues([parcel], false);
      return (await this.#server.callIn(transaction, 'put', values)).length === 0;
    } catch (error) {
      if (error instanceof TypeError) throw error;
      if (error instanceof SilenceError) {
        throw new StoreError(this.#options.name, 'unconfirmed', error);
      }
      return this.#fail(error);
    }
  }

  async exchange(plan: () => Round<Row>, patienceMs: number): Promise<Answer<Row>> {
    const { name, notify, leaseMs } = this.#options;
    let sent: Row[] = [];
    const values = (): unknown[] => {
      const { settlements, renewals, limit } = plan();
      const done: Row[] = [];
      const others = renewals.map((row) => describe(row, { kind: 'renew' }));
      for (const { claim, verdict } of settlements) {
        if (verdict.kind === 'acknowledge') done.push(claim);
        else others.push(describe(claim, verdict));
      }
      sent = settlements.map(({ claim }) => claim).concat(renewals);
      const leases = `{${done.map(({ lease }) => lease).join()}}`;
      const ids = done.map(({ id }) => id);
      return [name, notify, leaseMs, limit, ids, leases, JSON.stringify(others)];
    };
    const timeoutMs = Math.max(Math.ceil(patienceMs), LEAST_PATIENCE_MS);
    const rows = await this.#server.call<Fields>('exchange', values, timeoutMs).catch(this.#fail);
    const rest = JSON.parse(rows.pop()?.body as string) as { lost: string[]; nextInMs?: number };
    const lost = new Set(rest.lost);
    return {
      lost: new Set(lost.size > 0 ? sent.filter(({ lease }) => lost.has(lease)) : []),
      nextInMs: rest.nextInMs ?? undefined,
      claimed: rows.map((row) => ({
        id: row.id as string,
        body: row.body as string,
        lease: String(row.lease),
        claims: Number(row.claims),
        crashes: Number(row.crashes),
        attempts: Number(row.attempts),
        hasKey: Number(row.has_key) === 1,
      })),
    };
  }

  nextTurn(): Promise<void> {
    return new Promise((resolve) => setImmediate(resolve));
  }

  isPassing(error: unknown): boolean {
    const { reason } = error as StoreError;
    return !this.#pool.ending && (reason === 'disconnected' || reason === 'locked');
  }

  watch(wake: () => void): () => void {
    const { name, notify } = this.#options;
    return notify ? Listener.of(this.#pool).watch(name, wake) : noop;
  }

  async stats(): Promise<DurableStats> {
    const [{ ready, delayed, claimed, dead }] = (await this.#call('stats')) as [Fields];
    return {
      ready: Number(ready),
      delayed: Number(delayed),
      claimed: Number(claimed),
      dead: Number(dead),
    };
  }

  async deadLetters(limit: number, offset: number): Promise<StoredDeadLetter[]> {
    return (await this.#call('dead_letters', limit, offset)).map((row) => {
      const letter = {
        id: row.id as string,
        body: row.body as string,
        reason: row.reason as DeadLetter['reason'],
        deadAt: new Date(Number(row.dead_ms)),
      };
      return withError(letter, String(JSON.parse(row.error as string)));
    });
  }

  requeue(selection: Selection): Promise<number[]> {
    return this.#changeDead(true, selection);
  }

  discard(selection: Selection): Promise<number[]> {
    return this.#changeDead(false, selection);
  }

  close(): Promise<void> {
    return this.#server.idle();
  }

  async #insert(parcels: Parcel[]): Promise<boolean[]> {
    const rows = await this.#server.call<Fields>('put', () => this.#putValues(parcels, true));
    const refused = new Set(rows.map(({ put }) => Number(put)));
    return parcels.map((_, index) => !refused.has(index + 1));
  }

  /** @param isExact - Whether to lock out other puts, which would last until the commit. */
  #putValues(parcels: Parcel[], isExact: boolean): unknown[] {
    const { name, notify, capacity } = this.#options;
    const items = parcels.map((each) => [each.id, each.body, each.key, each.delayMs, each.runAt]);
    return [name, notify, capacity ?? null, isExact, JSON.stringify(items)];
  }

  async #changeDead(requeues: boolean, selection: Selection): Promise<number[]> {
    const which = 'id' in selection ? [selection.id, null] : [null, selection.after];
    const rows = await this.#call('change_dead', this.#options.notify, requeues, ...which);
    return rows.map((row) => Number(row.change_dead));
  }

  #call(name: string, ...values: unknown[]): Promise<Fields[]> {
    return this.#server.call<Fields>(name, () => [this.#options.name, ...values]).catch(this.#fail);
  }

  readonly #fail = (error: unknown): never => {
    throw storeError(this.#options.name, error);
  };
}
