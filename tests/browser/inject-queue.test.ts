import { build } from 'esbuild';
import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { chromium, type Browser, type BrowserContext, type Page } from 'playwright-core';
import { sourceOf } from '../angular/docs.js';
import { until } from '../angular/server.js';

async function bundle(hasZone: boolean) {
  const { outputFiles } = await build({
    stdin: {
      contents: `${hasZone ? "import 'zone.js';" : ''} import './inject-queue-page.ts';`,
      resolveDir: __dirname,
    },
    bundle: true,
    write: false,
    // Zone.js cannot follow a native `await`, so Angular's builder rewrites them all too.
    supported: { 'async-await': !hasZone },
    alias: { 'rx-drain': join(__dirname, '../../src') },
    tsconfigRaw: { compilerOptions: { experimentalDecorators: true } },
    ignoreAnnotations: true,
    plugins: [
      {
        name: 'docs',
        setup(builder) {
          builder.onResolve({ filter: /^docs:/ }, ({ path }) => ({ path, namespace: 'docs' }));
          builder.onLoad({ filter: /./, namespace: 'docs' }, ({ path }) => ({
            contents: sourceOf(path.slice('docs:'.length)),
            loader: 'ts',
            resolveDir: __dirname,
          }));
        },
      },
    ],
  });
  return outputFiles[0]!.text;
}

let browser: Browser;
let context: BrowserContext;
let errors: unknown[];
let script: string;
/** The requests to `/api`, which each test reads and answers by hand. */
let calls: { request: IncomingMessage; response: ServerResponse }[];

const server = createServer((request, response) => {
  if (request.url!.startsWith('/api/')) return void calls.push({ request, response });
  if (request.url === '/page.js') return void response.end(script);
  response.setHeader('content-type', 'text/html; charset=utf-8');
  // An opaque origin, to which the browser denies all storage.
  if (request.url === '/sandboxed') {
    response.setHeader('content-security-policy', 'sandbox allow-scripts');
  }
  response.end(
    '<link rel="icon" href="data:,"><app-root></app-root><script src="/page.js"></script>',
  );
});

beforeAll(async () => {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  browser = await chromium.launch({ executablePath: process.env.CHROMIUM_PATH });
});
afterAll(() => {
  server.close().closeAllConnections();
  return browser?.close();
});
beforeEach(async () => {
  const { port } = server.address() as AddressInfo;
  context = await browser.newContext({ baseURL: `http://127.0.0.1:${port}` });
  context.setDefaultTimeout(60_000);
  calls = [];
  errors = [];
  context.on('weberror', (error) => errors.push(error.error()));
  context.on('console', (line) => line.type() === 'error' && errors.push(line.text()));
});
afterEach(async () => {
  await context.close();
  expect(errors).toEqual([]);
});

async function openTab(path = '/') {
  const tab = await context.newPage();
  await tab.goto(path);
  return tab;
}

// Playwright does not await Zone.js's own promises.
const call = (tab: Page, code: string) => tab.evaluate(`(async () => await ${code})()`);
const play = async (scene: string, path?: string) => call(await openTab(path), `scenes.${scene}`);
const shows = (tab: Page, words: string) =>
  tab.waitForFunction((words) => document.body.innerText.trim() === words, words);

describe.each([
  ['zoneless', false],
  ['under Zone.js', true],
])('%s', (_, hasZone) => {
  beforeAll(async () => void (script = await bundle(hasZone)));

  it('is stable, and causes no change detection, while it polls and an item is delayed', async () => {
    expect(await play('quiet()')).toEqual({ text: '1 delayed', checksInPoll: 0, isStable: true });
  });

  it('is unstable while an item runs', async () => {
    expect(await play('running()')).toBe(false);
  });

  it.each([
    ['run', hasZone],
    ['runOutsideAngular', false],
  ])('calls user code in the zone that it came from: %s', async (side, isInside) => {
    const names = ['handler', 'subscription', 'subscriber', 'onRetry', 'onDeadLetter', 'stats$'];
    expect(await play(`zones('${side}')`)).toEqual(
      Object.fromEntries(names.map((name) => [name, isInside])),
    );
  });

  it('paces a source that a handler returns', async () => {
    expect(await play('paced()')).toEqual([...'abcde']);
  });

  it.each([
    ['finishes its item', 60_000, 'complete', []],
    ['leaves its item stored at the deadline', 20, 'DRAIN_TIMEOUT', ['a']],
  ])('%s when the owner is destroyed', async (_, graceMs, end, left) => {
    expect(await play(`drained(${graceMs})`)).toEqual({
      draining: 'open',
      end,
      refusal: 'QUEUE_CLOSED',
      left,
    });
    expect(errors.splice(0)).toEqual(left.map(() => expect.stringContaining('1 handed back')));
  });

  it('is closed for an owner that is destroyed already', async () => {
    expect(await play('late()')).toEqual(['closed', expect.stringContaining('Its owner')]);
  });

  it('shows that storage is denied', async () => {
    expect(await play('denied()', '/sandboxed')).toEqual([
      'STORE_FAILED',
      'STORE_FAILED',
      'closed',
    ]);
  });

  it('shows that storage was cleared, and acknowledges nothing more', async () => {
    expect(await play('cleared()')).toEqual(['disconnected', 'disconnected']);
  });

  it('is open again, with its counts, once a storage that failed can be read', async () => {
    const tab = await openTab();
    await call(tab, 'void scenes.recovered().then((result) => (globalThis.result = result))');
    await shows(tab, 'open 1');
    await tab.waitForFunction('globalThis.result');
    expect(await call(tab, 'result')).toEqual(['other', undefined]);
  });

  it("lists and sends the docs' notes again after the storage has failed for a while", async () => {
    const [tab, warnings] = [await openTab(), []];
    tab.on('console', (line) => line.text().includes('STORE_UNAVAILABLE') && warnings.push(line));
    await call(tab, 'void (globalThis.reads = breakReads())');
    await call(tab, 'scenes.outbox()');
    await shows(tab, 'failed:');
    await until(() => warnings.length > 0);
    await call(tab, 'reads.mend()');
    await call(tab, "outbox.send({ id: 'a', text: 'a' })");
    await shows(tab, 'open: a');
    await until(() => calls[0]);
    expect(calls[0].request.url).toBe('/api/notes/a');
  });

  it("sends each note of the docs' outbox once, past being offline, a closed tab and two more", async () => {
    const tabs = [await openTab(), await openTab(), await openTab()];
    await context.setOffline(true);
    await call(tabs[0], 'scenes.outbox()');
    await call(tabs[1], 'scenes.outbox()');
    for (const id of 'ab') await call(tabs[0], `outbox.send({ id: '${id}', text: '${id}' })`);
    await shows(tabs[1], 'open: a b');
    await tabs[0].close();
    await call(tabs[2], 'scenes.outbox()');
    await shows(tabs[2], 'open: a b');

    await context.setOffline(false);
    for (const index of [0, 1]) {
      await until(() => calls[index]);
      calls[index].response.end();
    }

    for (const tab of tabs.slice(1)) await shows(tab, 'open:');
    expect(calls.map(({ request }) => request.url).sort()).toEqual([
      '/api/notes/a',
      '/api/notes/b',
    ]);
  });

  it("sends the docs' note again if a reload cut it off", async () => {
    const tab = await openTab();
    await call(tab, 'scenes.outbox()');
    await call(tab, "outbox.send({ id: 'a', text: 'a' })");
    await until(() => calls[0]);
    await tab.reload();
    await call(tab, 'scenes.outbox()');
    await shows(tab, 'open: a');
    await until(() => calls[1]);
    calls[1].response.end();
    await shows(tab, 'open:');
    expect(calls.map(({ request }) => request.url)).toEqual(['/api/notes/a', '/api/notes/a']);
  });

  it("lets no retry of the docs' note overwrite its newer version", async () => {
    const tab = await openTab();
    await call(tab, 'scenes.outbox()');
    await call(tab, "outbox.send({ id: 'a', text: 'old' })");
    await until(() => calls[0]);
    await call(tab, "outbox.send({ id: 'a', text: 'new' })");
    calls[0].response.writeHead(500).end();

    const saved: string[] = [];
    const isEmpty = 'outbox.queue.list().then(({ length }) => length === 0)';
    while (!(await call(tab, isEmpty))) {
      for (const { request, response } of calls.splice(1)) {
        saved.push(JSON.parse(await text(request)).text);
        response.end();
      }
    }

    expect(saved.at(-1)).toBe('new');
    expect(errors.splice(0)).toEqual([expect.stringContaining('500')]);
  });

  it("shows the progress of the docs' upload", async () => {
    const tab = await openTab();
    // Too large for the sockets' buffers, so it stalls until the server reads.
    await call(tab, 'scenes.upload(64 * 2 ** 20)');
    await tab.waitForFunction('upload.percent() > 0');
    expect(await call(tab, 'upload.percent()')).toBeLessThan(100);

    await until(() => calls[0]);
    const [{ request, response }] = calls;
    await once(request.resume(), 'end');
    response.end();

    await tab.waitForFunction("upload.state() === 'done'");
    expect([request.url, await call(tab, 'upload.percent()')]).toEqual(['/api/files/a%20b', 100]);
  });
});
