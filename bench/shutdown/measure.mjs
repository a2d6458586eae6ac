import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { load } from './load.mjs';

/** How long the load goes on after SIGTERM, and when Docker would send SIGKILL. */
const LOAD_MS = 1_000;
const KILL_MS = 10_000;

/**
 * Starts a server process, sends it SIGTERM under load, and compares what its clients heard with
 * what it saved. An item is `lost` if it was acknowledged and not saved, and `unanswered` if it was
 * saved and not acknowledged.
 */
export async function measure(server, way, client) {
  const child = spawn(process.execPath, [server, way, client], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  const closed = once(child, 'close');
  const exitedAt = once(child, 'exit').then(() => performance.now());
  const saved = new Set();
  const lines = createInterface(child.stdout).on('line', (line) => {
    if (line.startsWith('saved ')) saved.add(Number(line.slice('saved '.length)));
  });
  let signalledAt, killer;
  function stop() {
    signalledAt = performance.now();
    child.kill('SIGTERM');
    killer = setTimeout(() => child.kill('SIGKILL'), KILL_MS);
  }
  try {
    const [url] = await Promise.race([once(lines, 'line'), closed]);
    const { acknowledged, errors, tooLate } = await load(client, url, stop, LOAD_MS);
    const [code] = await closed;
    const lost = acknowledged.filter((id) => !saved.has(id)).length;
    return {
      errors: errors.length,
      errorCodes: [...new Set(errors)],
      acknowledged: acknowledged.length,
      lost,
      unanswered: saved.size - (acknowledged.length - lost),
      tooLate,
      code,
      exitMs: (await exitedAt) - signalledAt,
    };
  } finally {
    clearTimeout(killer);
    child.kill('SIGKILL');
  }
}
