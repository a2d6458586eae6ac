import { describe, expect, jest, test } from '@jest/globals';
import { bundled } from './bundle.js';
import { start } from './process.js';

const SCENARIOS = 'tests/node/fixtures/scenarios.ts';
const NEWS = 'rx-drain: the event loop is blocked past the shutdown deadline';
const run = bundled(SCENARIOS);

// On a starved machine, the last resort of SIGKILL may overtake the ordinary exit.
jest.retryTimes(2);

test.each([
  ['a minified bundle', () => run('blocked')],
  ['the source', () => start(SCENARIOS, ['blocked'])],
])('in %s, it ends a blocked drain and names the culprit', async (_, launch) => {
  const child = launch();
  await child.waitFor(/ready/);
  const signalledAt = Date.now();
  const { code, stderr } = await child.stop();
  expect(Date.now() - signalledAt).toBeGreaterThanOrEqual(100);
  expect(stderr).toContain(NEWS);
  expect(stderr).toContain('spinForEver');
  expect(code).toBe(1);
});

test('a call that is stuck in native code gets SIGKILL', async () => {
  const child = run('blocked', 'native');
  await child.waitFor(/ready/);
  const { signal, stderr } = await child.stop();
  expect(stderr).toContain(NEWS);
  expect(signal).toBe('SIGKILL');
});

describe('under the permission model', () => {
  const has = (flag: string) => process.allowedNodeEnvironmentFlags.has(flag);
  const model = has('--permission') ? '--permission' : '--experimental-permission';
  const blocked = (...flags: string[]) =>
    run.withFlags(model, '--allow-fs-read=*', '--allow-worker', ...flags)('blocked', 'forced')
      .ended;

  test('without the inspector, it says so and sends SIGKILL', async () => {
    const { signal, stderr } = await blocked();
    expect(stderr).toMatch(new RegExp(`${NEWS}[^]*--allow-inspector`));
    expect(signal).toBe('SIGKILL');
  });

  (has('--allow-inspector') ? test : test.skip)('with the inspector, it exits with 1', async () => {
    const { code, stderr } = await blocked('--allow-inspector');
    expect(stderr).toContain('spinForEver');
    expect(code).toBe(1);
  });
});

test('after a force it waits only for cleanupMs, not for the 30 s of grace', async () => {
  const startedAt = Date.now();
  expect((await run('blocked', 'forced').ended).stderr).toContain(NEWS);
  expect(Date.now() - startedAt).toBeLessThan(20_000);
});

test('it leaves the time to hand back the items of 10,000 children', async () => {
  const { stdout, stderr } = await run('crowd').ended;
  expect(stderr).toBe('');
  expect(stdout).toContain('20000 handed back');
}, 60_000);

test('it can be switched off', async () => {
  const { stdout, stderr } = await run('blockedForAWhile').ended;
  expect(stdout).toContain('Shutdown drained');
  expect(stderr).toBe('');
});

test('its thread starts only with the shutdown', async () => {
  const { code, stdout } = await run('threads').ended;
  expect(stdout).toMatch(/^running\n[^]*thread started/);
  expect(code).toBe(0);
});
