// Usage: node bench/run.mjs [suite ...] [--rounds N] [--save]
//
// --save writes the figures to results.json, and draws the docs' chart from them.
//
// A suite is a file in suites/ whose default export has:
//   title, unit   what is measured
//   cases         name → async function that does the work, checks it, and returns one figure
//   targets       { of, to?, atLeast? | atMost? }: a case's figure, or its ratio to another's
//   rounds, setup optional; `setup` returns { env, stop } for the processes of the cases
//   optIn         optional; the suite runs only when it is named
//
// Every figure comes from a fresh process. A round runs each case once, and ratios are taken within
// a round, so that a machine that slows down affects both sides alike.
import { execFile } from 'node:child_process';
import { existsSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { join, parse } from 'node:path';
import { parseArgs, promisify } from 'node:util';

const { values: flags, positionals: chosen } = parseArgs({
  allowPositionals: true,
  options: { rounds: { type: 'string' }, save: { type: 'boolean' }, case: { type: 'string' } },
});
const load = async (name) => (await import(`./suites/${name}.mjs`)).default;

function spread(figures) {
  const sorted = figures.toSorted((a, b) => a - b);
  const round = (figure) => Number(figure.toPrecision(3));
  return {
    median: round(sorted[sorted.length >> 1]),
    min: round(sorted[0]),
    max: round(sorted.at(-1)),
  };
}

async function measure(name, suite) {
  const figures = Object.fromEntries(Object.keys(suite.cases).map((label) => [label, []]));
  const { env, stop } = (await suite.setup?.()) ?? {};
  try {
    for (let round = 0; round < Number(flags.rounds ?? suite.rounds ?? 7); round++) {
      for (const label of Object.keys(figures)) {
        const args = ['--expose-gc', import.meta.filename, name, '--case', label];
        const options = { env: { ...process.env, ...env }, timeout: 300_000 };
        const { stdout } = await promisify(execFile)(process.execPath, args, options);
        figures[label].push(JSON.parse(stdout));
      }
    }
  } finally {
    await stop?.();
  }
  return {
    title: suite.title,
    unit: suite.unit,
    cases: Object.entries(figures).map(([label, each]) => ({ label, ...spread(each) })),
    targets: (suite.targets ?? []).map(({ of, to, atLeast, atMost }) => {
      const result = spread(
        figures[of].map((figure, i) => (to ? figure / figures[to][i] : figure)),
      );
      const target = atLeast ? `≥ ${atLeast}` : `≤ ${atMost}`;
      const met = atLeast ? result.median >= atLeast : result.median <= atMost;
      return { label: to ? `${of} ÷ ${to}` : of, ...result, target, met };
    }),
  };
}

function print({ title, unit, cases, targets }) {
  const width = Math.max(...[...cases, ...targets].map(({ label }) => label.length));
  const row = ({ label, median, min, max }) =>
    `  ${label.padEnd(width)}  ${String(median).padStart(8)}  (${min} to ${max})`;
  console.log(`\n${title}, in ${unit}`);
  for (const each of cases) console.log(row(each));
  for (const each of targets) {
    console.log(`${row(each)}  target ${each.target}: ${each.met ? 'met' : 'MISSED'}`);
  }
}

if (flags.case) {
  console.log(await (await load(chosen[0])).cases[flags.case]());
} else {
  const all = readdirSync(join(import.meta.dirname, 'suites')).map((file) => parse(file).name);
  const unknown = chosen.find((name) => !all.includes(name));
  if (unknown) throw new Error(`No suite is called "${unknown}". There are: ${all.join(', ')}.`);
  const machine = `${cpus().length} × ${cpus()[0].model}, Node ${process.versions.node}`;
  const file = join(import.meta.dirname, 'results.json');
  console.log(`${machine}. Medians, with the range over all rounds.`);
  for (const name of chosen.length > 0 ? chosen : all) {
    const suite = await load(name);
    if (suite.optIn && chosen.length === 0) continue;
    const result = { machine, ...(await measure(name, suite)) };
    print(result);
    if (!flags.save) continue;
    const saved = existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : {};
    const { targets, ...figures } = result;
    const ratios = targets
      .filter(({ label }) => label.includes('÷'))
      .map(({ label, median, min, max }) => ({ label, median, min, max }));
    saved[name] = { ...figures, ratios };
    writeFileSync(file, `${JSON.stringify(saved, null, 2)}\n`);
  }
  if (flags.save) await import('./chart.mjs');
}
