// Follows the tutorial as a reader would: its files, its commands, and a real Ctrl+C.
import { execSync } from 'node:child_process';
import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'libsql';
import { Child, ROOT, scratchFolder } from '../node/process';
import { blocksOf, read } from './blocks';

const PAGE = 'docs/tutorial.md';
const [shop, firstImport, save, secondImport, marbles] = blocksOf(PAGE);

function project(...blocks) {
  const cwd = scratchFolder();
  const write = ({ file, code }) => writeFileSync(join(cwd, file), code);
  symlinkSync(join(ROOT, 'node_modules'), join(cwd, 'node_modules'), 'junction');
  write({ file: 'package.json', code: '{ "type": "module" }' });
  // The library's sources stand in for the package.
  const paths = { 'rx-drain': [`${ROOT}/src/index.ts`], 'rx-drain/*': [`${ROOT}/src/*/index.ts`] };
  write({ file: 'tsconfig.json', code: JSON.stringify({ compilerOptions: { paths } }) });
  blocks.forEach(write);
  const node = (args, env = {}) => new Child(['--import', 'tsx', ...args], { cwd, env });
  return { cwd, write, node };
}

test('the import drains at Ctrl+C, hands back at a deadline, and resumes', async () => {
  const { cwd, write, node } = project(shop, firstImport);
  execSync(/^node -e .*/m.exec(read(PAGE))[0], { cwd });
  const countRows = () => {
    const database = new Database(join(cwd, 'shop.db'));
    const { rows } = database.prepare('SELECT count(*) AS rows FROM orders').get();
    database.close();
    return rows;
  };

  const first = node(['import.ts']);
  await first.waitFor(/saving 101 to 200/);
  const { code, stdout, stderr } = await first.stop('SIGINT');
  const saved = Number(/(\d+)\n$/.exec(stdout)[1]);
  expect([code, countRows()]).toEqual([130, saved]);
  expect(read(PAGE)).toContain(`\n${stderr}\`\`\``);

  [save, secondImport].forEach(write);
  const hanging = node(['import.ts'], { LATENCY_MS: '60000' });
  await hanging.waitFor(new RegExp(`saving ${saved + 1} `));
  expect(await hanging.stop('SIGINT')).toMatchObject({
    code: 130,
    stdout: expect.stringMatching(/100 interrupted, \d+ never started/),
    stderr: expect.stringMatching(/Shutdown \(SIGINT\) timed out after \d+ ms: NOT OK/),
  });

  expect(await node(['import.ts'], { LATENCY_MS: '0' }).ended).toMatchObject({ code: 0 });
  expect(countRows()).toBe(3_000);
});

test('the marble test passes, and fails with the operators swapped', async () => {
  const { write, node } = project(save, marbles);
  expect(await node(['save.test.ts']).ended).toMatchObject({ code: 0 });

  const code = save.code.replace(/(takeUntil<T>\(.*?\)), (boundedBatchMap\(.*?\))/, '$2, $1');
  write({ ...save, code });
  expect(await node(['save.test.ts']).ended).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('MARBLE_MISMATCH'),
  });
});
