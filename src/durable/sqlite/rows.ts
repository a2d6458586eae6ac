import { now } from '../../support/clock.js';
import { errorTextOf, withError } from '../dead-letter.js';
import {
  STEP_BYTES,
  type RoundResult,
  type ClaimedRow,
  type Round,
  type Selection,
  type RowChange,
} from '../lease/table.js';
import type { DeadLetter, DurableStats, StoredDeadLetter } from '../interfaces.js';
import type { EncodedMessage, PutAnswer } from '../store.js';
import type { SqliteConnection } from './connection.js';
import type { Parameter } from './database.js';
import { INSERTS, SQL } from './statements.js';

export interface SqliteRow extends ClaimedRow {
  readonly seq: number;
  readonly lease: string;
}

export interface RowOptions {
  name: string;
  capacity: number | undefined;
  leaseMs: number;
}

/** A look at the leases reads every claimed row, so the next waits this many times as long as it took. */
const PAUSE_PER_MS = 20;

/** When it is due, or 0 if it is already. */
function dueAt({ delayMs = 0, runAt }: EncodedMessage, time: number): number {
  const due = runAt ?? time + delayMs;
  return due > time ? due : 0;
}

/** One queue's rows. Each method must be called inside a read or a write of the connection. */
export class SqliteRows {
  #leasesFineUntil = -Infinity;

  constructor(
    private readonly connection: SqliteConnection,
    private readonly options: RowOptions,
  ) {}

  insert(messages: EncodedMessage[]): PutAnswer[] {
    const { connection } = this;
    const { name, capacity } = this.options;
    const time = Date.now();
    const answers: PutAnswer[] = [];
    while (answers.length < messages.length) {
      // Counted anew each time, because a repeated id takes no room.
      const room = capacity ? capacity - connection.number(SQL.stored, name) : Infinity;
      const done = answers.length;
      const insert = INSERTS.find(({ size }) => size <= Math.min(room, messages.length - done));
      const some = messages.slice(done, done + (insert?.size ?? 1));
      const values: Parameter[] = [name, time];
      for (const each of some) values.push(each.id, each.body, each.key ?? '', dueAt(each, time));
      const areNew = insert && connection.change(insert.sql, ...values) === some.length;
      for (const { id } of some) answers.push(areNew || this.#existing(id));
    }
    connection.checkSparePages();
    return answers;
  }

  remove(id: string): boolean {
    return this.connection.change(SQL.remove, this.options.name, id) > 0;
  }

  /** @param most - How many rows there is room in the file to claim. */
  exchange(
    { settlements, renewals, limit }: Round<SqliteRow>,
    most = limit,
  ): RoundResult<SqliteRow> {
    const time = Date.now();
    const lost = new Set<SqliteRow>();
    const releases = [];
    for (const { claim, change } of settlements) {
      if (change.kind === 'release') releases.push([claim.seq, claim.lease]);
      else if (!this.#settle(claim, change, time)) lost.add(claim);
    }
    if (releases.length > 0) this.connection.change(SQL.release, JSON.stringify(releases));
    for (const row of renewals) {
      const until = time + this.options.leaseMs;
      if (!this.connection.change(SQL.renew, until, row.seq, row.lease)) lost.add(row);
    }
    if (limit === 0) return { lost, claimed: [], nextInMs: undefined };
    this.#makeReady(time);
    let count = Math.min(limit, most);
    let ready = this.#ready(count, STEP_BYTES / count);
    if (ready.some(({ body }) => body === null)) {
      count = this.#countThatFits(count);
      ready = this.#ready(count, Number.MAX_SAFE_INTEGER);
    }
    const claimed = this.#claim(ready, time);
    return { lost, claimed, nextInMs: claimed.length < count ? this.#nextInMs(time) : 0 };
  }

  hasWork(): boolean {
    const time = Date.now();
    const isReady = this.connection.number(SQL.hasReady, this.options.name) > 0;
    return isReady || this.#hasOddLease(time) || this.#nextInMs(time) === 0;
  }

  stats(): DurableStats {
    const { connection } = this;
    const { name } = this.options;
    const claimed = connection.number(SQL.count, name, 'claimed');
    const delayed = connection.number(SQL.countDelayed, name, Date.now());
    const ready = connection.number(SQL.stored, name) - claimed - delayed;
    return { ready, delayed, claimed, dead: connection.number(SQL.count, name, 'dead') };
  }

  deadLetters(limit: number, offset: number): StoredDeadLetter[] {
    return this.connection
      .rows<Record<string, unknown>>(SQL.deadLetters, this.options.name, limit, offset)
      .map((row) => {
        const letter = {
          id: row.id as string,
          body: row.body as string,
          key: (row.key as string | null) ?? undefined,
          attempts: Number(row.attempts),
          reason: row.dead_reason as DeadLetter['reason'],
          deadAt: new Date(Number(row.dead_at)),
        };
        return withError(letter, String(row.dead_error));
      });
  }

  requeue(selection: Selection): number[] {
    return this.#changeDead(SQL.requeue, selection);
  }

  discard(selection: Selection): number[] {
    return this.#changeDead(SQL.discard, selection);
  }

  #existing(id: string): PutAnswer {
    const [row] = this.connection.rows<{ body: string }>(SQL.bodyOf, this.options.name, id);
    return row ? { existing: row.body } : false;
  }

  #settle({ seq, lease }: SqliteRow, change: RowChange, time: number): number {
    const { connection } = this;
    switch (change.kind) {
      case 'postpone':
        return connection.change(SQL.postpone, time + change.delayMs, change.attempts, seq, lease);
      case 'bury': {
        const { letter } = change;
        const death = [time, letter.reason, errorTextOf(letter), letter.attempts];
        return connection.change(SQL.deadLetter, ...death, seq, lease);
      }
      default:
        return connection.change(SQL.acknowledge, seq, lease);
    }
  }

  #makeReady(time: number): void {
    const { connection } = this;
    const { name } = this.options;
    if (this.#hasOddLease(time)) {
      connection.change(SQL.expire, name, time);
      connection.change(SQL.shorten, time, name, time);
    }
    if (this.#nextInMs(time) === 0) connection.change(SQL.ripen, name, time);
  }

  #countThatFits(count: number): number {
    const bytes = count > 1 ? this.connection.number(SQL.readyBytes, this.options.name, count) : 0;
    return bytes > STEP_BYTES ? this.#countThatFits(count >> 1) : count;
  }

  /** A row whose body is larger than `bytes` comes without it. */
  #ready(count: number, bytes: number): SqliteRow[] {
    return this.connection.rows<SqliteRow>(
      SQL.ready,
      bytes,
      bytes,
      bytes,
      this.options.name,
      count,
    );
  }

  #claim(ready: SqliteRow[], time: number): SqliteRow[] {
    const { connection } = this;
    const { name, leaseMs } = this.options;
    const lease = `${leaseMs}ms:${crypto.randomUUID()}`;
    const rows = ready.map((row) => ({
      seq: Number(row.seq),
      lease,
      id: row.id,
      body: row.body,
      claims: Number(row.claims) + 1,
      crashes: Number(row.crashes),
      key: row.key ?? undefined,
      attempts: Number(row.attempts),
    }));
    const last = rows.at(-1);
    if (last) connection.change(SQL.claim, lease, time + leaseMs, name, last.seq);
    return rows;
  }

  /** One that has run out, or that ends later than it can, as its worker's clock was ahead. */
  #hasOddLease(time: number): boolean {
    const start = now();
    if (start < this.#leasesFineUntil) return false;
    if (this.connection.number(SQL.hasOddLease, this.options.name, time, time) > 0) return true;
    this.#leasesFineUntil = start + Math.min((now() - start + 1) * PAUSE_PER_MS, 2_000);
    return false;
  }

  #nextInMs(time: number): number | undefined {
    const due = this.connection.number(SQL.nextDue, this.options.name);
    return due < 0 ? undefined : Math.max(0, due - time);
  }

  #changeDead(sql: string, selection: Selection): number[] {
    const { connection } = this;
    const { name } = this.options;
    const rows =
      'id' in selection
        ? connection.rows<SqliteRow>(SQL.deadById, name, selection.id)
        : connection.rows<SqliteRow>(SQL.deadAfter, name, selection.after);
    const places = rows.map(({ seq }) => Number(seq));
    for (const seq of places) connection.change(sql, seq);
    return places;
  }
}
