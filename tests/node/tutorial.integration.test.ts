// Runs the tutorial's programs that miss their deadline. The other tests of the docs expect code 0.
import { expect, test } from '@jest/globals';
import { buildSync } from 'esbuild';
import { join } from 'node:path';
import { read } from '../package/blocks.js';
import { Child, ROOT, scratchFolder } from './process.js';

const BLOCK = /^```ts fails\n(.*?)^```\n\n```output\n(.*?)^```/gms;
const programs = [...read('docs/tutorial.md').matchAll(BLOCK)];

test.each(programs)('program %# prints its output, reports, and fails', async (_, code, output) => {
  const outfile = join(scratchFolder(), 'invoices.cjs');
  const stdin = { contents: code, loader: 'ts', resolveDir: ROOT } as const;
  const tsconfig = join(ROOT, 'tsconfig.json');
  buildSync({ stdin, outfile, tsconfig, bundle: true, platform: 'node' });
  expect(await new Child([outfile]).ended).toMatchObject({
    code: 1,
    stdout: output,
    stderr: expect.stringContaining('2 abandoned'),
  });
});
