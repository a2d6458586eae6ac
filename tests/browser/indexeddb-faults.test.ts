import { readdirSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { range, until } from '../durable/helpers';
import { EMPTY, emptied, sees, statsOf, useTabs } from './indexeddb/tabs';

const world = useTabs();
const failure = (reason, text) => ({
  name: 'StoreError',
  reason,
  message: expect.stringContaining(text),
});

describe('a full quota', () => {
  // A new origin, as the browser remembers for a while how much room the last one had.
  beforeEach(() => world.site.move());

  /** Puts items of `size` bytes, eight at a time, until one is refused. */
  async function fill(kind, size) {
    const page = await world.open();
    await world.command(page, 'Storage.overrideQuotaForOrigin', {
      origin: world.site.origin,
      quotaSize: 3_000_000,
    });
    const answers = await page.evaluate(
      async ([kind, size]) => {
        const answers = [];
        const put = (number) =>
          tab.put(
            { number, data: kind === 'files' ? new Blob([tab.noise(size)]) : tab.noise(size) },
            { id: `${number}` },
          );
        while (answers.every((answer) => answer === 'stored')) {
          answers.push(
            ...(await Promise.all(
              Array.from({ length: 8 }, (_, index) => put(answers.length + index)),
            )),
          );
        }
        return answers;
      },
      [kind, size],
    );
    const stored = range(answers.length).filter((number) => answers[number] === 'stored');
    expect(stored.length).toBeGreaterThan(0);
    for (const answer of answers.filter((answer) => answer !== 'stored'))
      expect(answer).toEqual(failure('full', 'quota is used up'));
    return { page, stored };
  }

  it.each([
    ['files', 60_000],
    ['plain items', 5_000],
  ])(
    'refuses %s, and still lets a consumer finish all that it acknowledged',
    async (kind, size) => {
      const { page, stored } = await fill(kind, size);
      await page.evaluate(() =>
        tab.consume(({ number }) => void tab.calls.push(number), { capacity: 8 }),
      );
      await until(
        async () =>
          (await page.evaluate(() => tab.error)) ||
          !Object.values(await statsOf(page)).some(Boolean),
      );
      expect(await page.evaluate(() => [tab.error, tab.calls])).toEqual([undefined, stored]);
    },
  );

  it('lets items be removed, and takes new ones again', async () => {
    const { page, stored } = await fill('files', 60_000);
    for (const number of stored)
      expect(await page.evaluate((id) => tab.queue.remove(id), `${number}`)).toBe(true);
    expect(await page.evaluate(() => tab.put('more'))).toBe('stored');
  });

  it('keeps no finished file from being freed', async () => {
    const { page } = await fill('files', 60_000);
    await page.evaluate(() => tab.consume(() => {}));
    await emptied(page);
    await until(async () => {
      await page.requestGC();
      return (await page.evaluate(() => tab.put(new Blob([tab.noise(1_000_000)])))) === 'stored';
    });
  });

  it('refuses only the item that is too large, among those that are put together', async () => {
    const page = await world.open();
    await world.command(page, 'Storage.overrideQuotaForOrigin', {
      origin: world.site.origin,
      quotaSize: 3_000_000,
    });
    const answers = await page.evaluate(() =>
      Promise.all(['a', new Blob([tab.noise(4_000_000)]), 'b'].map((item) => tab.put(item))),
    );
    expect(answers).toEqual(['stored', failure('full', 'quota'), 'stored']);
    expect(await statsOf(page)).toEqual({ ...EMPTY, ready: 2 });
  });
});

describe('storage that is taken away', () => {
  it('says that it is denied', async () => {
    const page = await world.open({}, undefined, '/sandboxed');
    const denied = failure('other', 'denies storage');
    expect(await page.evaluate(() => (tab.hold(), tab.put(1)))).toEqual(denied);
    await sees(page, () => tab.error);
    expect(await page.evaluate(() => tab.error)).toEqual(denied);
  });

  it('says that a page is not secure', async () => {
    const page = await world.browser.newPage();
    await page.goto('data:text/html,');
    await page.addScriptTag({ content: world.site.script });
    expect(await page.evaluate(() => (tab.open({}), tab.put(1)))).toEqual(
      failure('other', 'HTTPS or localhost'),
    );
  });

  it('says that it was cleared, to producers and to idle and busy consumers', async () => {
    const [busy, idle] = [await world.open(), await world.open()];
    await busy.evaluate(() => (tab.hold(), tab.put('a')));
    await sees(busy, () => tab.calls.length === 1);
    await idle.evaluate(() => (tab.hold(), tab.queue.stats()));
    await world.clear(busy);
    const cleared = failure('disconnected', 'cleared');
    for (const page of [busy, idle]) {
      await sees(page, () => tab.error);
      expect(await page.evaluate(async () => [tab.error, await tab.put('b')])).toEqual([
        cleared,
        cleared,
      ]);
    }
    expect(await busy.evaluate(() => tab.calls[0].signal.aborted)).toBe(true);
    expect(await busy.evaluate(() => indexedDB.databases())).toEqual([]);
    expect(await busy.evaluate(() => (tab.open({}), tab.put('c')))).toBe('stored');
  });

  it('says that it was cleared, to a put whose transaction was under way', async () => {
    const page = await world.open();
    await page.evaluate(async () => {
      await tab.put('a');
      // The put waits behind a transaction that never ends.
      const database = await tab.resultOf(indexedDB.open('rx-drain:jobs'));
      const summary = database.transaction('summary', 'readwrite').objectStore('summary');
      const spin = () => (summary.count().onsuccess = spin);
      spin();
      globalThis.answer = tab.put('b');
    });
    await world.clear(page);
    expect(await page.evaluate(() => globalThis.answer)).toEqual(
      failure('disconnected', 'cleared'),
    );
  });

  it('stops the consumer of an old tab when another tab stores a newer format', async () => {
    const [old, newer] = [await world.open(), await world.open()];
    await old.evaluate(() => (tab.hold(), tab.queue.stats()));
    await newer.evaluate(async () =>
      (await tab.resultOf(indexedDB.open('rx-drain:jobs', 3))).close(),
    );
    await sees(old, () => tab.error);
    expect(await old.evaluate(() => tab.error)).toEqual(
      failure('incompatible', 'newer than version 2'),
    );
  });
});

it('reopens a connection that the browser has closed without a word', async () => {
  const page = await world.open();
  await page.evaluate(async () => {
    const { transaction } = IDBDatabase.prototype;
    IDBDatabase.prototype.transaction = function (...args) {
      globalThis.database = this;
      return transaction.apply(this, args);
    };
    tab.hold();
    await tab.put('before');
  });
  await sees(page, () => tab.calls.length === 1);
  await page.evaluate(() => (globalThis.database.close(), tab.calls[0].finish()));
  await emptied(page);
  expect(await page.evaluate(() => (globalThis.database.close(), tab.put('after')))).toBe('stored');
  await sees(page, () => tab.calls.length === 2);
  expect(await page.evaluate(() => tab.error)).toBeUndefined();
});

it('copies the files of an item in a private window', async () => {
  const path = join(world.profile, 'private.txt');
  writeFileSync(path, 'text');
  const context = await world.browser.browser().newContext();
  try {
    const page = await world.open({}, await context.newPage());
    await page.setInputFiles('input', path);
    await page.evaluate(() => {
      const [file] = document.querySelector('input').files;
      return tab.queue.put({ files: new Map([['whole', [file, file.slice(1)]]]) });
    });
    rmSync(path);
    const read = await page.evaluate(async () => {
      const [{ item }] = await tab.queue.list();
      const [file, part] = item.files.get('whole');
      return [file.name, file.type, await file.text(), await part.text()];
    });
    expect(read).toEqual(['private.txt', 'text/plain', 'text', 'ext']);
  } finally {
    await context.close();
  }
});

describe('data that cannot be read', () => {
  it('refuses a file that was deleted before its put, and no other item', async () => {
    const path = join(world.profile, 'gone.txt');
    writeFileSync(path, 'text');
    const page = await world.open();
    await page.setInputFiles('input', path);
    await page.evaluate(() => document.querySelector('input').files[0].size);
    rmSync(path);
    const answers = await page.evaluate(() =>
      Promise.all(
        ['a', document.querySelector('input').files[0], 'b'].map((item) => tab.put(item)),
      ),
    );
    expect(answers).toEqual(['stored', failure('other', 'file'), 'stored']);
    expect(await statsOf(page)).toEqual({ ...EMPTY, ready: 2 });
  });

  it('sets aside an item that the browser has lost, and goes on', async () => {
    const page = await world.open();
    await page.evaluate(
      async () => (await tab.put(tab.noise(200_000), { id: 'lost' }), tab.put('next')),
    );
    // Chromium keeps a large value in a file of its own, which a disk cleaner may delete.
    const folder = join(world.profile, 'Default/IndexedDB');
    const files = readdirSync(folder, { recursive: true }).map((file) => join(folder, `${file}`));
    const lost = files.filter((file) => Math.abs(statSync(file).size - 200_000) < 1_000);
    expect(lost).toHaveLength(1);
    rmSync(lost[0]);
    expect(await page.evaluate(() => tab.queue.list())).toMatchObject([{ item: 'next' }]);
    await page.evaluate(() => tab.hold());
    await sees(page, () => tab.error ?? tab.calls.length);
    expect(await page.evaluate(() => tab.error ?? tab.calls[0].item)).toBe('next');
    expect(await page.evaluate(() => tab.queue.deadLetters())).toMatchObject([
      { id: 'lost', reason: 'undecodable', error: expect.stringMatching(/^NotReadableError/) },
    ]);
  });
});
