import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { SqliteQueue } from 'rx-drain/sqlite';
import { Child, scratchFolder } from '../node/process';
import { blocksOf } from '../package/blocks';
import { bundle, range, until } from './helpers';
import { drivers, openDatabase } from './sqlite-client';

it("buries nothing in the docs' first example, in an outage of 10 s with a deploy", async () => {
  const charged = new Set();
  let isDown = true;
  const service = createServer((request, response) => {
    if (!isDown) charged.add(request.headers['idempotency-key']);
    response.writeHead(isDown ? 503 : 204).end();
  }).unref();
  await once(service.listen(0, '127.0.0.1'), 'listening');

  const cwd = scratchFolder();
  const driver = drivers.at(-1);
  const code = blocksOf('docs/durable.md')[0]
    .code.replace('localhost:4000', `127.0.0.1:${service.address().port}`)
    .replace(/^await (.*?);/m, "$1.then(() => console.log('ready'));")
    .replace("{ DatabaseSync } from 'node:sqlite'", (line) =>
      driver === 'libsql' ? "DatabaseSync from 'libsql'" : line,
    );
  writeFileSync(join(cwd, 'first-example.ts'), code);
  const start = () => new Child([bundle(join(cwd, 'first-example.ts'))], { cwd });
  const database = openDatabase(join(cwd, 'shop.db'), driver);
  const queue = new SqliteQueue(database, { name: 'orders' });
  await Promise.all(range(5_000).map((cents) => queue.put({ cents })));

  const old = start();
  await old.waitFor(/ready/);
  await sleep(5_000);
  expect(await old.stop()).toMatchObject({ code: 0 });
  const heir = start();
  await heir.waitFor(/ready/);
  await sleep(5_000);
  isDown = false;
  await until(() => charged.size === 5_001, 90_000);
  expect(await heir.stop()).toMatchObject({ code: 0 });
  expect(await queue.stats()).toEqual({ ready: 0, delayed: 0, claimed: 0, dead: 0 });
  database.close();
}, 150_000);
