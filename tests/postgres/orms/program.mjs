// Usage: node program.mjs ORM URL SCHEMA LIBRARY LINE
// Puts through an ORM's transactions with a line of the manual, and prints what came of each.
import { CompiledQuery, Kysely, PostgresDialect } from 'kysely';
import { sql } from 'drizzle-orm';
import pg from 'pg';

const [name, url, schema, library, line] = process.argv.slice(2);
const { PostgresQueue } = await import(library);
const pool = new pg.Pool({ connectionString: url });

/** Each gives a function that runs some work in a transaction. */
const orms = {
  async Prisma() {
    const { PrismaClient } = await import('@prisma/client');
    const { PrismaPg } = await import('@prisma/adapter-pg');
    const prisma = new PrismaClient({ adapter: new PrismaPg({ connectionString: url }) });
    return (work) => prisma.$transaction(work, { maxWait: 60_000, timeout: 60_000 });
  },
  async Drizzle() {
    const db = (await import('drizzle-orm/node-postgres')).drizzle(url);
    return (work) => db.transaction(work);
  },
  async Kysely() {
    const db = new Kysely({ dialect: new PostgresDialect({ pool }) });
    return (work) => db.transaction().execute(work);
  },
  async Knex() {
    const db = (await import('knex')).default({ client: 'pg', connection: url });
    return (work) => db.transaction(work);
  },
  async TypeORM() {
    const { DataSource } = await import('typeorm');
    const source = await new DataSource({ type: 'postgres', url }).initialize();
    return (work) => source.transaction(work);
  },
  async 'postgres.js'() {
    const db = (await import('postgres')).default(url);
    return (work) => db.begin(work);
  },
};
const transact = await orms[name]();
const adapt = new Function('tx', 'sql', 'CompiledQuery', `return ${line}`);
const attempt = (work) =>
  transact((tx) => work(adapt(tx, sql, CompiledQuery))).catch((error) => error);

// Some drivers take text that looks like a date for one.
const options = { name: '2030-01-01T00:00:00.000Z', schema, capacity: 3 };
const queue = new PostgresQueue(pool, options);
const codeOf = (put) => put.catch(({ code }) => code);
const seen = {};

seen.committed = await attempt(async (transaction) => {
  await queue.put({ text: `é'"\\ $1 ? :a\n` }, { transaction, id: 'a', key: 'k' });
  const taken = await codeOf(queue.put('other', { transaction, id: 'a' }));
  await queue.put('second', { transaction, key: 'k', delayMs: 1 });
  return { taken, visible: (await queue.stats()).ready };
});

seen.rolledBack = await attempt(async (transaction) => {
  await queue.put('rolled back', { transaction });
  throw new Error(await codeOf(queue.put('one too many', { transaction })));
}).then(({ message }) => message);

const refusal = await attempt(async (transaction) => {
  await transaction("SELECT set_config('transaction_read_only', 'on', true)", []);
  await queue.put('confidential', { transaction });
});
seen.refusal = { reason: refusal.reason, quotesItem: /confidential/.test(refusal.message) };

const conflict = await attempt(async (transaction) => {
  await transaction('SET TRANSACTION ISOLATION LEVEL SERIALIZABLE', []);
  await transaction('SELECT 1 AS snapshot', []);
  await queue.put('third', { id: 'b', key: 'k' });
  await queue.put('third', { transaction, id: 'b' });
});
const driverError = conflict.meta?.driverAdapterError.cause ?? conflict.cause ?? conflict;
seen.conflict = {
  isWrapped: conflict.name === 'StoreError',
  code: driverError.originalCode ?? driverError.code,
};

seen.items = [];
await queue
  .consume((item) => void (seen.items.push(item) === 3 && queue.close()))
  .forEach(() => {});
seen.left = await queue.stats();
process.stdout.write(JSON.stringify(seen), () => process.exit());
