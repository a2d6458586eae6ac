import { range, until } from '../durable/helpers';
import { statsOf, useTabs } from './indexeddb/tabs';

const world = useTabs();
const itemsOf = async (page) =>
  (await page.evaluate(() => tab.queue.list())).map(({ item }) => item);

it.each([
  ['closes', (page) => page.close()],
  ['reloads', (page) => page.reload().then(() => page.close())],
])('keeps the puts of a page that hides as it %s', async (_, leave) => {
  for (const visit of range(12)) {
    const page = await world.open();
    // Other queues see to it that the page's own, which is not used yet, has come to rest.
    await until(
      async () => (await page.evaluate(() => tab.recordsOf('jobs', 'inbox'))).length === 0,
    );
    expect(await page.evaluate(() => tab.recordsOf('jobs', 'rows'))).toHaveLength(visit * 2);
    await page.evaluate((visit) => {
      document.onvisibilitychange = () => void (tab.put(`${visit}a`), tab.put(`${visit}b`));
    }, visit);
    await leave(page);
  }
  const page = await world.open();
  expect(await itemsOf(page)).toEqual(range(12).flatMap((visit) => [`${visit}a`, `${visit}b`]));
});

describe('a hidden page that lives on', () => {
  /** Playwright keeps every page in view. */
  const hide = (page) =>
    page.evaluate(() => void Object.defineProperty(document, 'hidden', { value: true }));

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
