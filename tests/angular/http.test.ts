import { mount, startApp } from './app.js';
import { HttpClient, provideHttpClient, withFetch } from '@angular/common/http';
import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { boundedConcatMap } from 'rx-drain';
import { injectShutdown } from 'rx-drain/angular';
import { of } from 'rxjs';

const server = createServer();
beforeAll(() => once(server.listen(0, '127.0.0.1'), 'listening'));
afterAll(() => server.close().closeAllConnections());

const nextRequest = async () => (await once(server, 'request'))[1] as ServerResponse;

async function startSaving(options = {}, limits = {}) {
  const { app } = await startApp(provideHttpClient(withFetch()));
  const http = app.injector.get(HttpClient);
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const { it: shutdown, destroy } = mount(app, () => injectShutdown(limits));
  const saved = shutdown.spawn('save', () =>
    of('a', 'b').pipe(
      boundedConcatMap((item) => http.put(`${url}/${item}`, item), {
        capacity: 2,
        shutdown,
        ...options,
      }),
    ),
  );
  return { app, shutdown, destroy, saved };
}

it('sends the remaining requests after the component is gone', async () => {
  const { destroy, saved } = await startSaving();
  destroy();
  for (const path of ['/a', '/b']) {
    const response = await nextRequest();
    expect(response.req.url).toBe(path);
    response.end(JSON.stringify(path));
  }
  expect(await saved).toEqual({ status: 'completed', value: '/b' });
});

it('cancels the request at an abort', async () => {
  const { shutdown } = await startSaving();
  const response = await nextRequest();

  shutdown.force();

  await once(response, 'close');
  expect((await shutdown.done).stages[0]?.abandonedItems).toEqual([
    { item: 'a', state: 'interrupted' },
    { item: 'b', state: 'queued' },
  ]);
});
