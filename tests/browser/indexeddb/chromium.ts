import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import type { Readable, Writable } from 'node:stream';
import { chromium, type BrowserContext } from 'playwright-core';

/** It has no business beyond loopback. */
const FLAGS = ['--disable-gpu', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'];

/** Starts Chromium with its storage in a folder. Playwright's usual contexts keep theirs in memory. */
export function launch(profile: string) {
  return chromium.launchPersistentContext(profile, {
    executablePath: process.env.CHROMIUM_PATH,
    args: FLAGS,
    ignoreDefaultArgs: ['--disable-back-forward-cache'],
  });
}

/** Kills every process of the browser with SIGKILL. */
export async function kill(browser: BrowserContext) {
  const session = await browser.browser().newBrowserCDPSession();
  const { processInfo } = await session.send('SystemInfo.getProcessInfo');
  const closed = browser.waitForEvent('close');
  // Playwright starts it as the leader of a process group.
  process.kill(-processInfo.find(({ type }) => type === 'browser').id, 'SIGKILL');
  await closed;
}

/** Starts it without Playwright, which keeps every page in view, so that none can be hidden or frozen. */
export function launchBare(profile: string) {
  const flags = [
    '--headless',
    '--no-sandbox',
    '--disable-dev-shm-usage',
    '--disable-background-networking',
    '--remote-debugging-pipe',
  ];
  const child = spawn(
    process.env.CHROMIUM_PATH,
    [...FLAGS, ...flags, `--user-data-dir=${profile}`, 'about:blank'],
    {
      stdio: ['ignore', 'ignore', 'ignore', 'pipe', 'pipe'],
      detached: true,
    },
  );
  const exited = once(child, 'exit');
  const answers = new EventEmitter();
  let rest = '';
  (child.stdio[4] as Readable).setEncoding('utf8').on('data', (text) => {
    const messages = (rest + text).split('\0');
    rest = messages.pop();
    for (const answer of messages.map((json) => JSON.parse(json)))
      answers.emit(`${answer.id}`, answer);
  });
  let lastId = 0;
  async function send(method: string, params: object, sessionId?: string) {
    const id = ++lastId;
    (child.stdio[3] as Writable).write(`${JSON.stringify({ id, method, params, sessionId })}\0`);
    const [{ result, error }] = await once(answers, `${id}`);
    if (error ?? result.exceptionDetails) throw new Error(JSON.stringify(error ?? result));
    return result;
  }
  return {
    /** Opens a tab, which hides the ones before it. */
    async open(url: string) {
      const { targetId } = await send('Target.createTarget', { url: 'about:blank' });
      const { sessionId } = await send('Target.attachToTarget', { targetId, flatten: true });
      await send('Page.navigate', { url }, sessionId);
      return {
        async evaluate(step: (argument) => unknown, argument?: unknown) {
          const expression = `(${step})(${JSON.stringify(argument)})`;
          const params = { expression, awaitPromise: true, returnByValue: true };
          return (await send('Runtime.evaluate', params, sessionId)).result.value;
        },
        become: (state: 'frozen' | 'active') =>
          send('Page.setWebLifecycleState', { state }, sessionId),
      };
    },
    kill() {
      for (const pipe of child.stdio) pipe?.destroy();
      process.kill(-child.pid, 'SIGKILL');
      return exited;
    },
  };
}
