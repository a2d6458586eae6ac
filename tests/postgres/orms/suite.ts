// Not named *.test.ts, since it needs this folder's packages. `npm run test:orms` runs it.
import { execFile } from 'node:child_process';
import { copyFileSync, mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { buildSync } from 'esbuild';
import { ROOT } from '../../node/process';
import { read } from '../../package/blocks';
import { usePostgres } from '../backend';

/** What each ORM calls its transaction. */
const TYPES = {
  Prisma: "import('@prisma/client').Prisma.TransactionClient",
  Drizzle: "Parameters<Parameters<NodePgDatabase['transaction']>[0]>[0]",
  Kysely: "import('kysely').Transaction<object>",
  Knex: "import('knex').Knex.Transaction",
  TypeORM: "import('typeorm').EntityManager",
  'postgres.js': "import('postgres').TransactionSql",
};

const { servers } = usePostgres();
const folder = join(ROOT, 'reports/orms');
const library = join(folder, 'library.mjs');
const node = (args, env = {}) =>
  promisify(execFile)(process.execPath, args, { cwd: __dirname, env: { ...process.env, ...env } });
const manual = read('docs/stores.md').matchAll(/^\| (\S+) +\| `(\(text, values\).*)`/gm);
const lines = Object.fromEntries([...manual].map(([, orm, line]) => [orm, line]));

// The library, as an ES module, is beside a pg that has no named exports.
beforeAll(async () => {
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(join(folder, 'node_modules'), { recursive: true });
  symlinkSync(join(__dirname, 'node_modules/pg-8.11'), join(folder, 'node_modules/pg'));
  buildSync({
    entryPoints: [join(ROOT, 'src/durable/postgres/index.ts')],
    outfile: library,
    bundle: true,
    platform: 'node',
    format: 'esm',
    external: ['pg', 'rxjs'],
  });
  // Generating uses no engine, but Prisma downloads one unless it is given a path.
  const env = { PRISMA_SCHEMA_ENGINE_BINARY: process.execPath, CHECKPOINT_DISABLE: '1' };
  await node(['node_modules/prisma/build/index.js', 'generate'], env);
});

it.each(Object.keys(TYPES))("commits and rolls back with the manual's line for %s", async (orm) => {
  const { stdout } = await node(['program.mjs', orm, servers.url, orm, library, lines[orm]]);
  expect(JSON.parse(stdout)).toEqual({
    committed: { taken: 'DUPLICATE_ID', visible: 0 },
    rolledBack: 'QUEUE_FULL',
    refusal: { reason: 'read-only', quotesItem: false },
    conflict: { isWrapped: false, code: '40001' },
    items: [{ text: `é'"\\ $1 ? :a\n` }, 'second', 'third'],
    left: { ready: 0, delayed: 0, claimed: 0, dead: 0 },
  });
});

it('has lines that compile as strict TypeScript', async () => {
  const typed = join(ROOT, 'reports/orm-types');
  rmSync(typed, { recursive: true, force: true });
  mkdirSync(typed);
  symlinkSync(join(__dirname, 'node_modules'), join(typed, 'node_modules'));
  const uses = Object.entries(TYPES).map(
    ([orm, type]) => `(tx: ${type}) => queue.put(1, { transaction: ${lines[orm]} });`,
  );
  const imports = `import { sql } from 'drizzle-orm';
    import type { NodePgDatabase } from 'drizzle-orm/node-postgres';
    import { CompiledQuery } from 'kysely';
    declare const queue: import('rx-drain/postgres').PostgresQueue<number>;`;
  writeFileSync(join(typed, 'lines.mts'), [imports, ...uses].join('\n'));
  const compilerOptions = { rootDir: '/', module: 'preserve', declaration: false, noEmit: true };
  const tsconfig = { extends: join(ROOT, 'tsconfig.json'), compilerOptions, include: ['*.mts'] };
  writeFileSync(join(typed, 'tsconfig.json'), JSON.stringify(tsconfig));
  const tsc = node([require.resolve('typescript/bin/tsc'), '--project', typed]);
  expect(await tsc.catch(({ stdout }) => stdout)).toEqual({ stdout: '', stderr: '' });
}, 180_000);

it('works as an ES module on pg 8.11', async () => {
  copyFileSync(join(__dirname, 'old-pg.mjs'), join(folder, 'old-pg.mjs'));
  const { stdout } = await node([join(folder, 'old-pg.mjs'), servers.url, library]);
  expect(stdout).toBe('handled\n');
});
