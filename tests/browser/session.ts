import { rmSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import {
  chromium,
  type Browser,
  type BrowserContext,
  type Page,
  type Route,
} from 'playwright-core';
import { newFolder } from '../durable/helpers.js';
import { Child } from '../node/process.js';
import { kill, launch } from './indexeddb/chromium.js';

/** How long any one wait may take. It is only ever used up by a test that fails. */
const PATIENCE_MS = 60_000;

let browser: Browser | undefined;
let disk: { profile: string; context?: BrowserContext } | undefined;
let server: Child;
/** What the page has left unhandled. A test that expects an error takes it out. */
export let errors: Error[];
export let origin: string;
export let page: Page;

function watch(context: BrowserContext) {
  // After a test its server is stopped first, which fails whatever the page is still sending.
  const note = (error: Error) => server.process.killed || errors.push(error);
  context.setDefaultTimeout(PATIENCE_MS);
  context.on('weberror', (event) => note(event.error()));
  context.on('console', (message) => {
    if (message.text().startsWith('ERROR')) note(new Error(message.text()));
  });
  return context;
}

/** Opens a page that shares the server with `page`, but no storage. Its own is in memory. */
export async function openDevice() {
  browser ??= await chromium.launch({
    executablePath: process.env.CHROMIUM_PATH,
    args: ['--disable-gpu', '--disable-quic'],
    ignoreDefaultArgs: ['--disable-back-forward-cache'],
  });
  return watch(await browser.newContext({ baseURL: origin })).newPage();
}

/** Gives a file's tests one profile on disk. Each test's server is another site to it. */
export function useProfileOnDisk() {
  disk = { profile: newFolder() };
}

async function openPage() {
  if (disk) disk.context ??= watch(await launch(disk.profile));
  page = await (disk ? disk.context.newPage() : openDevice());
}

export async function killAndRestartBrowser() {
  await kill(disk.context);
  disk.context = undefined;
  await openPage();
}

// Each test has a server and a page of its own.
beforeEach(async () => {
  errors = [];
  server = new Child(['examples/angular/server.mjs'], { env: { PORT: '0' } });
  [origin] = await server.waitFor(/http:\S+(?=\n)/);
  await openPage();
});
afterEach(async () => {
  for (const open of disk ? [page] : browser.contexts()) await open.close();
  expect(errors).toEqual([]);
});
afterAll(async () => {
  await (disk?.context ?? browser)?.close();
  if (disk) rmSync(disk.profile, { recursive: true, maxRetries: 5 });
});

/** The bodies of one kind of request that the server has seen, oldest first. */
export async function received(kind: 'begun' | 'upload' | 'save' | 'beacon' | 'cancelled') {
  const all = await (await fetch(`${origin}/api/received`)).json();
  return (all as { kind: string; body: { name: string; sha256: string; text: string } }[])
    .filter((request) => request.kind === kind)
    .map(({ body }) => body);
}

/** Repeats an assertion about the server, which has no events to wait for, until it holds. */
export async function eventually(assert: () => Promise<void>) {
  for (const end = Date.now() + PATIENCE_MS; ; await setTimeout(50)) {
    try {
      return await assert();
    } catch (error) {
      if (Date.now() > end) throw error;
    }
  }
}

/**
 * Holds the page's requests back until `release`, so that no test races with the work time. That
 * takes what to do with each, which by default is to have the server answer it at once.
 */
export async function holdRequests(path: string) {
  type Fate = (route: Route) => Promise<void>;
  let open!: (fate: Fate) => void;
  const opened = new Promise<Fate>((resolve) => (open = resolve));
  await page.route(`${origin}${path}?ms=*`, async (route) => (await opened)(route));
  // The page may have given up on it.
  const hurry: Fate = (route) => route.continue({ url: `${origin}${path}?ms=0` }).catch(() => {});
  return (fate = hurry) => open(fate);
}

/** Makes the page's next list of a queue fail, as at a passing fault of the disk. */
export function failNextList(queue: string) {
  return page.evaluate((name) => {
    const { getAll } = IDBObjectStore.prototype;
    IDBObjectStore.prototype.getAll = function (...args) {
      if (this.transaction.db.name !== name) return getAll.apply(this, args);
      IDBObjectStore.prototype.getAll = getAll;
      throw new DOMException('Internal error.', 'UnknownError');
    };
  }, `rx-drain:${queue}`);
}

export async function set(sliders: Record<string, number>) {
  for (const [name, value] of Object.entries(sliders)) {
    await page.getByRole('slider', { name }).fill(String(value));
  }
}

/** Sends a command of the DevTools protocol. Its effect lasts for as long as the page. */
export async function command(method, parameters) {
  return (await page.context().newCDPSession(page)).send(method, parameters);
}

export const acceptWarnings = () => page.on('dialog', (dialog) => dialog.accept());
export const button = (name: string | RegExp, tab = page) =>
  tab.getByRole('button', { name, exact: true });
export const press = (name: string | RegExp, tab = page) => button(name, tab).click();
export const sees = (label: string, hasText: string | RegExp, tab = page) =>
  tab.getByLabel(label, { exact: true }).filter({ hasText }).waitFor();
