import { randomUUID } from 'node:crypto';
import type { DeadLetter } from '../port.js';
import { readNumber, storeError } from './database.js';
import type { Batch, Writer } from './writer.js';

/** A dead letter as `SqliteQueue` lists it. */
export interface SqliteDeadLetter extends DeadLetter {
  /** When it was set aside. */
  deadAt: Date;
}

/** A claimed row. */
export interface Row {
  seq: number;
  lease: string;
  id: string;
  body: string;
  claims: number;
  crashes: number;
}

export interface TableOptions {
  name: string;
  capacity: number | undefined;
  leaseMs: number;
  lockTimeoutMs: number;
}

// Named, because statistics from the user's ANALYZE could otherwise turn a claim into a scan.
const BY_STATE = 'rx_drain_items INDEXED BY rx_drain_items_by_state';
const EXPIRED = "queue = ? AND state = 'claimed' AND lease_until <= ?";
const HELD = 'seq = ? AND lease = ?';
const DEAD = "queue = ? AND id = ? AND state = 'dead'";
const NO_LEASE = 'lease = NULL, lease_until = NULL';

const SQL = {
  stored: 'SELECT total(stored) FROM rx_drain_queues WHERE name = ?',
  has: 'SELECT count(*) FROM rx_drain_items WHERE queue = ? AND id = ?',
  claimable: `SELECT EXISTS (SELECT 1 FROM ${BY_STATE} WHERE queue = ? AND state = 'ready')
    OR EXISTS (SELECT 1 FROM ${BY_STATE} WHERE ${EXPIRED})`,
  expire: `UPDATE ${BY_STATE} SET state = 'ready', crashes = crashes + 1, ${NO_LEASE}
    WHERE ${EXPIRED}`,
  ready: `SELECT seq, id, CAST(body AS TEXT) AS body, claims, crashes FROM ${BY_STATE}
    WHERE queue = ? AND state = 'ready' ORDER BY seq LIMIT ?`,
  claim: `UPDATE ${BY_STATE} SET state = 'claimed', claims = claims + 1, lease = ?, lease_until = ?
    WHERE queue = ? AND state = 'ready' AND seq <= ?`,
  renew: `UPDATE rx_drain_items SET lease_until = ? WHERE ${HELD}`,
  acknowledge: `DELETE FROM rx_drain_items WHERE ${HELD}`,
  release: `UPDATE rx_drain_items SET state = 'ready', ${NO_LEASE} WHERE ${HELD}`,
  bury: `UPDATE rx_drain_items SET state = 'dead', ${NO_LEASE},
    dead_at = ?, dead_reason = ?, dead_error = ? WHERE ${HELD}`,
  dead: `SELECT id, CAST(body AS TEXT) AS body, dead_reason, dead_error, dead_at FROM ${BY_STATE}
    WHERE queue = ? AND state = 'dead' ORDER BY seq LIMIT ? OFFSET ?`,
  requeue: `UPDATE rx_drain_items SET state = 'ready', crashes = 0,
    dead_at = NULL, dead_reason = NULL, dead_error = NULL WHERE ${DEAD}`,
  discard: `DELETE FROM rx_drain_items WHERE ${DEAD}`,
};

/** A statement costs several times as much as a row, so rows go in many at a time. */
const INSERTS = [64, 16, 4, 1].map((size) => ({
  size,
  sql: `INSERT INTO rx_drain_items (queue, put_at, id, body)
    SELECT ?, ?, column1, column2 FROM (VALUES ${Array(size).fill('(?, ?)').join()})
    WHERE true ON CONFLICT (queue, id) DO NOTHING`,
}));

function runEach<R>(changes: (() => R)[]): R[] {
  return changes.map((change) => change());
}

/** One queue's rows. The methods that change them must be called inside `write`. */
export class Table {
  constructor(
    readonly writer: Writer,
    readonly options: TableOptions,
  ) {}

  write<R>(change: () => R): Promise<R> {
    return this.#write(runEach<R>, change);
  }

  /** A write of its own. It resolves with whether an item with this id is now stored. */
  put(id: string, body: string): Promise<boolean> {
    return this.#write(this.#insert, [id, body]);
  }

  /** Spares this connection's consumers the wait for their next poll. */
  announce(): void {
    for (const listener of this.writer.listeners) listener(this.options.name);
  }

  /** A read, so that an idle consumer never takes the lock. */
  hasClaimable(): boolean {
    const { name } = this.options;
    return this.writer.read(() => this.#count(SQL.claimable, name, name, Date.now()) > 0);
  }

  claim(limit: number): Row[] {
    const { name, leaseMs } = this.options;
    const lease = randomUUID();
    this.#change(SQL.expire, name, Date.now());
    const rows = (this.writer.statement(SQL.ready).all(name, limit) as Row[]).map((row) => ({
      seq: Number(row.seq),
      lease,
      id: row.id,
      body: row.body,
      claims: Number(row.claims) + 1,
      crashes: Number(row.crashes),
    }));
    const last = rows.at(-1);
    if (last) this.#change(SQL.claim, lease, Date.now() + leaseMs, name, last.seq);
    return rows;
  }

  renew({ seq, lease }: Row): void {
    this.#change(SQL.renew, Date.now() + this.options.leaseMs, seq, lease);
  }

  acknowledge({ seq, lease }: Row): boolean {
    return this.#change(SQL.acknowledge, seq, lease);
  }

  release({ seq, lease }: Row): boolean {
    return this.#change(SQL.release, seq, lease);
  }

  bury({ seq, lease }: Row, { reason, error }: DeadLetter): boolean {
    return this.#change(SQL.bury, Date.now(), reason, error, seq, lease);
  }

  deadLetters(limit: number, offset: number): SqliteDeadLetter[] {
    const { writer, options } = this;
    const rows = writer.read(() => writer.statement(SQL.dead).all(options.name, limit, offset));
    return (rows as Record<string, unknown>[]).map((row) => ({
      id: row.id as string,
      body: row.body as string,
      reason: row.dead_reason as DeadLetter['reason'],
      error: row.dead_error as string,
      deadAt: new Date(Number(row.dead_at)),
    }));
  }

  requeue(id: string): boolean {
    return this.#change(SQL.requeue, this.options.name, id);
  }

  discard(id: string): boolean {
    return this.#change(SQL.discard, this.options.name, id);
  }

  #write<I, R>(batch: Batch<I, R>, input: I): Promise<R> {
    const { name, lockTimeoutMs } = this.options;
    return this.writer.write(batch, input, lockTimeoutMs).catch((error) => {
      throw storeError(name, error);
    });
  }

  readonly #insert = (items: [id: string, body: string][]): boolean[] => {
    const { name, capacity } = this.options;
    const results = items.map(() => true);
    for (let done = 0; done < items.length;) {
      // Counted anew each time, because a repeated id takes no room.
      const room = capacity === undefined ? Infinity : capacity - this.#count(SQL.stored, name);
      const insert = INSERTS.find(({ size }) => size <= Math.min(room, items.length - done));
      if (insert) {
        const values = items.slice(done, (done += insert.size));
        this.#change(insert.sql, ...[name, Date.now()].concat(...values));
      } else {
        const [id] = items[done] as [string, string];
        results[done++] = this.#count(SQL.has, name, id) > 0;
      }
    }
    return results;
  };

  #count(sql: string, ...parameters: (string | number)[]): number {
    return readNumber(this.writer.statement(sql), ...parameters);
  }

  #change(sql: string, ...parameters: (string | number)[]): boolean {
    return this.writer.statement(sql).run(...parameters).changes > 0;
  }
}
