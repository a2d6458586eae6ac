// Exports an API's orders to a gzip file and to SQLite. Stop it in any way, and run it again: it
// goes on where it was.
//
//   node --import tsx examples/export/main.ts http://127.0.0.1:8080/orders out
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { boundedBatchMap, boundedMergeMap, broadcast, pull, type Shutdown } from 'rx-drain';
import { runJob } from 'rx-drain/node';
import { filter, pipe, retry, takeUntil, tap, timer } from 'rxjs';
import { readArguments } from '../support/arguments.js';
import { printAboveProgress, showProgress } from '../support/progress.js';
import type { Order } from './api.js';
import { openDatabase, openGzipFile, openTable, type Row, type Sink } from './sinks.js';

const { positionals } = readArguments('examples/export/main.ts URL FOLDER', 2, {});
const [address = '', folder = ''] = positionals;

async function* readOrders(after: number, signal: AbortSignal): AsyncGenerator<Order> {
  const url = new URL(address);
  while (true) {
    url.searchParams.set('after', String(after));
    const response = await fetch(url, { signal });
    if (!response.ok) throw new Error(`The API answered ${response.status}.`);
    const page = (await response.json()) as Order[];
    const last = page.at(-1);
    if (!last) return;
    yield* page;
    after = last.id;
  }
}

/** Stands in for a call to another service, whose answers come in any order. */
async function enrich(order: Order): Promise<Row> {
  await sleep(Math.random() * 4);
  return { ...order, customer: `Customer ${order.customerId}` };
}

/** A kill can leave one sink ahead of the other, so each skips the rows that it has. */
const writeTo = (sink: Sink, name: string) =>
  pipe(
    filter((row: Row) => row.id > sink.lastId),
    boundedBatchMap(sink.write, { size: 2_000, name }),
  );

async function exportOrders(shutdown: Shutdown) {
  mkdirSync(folder, { recursive: true });
  const database = openDatabase(join(folder, 'orders.db'), shutdown);
  const table = openTable(database);
  const file = await openGzipFile(join(folder, 'orders.ndjson.gz'), database, shutdown);

  let cursor = Math.min(file.lastId, table.lastId);
  if (cursor > 0) console.error(`Resuming after order ${cursor}.`);
  const where = () => `file at order ${file.lastId}, table at order ${table.lastId}`;
  showProgress(shutdown, where);
  shutdown.report$.subscribe(() => console.log(where()));

  function backOff(error: unknown, failures: number) {
    printAboveProgress(`Trying again after order ${cursor}: ${String(error)}`);
    return timer(50 * 2 ** (failures - 1));
  }

  return pull((signal) => readOrders(cursor, signal), { name: 'api' }).pipe(
    tap((order) => (cursor = order.id)),
    retry({ count: 6, delay: backOff, resetOnSuccess: true }),
    takeUntil(shutdown.requested$),
    // In order, so that a sink's last row says that it has all the earlier ones too.
    boundedMergeMap(enrich, {
      concurrency: 500,
      ordered: true,
      name: 'enrich',
    }),
    broadcast(writeTo(file, 'file'), writeTo(table, 'table')),
  );
}

runJob(exportOrders);
