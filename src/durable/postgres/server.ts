/*
 * Calls the schema's functions through the user's pool, and creates or upgrades them if need be.
 *
 * Invariants:
 * - A connection is borrowed for one call, and nothing is set on its session, so a pooler may give
 *   the next call another.
 * - A call in the user's transaction borrows no connection once the schema is current: all of them
 *   may be in transactions that wait for this very call.
 */
import type { ClientBase, Pool, PoolClient } from 'pg';
import { noop } from 'rxjs';
import { borrow } from './connection.js';
import { SchemaError, UnreplicatedError, reasonOf, sqlStateOf } from './errors.js';
import { contentsSql, identifierOf, postgresSchemaSql } from './schema.js';
import { INSPECT, MISSING_GRANTS, callSql, type FunctionName, type Fields } from './sql/calls.js';
import { VERSION } from './sql/terms.js';
import { rowsOf, type PostgresTransaction } from './transaction.js';

export interface ServerOptions {
  schema: string;
  migrate: boolean;
  timeoutMs: number;
}

const BEGIN = 'BEGIN ISOLATION LEVEL READ COMMITTED';
const PASSING = ['disconnected', 'locked', 'full', 'read-only'];

interface Inspection {
  isolation: string;
  hasSchema: boolean;
  /** 0 if the schema is missing or empty. */
  version: number;
}

type ClientWork<R> = (client: PoolClient) => Promise<R>;

/**
 * A commit that is cancelled while it waits for a synchronous replica succeeds, with a warning. No
 * second try would tell more: it would find the item stored, and wait for nothing.
 */
function replicated<R>(work: ClientWork<R>): ClientWork<R> {
  return async (client) => {
    let isLocal = false;
    const hear = ({ routine }: { routine?: string }): void => {
      isLocal ||= routine === 'SyncRepWaitForLSN';
    };
    client.on('notice', hear);
    const result = await work(client).finally(() => client.off('notice', hear));
    if (isLocal)
      throw new UnreplicatedError('No synchronous replica confirmed the commit in time.');
    return result;
  };
}

export class Server {
  readonly #pool: Pool;
  readonly #options: ServerOptions;
  readonly #identifier: string;
  /** The time for the next call of each function whose last call was too slow for its own. */
  readonly #longerMs = new Map<FunctionName, number>();
  /** The set-up that is running or has succeeded. */
  #setUp: Promise<void> | undefined;
  /** Known once the set-up has succeeded. */
  #isolation: string | undefined;
  #isClosed = false;

  constructor(pool: Pool, options: ServerOptions) {
    this.#pool = pool;
    this.#options = options;
    this.#identifier = identifierOf(options.schema);
    // A pool throws the error of an idle connection, which it has dropped, unless somebody listens.
    if (!pool.listeners('error').includes(noop)) pool.on('error', noop);
    // At once, to be ahead of the user's transactions in the pool's line. The first call tries again.
    this.#ready().catch(noop);
  }

  async checkPrivileges(): Promise<void> {
    await this.#ready();
    const values = [this.#options.schema];
    const { rows } = await this.#borrow((client) => client.query(MISSING_GRANTS, values));
    if (rows.length === 0) return;
    const grants = rows.map(({ statement }) => statement).join(' ');
    throw new SchemaError(`Its role lacks privileges. Run: ${grants}`);
  }

  isPassing(error: unknown): boolean {
    return !this.#pool.ending && PASSING.includes(reasonOf(error));
  }

  /** Resolves when no set-up is running. */
  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#setUp?.catch(noop);
  }

  /**
   * @param values - Asked for once there is a connection.
   * @param firstMs - Less than `timeoutMs`, for a caller that tries again. It doubles while the
   * server is slow, so that a call which needs longer gets through in the end.
   */
  async call(name: FunctionName, values: () => unknown[], firstMs?: number): Promise<Fields[]> {
    if (!this.#isolation) await this.#ready();
    const { timeoutMs } = this.#options;
    const waitMs = Math.max(firstMs ?? timeoutMs, this.#longerMs.get(name) ?? 0);
    const work = async (client: PoolClient): Promise<Fields[]> => {
      const needsBegin = this.#isolation !== 'read committed';
      if (needsBegin) await client.query(BEGIN);
      const given = values();
      const { rows } = await client.query(callSql(this.#identifier, name, given), given);
      if (needsBegin) await client.query('COMMIT');
      this.#longerMs.delete(name);
      return rows;
    };
    const onSlow = (): void => void this.#longerMs.set(name, Math.min(waitMs * 2, timeoutMs));
    return this.#borrow(name === 'put' ? replicated(work) : work, waitMs, onSlow);
  }

  async putIn(transaction: PostgresTransaction, values: (string | null)[]): Promise<Fields[]> {
    const s = this.#identifier;
    if (!this.#isolation) {
      const { version } = await this.#inspect(transaction);
      const status = (): unknown => (transaction as Partial<ClientBase>).getTransactionStatus?.();
      const before = status();
      if (version !== VERSION) await this.#ready();
      // Locking a table makes an open transaction see functions that are newer than itself. And
      // whatever the user has sent meanwhile is answered before this.
      await rowsOf(transaction, `SELECT count(*)::text FROM ${s}.items WHERE false`, []);
      if (status() !== before) throw new TypeError('Await the put before its transaction ends.');
    }
    return rowsOf(transaction, callSql(s, 'put', values), values);
  }

  #ready(): Promise<void> {
    return (this.#setUp ??= this.#borrow((client) => this.#prepare(client)).catch((error) => {
      this.#setUp = undefined;
      throw error;
    }));
  }

  async #prepare(client: PoolClient): Promise<void> {
    const { isolation, version } = await this.#inspect(client);
    if (version > VERSION) {
      const versions = `version ${version}, and this release reads version ${VERSION}`;
      throw new SchemaError(`Its schema has ${versions}. Upgrade rx-drain.`);
    }
    if (version < VERSION) {
      const advice =
        version === 0
          ? 'It has no schema yet. Run postgresSchemaSql().'
          : `Its schema has version ${version}. Run postgresSchemaSql(schema, { from: ${version} }).`;
      if (!this.#options.migrate) throw new SchemaError(advice);
      await this.#migrate(client).catch((cause) => {
        throw sqlStateOf(cause) === '42501' ? new SchemaError(advice, { cause }) : cause;
      });
    }
    this.#isolation = isolation;
  }

  async #migrate(client: PoolClient): Promise<void> {
    const { schema } = this.#options;
    await client.query(`${BEGIN}; SELECT pg_advisory_xact_lock(hashtext('rx_drain schema'))`);
    const { hasSchema, version } = await this.#inspect(client);
    // Even with IF NOT EXISTS, creating a schema takes a privilege on the whole database.
    if (!hasSchema) await client.query(postgresSchemaSql(schema));
    else if (version === 0) await client.query(contentsSql(this.#identifier));
    else if (version === 1) await client.query(postgresSchemaSql(schema, { from: version }));
    await client.query('COMMIT');
  }

  async #inspect(client: PostgresTransaction): Promise<Inspection> {
    const rows = await rowsOf(client, INSPECT, [this.#options.schema]);
    const { isolation, schema, version } = rows[0] as Fields;
    return { isolation: isolation as string, hasSchema: !!schema, version: Number(version) };
  }

  #borrow<R>(work: ClientWork<R>, waitMs = this.#options.timeoutMs, onSlow = noop): Promise<R> {
    const wasClosed = this.#isClosed;
    const isAbandoned = (): boolean => this.#isClosed && !wasClosed;
    return borrow(this.#pool, work, { waitMs, isAbandoned, onSlow });
  }
}
