import { isStable, manualWork, mount, startApp } from './app.js';
import { DOCUMENT } from '@angular/common';
import { Component, inject, type EnvironmentProviders } from '@angular/core';
import { bootstrapApplication } from '@angular/platform-browser';
import { provideServerRendering, renderApplication } from '@angular/platform-server';
import { boundedConcatMap, pull, shield } from 'rx-drain';
import { injectShutdown, injectWorkQueue, provideShutdown } from 'rx-drain/angular';
import { Subject, of } from 'rxjs';

/** The rules that hold with and without Zone.js, which cannot be unloaded within one test file. */
export function describeStability(changeDetection: () => EnvironmentProviders) {
  async function start() {
    const { app } = await startApp(changeDetection(), provideShutdown());
    const { it: shutdown, injector, destroy } = mount(app, () => injectShutdown());
    const queue = injectWorkQueue<string>({ capacity: 5, shutdown, injector });
    return { app, shutdown, queue, destroy, work: manualWork() };
  }

  describe('the application', () => {
    it('is stable with an idle queue, and unstable until its last item is finished', async () => {
      const { app, queue, work } = await start();
      queue.consume(work.handler).subscribe();
      expect(await isStable(app)).toBe(true);

      queue.offer('a');
      queue.offer('b');
      await work.finish('a');
      expect(await isStable(app)).toBe(false);

      await work.finish('b');
      expect(await isStable(app)).toBe(true);
    });

    it('waits for an operator after its component is gone', async () => {
      const { app, shutdown, destroy, work } = await start();
      of('a')
        .pipe(boundedConcatMap(work.handler, { capacity: 1, shutdown }))
        .subscribe();
      expect(await isStable(app)).toBe(false);
      destroy();
      expect(await isStable(app)).toBe(false);
      await work.finish('a');
      expect(await isStable(app)).toBe(true);
    });

    it.each([
      ['a batch that lingers', { size: 3, lingerMs: 30 }],
      ['a rate limit', { size: 1, rate: { limit: 1, perMs: 30 } }],
    ])('waits for %s', async (_, options) => {
      const { app, queue } = await start();
      queue.consumeBatches(() => {}, options).subscribe();
      queue.offer('a');
      queue.offer('b');
      await app.whenStable();
      expect(queue.stats().completed).toBe(2);
    });

    it('waits for a pulled source across its yields to the event loop', async () => {
      const { app, shutdown } = await start();
      let done = 0;
      function* slowToRead() {
        for (let item = 0; item < 20; item++) {
          for (const end = Date.now() + 10; Date.now() < end;);
          yield item;
        }
      }
      pull(slowToRead())
        .pipe(boundedConcatMap(() => void done++, { capacity: 1, shutdown }))
        .subscribe();
      await app.whenStable();
      expect(done).toBe(20);
    });

    it('does not wait for items that nothing will start', async () => {
      const { app, queue } = await start();
      queue.offer('no consumer');
      expect(await isStable(app)).toBe(true);

      queue.consumeBatches(() => {}, { size: 3, lingerMs: Infinity }).subscribe();
      queue.offer('a batch that is not full');
      expect(await isStable(app)).toBe(true);

      queue.pause();
      queue.offer('paused');
      expect(await isStable(app)).toBe(true);
      expect(queue.stats().queued).toBe(3);
    });

    it('waits for a shield', async () => {
      const { app, shutdown } = await start();
      const transfer = new Subject();
      transfer.pipe(shield(shutdown, 'transfer')).subscribe().unsubscribe();
      expect(await isStable(app)).toBe(false);
      transfer.complete();
      expect(await isStable(app)).toBe(true);
    });

    it("waits for a drain's hooks", async () => {
      const { app, shutdown, destroy } = await start();
      const closed = new Subject();
      shutdown.defer('socket', () => closed);
      destroy();
      expect(await isStable(app)).toBe(false);
      closed.complete();
      expect(await isStable(app)).toBe(true);
    });

    it("waits for an abort's onAbandon, and no longer", async () => {
      const { app, work } = await start();
      const stored = new Subject();
      const { injector } = app;
      const queue = injectWorkQueue<string>({ capacity: 1, injector, onAbandon: () => stored });
      queue.consume(work.handler).subscribe({ error: () => {} });
      queue.offer('a');
      queue.abort();
      expect(await isStable(app)).toBe(false);
      stored.complete();
      expect(await isStable(app)).toBe(true);
    });
  });

  it('renders on the server once the work is done, and listens to no page', async () => {
    const listen = jest.fn();
    const Page = Component({
      selector: 'app-root',
      template: '{{ queue.stats().completed }} done',
    })(
      class {
        queue = injectWorkQueue<number>({
          capacity: 5,
          onPageHide: () => {},
          warnBeforeUnload: true,
        });
        constructor() {
          const document = inject(DOCUMENT);
          document.addEventListener = document.defaultView!.addEventListener = listen;
          // Only the queue's own timers stand between the attempts, and no zone sees those.
          const flaky = (_: number, { attempt }: { attempt: number }) =>
            attempt === 1 ? Promise.reject(new Error('busy')) : Promise.resolve();
          this.queue.consume(flaky, { retry: { attempts: 2, delayMs: 20 } }).subscribe();
          for (const item of [1, 2, 3]) this.queue.offer(item);
          injectShutdown({ onPageHide: () => {}, warnBeforeUnload: true });
        }
      },
    );
    const providers = [changeDetection(), provideServerRendering(), provideShutdown()];

    const html = await renderApplication(
      (context) => bootstrapApplication(Page, { providers }, context),
      { document: '<app-root></app-root>' },
    );

    expect(html).toContain('3 done');
    expect(listen).not.toHaveBeenCalled();
  });
}
