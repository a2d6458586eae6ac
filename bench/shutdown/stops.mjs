// Stops a real process 1,000 times with SIGTERM, under load from four kinds of client in turn.
//
//   npm run bench:stops [-- --stops 1000]
//
// It fails if a request is reset, an item is lost, a handler's answer does not arrive, or the
// process exits with anything but 0.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { buildSync } from 'esbuild';
import { measure } from './measure.mjs';

const CLIENTS = ['agent', 'fetch', 'pipelined', 'http2'];

const { values } = parseArgs({ options: { stops: { type: 'string', default: '1000' } } });
const stops = Number(values.stops);
if (!Number.isInteger(stops) || stops < 1)
  throw new RangeError('--stops takes a count of 1 or more.');

// Loading RxJS file by file would take longer than the stop itself.
const folder = mkdtempSync(join(tmpdir(), 'rx-drain-stops-'));
process.on('exit', () => rmSync(folder, { recursive: true }));
const server = join(folder, 'server.mjs');
buildSync({
  entryPoints: [fileURLToPath(new URL('server.mjs', import.meta.url))],
  outfile: server,
  bundle: true,
  platform: 'node',
  format: 'esm',
  conditions: ['module'],
  external: ['@godaddy/terminus', 'close-with-grace'],
  tsconfigRaw: {},
});

const results = [];
for (let stop = 1; stop <= stops; stop++) {
  const client = CLIENTS[(stop - 1) % CLIENTS.length];
  const result = { client, ...(await measure(server, 'rx-drain', client)) };
  results.push(result);
  if (result.errors + result.lost + result.unanswered > 0 || result.code !== 0) {
    console.error(`stop ${stop} failed:`, result);
    process.exitCode = 1;
  }
  if (stop % 100 === 0) console.error(`${stop} of ${stops}`);
}

console.log(`Node ${process.version}, 16 requests in flight at each stop\n`);
console.log(
  '| Client | Stops | Acknowledged | Reset | Lost | Unanswered | Too late | Exit not 0 |',
);
console.log('|---|--:|--:|--:|--:|--:|--:|--:|');
for (const client of CLIENTS) {
  const own = results.filter((result) => result.client === client);
  const sum = (key) => own.reduce((total, result) => total + result[key], 0);
  const counts = ['acknowledged', 'errors', 'lost', 'unanswered', 'tooLate'].map(sum);
  const badExits = own.filter(({ code }) => code !== 0).length;
  console.log(`| ${[client, own.length, ...counts, badExits].join(' | ')} |`);
}
