import { rmSync } from 'node:fs';
import type { RequestListener } from 'node:http';
import type { BrowserContext, Page } from 'playwright-core';
import { newFolder, until } from '../../durable/helpers';
import { kill, launch } from './chromium';
import { useSite } from './site';
import type { Tab } from './tab-page';

declare global {
  /** Exists in the pages only. */
  const tab: Tab;
}

export const EMPTY = { ready: 0, delayed: 0, claimed: 0, dead: 0 };

/** Waits until `holds` is true in the page. It asks from outside, as a hidden page has few timers. */
export const sees = (page, holds: () => unknown) => until(() => page.evaluate(holds));
export const statsOf = (page) => page.evaluate(() => tab.queue.stats());
export const callsOf = (page) =>
  page.evaluate(() => tab.calls.map(({ item, redelivered }) => ({ item, redelivered })));
export const emptied = (page) =>
  until(async () => Object.values(await statsOf(page)).every((count) => count === 0));

/** One Chromium for the file. Each test starts with empty storage, and may leave no error unhandled. */
export function useTabs(api?: RequestListener) {
  const site = useSite('tab-page.ts', api);
  let errors: Error[];
  const world = {
    site,
    profile: newFolder(),
    browser: undefined as BrowserContext,
    /** Loads the site in a new tab or in `page`, and makes the queue there. */
    async open(options = {}, page?: Page, path = '/') {
      page ??= (await world.browser.newPage()).on('pageerror', (error) => errors.push(error));
      await page.goto(site.origin + path);
      await page.evaluate((options) => tab.open(options), options);
      return page;
    },
    /** Sends a command of the DevTools protocol. Its effect lasts for as long as the page. */
    async command(page: Page, method, parameters?) {
      return (await world.browser.newCDPSession(page)).send(method, parameters);
    },
    clear: (page: Page) =>
      world.command(page, 'Storage.clearDataForOrigin', {
        origin: site.origin,
        storageTypes: 'all',
      }),
    /** Kills every process of the browser with SIGKILL, and starts it again on the same profile. */
    async killAndRestart() {
      await kill(world.browser);
      world.browser = await launch(world.profile);
    },
  };
  beforeAll(async () => void (world.browser = await launch(world.profile)));
  beforeEach(() => void (errors = []));
  afterEach(async () => {
    const [first, ...others] = world.browser.pages();
    await Promise.all(others.map((page) => page.close()));
    await world.clear(first);
    expect(errors).toEqual([]);
  });
  afterAll(async () => {
    await world.browser?.close();
    rmSync(world.profile, { recursive: true, maxRetries: 5 });
  });
  return world;
}
