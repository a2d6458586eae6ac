import { readRecorded } from '../durable/recorded';
import { emptied, sees, statsOf, useTabs } from './indexeddb/tabs';

const world = useTabs();
const itemOf = (order) => ({ order, note: 'é🙂' });

/** Runs in the page. */
async function load({ name, version, stores }) {
  const request = indexedDB.open(name, version);
  request.onupgradeneeded = () => {
    for (const { name, keyPath, indexes, records } of stores) {
      const store = request.result.createObjectStore(name, { keyPath });
      for (const [index, path, options] of indexes) store.createIndex(index, path, options);
      for (const { key, value, bytes } of records) {
        store.add(value ?? tab.noise(bytes), keyPath ? undefined : key);
      }
    }
  };
  (await tab.resultOf(request)).close();
}

it('opens 337b0ac/indexeddb-1.json whole', async () => {
  const page = await world.open();
  await page.evaluate(load, JSON.parse(readRecorded('337b0ac/indexeddb-1.json')));
  // Several tabs race to migrate it.
  const others = [await world.open(), await world.open()];
  await Promise.all(
    [page, ...others].map((each) => each.evaluate(() => tab.open({ name: 'orders' }))),
  );
  // The claim's tab has gone, so its item is ready again.
  expect(await statsOf(page)).toEqual({ ready: 7, delayed: 1, claimed: 0, dead: 1 });
  expect(await page.evaluate(() => tab.queue.deadLetters())).toMatchObject([
    { id: 'dead', body: JSON.stringify(itemOf('dead')), error: 'Error: declined' },
  ]);

  await page.evaluate(() => {
    const handler = (item, { id, redelivered, attempt }) =>
      void tab.calls.push({ id, item, redelivered, attempt });
    tab.consume(handler, { capacity: 0, retry: { attempts: 3, requeue: true } });
  });
  await sees(page, () => tab.calls.length === 7);
  await page.evaluate(() => tab.queue.requeueDeadLetter('dead'));
  await sees(page, () => tab.calls.length === 8);
  const fresh = (id) => ({ id, item: itemOf(id), redelivered: false, attempt: 1 });
  expect(await page.evaluate(() => tab.calls)).toEqual([
    { ...fresh('retried'), redelivered: true, attempt: 2 },
    { ...fresh('claimed'), redelivered: true },
    ...['keyed', 'ready', '1042', 'a:b%', 'meta'].map(fresh),
    { ...fresh('dead'), redelivered: true },
  ]);
  expect(await page.evaluate(() => tab.queue.list())).toMatchObject([
    { id: 'delayed', item: itemOf('delayed'), state: 'delayed' },
  ]);
  await page.evaluate(() => tab.queue.remove('delayed'));
  await emptied(page);
});
