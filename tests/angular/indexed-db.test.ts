// The server's side of injectIndexedDbQueue. The browser's is in tests/browser/inject-queue.test.ts.
import { isStable, mount, provideZoneless, startApp } from './app.js';
import { run, sourceOf } from './docs.js';
import { provideHttpClient, withFetch } from '@angular/common/http';
import { Component, inject } from '@angular/core';
import { bootstrapApplication } from '@angular/platform-browser';
import { provideServerRendering, renderApplication } from '@angular/platform-server';
import { buildSync } from 'esbuild';
import { join } from 'node:path';
import { Shutdown } from 'rx-drain';
import { injectIndexedDbQueue, injectShutdown, provideShutdown } from 'rx-drain/angular';

describe('on the server', () => {
  it('is closed and empty, and says why it refuses an item', async () => {
    const { app } = await startApp();
    const { it: queue } = mount(app, () => injectIndexedDbQueue({ name: 'outbox' }));
    const complete = jest.fn();

    queue.consume(() => {}).subscribe({ complete });
    queue.consumeBatches(() => {}, { size: 2 }).subscribe({ complete });

    expect(complete).toHaveBeenCalledTimes(2);
    expect([queue.state(), queue.error()]).toEqual(['closed', undefined]);
    expect(queue.counts()).toEqual({ ready: 0, delayed: 0, claimed: 0, dead: 0 });
    expect([await queue.list(), await queue.deadLetters()]).toEqual([[], []]);
    await expect(queue.put('a')).rejects.toMatchObject({
      code: 'QUEUE_CLOSED',
      item: 'a',
      message: '"outbox" is closed. A server has no IndexedDB. Put items in the browser only.',
    });
    expect(await isStable(app)).toBe(true);
  });

  it('leaves no shutdown of its own behind, and a shared one running', async () => {
    const { app } = await startApp(provideShutdown());
    const shutdown = app.injector.get(Shutdown);
    mount(app, () => injectIndexedDbQueue({ name: 'own' }));
    mount(app, () => injectIndexedDbQueue({ name: 'shared', shutdown }));
    await app.whenStable();
    expect(shutdown.snapshot()).toMatchObject({ state: 'running', children: [] });
  });

  it("renders the docs' outbox, and touches no browser global", async () => {
    const { Outbox } = run(sourceOf('Outbox'));
    const Page = Component({
      selector: 'app-root',
      template: '{{ outbox.queue.state() }}, {{ outbox.unsent().length }} unsent',
    })(
      class {
        outbox = inject(Outbox);
      },
    );
    const providers = [provideZoneless(), provideServerRendering(), provideHttpClient(withFetch())];
    const touched: string[] = [];
    const names = ['indexedDB', 'IDBKeyRange', 'BroadcastChannel', 'navigator'];
    const real = Object.getOwnPropertyDescriptors(globalThis);
    for (const name of names) {
      const get = () => void touched.push(name);
      Object.defineProperty(globalThis, name, { get, configurable: true });
    }

    try {
      const html = await renderApplication(
        (context) => bootstrapApplication(Page, { providers }, context),
        { document: '<app-root></app-root>' },
      );
      expect(html).toContain('closed, 0 unsent');
      expect(touched).toEqual([]);
    } finally {
      for (const name of names) {
        delete globalThis[name];
        if (real[name]) Object.defineProperty(globalThis, name, real[name]);
      }
    }
  });
});

it('refuses what injectWorkQueue refuses', async () => {
  const { app } = await startApp();
  const { injector } = mount(app, () => injectShutdown());
  const open = (options) => () => injectIndexedDbQueue({ name: 'outbox', injector, ...options });

  expect(open({ injector: undefined })).toThrow(/NG0203.*injectIndexedDbQueue/);
  expect(open({ name: undefined })).toThrow(/name/);
  expect(open({ graceMs: 5 })).toThrow(/graceMs is an option of injectShutdown/);
  expect(open({ shutdown: new Shutdown() })).toThrow(/must come from injectShutdown/);
});

it('is in the bundle only of an application that calls it', () => {
  const durableFilesOf = (names: string) => {
    const { metafile } = buildSync({
      stdin: {
        contents: `export { ${names} } from './index.ts';`,
        resolveDir: join(__dirname, '../../src/angular'),
      },
      bundle: true,
      packages: 'external',
      format: 'esm',
      write: false,
      metafile: true,
    });
    const [{ inputs }] = Object.values(metafile.outputs);
    return Object.keys(inputs).filter((file) => /durable|indexed-db/.test(file));
  };

  expect(durableFilesOf('injectWorkQueue, injectShutdown, provideShutdown')).toEqual([]);
  expect(durableFilesOf('injectIndexedDbQueue').join()).toContain('durable/indexeddb');
});
