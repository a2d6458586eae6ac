/*
 * Calls the schema's functions through the user's pool, and creates them if need be.
 *
 * Invariants:
 * - A connection is borrowed for one call, and nothing is set on its session, so a pooler may give
 *   the next call another.
 * - Every call ends within its time. A connection that was silent, or may still be inside a
 *   transaction, is not reused.
 * - A call in the user's transaction borrows no connection once the schema exists: all of them may
 *   be in transactions that wait for this very call.
 */
import type { ClientBase, Pool, PoolClient } from 'pg';
import { noop } from 'rxjs';
import { after } from '../../support/clock.js';
import { SchemaError, SilenceError } from './errors.js';
import { contentsSql, identifierOf, postgresSchemaSql } from './schema.js';
import { VERSION } from './sql/terms.js';

/** What `put` needs of a client that is inside a transaction. */
export interface PostgresTransaction {
  query(text: string, values: unknown[]): Promise<{ rows: unknown[] }>;
}

export interface ServerOptions {
  schema: string;
  migrate: boolean;
  timeoutMs: number;
}

const BEGIN = 'BEGIN ISOLATION LEVEL READ COMMITTED';
const INSPECT = `SELECT current_setting('transaction_isolation') AS isolation,
  (SELECT count(*) FROM pg_catalog.pg_namespace WHERE nspname = $1) AS schemas,
  (SELECT count(*) FROM pg_catalog.pg_proc JOIN pg_catalog.pg_namespace n ON n.oid = pronamespace
    WHERE nspname = $1 AND proname = 'format_version') AS versions`;

interface Inspection {
  isolation: string;
  hasSchema: boolean;
  hasContents: boolean;
}

export class Server {
  readonly #pool: Pool;
  readonly #options: ServerOptions;
  readonly #identifier: string;
  /** The set-up that is running or has succeeded. */
  #setUp: Promise<void> | undefined;
  /** Known once the set-up has succeeded. */
  #isolation: string | undefined;

  constructor(pool: Pool, options: ServerOptions) {
    this.#pool = pool;
    this.#options = options;
    this.#identifier = identifierOf(options.schema);
    // A pool throws the error of an idle connection, which it has dropped, unless somebody listens.
    if (!pool.listeners('error').includes(noop)) pool.on('error', noop);
    // At once, to be ahead of the user's transactions in the pool's line. The first call tries again.
    this.ready().catch(noop);
  }

  ready(): Promise<void> {
    return (this.#setUp ??= this.#borrow((client) => this.#prepare(client)).catch((error) => {
      this.#setUp = undefined;
      throw error;
    }));
  }

  /** Resolves when no set-up is running. */
  async idle(): Promise<void> {
    await this.#setUp?.catch(noop);
  }

  /** @param values - Asked for once there is a connection. */
  async call<R>(name: string, values: () => unknown[], timeoutMs?: number): Promise<R[]> {
    if (!this.#isolation) await this.ready();
    return this.#borrow(async (client) => {
      if (this.#isolation === 'read committed') return this.#send<R>(client, name, values());
      await client.query(BEGIN);
      const rows = await this.#send<R>(client, name, values());
      await client.query('COMMIT');
      return rows;
    }, timeoutMs);
  }

  async callIn<R>(transaction: PostgresTransaction, name: string, values: unknown[]): Promise<R[]> {
    if (!this.#isolation) {
      const { hasContents } = await this.#inspect(transaction);
      const status = (): unknown => (transaction as Partial<ClientBase>).getTransactionStatus?.();
      const before = status();
      if (!hasContents) await this.ready();
      // Locking a table makes an open transaction see functions that are newer than itself. And
      // whatever the user has sent meanwhile is answered before this.
      await transaction.query(`SELECT FROM ${this.#identifier}.items WHERE false`, []);
      if (status() !== before) throw new TypeError('Await the put before its transaction ends.');
    }
    return this.#send(transaction, name, values);
  }

  async #send<R>(client: PostgresTransaction, name: string, values: unknown[]): Promise<R[]> {
    const places = values.map((_, index) => `, $${index + 1}`).join('');
    const schema = this.#identifier;
    const more = name === 'exchange' ? `, ${hasKeySql(schema)}` : '';
    const text = `SELECT *${more} FROM ${schema}.${name}(${VERSION}${places})`;
    return (await client.query(text, values)).rows as R[];
  }

  async #prepare(client: PoolClient): Promise<void> {
    const { schema, migrate } = this.#options;
    const { isolation, hasContents } = await this.#inspect(client);
    if (!hasContents) {
      if (!migrate) throw new SchemaError(`It has no schema yet. Run postgresSchemaSql().`);
      await client.query(`${BEGIN}; SELECT pg_advisory_xact_lock(hashtext('rx_drain schema'))`);
      const found = await this.#inspect(client);
      // Even with IF NOT EXISTS, creating a schema takes a privilege on the whole database.
      const sqlOf = found.hasSchema ? contentsSql : postgresSchemaSql;
      if (!found.hasContents) await client.query(sqlOf(schema));
      await client.query('COMMIT');
    }
    await this.#send(client, 'expect_version', []);
    this.#isolation = isolation;
  }

  async #inspect(client: PostgresTransaction): Promise<Inspection> {
    const { rows } = await client.query(INSPECT, [this.#options.schema]);
    const { isolation, schemas, versions } = rows[0] as Record<string, string>;
    return {
      isolation: isolation as string,
      hasSchema: Number(schemas) > 0,
      hasContents: Number(versions) > 0,
    };
  }

  #borrow<R>(
    work: (client: PoolClient) => Promise<R>,
    timeoutMs = this.#options.timeoutMs,
  ): Promise<R> {
    return new Promise<R>((resolve, reject) => {
      let borrowed: PoolClient | undefined;
      let isOver = false;
      const end = (isBroken: boolean): void => {
        isOver = true;
        timer.unsubscribe();
        borrowed?.off('error', noop).release(isBroken);
        borrowed = undefined;
      };
      const timer = after(timeoutMs, () => {
        const what = borrowed ? 'The server did not answer' : 'The pool gave no connection';
        reject(new SilenceError(`${what} in ${timeoutMs} ms.`));
        end(true);
      });
      const run = async (client: PoolClient): Promise<void> => {
        if (isOver) return client.release();
        // The query rejects with the same error.
        borrowed = client.on('error', noop);
        resolve(await work(client));
        end(false);
      };
      this.#pool
        .connect()
        .then(run)
        .catch((error) => {
          reject(error);
          end(true);
        });
    });
  }
}

/**
 * The stored function does not return a claimed row's key. A row that was put after this statement
 * began is not seen here, and counts as having one.
 */
function hasKeySql(schema: string): string {
  const row = `SELECT key IS NULL FROM ${schema}.items WHERE id = exchange.id AND queue = $1::text`;
  return `((${row}) IS NOT TRUE)::integer AS has_key`;
}
