import { randomBytes } from 'node:crypto';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { range, sorted, until } from '../durable/helpers';
import { EMPTY, callsOf, emptied, sees, statsOf, useTabs } from './indexeddb/tabs';

/** So long that no lease runs out in a test. */
const FOR_EVER = { leaseMs: 3_600_000 };

/** What the pages have asked for under `/api/`, in order. */
let heard: string[];
beforeEach(() => void (heard = []));
const world = useTabs((request, response) => {
  heard.push(request.url.slice('/api/'.length));
  response.end();
});

/** A tab that is running the item `'a'`, and a tab whose consumer is idle. */
async function holderAndHeir(options) {
  const [holder, heir] = [await world.open(options), await world.open(options)];
  await holder.evaluate(() => (tab.hold(), tab.put('a', { id: 'a' })));
  await sees(holder, () => tab.calls.length === 1);
  await heir.evaluate(() => (tab.hold(), tab.queue.stats()));
  return [holder, heir];
}

describe('tabs that share a queue', () => {
  it('gives each item to one tab, and keeps the order of each key', async () => {
    const pages = [
      await world.open(FOR_EVER),
      await world.open(FOR_EVER),
      await world.open(FOR_EVER),
    ];
    // No tab finishes an item before each has one, so all three take part.
    await pages[0].evaluate(() =>
      Promise.all([0, 1, 2, 3, 4, 5].map((key) => tab.put([key, 0], { key: `${key}` }))),
    );
    for (const page of pages) {
      await page.evaluate(() => {
        const started = new Promise((start) => (globalThis.start = start));
        const handler = async ([key, place]) => {
          tab.calls.push(place);
          await fetch(`/api/${key}/${place * 2}`);
          await started;
          await fetch(`/api/${key}/${place * 2 + 1}`);
        };
        tab.consume(handler, { concurrency: 2, capacity: 0 });
      });
      await sees(page, () => tab.calls.length === 2);
    }
    await Promise.all(pages.map((page) => page.evaluate(() => globalThis.start())));
    const produce = async (key) => {
      for (let place = 1; place < 15; place++) {
        await pages[(key + place) % 3].evaluate(
          (item) => tab.queue.put(item, { key: `${item[0]}` }),
          [key, place],
        );
      }
    };
    await Promise.all(range(6).map(produce));
    await emptied(pages[0]);
    for (const key of range(6)) {
      expect(heard.filter((path) => path.startsWith(`${key}/`))).toEqual(
        range(30).map((mark) => `${key}/${mark}`),
      );
    }
  });

  it('repeats and loses nothing when every tab puts and consumes at once', async () => {
    const pages = [
      await world.open(FOR_EVER),
      await world.open(FOR_EVER),
      await world.open(FOR_EVER),
    ];
    const work = (from) => {
      tab.consume(async (item) => void tab.calls.push(item), { concurrency: 4 });
      return Promise.all(Array.from({ length: 100 }, (_, index) => tab.put(from + index)));
    };
    await Promise.all(pages.map((page, index) => page.evaluate(work, index * 100)));
    await emptied(pages[0]);
    const seen = await Promise.all(pages.map((page) => page.evaluate(() => tab.calls)));
    expect(sorted(seen.flat())).toEqual(range(300));
  });

  it.each([
    ['is closed', (page) => page.close(), 0],
    ['goes to another page', (page) => page.goto(`${world.site.origin}/elsewhere`), 0],
    ['crashes', (page) => void world.command(page, 'Page.crash').catch(() => {}), 1],
  ])(
    'resumes the items of a tab that %s, without waiting for their lease',
    async (_, end, crashes) => {
      const [holder, heir] = await holderAndHeir(FOR_EVER);
      expect(await callsOf(heir)).toEqual([]);
      await end(holder);
      await sees(heir, () => tab.calls.length > 0);
      expect(await callsOf(heir)).toEqual([{ item: 'a', redelivered: true }]);
      expect(await heir.evaluate(() => tab.recordsOf('jobs', 'rows'))).toMatchObject([{ crashes }]);
    },
  );

  it("counts no crash when a tab's mark is seen to go only after its lock", async () => {
    const [holder, heir] = await holderAndHeir(FOR_EVER);
    await sees(heir, async () => (await navigator.locks.query()).pending.length === 1);
    await holder.evaluate(() => {
      const { removeItem } = Storage.prototype;
      Storage.prototype.removeItem = (key) =>
        void setTimeout(() => removeItem.call(localStorage, key), 100);
      dispatchEvent(new Event('pagehide'));
    });
    await sees(heir, () => tab.calls.length > 0);
    expect(await heir.evaluate(() => tab.recordsOf('jobs', 'rows'))).toMatchObject([
      { crashes: 0 },
    ]);
  });

  it('aborts the handler of an item that another tab removes, and shows both the counts', async () => {
    const [holder, other] = await holderAndHeir(FOR_EVER);
    await holder.evaluate(
      () => void tab.queue.stats$.subscribe((stats) => (globalThis.stats = stats)),
    );
    await sees(holder, () => globalThis.stats?.claimed === 1);
    expect(await other.evaluate(() => tab.queue.remove('a'))).toBe(true);
    await sees(holder, () => tab.calls[0].signal.aborted && globalThis.stats.claimed === 0);
    await holder.evaluate(() => (tab.calls[0].fail(new Error('cancelled')), tab.queue.close()));
    expect(await statsOf(other)).toEqual(EMPTY);
  });

  it('stops cleanly when an item is removed just as its handler ends', async () => {
    const page = await world.open(FOR_EVER);
    await page.evaluate(() => (tab.hold(), tab.put('a', { id: 'a' })));
    await sees(page, () => tab.calls.length === 1);
    const [, isRemoved] = await page.evaluate(() =>
      Promise.all([tab.queue.close(), tab.queue.remove('a'), tab.calls[0].finish()]),
    );
    expect([isRemoved, await page.evaluate(() => tab.error)]).toEqual([true, undefined]);
  });

  it('handles the newest version last, whichever tab holds an older one', async () => {
    const [holder, other] = [await world.open(), await world.open()];
    for (const page of [holder, other])
      await page.evaluate(() => tab.open({ latestBy: () => 'note' }));
    await holder.evaluate(() => (tab.hold(), tab.put(1)));
    await sees(holder, () => tab.calls.length === 1);
    await other.evaluate(async () => (tab.hold(), await tab.put(2), tab.put(3)));
    expect(await statsOf(other)).toEqual({ ...EMPTY, claimed: 1, ready: 1 });
    await holder.close();
    await sees(other, () => tab.calls.length === 1);
    await other.evaluate(() => tab.calls[0].finish());
    await emptied(other);
    expect(await callsOf(other)).toEqual([{ item: 3, redelivered: false }]);
  });

  it.each(['finish', 'fail'])(
    'lets no version with another key overtake an older one, which will %s',
    async (end) => {
      const page = await world.open();
      await page.evaluate(() => {
        tab.open({ latestBy: (text) => text[0] });
        tab.hold({ concurrency: 4, retry: { attempts: 2, delayMs: 1, requeue: true } });
        return tab.put('a1', { key: 'inbox' });
      });
      await sees(page, () => tab.calls.length === 1);
      await page.evaluate(async () => {
        await tab.put('a2', { key: 'drafts' });
        await tab.put('b1', { key: 'archive' });
        await tab.put('a3', { key: 'archive' });
        await tab.put('c1', { key: 'archive' });
      });
      const started = () => page.evaluate(() => tab.calls.map(({ item }) => item));
      await until(async () => (await started()).includes('b1'));
      await page.evaluate(() => tab.calls.find(({ item }) => item === 'b1').finish());
      await sees(page, async () => (await tab.queue.list()).every(({ item }) => item !== 'b1'));
      expect(await started()).toEqual(['a1', 'b1']);
      expect(await statsOf(page)).toEqual({ ...EMPTY, claimed: 1, ready: 2 });

      await page.evaluate((end) => tab.calls[0][end](), end);
      for (const index of [2, 3]) {
        await until(async () => (await started())[index]);
        await page.evaluate((index) => tab.calls[index].finish(), index);
      }
      await emptied(page);
      expect(await started()).toEqual(['a1', 'b1', 'a3', 'c1']);
    },
  );
});

describe('the life of a page', () => {
  /** Playwright loses track of a page that comes from the cache, so the result evaluates without it. */
  async function goBack(page) {
    const session = await world.browser.newCDPSession(page);
    const valueOf = async (expression) =>
      (await session.send('Runtime.evaluate', { expression })).result.value;
    await valueOf('history.back()');
    await until(() => valueOf('globalThis.tab?.wasCached').catch(() => false));
    return valueOf;
  }

  it('stays in the back/forward cache while idle, and catches up on its return', async () => {
    const [page, other] = [await world.open(), await world.open()];
    await page.evaluate(() => (tab.hold(), tab.queue.stats$.subscribe(), tab.put('before')));
    await sees(page, () => tab.calls.length === 1);
    await page.evaluate(() => tab.calls[0].finish());
    await emptied(page);
    await sees(page, async () => (await navigator.locks.query()).held.length === 0);
    await page.goto(`${world.site.origin}/elsewhere`);
    await other.evaluate(() => tab.put('meanwhile'));
    const valueOf = await goBack(page);
    await until(() => valueOf('tab.calls[1]?.item === "meanwhile"'));
  });

  it("stays in the cache while idle, though it was waiting for another tab's items", async () => {
    const [holder, heir] = await holderAndHeir(FOR_EVER);
    await sees(heir, async () => {
      const { held, pending } = await navigator.locks.query();
      return held.length === 1 && pending.length === 1;
    });
    await heir.goto(`${world.site.origin}/elsewhere`);
    await holder.close();
    const valueOf = await goBack(heir);
    await until(() => valueOf('tab.calls[0]?.item === "a"'));
  });

  it('starts its items afresh when it comes back from the cache, and holds them again', async () => {
    const page = await world.open(FOR_EVER);
    await page.evaluate(() => (tab.hold(), tab.put('a')));
    await sees(page, () => tab.calls.length === 1);
    await page.goto(`${world.site.origin}/elsewhere`);
    const valueOf = await goBack(page);
    await until(() => valueOf('tab.calls[0].signal.aborted'));
    await valueOf('tab.calls[0].fail(new Error("aborted"))');
    await until(() => valueOf('tab.calls[1]?.attempt === 1'));
    expect(await statsOf(await world.open())).toEqual({ ...EMPTY, claimed: 1 });
  });

  it.each([
    ['a reload', async (page) => world.open(FOR_EVER, page)],
    ['a closed tab', (page) => page.close().then(() => world.open(FOR_EVER))],
    ['SIGKILL of the browser', () => world.killAndRestart().then(() => world.open(FOR_EVER))],
  ])('keeps items and files through %s', async (_, interrupt) => {
    const path = join(world.profile, 'photo.jpg');
    const bytes = randomBytes(300_000);
    writeFileSync(path, bytes);
    const before = await world.open(FOR_EVER);
    await before.setInputFiles('input', path);
    await before.evaluate(() => (tab.hold(), tab.put('running')));
    await sees(before, () => tab.calls.length === 1);
    await before.evaluate(() => tab.queue.put({ file: document.querySelector('input').files[0] }));
    rmSync(path);

    const after = await interrupt(before);
    await after.evaluate(() => tab.hold({ concurrency: 2 }));
    await sees(after, () => tab.calls.length === 2);
    const seen = await after.evaluate(async () => {
      const { file } = tab.calls.find(({ item }) => item.file).item;
      const { redelivered } = tab.calls.find(({ item }) => item === 'running');
      const hash = await crypto.subtle.digest('SHA-256', await file.arrayBuffer());
      return { redelivered, name: file.name, type: file.type, hash: [...new Uint8Array(hash)] };
    });
    const hash = [...new Uint8Array(await crypto.subtle.digest('SHA-256', bytes))];
    expect(seen).toEqual({ redelivered: true, name: 'photo.jpg', type: 'image/jpeg', hash });
  });

  it('makes no dead letter of an item that is interrupted by many reloads', async () => {
    const page = await world.open();
    await page.evaluate(() => tab.put('long upload'));
    for (let load = 0; load < 5; load++) {
      await world.open({ ...FOR_EVER, maxCrashes: 3 }, page);
      await page.evaluate(() => tab.hold());
      await sees(page, () => tab.calls.length === 1);
    }
    expect(await page.evaluate(() => tab.recordsOf('jobs', 'rows'))).toMatchObject([
      { claims: 5, crashes: 0 },
    ]);
  });

  it('spends no attempt while it is offline', async () => {
    const page = await world.open();
    await world.browser.setOffline(true);
    await sees(page, () => !navigator.onLine);
    await page.evaluate(async () => {
      const send = (item, { attempt }) => (tab.calls.push(item), fetch(`/api/${item}/${attempt}`));
      tab.consume(send, {
        paused$: tab.offline$,
        retry: { attempts: 2, delayMs: 1, requeue: true },
      });
      for (const item of ['a', 'b']) await tab.put(item);
    });
    await sleep(300);
    const calls = await page.evaluate(() => tab.calls);
    await world.browser.setOffline(false);
    expect(calls).toEqual([]);
    await emptied(page);
    expect(heard).toEqual(['a/1', 'b/1']);
  });

  it('spends no more attempts on an item that was in flight when the network went', async () => {
    const page = await world.open();
    await page.evaluate(() => {
      tab.hold({ paused$: tab.offline$, retry: { attempts: 2, delayMs: 1 } });
      return tab.put('a');
    });
    await sees(page, () => tab.calls.length === 1);
    await world.browser.setOffline(true);
    await sees(page, () => !navigator.onLine);
    await page.evaluate(() => tab.calls[0].fail(new Error('offline')));
    await sleep(300);
    const calls = await callsOf(page);
    await world.browser.setOffline(false);
    expect(calls).toHaveLength(1);
    await sees(page, () => tab.calls[1]?.attempt === 2);
  });
});
