// The indexer example, against its local API, which counts what it allows and what it refuses.
import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';

const ROOT = join(import.meta.dirname, '../..');

const figure = (pattern) => async () => {
  const folder = mkdtempSync(join(tmpdir(), 'rx-drain-indexer-'));
  const args = ['--import', 'tsx', 'examples/indexer/main.ts', '--folder', folder, '--no-bad'];
  try {
    const { stdout } = await promisify(execFile)(process.execPath, args, { cwd: ROOT });
    return Number(pattern.exec(stdout)[1]);
  } finally {
    rmSync(folder, { recursive: true });
  }
};

export default {
  title: 'The indexer under a limit of 2,000 tokens and 400 requests a second',
  unit: 'percent, and calls',
  rounds: 3,
  cases: {
    'share of the token limit': figure(/([\d.]+)% of its token limit/),
    'answered with 429': figure(/refused (\d+) more/),
  },
  targets: [
    { of: 'share of the token limit', atLeast: 90 },
    { of: 'answered with 429', atMost: 0 },
  ],
};
