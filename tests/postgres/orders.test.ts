import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { bundle, range, until } from '../durable/helpers';
import { Child, ROOT } from '../node/process';
import { query, usePostgres } from './backend';

const { servers } = usePostgres();

async function startWarehouse() {
  const warehouse = { url: '', isDown: false, refused: 0, shipped: [] };
  const server = createServer(async (request, response) => {
    const body = await text(request).catch(() => {});
    if (warehouse.isDown) warehouse.refused++;
    else if (body) warehouse.shipped.push(JSON.parse(body));
    response.writeHead(warehouse.isDown ? 503 : 200).end();
  }).unref();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(warehouse, { url: `http://127.0.0.1:${server.address().port}` });
}

async function startService(warehouse) {
  const flags = `--warehouse ${warehouse.url} --port 0 --lease-ms 2000 --retry-ms 20`.split(' ');
  const child = new Child([bundle(join(ROOT, 'examples/orders.ts')), servers.url, ...flags]);
  const [, url] = await child.waitFor(/listening on (\S+)/);
  return { child, url };
}

it('ships every order, in order, across a deploy, an outage and a SIGKILL', async () => {
  const warehouse = await startWarehouse();
  const services = await Promise.all(range(2).map(() => startService(warehouse)));
  const send = (service, path) =>
    fetch(`${service.url}/orders/${path}`, { method: 'PUT' }).then(
      (response) => response.text().then(() => response.status),
      () => 'no answer',
    );
  expect(await send(services[0], "1?customer=';")).toBe(400);

  const placed = [];
  let isBuying = true;
  const buy = async (customer) => {
    for (let place = 0, turn = 0; isBuying || turn > 0; await sleep(20)) {
      const id = `${customer}-${place}`;
      const status = await send(services[(place + turn++) % 2], `${id}?customer=${customer}`);
      if (status === 200 || status === 201) [place, turn] = [place + 1, (placed.push(id), 0)];
    }
  };
  const buying = Promise.all(range(8).map((customer) => buy(`c${customer}`)));
  const progress = (count = warehouse.shipped.length) =>
    until(() => warehouse.shipped.length > count + 30);
  const replace = async (index, signal) => {
    const ending = await services[index].child.stop(signal);
    services[index] = await startService(warehouse);
    return ending;
  };

  try {
    for (const index of [0, 1]) {
      await progress();
      expect(await replace(index, 'SIGTERM')).toMatchObject({ code: 0, stderr: '' });
    }
    warehouse.isDown = true;
    // More than enough to bury an order of each customer, if each failure spent an attempt.
    await until(() => warehouse.refused > 100);
    expect(await replace(0, 'SIGTERM')).toMatchObject({ code: 0, stderr: '' });
    warehouse.isDown = false;
    await progress();
    await replace(1, 'SIGKILL');
    await progress();
  } finally {
    isBuying = false;
    await buying;
  }

  const ids = async (rows) => (await query(servers.url, `SELECT id FROM ${rows}`)).rows;
  await until(async () => (await ids("rx_drain.items WHERE state <> 'dead'")).length === 0);
  expect(await ids('rx_drain.items')).toEqual([]);
  expect(await ids('orders WHERE shipped_at IS NULL')).toEqual([]);
  expect((await ids('orders')).map(({ id }) => id).sort()).toEqual(placed.toSorted());
  for (const customer of range(8).map((number) => `c${number}`)) {
    const shipped = warehouse.shipped.filter((order) => order.customer === customer);
    const once = shipped.filter(({ id }, index) => id !== shipped[index - 1]?.id);
    expect(once.map(({ id }) => id)).toEqual(placed.filter((id) => id.startsWith(customer)));
  }
}, 180_000);
