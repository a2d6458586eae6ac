// An order service on PostgreSQL. An order and its shipment are committed together, so every order
// that was answered with 201 is shipped, through deploys, an outage of the warehouse, and SIGKILL.
//
//   node --import tsx examples/orders.ts postgres://localhost/shop
//   curl -i -X PUT 'http://127.0.0.1:8080/orders/1042?customer=ada'
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Pool } from 'pg';
import type { Shutdown } from 'rx-drain';
import { drainServer, runService } from 'rx-drain/node';
import { PostgresQueue, type DurableContext } from 'rx-drain/postgres';
import { readArguments } from './support/arguments.js';

interface Order {
  id: string;
  customer: string;
}

const { values: flags, positionals } = readArguments(
  'examples/orders.ts DATABASE_URL [--warehouse URL] [--port N] [--lease-ms N] [--retry-ms N]',
  1,
  {
    warehouse: { type: 'string' },
    port: { type: 'string', default: '8080' },
    'lease-ms': { type: 'string', default: '30000' },
    'retry-ms': { type: 'string', default: '1000' },
  },
);
const retryMs = Number(flags['retry-ms']);

const pool = new Pool({ connectionString: positionals[0], connectionTimeoutMillis: 5_000 });
// Without a listener, losing a connection that is checked out would end the process.
pool.on('connect', (client) => client.on('error', (error) => console.error(String(error))));

const shipments = new PostgresQueue<Order>(pool, {
  name: 'shipments',
  leaseMs: Number(flags['lease-ms']),
  onDeadLetter: ({ id, error }) => console.error(`gave up on order ${id}: ${error}`),
});

/** @returns Whether the order is new. A client that got no answer can safely send it again. */
async function place(order: Order): Promise<boolean> {
  const client = await pool.connect();
  try {
    await client.query('BEGIN');
    const { rowCount } = await client.query(
      'INSERT INTO orders (id, customer) VALUES ($1, $2) ON CONFLICT DO NOTHING',
      [order.id, order.customer],
    );
    // The key ships one customer's orders in order, whichever process gets them.
    const options = { transaction: client, id: order.id, key: order.customer };
    if (rowCount) await shipments.put(order, options);
    await client.query('COMMIT');
    client.release();
    return Boolean(rowCount);
  } catch (error) {
    // Closing the connection rolls both back.
    client.release(true);
    throw error;
  }
}

/** It may run twice for one order, so the warehouse is told how to recognize a repeat. */
async function ship(order: Order, { id, signal }: DurableContext): Promise<void> {
  if (flags.warehouse) {
    const response = await fetch(flags.warehouse, {
      method: 'POST',
      headers: { 'content-type': 'application/json', 'idempotency-key': id },
      body: JSON.stringify(order),
      signal,
    });
    await response.body?.cancel();
    if (!response.ok) throw new Error(`The warehouse answered ${response.status}.`);
  }
  await pool.query('UPDATE orders SET shipped_at = now() WHERE id = $1', [id]);
  console.log(`shipped order ${id}`);
}

async function answer({ method, url = '' }: IncomingMessage): Promise<[number, string]> {
  const [, id, customer] = /^\/orders\/([\w-]{1,64})\?customer=([\w-]{1,64})$/.exec(url) ?? [];
  if (method !== 'PUT' || !id || !customer) {
    return [400, 'Send PUT /orders/ID?customer=NAME, each of up to 64 letters, digits, _ or -.'];
  }
  try {
    return (await place({ id, customer })) ? [201, 'Placed.'] : [200, 'It was placed already.'];
  } catch (error) {
    console.error(String(error));
    return [503, 'The database cannot take it now. Send it again.'];
  }
}

async function start(shutdown: Shutdown) {
  shutdown.defer('database', () => pool.end());
  await shipments.ready();
  // The lock lets several processes start at once.
  await pool.query(`SELECT pg_advisory_xact_lock(hashtext('orders'));
    CREATE TABLE IF NOT EXISTS orders
      (id text PRIMARY KEY, customer text NOT NULL, shipped_at timestamptz)`);

  const server = createServer(async (request, response) => {
    const [status, message] = await answer(request);
    response.writeHead(status, { 'content-type': 'text/plain' }).end(`${message}\n`);
  });
  drainServer(server, shutdown);
  await once(server.listen(Number(flags.port), '127.0.0.1'), 'listening');
  console.log(`listening on http://127.0.0.1:${(server.address() as AddressInfo).port}`);

  return shipments.consume(ship, {
    concurrency: 4,
    timeoutMs: 5_000,
    // A failed order waits in the database, and an outage spends none of its attempts.
    retry: { attempts: 10, delayMs: retryMs, requeue: true },
    breaker: { failures: 5, openMs: retryMs },
  });
}

runService(start);
