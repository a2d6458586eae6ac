import { errorTextOf, withError } from '../dead-letter.js';
import type { Answer, Claim, Round, Selection, Verdict } from '../lease/table.js';
import type { DeadLetter, DurableStats, StoredDeadLetter } from '../port.js';
import type { Parcel } from '../store.js';
import type { Connection } from './connection.js';
import type { Parameter } from './database.js';
import { INSERTS, SQL } from './statements.js';

export interface Row extends Claim {
  readonly seq: number;
  readonly lease: string;
}

export interface RowOptions {
  name: string;
  capacity: number | undefined;
  leaseMs: number;
}

/** When it is due, or 0 if it is already. */
function dueAt({ delayMs = 0, runAt }: Parcel, time: number): number {
  const due = runAt ?? time + delayMs;
  return due > time ? due : 0;
}

/** One queue's rows. Each method must be called inside a read or a write of the connection. */
export class Rows {
  constructor(
    private readonly connection: Connection,
    private readonly options: RowOptions,
  ) {}

  /** @returns For each, whether an item with its id is now stored. */
  insert(parcels: Parcel[]): boolean[] {
    const { connection } = this;
    const { name, capacity } = this.options;
    const time = Date.now();
    const results = parcels.map(() => true);
    for (let done = 0; done < parcels.length;) {
      // Counted anew each time, because a repeated id takes no room.
      const room = capacity ? capacity - connection.number(SQL.stored, name) : Infinity;
      const insert = INSERTS.find(({ size }) => size <= Math.min(room, parcels.length - done));
      if (insert) {
        const values: Parameter[] = [name, time];
        for (const parcel of parcels.slice(done, (done += insert.size))) {
          values.push(parcel.id, parcel.body, parcel.key ?? '', dueAt(parcel, time));
        }
        connection.change(insert.sql, ...values);
      } else {
        const { id } = parcels[done] as Parcel;
        results[done++] = connection.number(SQL.has, name, id) > 0;
      }
    }
    return results;
  }

  exchange({ settlements, renewals, limit }: Round<Row>): Answer<Row> {
    const time = Date.now();
    const lost = new Set<Row>();
    for (const { claim, verdict } of settlements) {
      if (!this.#settle(claim, verdict, time)) lost.add(claim);
    }
    for (const row of renewals) {
      const until = time + this.options.leaseMs;
      if (!this.connection.change(SQL.renew, until, row.seq, row.lease)) lost.add(row);
    }
    const claimed = limit > 0 ? this.#claim(limit, time) : [];
    return { lost, claimed, nextInMs: claimed.length < limit ? this.#nextInMs(time) : undefined };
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

  #settle({ seq, lease }: Row, verdict: Verdict, time: number): boolean {
    const { connection } = this;
    switch (verdict.kind) {
      case 'postpone':
        return connection.change(
          SQL.postpone,
          time + verdict.delayMs,
          verdict.attempts,
          seq,
          lease,
        );
      case 'bury': {
        const { letter } = verdict;
        return connection.change(SQL.bury, time, letter.reason, errorTextOf(letter), seq, lease);
      }
      default:
        return connection.change(SQL[verdict.kind], seq, lease);
    }
  }

  #claim(limit: number, time: number): Row[] {
    const { connection } = this;
    const { name, leaseMs } = this.options;
    if (this.#hasOddLease(time)) {
      connection.change(SQL.expire, name, time);
      connection.change(SQL.shorten, time, name, time);
    }
    if (this.#nextInMs(time) === 0) connection.change(SQL.ripen, name, time);
    const lease = `${leaseMs}ms:${crypto.randomUUID()}`;
    const rows = connection.rows<Row>(SQL.ready, name, limit).map((row) => ({
      seq: Number(row.seq),
      lease,
      id: row.id,
      body: row.body,
      claims: Number(row.claims) + 1,
      crashes: Number(row.crashes),
      hasKey: Number(row.hasKey) === 1,
      attempts: Number(row.attempts),
    }));
    const last = rows.at(-1);
    if (last) connection.change(SQL.claim, lease, time + leaseMs, name, last.seq);
    return rows;
  }

  /** One that has run out, or that ends later than it can, as its worker's clock was ahead. */
  #hasOddLease(time: number): boolean {
    return this.connection.number(SQL.hasOddLease, this.options.name, time, time) > 0;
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
        ? connection.rows<Row>(SQL.deadById, name, selection.id)
        : connection.rows<Row>(SQL.deadAfter, name, selection.after);
    const places = rows.map(({ seq }) => Number(seq));
    for (const seq of places) connection.change(sql, seq);
    return places;
  }
}
