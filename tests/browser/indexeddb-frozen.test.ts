import { rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { newFolder } from '../durable/helpers';
import { launchBare } from './indexeddb/chromium';
import { useSite } from './indexeddb/site';
import { EMPTY, callsOf, emptied, sees, statsOf } from './indexeddb/tabs';

const site = useSite('tab-page.ts');
const profile = newFolder();
let browser: ReturnType<typeof launchBare>;

beforeAll(() => void (browser = launchBare(profile)));
beforeEach(() => site.move());
afterAll(async () => {
  await browser.kill();
  rmSync(profile, { recursive: true, maxRetries: 5 });
});

async function open(options = {}) {
  const page = await browser.open(site.origin);
  await sees(page, () => 'tab' in globalThis);
  await page.evaluate((options) => tab.open(options), options);
  return page;
}

/** A tab that is running the item `'a'`, and a tab whose consumer is idle. */
async function holderAndHeir(options) {
  const [holder, heir] = [await open(options), await open(options)];
  await holder.evaluate(() => (tab.hold(), tab.put('a')));
  await sees(holder, () => tab.calls.length === 1);
  await heir.evaluate(() => (tab.hold(), tab.queue.stats()));
  return [holder, heir];
}

/** Freezes a page as the browser does to save power. The result wakes it. */
async function freeze(page) {
  await page.evaluate(() =>
    document.addEventListener('freeze', () => (globalThis.hasFrozen = true)),
  );
  await page.become('frozen');
  return async () => {
    await page.become('active');
    expect(await page.evaluate(() => globalThis.hasFrozen)).toBe(true);
  };
}

describe('tabs that are out of view', () => {
  it('leaves a hidden tab its item for longer than the lease', async () => {
    const [holder, heir] = await holderAndHeir({ leaseMs: 4_000 });
    await sees(holder, () => document.hidden);
    await sleep(5_000);
    await holder.evaluate(() => tab.calls[0].finish());
    await emptied(heir);
    expect(await callsOf(heir)).toEqual([]);
  });

  it('takes the item of a frozen tab, whose handler is aborted when it wakes', async () => {
    const [holder, heir] = await holderAndHeir({ leaseMs: 1_000 });
    const thaw = await freeze(holder);
    await sees(heir, () => tab.calls.length === 1);
    await thaw();
    await sees(holder, () => tab.calls[0].signal.aborted);
    await holder.evaluate(() => (tab.calls[0].finish(), tab.queue.close()));
    expect(await statsOf(heir)).toEqual({ ...EMPTY, claimed: 1 });
  });

  it('is not blocked by a tab that froze inside a transaction, whose puts go on later', async () => {
    const [busy, other] = [await open(), await open()];
    await busy.evaluate(async () => {
      await tab.queue.put(0);
      // Each key takes a request of its own, so this page is in a transaction nearly all the time.
      globalThis.puts = (async () => {
        let count = 0;
        for (; !globalThis.isDone; count += 200) {
          await Promise.all(
            Array.from({ length: 200 }, (_, key) => tab.queue.put(0, { key: `${key}` })),
          );
        }
        return count;
      })();
    });
    const thaw = await freeze(busy);
    expect(await other.evaluate(() => tab.put('passes'))).toBe('stored');
    await thaw();
    const count = await busy.evaluate(() => ((globalThis.isDone = true), globalThis.puts));
    expect(await statsOf(other)).toEqual({ ...EMPTY, ready: count + 2 });
  });
});
