import { execFileSync, spawnSync } from 'node:child_process';
import {
  cpSync,
  mkdirSync,
  mkdtempSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { buildSync } from 'esbuild';
import { mistakes } from './mistakes';

const root = join(__dirname, '../..');
const installed = (path: string) => realpathSync(join(root, 'node_modules', path));
let project: string;

function link(name: string) {
  const path = join(project, 'node_modules', name);
  mkdirSync(dirname(path), { recursive: true });
  symlinkSync(installed(name), path, 'junction');
}

function node(...args: string[]) {
  const env = { ...process.env, NODE_OPTIONS: '', NODE_PATH: '' };
  const run = spawnSync(process.execPath, args, { cwd: project, env, encoding: 'utf8' });
  return { status: run.status, output: stripVTControlCharacters(run.stdout + run.stderr) };
}

beforeAll(() => {
  project = realpathSync(mkdtempSync(join(tmpdir(), 'rx-drain-runners-')));
  const home = join(project, 'node_modules/rx-drain');
  const flags = ['-p', root, '--noCheck', '--declaration', 'false', '--outDir', `${home}/dist/cjs`];
  execFileSync(process.execPath, [installed('typescript/bin/tsc'), ...flags]);
  cpSync(join(root, 'package.json'), join(home, 'package.json'));
  cpSync(join(__dirname, 'runners'), project, { recursive: true });
  writeFileSync(join(project, 'package.json'), '{}');
  for (const name of ['rxjs', 'tinyqueue', 'uuid']) link(name);
  link('vitest');
});

afterAll(() => rmSync(project, { recursive: true, force: true }));

test('without fake-timers, marbles work and the rest says what to install', () => {
  const { output } = node('--test', '--test-reporter=tap', 'node.spec.mjs');

  expect(output.match(/^(not )?ok \d/gm)).toEqual([
    'ok 1',
    'ok 2',
    'not ok 3',
    'not ok 4',
    'not ok 5',
  ]);
  expect(output).toContain('Run: npm install --save-dev @sinonjs/fake-timers');
  expect(output).toContain("code: 'NO_FAKE_TIMERS'");
});

describe('with fake-timers', () => {
  beforeAll(() => link('@sinonjs/fake-timers'));
  const jestConfig = JSON.stringify({ testMatch: ['**/jest.spec.cjs'], transform: {} });

  test.each([
    ['Jest', [installed('jest/bin/jest.js'), '--config', jestConfig], /Tests: +5 passed/],
    ['Vitest', [installed('vitest/vitest.mjs'), 'run', 'vitest.spec.mjs'], /Tests +5 passed/],
    ['node:test', ['--test', '--test-reporter=tap', 'node.spec.mjs'], /# pass 5/],
  ])('the built package works under %s', (_, args, summary) => {
    expect(node(...args)).toEqual({ status: 0, output: expect.stringMatching(summary) });
  });

  test('under Vitest too, the sweep finds each mistake and passes each twin', () => {
    const contents =
      "import { test } from 'vitest'; import { testSweeps } from './mistakes/sweeps'; testSweeps(test);";
    buildSync({
      stdin: { contents, resolveDir: __dirname },
      outfile: join(project, 'mistakes.spec.mjs'),
      tsconfigRaw: {},
      bundle: true,
      packages: 'external',
      platform: 'node',
      format: 'esm',
    });
    const summary = new RegExp(`Tests +${2 * Object.keys(mistakes).length} passed`);
    expect(node(installed('vitest/vitest.mjs'), 'run', 'mistakes.spec.mjs')).toEqual({
      status: 0,
      output: expect.stringMatching(summary),
    });
  });
});
