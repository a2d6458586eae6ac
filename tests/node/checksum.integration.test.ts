import { expect, test } from '@jest/globals';
import { createHash } from 'node:crypto';
import { mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { bundled } from './bundle.js';
import { scratchFolder } from './process.js';

const run = bundled('examples/checksum.ts');
const sha256 = (content: string) => createHash('sha256').update(content).digest('hex');
const lines = (text: string) => text.split('\n').slice(0, -1).sort();

test('it prints what sha256sum does, for every file below the folder', async () => {
  const folder = scratchFolder();
  mkdirSync(join(folder, 'inner'));
  writeFileSync(join(folder, 'empty'), '');
  writeFileSync(join(folder, 'inner/large é'), 'x'.repeat(300_000));
  writeFileSync(join(folder, 'two\nlines'), 'a');
  symlinkSync(folder, join(folder, 'loop'));
  const { code, stdout } = await run(folder).ended;
  expect(lines(stdout)).toEqual(
    [
      `${sha256('')}  ${folder}/empty`,
      `${sha256('x'.repeat(300_000))}  ${folder}/inner/large é`,
      `\\${sha256('a')}  ${folder}/two\\nlines`,
    ].sort(),
  );
  expect(code).toBe(0);
});

test('Ctrl+C finishes the accepted files, and reports', async () => {
  const folder = scratchFolder();
  for (let file = 0; file < 3_000; file++) writeFileSync(join(folder, `${file}`.padEnd(200)), '');
  const child = run(folder);
  await child.waitFor(/\n/);
  // Unread output holds the pipeline back, so that it cannot finish before the signal.
  child.process.stdout.pause();
  child.process.kill('SIGINT');
  await child.waitFor(/draining/, 'stderr');
  child.process.stdout.resume();
  const { code, stdout, stderr } = await child.ended;
  const count = lines(stdout).length;
  expect(count).toBeLessThan(3_000);
  expect(stderr).toContain(`items: ${count} accepted, ${count} completed`);
  expect(code).toBe(130);
});

test('a missing folder gets a clear message', async () => {
  const missing = join(scratchFolder(), 'missing');
  const { code, stderr } = await run(missing).ended;
  expect(stderr).toBe(`Cannot read "${missing}": ENOENT: no such file or directory\n`);
  expect(code).toBe(1);
});

test('a file that cannot be read is named, and the others are done', async () => {
  // Root reads any file, but not one whose path is too long.
  let folder = scratchFolder();
  const top = folder;
  const limit = process.platform === 'linux' ? 4_096 : 1_024;
  while (folder.length < limit - 250) mkdirSync((folder = join(folder, 'd'.repeat(100))));
  writeFileSync(join(top, 'fine'), '');
  symlinkSync(folder, join(top, 'shortcut'));
  const unreadable = join(top, 'shortcut', 'f'.repeat(250));
  writeFileSync(unreadable, '');
  const { code, stdout, stderr } = await run(top).ended.finally(() => rmSync(unreadable));
  expect(stderr).toMatch(/Cannot read ".*fff": ENAMETOOLONG/);
  expect(lines(stdout)).toEqual([`${sha256('')}  ${top}/fine`]);
  expect(code).toBe(1);
});
