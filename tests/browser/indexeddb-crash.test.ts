import { setTimeout as sleep } from 'node:timers/promises';
import { disorderOf, until } from '../durable/helpers';
import { rowsOf } from '../durable/parts';
import { seeded } from '../durable/seeded';
import { EMPTY, sees, statsOf, useTabs } from './indexeddb/tabs';

/** Set TAB_KILLS for a longer run. */
const KILLS = Number(process.env.TAB_KILLS ?? 10);

const world = useTabs();

it(
  `loses and reorders no part of any item in ${KILLS} crashes of a tab, and failed writes`,
  async () => {
    const random = seeded(20_254);
    let started = 0;
    async function startWorker() {
      // So many crashes would otherwise set some healthy items aside.
      const page = await world.open({ maxCrashes: KILLS + 1 });
      await page.evaluate((seed) => tab.writeInParts(seed), ++started);
      return page;
    }
    const producer = await world.open();
    await producer.evaluate(() => {
      const produce = async (lane) => {
        const key = lane < 2 ? `key-${lane}` : undefined;
        for (let place = 0; !globalThis.isOver; place++) {
          const id = `${lane}-${place}`;
          await tab.queue.put({ id, key, place }, { id, key });
          tab.calls.push(id);
          await new Promise((resolve) => setTimeout(resolve, 100));
        }
      };
      globalThis.producing = Promise.all([0, 1, 2, 3].map(produce));
    });
    const workers = [await startWorker(), await startWorker()];
    for (let kill = 0; kill < KILLS; kill++) {
      const victim = Math.floor(random() * workers.length);
      const page = workers[victim];
      await sleep(random() * 200);
      expect(await page.evaluate(() => tab.error)).toBeUndefined();
      const crashed = page.waitForEvent('crash');
      world.command(page, 'Page.crash').catch(() => {});
      await crashed;
      await page.close();
      workers[victim] = await startWorker();
    }
    await sees(producer, async () => (await tab.written()).includes('failed'));
    await producer.evaluate(() => ((globalThis.isOver = true), globalThis.producing));
    await until(
      async () => Object.values(await statsOf(producer)).every((count) => count === 0),
      60_000 + KILLS * 1_000,
    )
      // The counts say more than the time limit does.
      .catch(() => {});
    expect(await statsOf(producer)).toEqual(EMPTY);

    const acknowledged = await producer.evaluate(() => tab.calls);
    const records = await producer.evaluate(() => tab.written());
    const written = records.filter((record) => record !== 'failed');
    const rows = new Set(written.map(({ row }) => row));
    const keyed = written.filter(({ key }) => key).map(({ key, place }) => `${key} ${place}`);
    const figures = {
      acknowledged: acknowledged.length,
      lost: acknowledged.flatMap(rowsOf).filter((row) => !rows.has(row)).length,
      duplicates: written.length - rows.size,
      failedWrites: records.length - written.length,
      keyed: keyed.length,
      outOfOrder: disorderOf(keyed).length,
    };
    console.log(figures);
    expect(figures).toMatchObject({ lost: 0, outOfOrder: 0 });
    expect(figures.keyed).toBeGreaterThan(0);
  },
  120_000 + KILLS * 10_000,
);
