// The bookkeeping, on bare event targets. tests/browser leaves real pages.
import { manualWork, startApp } from './app.js';
import { DOCUMENT } from '@angular/common';
import { PLATFORM_ID, createEnvironmentInjector } from '@angular/core';
import { getEventListeners } from 'node:events';
import { boundedConcatMap } from 'rx-drain';
import { injectShutdown, injectWorkQueue, provideShutdown } from 'rx-drain/angular';
import { NEVER, of } from 'rxjs';
import { useStillClock } from '../engine/still-clock.js';

useStillClock();

// Before Angular 21, starting the server platform replaces this global.
const { Event } = globalThis;

async function openPage(...providers: ReturnType<typeof provideShutdown>[]) {
  const window = new EventTarget();
  const document = Object.assign(new EventTarget(), { defaultView: window, hidden: false });
  const injector = createEnvironmentInjector(
    [
      { provide: PLATFORM_ID, useValue: 'browser' },
      { provide: DOCUMENT, useValue: document },
      ...providers,
    ],
    (await startApp()).app.injector,
  );
  return {
    injector,
    work: manualWork(),
    onPageHide: jest.fn(),
    /** @returns Whether a listener objected. */
    fire: (type: string) => !window.dispatchEvent(new Event(type, { cancelable: true })),
    setHidden(hidden: boolean) {
      document.hidden = hidden;
      document.dispatchEvent(new Event('visibilitychange'));
    },
    listeners: () =>
      ['pagehide', 'pageshow', 'beforeunload', 'visibilitychange'].filter((type) =>
        [window, document].some((target) => getEventListeners(target, type).length > 0),
      ),
  };
}

it("shows a queue's own unfinished items, and keeps it open", async () => {
  const { injector, work, onPageHide, setHidden } = await openPage();
  const shutdown = injectShutdown({ injector });
  injectWorkQueue({ capacity: 1, shutdown, injector }).offer('of another queue');
  const queue = injectWorkQueue<string>({ capacity: 5, shutdown, injector, onPageHide });
  queue.consume(work.handler).subscribe();
  for (const item of 'abc') queue.offer(item);
  await work.finish('a');
  await work.started('b');

  setHidden(true);

  expect(onPageHide).toHaveBeenCalledWith([
    { item: 'b', state: 'running', stage: 'queue' },
    { item: 'c', state: 'queued', stage: 'queue' },
  ]);
  expect(queue.offer('d')).toBe('accepted');
  await work.finish('b', 'c', 'd');
  expect(queue.stats().completed).toBe(4);
});

it('tells once for each hiding, unless the items have changed', async () => {
  const { injector, work, onPageHide, fire, setHidden } = await openPage();
  const queue = injectWorkQueue<string>({ capacity: 5, injector, onPageHide });
  queue.consume(work.handler).subscribe();
  queue.offer('a');
  const sizes = () => onPageHide.mock.calls.map(([items]) => items.length);

  fire('pagehide');
  setHidden(true);
  expect(sizes()).toEqual([1]);

  setHidden(false);
  setHidden(true);
  await work.finish('a');
  fire('pagehide');
  expect(sizes()).toEqual([1, 1, 0]);
});

it("shows the application's shutdown the items of all its stages", async () => {
  const onPageHide = jest.fn();
  const { injector, work, fire } = await openPage(provideShutdown({ onPageHide }));
  const shutdown = injectShutdown({ injector, name: 'editor' });
  of('a')
    .pipe(boundedConcatMap(work.handler, { capacity: 1, name: 'save', shutdown }))
    .subscribe();
  await work.started('a');
  fire('pagehide');
  expect(onPageHide).toHaveBeenCalledWith([{ item: 'a', state: 'running', stage: 'editor/save' }]);
});

it('shows abandoned items until onAbandon has them', async () => {
  const { injector, onPageHide, fire } = await openPage();
  const shutdown = injectShutdown({ injector, cleanupMs: 20 });
  const queue = injectWorkQueue({ capacity: 5, shutdown, injector, onPageHide });
  queue.consume(() => new Promise(() => {})).subscribe({ error: () => {} });
  queue.offer('a');
  queue.offer('b');
  shutdown.force();
  fire('pagehide');
  expect(onPageHide.mock.lastCall[0]).toMatchObject([{ item: 'a' }, { item: 'b' }]);
  await shutdown.done;
});

it('warns before unloading only while work is pending', async () => {
  const { injector, work, fire, listeners } = await openPage();
  const queue = injectWorkQueue<string>({ capacity: 5, injector, warnBeforeUnload: true });
  queue.consume(work.handler).subscribe();
  expect(listeners()).toEqual([]);
  queue.offer('a');
  expect(fire('beforeunload')).toBe(true);
  await work.finish('a');
  expect(listeners()).toEqual([]);
});

it.each(['queue', 'shutdown'])('a %s listens until its drain is over', async (listener) => {
  const { injector, work, onPageHide, listeners } = await openPage();
  const page = (kind: string) => (kind === listener ? { onPageHide, warnBeforeUnload: true } : {});
  const shutdown = injectShutdown({ injector, ...page('shutdown') });
  const queue = injectWorkQueue<string>({ capacity: 5, shutdown, injector, ...page('queue') });
  queue.consume(work.handler).subscribe();
  queue.offer('a');

  injector.destroy();
  expect(listeners()).toHaveLength(4);
  await work.finish('a');
  expect(listeners()).toEqual([]);
});

it('stops warning once the shutdown has given up on onAbandon', async () => {
  const { injector, listeners } = await openPage();
  const shutdown = injectShutdown({ injector, cleanupMs: 2 });
  const options = { capacity: 1, warnBeforeUnload: true, onAbandon: () => NEVER };
  injectWorkQueue({ ...options, shutdown, injector }).offer('a');
  shutdown.force();
  await shutdown.done;
  expect(listeners()).toEqual([]);
});

it('does not listen for a queue that joins a drain too late to take items', async () => {
  const { injector, onPageHide, listeners } = await openPage();
  const shutdown = injectShutdown({ injector });
  shutdown.spawn('slow', () => NEVER);
  shutdown.request();

  const queue = injectWorkQueue({ capacity: 1, shutdown, injector, onPageHide });

  expect(queue.offer('a')).toBe('closed');
  expect(listeners()).toEqual([]);
  shutdown.force();
});
