// Sends SIGTERM under keep-alive load, and counts what each way of stopping a server costs.
//
//   npm run bench:shutdown [-- --runs 20]
//
// It fails if rx-drain resets a request or loses an item.
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { measure } from './measure.mjs';

const WAYS = ['rx-drain', 'server.close', 'terminus', 'close-with-grace'];
const SERVER = fileURLToPath(new URL('server.mjs', import.meta.url));

const { values } = parseArgs({ options: { runs: { type: 'string', default: '20' } } });
const runs = Number(values.runs);
if (!Number.isInteger(runs) || runs < 1) throw new RangeError('--runs takes a count of 1 or more.');

const rows = ['agent', 'fetch'].flatMap((client) => WAYS.map((way) => ({ way, client, all: [] })));
for (let run = 1; run <= runs; run++) {
  console.error(`round ${run} of ${runs}`);
  for (const { way, client, all } of rows) all.push(await measure(SERVER, way, client));
}

console.log(`Node ${process.version}, 16 keep-alive clients, ${runs} shutdowns a row\n`);
console.log(
  '| Stopped by | Client | Socket errors | Runs with errors | Acknowledged | Lost | Median exit | Slowest exit |',
);
console.log('|---|---|--:|--:|--:|--:|--:|--:|');
for (const { way, client, all } of rows) {
  const sum = (key) => all.reduce((total, result) => total + result[key], 0);
  const times = all.map(({ exitMs }) => Math.round(exitMs)).sort((a, b) => a - b);
  const spoiled = all.filter(({ errors }) => errors > 0).length;
  const counts = [sum('errors'), spoiled, sum('acknowledged'), sum('lost')];
  const cells = [way, client, ...counts, `${times[runs >> 1]} ms`, `${times.at(-1)} ms`];
  console.log(`| ${cells.join(' | ')} |`);
  if (way === 'rx-drain' && sum('errors') + sum('lost') > 0) process.exitCode = 1;
}
