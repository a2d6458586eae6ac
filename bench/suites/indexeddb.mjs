import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { chromium } from 'playwright-core';

/** Runs in the page. */
async function measure({ count, lanes, isPlain }) {
  const { IndexedDbQueue, indexedDB } = globalThis;
  const answer = (request) =>
    new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
  const queue = new IndexedDbQueue({ name: 'orders' });
  const opening = indexedDB.open('plain');
  opening.onupgradeneeded = () =>
    opening.result.createObjectStore('orders', { autoIncrement: true });
  const plain = await answer(opening);
  const putPlain = (order) =>
    new Promise((resolve) => {
      const transaction = plain.transaction('orders', 'readwrite', { durability: 'strict' });
      transaction.objectStore('orders').add(order);
      transaction.oncomplete = resolve;
    });
  const put = isPlain ? putPlain : (order) => queue.put(order);
  await put('the first put sets things up');

  let next = 0;
  const lane = async () => {
    while (next < count)
      await put({ number: next++, customer: 'c-1042', cents: 1999, note: 'x'.repeat(60) });
  };
  const start = performance.now();
  await Promise.all(Array.from({ length: lanes }, lane));
  const seconds = (performance.now() - start) / 1000;
  const stored = isPlain
    ? await answer(plain.transaction('orders').objectStore('orders').count())
    : (await queue.stats()).ready;
  return { seconds, stored };
}

/** The gain is in syncs saved, so it depends on the disk: TMPDIR chooses which one is measured. */
const inChromium = (settings) => async () => {
  const contents = `import { IndexedDbQueue } from 'rx-drain/indexeddb';
    globalThis.IndexedDbQueue = IndexedDbQueue;`;
  const stdin = { contents, resolveDir: import.meta.dirname };
  const { outputFiles } = buildSync({ stdin, bundle: true, write: false, tsconfigRaw: {} });
  const server = createServer((_, response) =>
    response.setHeader('content-type', 'text/html').end(),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const profile = mkdtempSync(join(tmpdir(), 'rx-drain-bench-'));
  let browser;
  try {
    const executablePath = process.env.CHROMIUM_PATH ?? '/usr/bin/chromium';
    browser = await chromium.launchPersistentContext(profile, { executablePath });
    const [page] = browser.pages();
    await page.goto(`http://127.0.0.1:${server.address().port}`);
    await page.addScriptTag({ content: outputFiles[0].text });
    const { seconds, stored } = await page.evaluate(measure, settings);
    assert.equal(stored, settings.count + 1);
    return settings.count / seconds;
  } finally {
    await browser?.close();
    server.close();
    rmSync(profile, { recursive: true });
  }
};

export default {
  title: 'Durable puts on IndexedDB, in Chromium',
  unit: 'items/s',
  rounds: 5,
  optIn: true,
  cases: {
    '256 concurrent puts': inChromium({ count: 5_120, lanes: 256 }),
    'one transaction for each put': inChromium({ count: 512, lanes: 1 }),
    'the same, in a plain object store': inChromium({ count: 512, lanes: 1, isPlain: true }),
  },
  targets: [{ of: '256 concurrent puts', to: 'one transaction for each put', atLeast: 5 }],
};
