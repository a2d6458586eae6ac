import { describe, expect, test } from '@jest/globals';
import { setTimeout as sleep } from 'node:timers/promises';
import { Shutdown } from 'rx-drain';
import { handleSignals } from 'rx-drain/node';
import { bundled } from './bundle.js';

const run = bundled('tests/node/fixtures/scenarios.ts');
const ALL_DONE = 'items: 3 accepted, 3 completed';

async function signalled(scenario: string, signal: NodeJS.Signals = 'SIGTERM') {
  const child = run(scenario);
  await child.waitFor(/ready|connecting/);
  child.process.kill(signal);
  await child.waitFor(/draining/);
  return child;
}

describe('a signal', () => {
  test.each(['SIGINT', 'SIGTERM', 'SIGHUP'] as const)(
    '%s drains, and exits with 0',
    async (name) => {
      const child = await signalled('gated', name);
      child.process.stdin.end();
      const { code, stdout } = await child.ended;
      expect(stdout).toMatch(new RegExp(`Shutdown \\(${name}\\) drained in \\d+ ms: ok`));
      expect(stdout).toContain(ALL_DONE);
      expect(code).toBe(0);
    },
  );

  test('a drain that passes its deadline exits with 1', async () => {
    const { code, stdout } = await (await signalled('stuck')).ended;
    expect(stdout).toMatch(/timed out[^]*handed back: 1 running, 2 queued/);
    expect(code).toBe(1);
  });

  test.each(['echoed', 'echoedWhileBusy'])('%s: one Ctrl+C is one drain', async (scenario) => {
    const { code, stdout } = await (await signalled(scenario, 'SIGINT')).ended;
    expect(stdout).toContain(ALL_DONE);
    expect(code).toBe(0);
  });

  test('a deliberate second one forces', async () => {
    const child = await signalled('forceable', 'SIGINT');
    const pressing = setInterval(() => child.process.kill('SIGINT'), 200);
    const { code, stdout } = await child.ended.finally(() => clearInterval(pressing));
    expect(stdout).toMatch(/forced after[^]*3 abandoned/);
    expect(code).toBe(1);
  });

  test('signals replaces the default ones', async () => {
    const child = await signalled('onlySigusr2', 'SIGUSR2');
    expect((await child.stop('SIGHUP')).signal).toBe('SIGHUP');
  });

  test('a quick drain exits at once, despite a long deadline and a leaked handle', async () => {
    const child = await signalled('leaky');
    const drainingAt = Date.now();
    expect((await child.ended).code).toBe(0);
    expect(Date.now() - drainingAt).toBeLessThan(5_000);
  });

  test.each(['sync', 'async'])('it gets through an endless %s pipeline', async (kind) => {
    const { code, stdout } = await run('endless', kind).ended;
    expect(Number(/heard after (\d+) ms/.exec(stdout)?.[1])).toBeLessThan(50);
    expect(stdout).toMatch(/items: (\d+) accepted, \1 completed/);
    expect(code).toBe(0);
  });

  test('during start-up: the app is never ready, and what it opened is closed', async () => {
    const child = await signalled('startUp');
    child.process.stdin.end();
    const { code, stdout } = await child.ended;
    expect(stdout).toContain('/ready 503\npool closed');
    expect(code).toBe(0);
  });

  test('a resource that registers after the end is closed before the exit', async () => {
    const { code, stdout } = await (await signalled('lateResource')).ended;
    expect(stdout).toContain('pool closed');
    expect(code).toBe(0);
  });

  test('one hook throws, one hangs, one is fine', async () => {
    const { code, stdout } = await (await signalled('badHooks')).ended;
    expect(stdout).toContain('fine ran');
    expect(stdout).toContain('hook throws failed: Error: boom');
    expect(stdout).toContain('hook hangs was aborted');
    expect(code).toBe(1);
  });
});

describe('without a signal', () => {
  test.each(['uncaughtException', 'unhandledRejection'])(
    'an %s drains, another does not cut that short, and both are reported',
    async (event) => {
      const child = run('crash', event);
      await child.waitFor(/Error: first boom\n +at [^]*Error: second boom/, 'stderr');
      child.process.stdin.end();
      const { code, stdout } = await child.ended;
      expect(stdout).toMatch(/Shutdown \(Error: first boom\) drained in \d+ ms: NOT OK/);
      expect(stdout).toContain(ALL_DONE);
      expect(stdout).toContain(`${event} failed: Error: first boom`);
      expect(stdout).toContain(`${event} failed: Error: second boom`);
      expect(code).toBe(1);
    },
  );

  test('an event loop that runs empty closes the resources', async () => {
    const { code, stdout } = await run('runsEmpty').ended;
    expect(stdout).toContain('pool closed\nShutdown (the event loop ran empty) drained');
    expect(code).toBe(0);
  });

  test.each([
    ['slow', 0, /reported/],
    ['throws', 1, /no reporter/],
    ['hangs', 1, /onReport took over 50 ms/],
    ['crashes', 1, /late boom/],
    ['setsCode', 7, /draining/],
  ])('onReport: %s gives exit code %i', async (kind, expected, output) => {
    const { code, stdout, stderr } = await run('onReport', kind).ended;
    expect(stdout + stderr).toMatch(output);
    expect(code).toBe(expected);
  });

  test('1,000 apps leave no listener and no warning', async () => {
    const { code, stdout, stderr } = await run('manyApps').ended;
    const { before, after } = JSON.parse(stdout);
    expect(after).toEqual(before);
    expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  });
});

describe('output', () => {
  async function floodUnread(flushMs: string) {
    const child = run('flood', flushMs);
    child.process.stdout.pause();
    await child.waitFor(/ready/, 'stderr');
    return child;
  }

  test('3 MB all reach a slow reader', async () => {
    const child = await floodUnread('30000');
    const { stdout } = child.process;
    child.process.kill('SIGTERM');
    await child.waitFor(/written/, 'stderr');
    stdout.on('data', () => setTimeout(() => stdout.resume(), 5, stdout.pause())).resume();
    expect((await child.ended).code).toBe(0);
    expect(child.stdout).toHaveLength('draining\n'.length + 3_000_000);
  });

  test('with no signal, a reader such as a pager may take longer than flushMs', async () => {
    const child = await floodUnread('100');
    child.process.stdin.end();
    await child.waitFor(/written/, 'stderr');
    await sleep(300);
    child.process.stdout.resume();
    expect((await child.ended).code).toBe(0);
    expect(child.stdout).toHaveLength('draining\n'.length + 3_000_000);
  });

  test('after a signal, a reader that has stalled holds the process only for flushMs', async () => {
    const { code, stderr } = await (await floodUnread('100')).stop();
    expect(stderr).toContain('the output took over 100 ms');
    expect(code).toBe(1);
  });

  test('EPIPE on stdout and stderr does not cut the drain', async () => {
    const child = await signalled('gated');
    child.process.stdout.destroy();
    child.process.stderr.destroy();
    child.process.stdin.end();
    expect((await child.ended).code).toBe(0);
  });

  test('a reader that leaves, as head does, starts the drain', async () => {
    const child = run('chatty');
    await child.waitFor(/line/);
    child.process.stdout.destroy();
    const { code, stderr } = await child.ended;
    expect(stderr).toContain('Shutdown (stdout was closed) drained');
    expect(stderr).toContain(ALL_DONE);
    expect(code).toBe(0);
  });
});

describe('bad input', () => {
  test.each([
    [{ signals: 'SIGINT' }, 'signals must be an array of signal names; got a string.'],
    [{ signals: ['TERM'] }, 'must be a signal that can be caught; got "TERM".'],
    [{ signals: ['SIGKILL'] }, 'must be a signal that can be caught; got "SIGKILL".'],
    [{ flushMs: Infinity }, 'flushMs must be whole milliseconds'],
    [{ watchdog: 'no' }, 'watchdog must be a boolean'],
    [{ onreport() {} }, 'handleSignals has no option "onreport". Did you mean onReport?'],
    [{ onReport: true }, 'onReport must be a function'],
  ])('%j is refused', (options, message) => {
    expect(() => handleSignals(new Shutdown(), { kind: 'job', ...options } as never)()).toThrow(
      message,
    );
  });

  test('a second installation is refused until the first is removed', () => {
    const uninstall = handleSignals(new Shutdown(), { kind: 'job' });
    expect(() => handleSignals(new Shutdown(), { kind: 'job' })).toThrow('already installed');
    uninstall();
    handleSignals(new Shutdown(), { kind: 'job' })();
  });
});
