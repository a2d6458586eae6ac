import { join } from 'node:path';
import { StoreSource } from '../../../src/durable/source';
import { takeItems } from '../backend';
import { crashRun } from '../crash';
import { disorderOf, range, readLines, startActor, until } from '../helpers';
import { can } from '../targets';

export function processes(world, backend) {
  function startWorker(log, queue, consume, workMs) {
    const worker = startActor({
      role: 'worker',
      target: world.target,
      queue: { name: world.name, ...queue },
      consume,
      log: join(world.folder, log),
      keyLog: join(world.folder, 'keys'),
      workMs,
    });
    world.defer(() => worker.kill('SIGKILL'));
    return worker;
  }
  const handledBy = (log) => readLines(join(world.folder, log));

  it('sets aside an item that keeps killing its worker, and none that came with it', async () => {
    const queue = world.queue();
    for (const id of ['a', 'killer', 'b', 'c'])
      await queue.put({ id, kills: id === 'killer' }, { id });
    const isOver = async () =>
      (await world.deadIds()).length > 0 && new Set(handledBy('log')).size === 3;
    let deaths = 0;
    for (let end = 'SIGKILL'; end === 'SIGKILL'; deaths += end === 'SIGKILL' ? 1 : 0) {
      const worker = startWorker('log', { leaseMs: 300, maxCrashes: 3 }, { capacity: 8 }, 1);
      end = undefined;
      worker.exited.then((how) => (end = how));
      await until(async () => end !== undefined || (await isOver()));
      await worker.ready;
      end ??= await worker.kill('SIGTERM');
    }
    expect(await world.deadIds()).toEqual(['killer']);
    expect(await isOver()).toBe(true);
    expect(deaths).toBe(3 + backend.extraCrashes);
  }, 120_000);

  it('claims a window of suspects once more, and not once for each', async () => {
    const queue = world.queue();
    await Promise.all(range(300).map((item) => queue.put({ id: `${item}` }, { id: `${item}` })));
    const consume = { concurrency: 200, capacity: 100 };
    for (let kills = 0; kills < 2 + backend.extraCrashes; kills++) {
      const log = join(world.folder, `started-${kills}`);
      const settings = { target: world.target, queue: { name: world.name, leaseMs: 1_000 } };
      const worker = startActor({ role: 'worker', ...settings, consume, log, holds: true });
      world.defer(() => worker.kill('SIGKILL'));
      await until(async () => readLines(log).length === 200 && (await world.ready()) === 0);
      await worker.kill('SIGKILL');
    }
    const deliver = jest.spyOn(StoreSource.prototype, 'deliver');
    world.defer(() => deliver.mockRestore());
    const seen = await takeItems(world.queue({ leaseMs: 1_000 }), 300, consume);
    expect(new Set(seen.map(({ id }) => id)).size).toBe(300);
    expect(deliver.mock.calls.some(([{ crashes }]) => crashes >= 2)).toBe(true);
    expect(deliver.mock.calls.length).toBeLessThan(1_500);
  }, 120_000);

  it('loses and reorders no part of any item in 8 kills, and failed writes', async () => {
    const { target, name } = world;
    const figures = await crashRun({ target, name, kills: 8, seed: 20_255, inParts: true });
    expect(figures).toMatchObject({ lost: 0, outOfOrder: 0, deadLetters: 0 });
    expect(figures.acknowledged).toBeGreaterThan(0);
    expect(figures.keyMarks > 0).toBe(can(target, 'key'));
  }, 180_000);

  it('loses, repeats and reorders nothing in a rolling restart of three workers', async () => {
    const queue = world.queue();
    const ids = [];
    let isProducing = true;
    const handled = () => range(6).flatMap((log) => handledBy(`${log}`));
    const start = async (log) => {
      const worker = startWorker(`${log}`, {}, { concurrency: 4 }, 20);
      await until(() => handledBy(`${log}`).length > 0);
      return worker;
    };
    const hasKeys = can(world.target, 'key');
    let count = 0;
    const put = (id) => {
      const place = count++;
      const key = hasKeys && place % 2 ? `key-${place % 5}` : undefined;
      return queue.put({ id, key, place }, { id, key }).then(() => ids.push(id));
    };
    const producing = (async () => {
      for (let batch = 0; isProducing; batch++) {
        await Promise.all(range(40).map((item) => put(`item-${batch}-${item}`)));
        await until(() => !isProducing || ids.length - handled().length < 40);
      }
    })();
    world.defer(() => ((isProducing = false), producing));

    const workers = await Promise.all(range(3).map(start));
    for (const turn of range(3)) {
      expect(await workers[turn].kill('SIGTERM')).toBe(0);
      workers[turn] = await start(3 + turn);
    }
    isProducing = false;
    await producing;
    await until(() => new Set(handled()).size >= ids.length);
    expect(await Promise.all(workers.map((worker) => worker.kill('SIGTERM')))).toEqual([0, 0, 0]);
    expect(handled().sort()).toEqual(ids.sort());
    expect(handledBy('keys')).toHaveLength(hasKeys ? ids.length : 0);
    expect(disorderOf(handledBy('keys'))).toEqual([]);
    expect(await world.stored()).toBe(0);
  }, 120_000);
}
