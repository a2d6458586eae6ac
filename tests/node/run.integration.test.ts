import { describe, expect, jest, test } from '@jest/globals';
import { runJob, runService } from 'rx-drain/node';
import { bundled } from './bundle.js';

const run = bundled('tests/node/fixtures/entry-points.ts');

describe.each([
  ['job', runJob, 143],
  ['service', runService, 0],
] as const)('a %s', (kind, start, codeAfterSignal) => {
  test.each([
    ['an Observable', 3],
    ['a promise of an Observable', 3],
    ['an array of Observables', 3],
    ['nothing', 0],
    ['a number', 0],
    ['a promise of an array', 0],
  ])('whose function returns %s handles %i items, and exits with 0', async (result, count) => {
    const { code, stdout, stderr } = await run('returns', kind, result).ended;
    expect(stdout).toContain(`ms: ok\n  items: ${count} accepted, ${count} completed`);
    expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  });

  test.each([
    'throws',
    'rejects',
    'returns an Observable that fails',
    'resolves to an Observable that fails',
  ])('whose function %s closes its resources, and reports one failure', async (failure) => {
    const { code, stdout, stderr } = await run('fails', kind, failure).ended;
    expect(stdout).toMatch(/pool closed\n[^]*Shutdown \(Error: boom\) drained in \d+ ms: NOT OK\n/);
    expect(stdout.match(/failed: Error: boom/g)).toHaveLength(1);
    expect({ code, stderr }).toEqual({ code: 1, stderr: '' });
  });

  test('that gets a signal during its start-up finishes that, and then drains', async () => {
    const child = run('slowStart', kind);
    await child.waitFor(/connecting/);
    child.process.kill('SIGTERM');
    await child.waitFor(/draining/);
    child.process.stdin.end();
    const { code, stdout } = await child.ended;
    expect(stdout).toMatch(/saved 1\npool closed\nShutdown \(SIGTERM\) drained in \d+ ms: ok/);
    expect(code).toBe(codeAfterSignal);
  });

  test('whose start-up can never end exits with 1', async () => {
    expect((await run('stuckStart', kind).ended).code).toBe(1);
  });

  test('hands its items back at the deadline', async () => {
    const child = run('deadline', kind);
    await child.waitFor(/ready/);
    const { code, stdout } = await child.stop();
    expect(stdout).toMatch(/timed out[^]*([123]) accepted, 0 completed, \1 abandoned/);
    expect(code).toBe(codeAfterSignal || 1);
  });

  test.each([
    [{ gracems: 1 }, 'has no option "gracems". Did you mean graceMs?'],
    [{ kind: 'job' }, 'has no option "kind".'],
    [{ graceMs: -1 }, 'graceMs must be whole milliseconds'],
    [{ flushMs: 0 }, 'flushMs must be whole milliseconds'],
    [null, 'must be an object'],
  ])('refuses the options %j before it installs or runs anything', (options, message) => {
    const main = jest.fn();
    const listeners = process.listenerCount('SIGTERM');
    expect(() => start(main, options as never)).toThrow(message);
    expect(main).not.toHaveBeenCalled();
    expect(process.listenerCount('SIGTERM')).toBe(listeners);
  });

  test('refuses a promise in place of its function', () => {
    const listeners = process.listenerCount('SIGTERM');
    expect(() => start(Promise.resolve() as never)).toThrow(/^(main|start) must be a function/);
    expect(process.listenerCount('SIGTERM')).toBe(listeners);
  });
});

test('a job ends with its main function, despite a timer', async () => {
  expect((await run('leaks', 'job').ended).code).toBe(0);
});

test('a service that is asked to stop because of an error says so, and exits with 1', async () => {
  const { code, stderr } = await run('requestsWithError', 'service').ended;
  expect([code, stderr]).toEqual([1, expect.stringContaining('lost the broker')]);
});

test('a service runs on after its start-up', async () => {
  const child = run('leaks', 'service');
  await child.waitFor(/tick\ntick/);
  const { code, stdout } = await child.stop();
  expect(stdout).toContain('Shutdown (SIGTERM)');
  expect(code).toBe(0);
});

test('a job that its own code stops before its main function has ended exits with 1', async () => {
  const { code, stderr } = await run('requests', 'job').ended;
  expect(stderr).toContain('the main task "main" was still at work');
  expect(code).toBe(1);
});
