import { range, until } from '../durable/helpers';
import { statsOf, useTabs } from './indexeddb/tabs';

const world = useTabs();
const itemsOf = async (page) =>
  (await page.evaluate(() => tab.queue.list())).map(({ item }) => item);
/** Playwright keeps every page in view. */
const hide = (page) =>
  page.evaluate(() => void Object.defineProperty(document, 'hidden', { value: true }));

it.each([
  ['closes', (page) => page.close()],
  ['reloads', (page) => page.reload().then(() => page.close())],
])('keeps the puts of a page that hides as it %s', async (_, leave) => {
  for (const visit of range(12)) {
    const page = await world.open();
    // Other queues see to it that the page's own, which is not used yet, has come to rest.
    const countIn = async (store) =>
      (await page.evaluate((store) => tab.recordsOf('jobs', store), store)).length;
    await until(
      async () => (await countIn('rows')) === visit * 2 && (await countIn('inbox')) === 0,
    );
    await page.evaluate((visit) => {
      document.onvisibilitychange = () => void (tab.put(`${visit}a`), tab.put(`${visit}b`));
    }, visit);
    await leave(page);
  }
  const page = await world.open();
  await until(async () => (await statsOf(page)).ready === 24);
  expect(await itemsOf(page)).toEqual(range(12).flatMap((visit) => [`${visit}a`, `${visit}b`]));
});

it('keeps the last put of a page that was hidden and busy before it was left', async () => {
  const page = await world.open();
  await statsOf(page);
  await hide(page);
  await page.evaluate(async () => {
    window.onpagehide = () => void tab.put('last');
    await tab.put('first');
    setInterval(() => tab.put('again', { id: 'again' }), 4);
  });
  await until(async () => (await itemsOf(page)).length === 2);
  await world.open({}, page);
  await until(async () => (await itemsOf(page)).length === 3);
  expect(await itemsOf(page)).toEqual(['first', 'again', 'last']);
});

describe('a hidden page that lives on', () => {
  it('gets the usual answers, and stores each item once', async () => {
    const page = await world.open({ capacity: 2 });
    await statsOf(page);
    await hide(page);
    const answers = await page.evaluate(() =>
      Promise.all(['a1', 'a1', 'a2', 'b1', 'c1'].map((item) => tab.put(item, { id: item[0] }))),
    );
    expect(answers.map((answer) => answer.name ?? answer)).toEqual([
      'stored',
      'stored',
      'DuplicateIdError',
      'stored',
      'QueueFullError',
    ]);
    expect(await itemsOf(page)).toEqual(['a1', 'b1']);
    expect(await page.evaluate(() => tab.recordsOf('jobs', 'inbox'))).toEqual([]);
  });

  it('answers puts, and handles items, while more puts keep coming', async () => {
    const page = await world.open();
    await statsOf(page);
    await hide(page);
    const counts = await page.evaluate(async () => {
      const counts = { sent: 0, stored: 0, handled: 0 };
      tab.consume(() => void counts.handled++);
      while (counts.sent < 2_000 && Math.min(counts.stored, counts.handled) < 5) {
        void tab.queue.put(counts.sent++).then(() => counts.stored++);
        await new Promise((resolve) => setTimeout(resolve, 4));
      }
      return counts;
    });
    expect(Math.min(counts.stored, counts.handled)).toBeGreaterThanOrEqual(5);
  });

  it('keeps the order of puts with and without files, under latestBy', async () => {
    const page = await world.open();
    await page.evaluate(() => (tab.open({ latestBy: () => 'note' }), tab.queue.stats()));
    await hide(page);
    await page.evaluate(() =>
      Promise.all(
        [{ version: 1, file: new Blob(['x']) }, { version: 2 }].map((item) => tab.put(item)),
      ),
    );
    expect(await itemsOf(page)).toEqual([{ version: 2 }]);
  });
});
