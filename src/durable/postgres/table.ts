import type { Pool } from 'pg';
import { noop } from 'rxjs';
import { errorTextOf, withError } from '../dead-letter.js';
import type { StoreError } from '../errors.js';
import {
  STEP_BYTES,
  type RoundResult,
  type ClaimedRow,
  type LeaseTable,
  type Round,
  type Selection,
  type RowChange,
} from '../lease/table.js';
import type { DeadLetter, DurableStats, StoredDeadLetter } from '../interfaces.js';
import type { EncodedMessage, PutAnswer } from '../store.js';
import { storeError } from './errors.js';
import { Listener } from './listener.js';
import { PostgresProducer, type ProducerOptions } from './producer.js';
import { Server, type ServerOptions } from './server.js';
import type { FunctionName, Fields } from './sql/calls.js';

interface PostgresTableOptions extends ServerOptions, ProducerOptions {
  leaseMs: number;
}

interface PostgresRow extends ClaimedRow {
  readonly lease: string;
}

/** However short the lease, a round gets the time that a busy server takes. */
const LEAST_PATIENCE_MS = 1_000;

/** An error's text must not fail its round, whether with a NUL or what the encoding lacks. */
function toAsciiJson(text: string): string {
  const escape = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return JSON.stringify(text).replace(/[^ -~]/g, escape);
}

function describe({ id, lease }: PostgresRow, change: RowChange | { kind: 'renew' }): object {
  const { kind } = change;
  if (kind === 'postpone') {
    return { kind, id, lease, ms: change.delayMs, attempts: change.attempts };
  }
  if (kind !== 'bury') return { kind, id, lease };
  const { letter } = change;
  const { reason, attempts } = letter;
  return { kind, id, lease, reason, attempts, error: toAsciiJson(errorTextOf(letter)) };
}

function idsAndLeases(rows: PostgresRow[]): unknown[] {
  return [rows.map(({ id }) => id), `{${rows.map(({ lease }) => lease).join()}}`];
}

export class PostgresTable implements LeaseTable<PostgresRow> {
  readonly backend = 'PostgreSQL';
  readonly features = ['delay', 'ids', 'key', 'transaction'] as const;
  readonly #pool: Pool;
  readonly #options: PostgresTableOptions;
  readonly #server: Server;
  readonly #producer: PostgresProducer;

  constructor(pool: Pool, options: PostgresTableOptions) {
    this.#pool = pool;
    this.#options = options;
    this.#server = new Server(pool, options);
    this.#producer = new PostgresProducer(this.#server, options);
  }

  ready(): Promise<void> {
    return this.#server.checkPrivileges().catch(this.#fail);
  }

  put(message: EncodedMessage): Promise<PutAnswer> {
    return this.#producer.put(message);
  }

  async remove(id: string): Promise<boolean> {
    return (await this.#call('remove', this.#options.notify, id)).length > 0;
  }

  async exchange(
    plan: () => Round<PostgresRow>,
    patienceMs: number,
  ): Promise<RoundResult<PostgresRow>> {
    const { name, notify, leaseMs } = this.#options;
    let sent: PostgresRow[] = [];
    const values = (): unknown[] => {
      const { settlements, renewals, limit } = plan();
      const done: PostgresRow[] = [];
      const freed: PostgresRow[] = [];
      const others = renewals.map((row) => describe(row, { kind: 'renew' }));
      for (const { claim, change } of settlements) {
        if (change.kind === 'acknowledge') done.push(claim);
        else if (change.kind === 'release') freed.push(claim);
        else others.push(describe(claim, change));
      }
      sent = settlements.map(({ claim }) => claim).concat(renewals);
      const lists = [...idsAndLeases(done), ...idsAndLeases(freed), JSON.stringify(others)];
      return [name, notify, leaseMs, limit, STEP_BYTES, ...lists];
    };
    const waitMs = Math.max(Math.ceil(patienceMs), LEAST_PATIENCE_MS);
    const rows = await this.#server.call('exchange', values, waitMs).catch(this.#fail);
    const rest = JSON.parse(rows.pop()?.body as string) as { lost: string[]; nextInMs?: number };
    const lost = new Set(rest.lost);
    return {
      lost: new Set(lost.size > 0 ? sent.filter(({ lease }) => lost.has(lease)) : []),
      nextInMs: rest.nextInMs ?? undefined,
      claimed: rows.map((row) => ({
        id: row.id as string,
        body: row.body as string,
        lease: row.lease as string,
        claims: Number(row.claims),
        crashes: Number(row.crashes),
        attempts: Number(row.attempts),
        key: row.key ?? undefined,
      })),
    };
  }

  nextTurn(): Promise<void> {
    return new Promise((resolve) => setImmediate(resolve));
  }

  isPassing(error: unknown): boolean {
    return this.#server.isPassing((error as StoreError).cause);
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
    return (await this.#call('list_dead', limit, offset)).map((row) => {
      const letter = {
        id: row.id as string,
        key: row.key ?? undefined,
        attempts: Number(row.attempts),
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
    this.#producer.close();
    return this.#server.close();
  }

  async #changeDead(requeues: boolean, selection: Selection): Promise<number[]> {
    const which = 'id' in selection ? [selection.id, null] : [null, selection.after];
    const rows = await this.#call('change_dead', this.#options.notify, requeues, ...which);
    return rows.map((row) => Number(row.change_dead));
  }

  #call(name: FunctionName, ...values: unknown[]): Promise<Fields[]> {
    return this.#server.call(name, () => [this.#options.name, ...values]).catch(this.#fail);
  }

  readonly #fail = (error: unknown): never => {
    throw storeError(this.#options.name, error);
  };
}
