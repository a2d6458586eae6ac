import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, renameSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, parse } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { buildSync } from 'esbuild';
import { lastValueFrom, toArray } from 'rxjs';

const ROOT = join(__dirname, '../..');

export const range = (length) => Array.from({ length }, (_, index) => index);
export const sorted = (numbers) => numbers.toSorted((a, b) => a - b);
export const newFolder = () => mkdtempSync(join(tmpdir(), 'rx-drain-'));

/** Waits for a state of a store or of another process, which no event announces. */
export async function until(holds, limitMs = 40_000) {
  const end = Date.now() + limitMs;
  while (!(await holds())) {
    if (Date.now() > end) throw new Error(`Still not true after ${limitMs} ms: ${holds}`);
    await sleep(5);
  }
}

export function gate() {
  let open;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open, opened };
}

/** Subscribes, and gives `{ results }` or `{ error }`, so that an early failure is not unhandled. */
export function outcomeOf(stream) {
  return lastValueFrom(stream.pipe(toArray())).then(
    (results) => ({ results }),
    (error) => ({ error }),
  );
}

export function readLines(file) {
  return existsSync(file) ? readFileSync(file, 'utf8').split('\n').slice(0, -1) : [];
}

const programs = new Map();

/** Bundles a program once, which makes each start several times as quick as one through tsx. */
export function bundle(file) {
  if (programs.has(file)) return programs.get(file);
  // Inside the project, where the drivers are found.
  const program = join(ROOT, 'reports/programs', `${parse(file).name}.cjs`);
  const outfile = `${program}.${process.pid}`;
  const external = ['libsql', 'pg', 'amqplib', 'bullmq', 'ioredis'];
  const tsconfig = join(ROOT, 'tsconfig.json');
  buildSync({ entryPoints: [file], outfile, tsconfig, platform: 'node', bundle: true, external });
  // Another test run may be starting it.
  renameSync(outfile, program);
  return programs.set(file, program).get(file);
}

/** The lines of an actor's log of keys at which a key went back to an earlier item. */
export function disorderOf(lines) {
  const latest = new Map();
  return lines.filter((line) => {
    const [key, place] = line.split(' ');
    latest.set(key, Math.max(Number(place), latest.get(key) ?? 0));
    return Number(place) < latest.get(key);
  });
}

/** Starts actor.ts. `ready` resolves on its readiness line, and `exited` with its code or signal. */
export function startActor(settings) {
  const args = ['--no-warnings', bundle(join(__dirname, 'actor.ts'))];
  const child = spawn(process.execPath, [...args, JSON.stringify(settings)], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const exited = once(child, 'exit').then(([code, signal]) => code ?? signal);
  const ready = Promise.race([once(child.stdout, 'data'), exited]);
  const kill = (signal) => (child.kill(signal), exited);
  return { ready, exited, kill };
}
