import { spawn, type ChildProcess } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import type { ServerResponse } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { newFolder, until } from '../durable/helpers';
import { useSite } from './indexeddb/site';
import { suite } from './indexeddb/suite';

// Only one test runs under it: a few hundred quick writes of small items can fill it for a moment.
const SMALL_QUOTA_KB = 20_000;
const DEFAULT_QUOTA = -1;
const PREFERENCES = {
  'dom.disable_open_during_load': false,
  'browser.sessionstore.resume_from_crash': false,
  'toolkit.startup.max_resumed_crashes': -1,
  // It has no business beyond loopback.
  'network.dns.disabled': true,
  'network.captive-portal-service.enabled': false,
  'network.connectivity-service.enabled': false,
};

// Playwright cannot drive a stock Firefox, so its page fetches each step from here.
const questions = new EventEmitter();
let starts = 0;
let waiting: ServerResponse;
const site = useSite('firefox-page.ts', async (request, response) => {
  // After a crash, Firefox may bring back the page of its last start.
  if (!request.url.endsWith(`?${starts}`)) return;
  waiting = response;
  questions.emit('next', await json(request));
});
const profile = newFolder();
let firefox: ChildProcess;

async function start(quotaKb = DEFAULT_QUOTA) {
  const preferences = { ...PREFERENCES, 'dom.quotaManager.temporaryStorage.fixedLimit': quotaKb };
  const lines = Object.entries(preferences).map(
    ([name, value]) => `user_pref("${name}", ${value});`,
  );
  writeFileSync(join(profile, 'user.js'), lines.join('\n'));
  const args = ['--headless', '--no-remote', '--profile', profile, `${site.origin}/?${++starts}`];
  const env = { ...process.env, HOME: profile };
  firefox = spawn(process.env.FIREFOX_PATH ?? 'firefox-esr', args, {
    env,
    stdio: 'ignore',
    detached: true,
  });
  await once(firefox, 'spawn').catch((cause) => {
    throw new Error('No firefox-esr on PATH. Install it, or set FIREFOX_PATH.', { cause });
  });
  await once(questions, 'next');
}

async function kill() {
  if (!firefox?.pid) return;
  process.kill(-firefox.pid, 'SIGKILL');
  await once(firefox, 'exit');
}

async function evaluate(step: (argument) => unknown, argument?: unknown) {
  waiting.end(`(${step})(${JSON.stringify(argument)})`);
  const [{ value, error }] = await once(questions, 'next');
  if (error) throw new Error(error);
  return value;
}

beforeAll(() => start());
afterAll(async () => {
  await kill();
  rmSync(profile, { recursive: true, maxRetries: 5 });
});

describe('IndexedDbQueue in Firefox', () => {
  it.each([...suite.keys()])(
    '%s',
    (title) => evaluate((title) => globalThis.run(title), title),
    60_000,
  );

  it('resumes the item of a closed tab, without waiting for its lease', async () => {
    await evaluate(() => void (globalThis.other = window.open('/other')));
    await until(() => evaluate(() => 'tab' in globalThis.other));
    await evaluate(() => {
      for (const each of [tab, globalThis.other.tab])
        each.open({ name: 'tabs', leaseMs: 3_600_000 });
      globalThis.other.tab.hold();
      return tab.put('a');
    });
    await until(() => evaluate(() => globalThis.other.tab.calls.length));
    await evaluate(async () => (tab.hold(), await tab.queue.stats(), globalThis.other.close()));
    await until(() => evaluate(() => tab.calls.length));
    expect(await evaluate(() => tab.calls)).toMatchObject([{ item: 'a', redelivered: true }]);
  });

  it('keeps a file through SIGKILL of the browser', async () => {
    await evaluate(() => (tab.open({ name: 'kill' }), tab.queue.put(new File(['text'], 'a.txt'))));
    await kill();
    await start();
    await evaluate(() => (tab.open({ name: 'kill' }), tab.hold()));
    await until(() => evaluate(() => tab.calls.length));
    expect(await evaluate(() => tab.calls[0].item.text())).toBe('text');
  });

  it('refuses puts at a full quota, and still lets a consumer finish all that it acknowledged', async () => {
    await kill();
    await start(SMALL_QUOTA_KB);
    const { stored, refusals } = await evaluate(async () => {
      tab.open({ name: 'quota' });
      const stored = [];
      const refusals = [];
      for (const size of [1_000_000, 50_000, 2_000]) {
        let refusal;
        const data = tab.noise(size);
        const put = () => tab.put({ number: stored.length, data: new Blob([data]) });
        // Bounded, in case a put were acknowledged without being stored.
        while (stored.length < 500 && (refusal = await put()) === 'stored') stored.push(size);
        refusals.push(refusal.reason);
      }
      return { stored, refusals };
    });
    expect(refusals).toEqual(['full', 'full', 'full']);
    expect(stored.length).toBeGreaterThan(0);
    await evaluate(() => {
      tab.calls.length = 0;
      tab.consume(
        async ({ number, data }) =>
          void tab.calls.push([number, (await data.arrayBuffer()).byteLength]),
      );
    });
    await until(() =>
      evaluate(async () => tab.error ?? !Object.values(await tab.queue.stats()).some(Boolean)),
    );
    expect(await evaluate(() => tab.error ?? tab.calls)).toEqual([...stored.entries()]);
  });
});
