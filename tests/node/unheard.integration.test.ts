import { expect, test } from '@jest/globals';
import { bundled } from './bundle.js';

const run = bundled('tests/node/fixtures/unheard.ts');
const stacksIn = (text: string) => text.match(/Error: boom\n +at /g) ?? [];

test.each(['no onReport', 'no handleSignals'])(
  'with %s, the error of a spawned task is on stderr, with its stack',
  async (listener) => {
    expect(stacksIn((await run('task', listener).ended).stderr)).toHaveLength(1);
  },
);

test('an onReport hears of a failed task in place of stderr', async () => {
  expect(await run('task', 'an onReport').ended).toMatchObject({ code: 1, stderr: '' });
});

test.each(['no onReport', 'an onReport', 'a logger'])(
  'with %s, a crash is printed once',
  async (listener) => {
    const { code, stderr } = await run('crash', listener).ended;
    expect(stacksIn(stderr)).toHaveLength(1);
    expect(code).toBe(1);
  },
);
