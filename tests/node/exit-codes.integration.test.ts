import { describe, expect, test } from '@jest/globals';
import { Shutdown } from 'rx-drain';
import { handleSignals } from 'rx-drain/node';
import { bundled } from './bundle.js';

const run = bundled('tests/node/fixtures/endings.ts', ['libsql']);

async function ready(...args: string[]) {
  const child = run(...args);
  await child.waitFor(/ready/);
  return child;
}

describe('a service', () => {
  test.each([
    ['hungUp', 'stage export handed back items'],
    ['optionalTask', 'task warm-up failed: Error: cold'],
    ['recoveredStore', 'is read-only'],
  ])('%s: exits with 0 after a clean stop, and names the earlier trouble', async (name, text) => {
    const { code, stdout } = await (await ready(name, 'service')).stop();
    expect(stdout.split('before the request:')[1]).toContain(text);
    expect(code).toBe(0);
  });

  test('exits with 1 if a failure stopped it', async () => {
    expect((await run('criticalTask', 'service').ended).code).toBe(1);
  });

  test("exits with 0 if a task ends by requestedSignal's AbortError", async () => {
    const { code, stdout } = await (await ready('sleeper', 'service')).stop();
    expect(stdout).toContain('ms: ok');
    expect(code).toBe(0);
  });
});

describe('a request that comes too late crashes nothing', () => {
  test.each(['without a host', 'with an unknown expectation', 'over the limit'])(
    'one %s, which Node answers itself',
    async (late) => {
      const { code, stdout, stderr } = await run('lateRequest', 'service', late).ended;
      expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
      expect(stdout).toContain('the answer');
    },
  );

  test('an upgrade whose client then resets the connection', async () => {
    const { code, stdout, stderr } = await run('lateRequest', 'service', 'upgrade').ended;
    expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
    expect(stdout).not.toContain('upgraded');
  });
});

describe('a job', () => {
  test.each(['import', 'noMain'])('%s: exits with 0 at its own end', async (name) => {
    expect(await run(name, 'job').ended).toMatchObject({ code: 0, stderr: '' });
  });

  test.each([
    ['SIGTERM', 143],
    ['SIGINT', 130],
    ['SIGHUP', 129],
  ] as const)('that %s stops at row 32 of 1,000 drains, and exits with %i', async (name, exit) => {
    const { code, stdout, stderr } = await (await ready('import', 'job', 'waits')).stop(name);
    expect(stdout).toContain('ms: ok\n  items: 36 accepted, 36 completed');
    expect(stderr).toContain(`the job did not run to its end: ${name}`);
    expect(code).toBe(exit);
  });

  test('exits with 0 if the signal comes after its own end', async () => {
    const child = await ready('closing', 'job');
    child.process.kill('SIGTERM');
    await child.waitFor(/heard/);
    child.process.stdin.end();
    expect((await child.ended).code).toBe(0);
  });

  test('exits with 143 if a second signal then forces it', async () => {
    const child = await ready('closing', 'job');
    const pressing = setInterval(() => child.process.kill('SIGTERM'), 200);
    expect((await child.ended.finally(() => clearInterval(pressing))).code).toBe(143);
  });

  test('exits with 1 if it fails', async () => {
    expect((await run('import', 'job', 'fails').ended).code).toBe(1);
  });

  test('exits with 1 if its own code stops it before its main task has ended', async () => {
    const { code, stderr } = await run('import', 'job', 'requests').ended;
    expect(stderr).toContain('the main task "import" was still at work');
    expect(code).toBe(1);
  });

  test.each([
    ['own', 'import'],
    ['child', 'rows/import'],
  ])('exits with 1 if the end of one main task stops another: %s', async (owner, name) => {
    const { code, stderr } = await run('twoMains', 'job', owner).ended;
    expect(stderr).toContain(`the main task "${name}" was still at work`);
    expect(code).toBe(1);
  });

  test('exits with 141, as after SIGPIPE, if its reader leaves', async () => {
    const child = run('chatty', 'job');
    await child.waitFor(/line/);
    child.process.stdout.destroy();
    expect((await child.ended).code).toBe(141);
  });
});

test.each(['service', 'job'])(
  'kind %s: a main task that is open when the event loop runs empty has failed',
  async (kind) => {
    const { code, stdout } = await run('stuck', kind).ended;
    expect(stdout).toMatch(
      /NOT OK\n[^]*(task import|source pull) failed: Error: The event loop ran empty/,
    );
    expect(code).toBe(1);
  },
);

describe('a cluster worker drains', () => {
  const DRAINED = /ms: ok\n +items: 20 accepted, 20 completed[^]*worker exits with 0/;

  async function startCluster(...args: string[]) {
    const primary = run('cluster', 'service', ...args);
    const [, pid] = await primary.waitFor(/worker (\d+) is ready/);
    return { primary, signalWorker: () => process.kill(Number(pid), 'SIGTERM') };
  }

  test('when its primary ends on the same signal', async () => {
    const { primary, signalWorker } = await startCluster();
    signalWorker();
    expect((await primary.stop()).stdout).toMatch(DRAINED);
  });

  test('when only its primary is ended', async () => {
    const { stdout } = await (await startCluster()).primary.stop('SIGKILL');
    expect(stdout).toContain('Shutdown (the cluster primary ended)');
    expect(stdout).toMatch(DRAINED);
  });

  test('when it closes a server before it has heard that its primary ended', async () => {
    const { primary, signalWorker } = await startCluster('unaware');
    signalWorker();
    await primary.waitFor(/closing/);
    expect((await primary.stop()).stdout).toMatch(DRAINED);
  });
});

test.each([
  [{ kind: 'cron' }, 'kind must be one of service, job; got "cron".'],
  [{}, 'kind must be one of service, job; got undefined.'],
  [undefined, 'kind must be one of service, job; got undefined.'],
])('the kind of %j is refused', (options, message) => {
  expect(() => handleSignals(new Shutdown(), options as never)()).toThrow(message);
});
