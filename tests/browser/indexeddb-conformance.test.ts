import { rmSync } from 'node:fs';
import type { BrowserContext } from 'playwright-core';
import { newFolder } from '../durable/helpers';
import { launch } from './indexeddb/chromium';
import { useSite } from './indexeddb/site';
import { suite } from './indexeddb/suite';

const site = useSite('suite-page.ts');
const profile = newFolder();
let browser: BrowserContext;

beforeAll(async () => void (browser = await launch(profile)));
afterAll(async () => {
  await browser?.close();
  rmSync(profile, { recursive: true });
});

describe('IndexedDbQueue in Chromium', () => {
  it.each([...suite.keys()])(
    '%s',
    async (title) => {
      const [page] = browser.pages();
      await page.goto(site.origin);
      await page.evaluate((title) => globalThis.run(title), title);
    },
    60_000,
  );
});
