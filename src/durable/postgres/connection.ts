/*
 * Borrows a connection from the user's pool for one call.
 *
 * Invariants:
 * - A call ends once the server has been silent for its time. That is counted in ticks of a timer,
 *   so that a stall of this process, in which no answer could be read, counts as one tick.
 * - A statement that is given up is cancelled on the server, before its connection is closed:
 *   PgBouncer forwards a cancellation only for a client that it still has.
 * - A connection that failed, or for which a cancellation was sent, is not reused.
 */
import type { Socket } from 'node:net';
import type { Client, ClientBase, Pool, PoolClient } from 'pg';
import { interval, noop } from 'rxjs';
import { SilenceError, reasonOf } from './errors.js';

const TICK_MS = 100;
/** How long a cancellation gets, and a wait for a connection once the queue is closed. */
const GRACE_MS = 1_000;

/** What `pg` has, and its types leave out. */
interface ClientInternals {
  Client: new (options: unknown) => Client;
  _clients?: Client[];
  processID: number;
  secretKey: number;
  connect(portOrPath: number | string, host?: string): void;
  cancel(processID: number, secretKey: number): void;
}

const internalsOf = (value: object): ClientInternals => value as ClientInternals;

export interface WaitLimits {
  waitMs: number;
  isAbandoned(): boolean;
  /** The time was too short for a server that may well be there. */
  onSlow(): void;
}

/** A client beside the pool, with the pool's settings. */
export function newClient(pool: Pool): Client {
  return new (internalsOf(pool).Client)(pool.options);
}

/** A client of `pg-native` has none. */
export function socketOf(client: ClientBase | undefined): Socket | undefined {
  return (client as Partial<Client> | undefined)?.connection?.stream as Socket | undefined;
}

export function borrow<R>(
  pool: Pool,
  work: (client: PoolClient) => Promise<R>,
  { waitMs, isAbandoned, onSlow }: WaitLimits,
): Promise<R> {
  return new Promise<R>((resolve, reject) => {
    const { totalCount } = pool;
    const connected = pool.connect();
    // The pool has no limit of its own on a connection that a silent server never completes.
    const opening = pool.totalCount > totalCount ? internalsOf(pool)._clients?.at(-1) : undefined;
    const tickMs = Math.min(TICK_MS, waitMs);
    let borrowed: PoolClient | undefined;
    let isCancelled = false;
    let quietMs = 0;
    let bytesRead: number | undefined;

    const end = (isBroken: boolean): void => {
      ticks.unsubscribe();
      if (isBroken && borrowed) drop(borrowed);
      else borrowed?.off('error', noop).release();
      borrowed = undefined;
    };
    const ticks = interval(tickMs).subscribe(() => {
      const before = bytesRead;
      bytesRead = socketOf(borrowed)?.bytesRead;
      quietMs = before === undefined || bytesRead === before ? quietMs + tickMs : 0;
      if (!borrowed) {
        if (quietMs < (isAbandoned() ? Math.min(waitMs, GRACE_MS) : waitMs)) return;
        const what = opening ? 'The server took' : 'The pool gave';
        reject(new SilenceError(`${what} no connection in ${quietMs} ms.`));
        end(true);
        socketOf(opening)?.destroy();
        onSlow();
      } else if (quietMs >= waitMs + GRACE_MS) {
        reject(new SilenceError(`The server did not answer in ${waitMs} ms.`));
        end(true);
        dropIdle(pool);
      } else if (quietMs >= waitMs && !isCancelled) {
        isCancelled = true;
        cancel(pool, borrowed);
      }
    });
    connected
      .then(async (client) => {
        if (ticks.closed) return client.release();
        // The query rejects with the same error.
        borrowed = client.on('error', noop);
        quietMs = 0;
        resolve(await work(client));
        end(isCancelled);
      })
      .catch((error) => {
        if (ticks.closed) return;
        reject(error);
        end(true);
        if (isCancelled) onSlow();
        if (reasonOf(error) === 'read-only') dropIdle(pool);
      });
  });
}

function drop(client: PoolClient): void {
  client.on('error', noop).release(true);
  // A silent server would never close its side.
  socketOf(client)?.destroy();
}

/** After a failover, the idle connections lead where the failed one did, and new ones may not. */
function dropIdle(pool: Pool): void {
  const idle = pool.idleCount - pool.waitingCount;
  for (let count = 0; count < idle; count++) pool.connect().then(drop, noop);
}

/** The protocol's own request, which needs no login, no privilege and no place in the pool. */
function cancel(pool: Pool, client: PoolClient): void {
  if (!socketOf(client)) return;
  const { processID, secretKey } = internalsOf(client);
  const { connection, host, port } = newClient(pool);
  const line = internalsOf(connection);
  connection.on('error', noop).on('connect', () => line.cancel(processID, secretKey));
  if (host.startsWith('/')) line.connect(`${host}/.s.PGSQL.${port}`);
  else line.connect(port, host);
  setTimeout(() => connection.stream.destroy(), GRACE_MS).unref();
}
