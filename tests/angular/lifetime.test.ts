import { manualWork, mount, startApp, turns } from './app.js';
import {
  Component,
  DestroyRef,
  ErrorHandler,
  computed,
  createComponent,
  createEnvironmentInjector,
  effect,
  inject,
  signal,
  PLATFORM_ID,
} from '@angular/core';
import { DrainTimeoutError, Shutdown, boundedConcatMap } from 'rx-drain';
import { injectShutdown, injectWorkQueue, provideShutdown } from 'rx-drain/angular';
import { NEVER, Subject, isObservable, takeUntil } from 'rxjs';
import { useStillClock } from '../engine/still-clock.js';

useStillClock();

describe('injectShutdown', () => {
  it('stops the intake when its component is destroyed, and finishes what was accepted', async () => {
    const { app } = await startApp(provideShutdown());
    const edits = new Subject<string>();
    const work = manualWork();
    const { it: shutdown, destroy } = mount(app, () => injectShutdown());
    edits
      .pipe(
        takeUntil(shutdown.requested$),
        boundedConcatMap(work.handler, { capacity: 5, shutdown }),
      )
      .subscribe();
    edits.next('a');
    edits.next('b');

    destroy();
    edits.next('too late');
    expect(shutdown.state).toBe('draining');
    await work.finish('a', 'b');

    expect(await shutdown.done).toMatchObject({
      ok: true,
      reason: 'destroyed',
      totals: { accepted: 2, completed: 2 },
    });
    expect(app.injector.get(Shutdown).snapshot()).toMatchObject({ state: 'running', children: [] });
  });

  it("hands the rest back at the deadline, which it takes from the application's", async () => {
    const { app } = await startApp(provideShutdown({ graceMs: 1 }));
    const [onAbandon, error] = [jest.fn(), jest.fn()];
    const { it: shutdown, injector, destroy } = mount(app, () => injectShutdown());
    const queue = injectWorkQueue({ capacity: 5, shutdown, injector, onAbandon });
    queue.consume(() => NEVER).subscribe({ error });
    queue.offer('a');
    queue.offer('b');

    destroy();

    expect((await shutdown.done).outcome).toBe('timed-out');
    expect(error).toHaveBeenCalledWith(new DrainTimeoutError(1));
    expect(onAbandon).toHaveBeenCalledWith([
      { item: 'a', state: 'interrupted' },
      { item: 'b', state: 'queued' },
    ]);
  });

  it('works with no provider', async () => {
    const { app } = await startApp();
    const { it: shutdown, destroy } = mount(app, () => injectShutdown());
    expect(shutdown.state).toBe('running');
    destroy();
    expect(shutdown.state).toBe('stopped');
  });

  it('unregisters from an owner that outlives it', async () => {
    const { app } = await startApp();
    const injector = createEnvironmentInjector([], app.injector);
    const shutdown = injectShutdown({ injector });
    shutdown.request();
    const request = jest.spyOn(shutdown, 'request');
    injector.destroy();
    expect(request).not.toHaveBeenCalled();
  });

  it("gives a failed task to Angular's ErrorHandler, once", async () => {
    const { app, errors } = await startApp(provideShutdown());
    const error = new Error('no network');
    const { it: shutdown } = mount(app, () => injectShutdown());
    await shutdown.spawn('save', () => Promise.reject(error));
    expect(errors).toEqual([error]);
    expect(app.injector.get(Shutdown).state).toBe('running');
  });
});

describe('provideShutdown', () => {
  it('drains when the application is destroyed, and reports on routes and components', async () => {
    const { app } = await startApp(provideShutdown(), {
      provide: PLATFORM_ID,
      useValue: 'browser',
    });
    const root = app.injector.get(Shutdown);
    const injector = createEnvironmentInjector([provideShutdown({ name: 'admin' })], app.injector);
    const shutdown = injectShutdown({ injector, name: 'editor' });
    const queue = injectWorkQueue<string>({ capacity: 1, name: 'saves', shutdown, injector });
    const work = manualWork();
    queue.consume(work.handler).subscribe();
    queue.offer('a');

    app.destroy();
    await turns();
    expect(queue.offer('b')).toBe('closed');
    await work.finish('a');

    expect(await root.done).toMatchObject({
      ok: true,
      stages: [{ name: 'admin/editor/saves', completed: 1 }],
    });
  });

  it('lets an ErrorHandler have a queue of its own', async () => {
    const sent: unknown[] = [];
    const useFactory = () => {
      const queue = injectWorkQueue({ capacity: 5 });
      queue.consume((error) => void sent.push(error)).subscribe();
      return { handleError: (error: unknown) => queue.offer(error) };
    };
    const { app } = await startApp(provideShutdown(), { provide: ErrorHandler, useFactory });
    await mount(app, () => injectShutdown()).it.spawn('save', () => Promise.reject('failed'));
    expect(sent).toEqual(['failed']);
  });

  it('refuses a bad limit at start-up', async () => {
    await expect(startApp(provideShutdown({ graceMs: -1 }))).rejects.toThrow(/^graceMs must be/);
  });
});

describe('injectWorkQueue', () => {
  it('shows its stats in a template, with no Zone.js', async () => {
    const { app } = await startApp();
    const work = manualWork();
    const template = '{{ it.stats().queued }} queued, {{ it.stats().completed }} done';
    const { it: queue, text } = mount(app, () => injectWorkQueue({ capacity: 5 }), template);
    queue.offer('a');
    queue.offer('b');
    await app.whenStable();
    expect(text()).toBe('2 queued, 0 done');

    queue.consume(work.handler).subscribe();
    await work.finish('a', 'b');
    await app.whenStable();
    expect(text()).toBe('0 queued, 2 done');
  });

  it('takes an item while a computed runs', async () => {
    const { app } = await startApp();
    const queue = injectWorkQueue({ capacity: 1, injector: app.injector });
    expect(computed(() => queue.offer('a'))()).toBe('accepted');
    expect(queue.stats().queued).toBe(1);
    queue.abort();
  });

  it.each(['offer', 'put', 'submit', 'submit$'] as const)(
    'does not make an effect that calls %s depend on what the handler reads',
    async (send) => {
      const { app } = await startApp();
      const [draft, token] = [signal('a'), signal('old')];
      const saved: string[] = [];
      mount(app, () => {
        const saves = injectWorkQueue<string>({ capacity: 5 });
        saves.consume((text) => void saved.push(`${text}, ${token()}`)).subscribe();
        effect(() => {
          const sent = saves[send](draft());
          if (isObservable(sent)) sent.subscribe();
        });
      });
      await app.whenStable();

      token.set('new');
      await app.whenStable();
      draft.set('b');
      await app.whenStable();

      expect(saved).toEqual(['a, old', 'b, new']);
    },
  );

  it('types the result of submit', async () => {
    const { app } = await startApp();
    const { it: queue } = mount(app, () => injectWorkQueue<string, number>({ capacity: 1 }));
    queue.consume(async (text) => text.length).subscribe();
    const length: number = await queue.submit('four');
    expect(length).toBe(4);
  });

  it('still accepts in ngOnDestroy, and then closes and drains', async () => {
    const { app } = await startApp();
    const work = manualWork();
    const Editor = Component({ template: '' })(
      class {
        saves = injectWorkQueue<string>({ capacity: 5 });
        ngOnDestroy() {
          this.saves.offer('last edit');
        }
      },
    );
    const ref = createComponent(Editor, { environmentInjector: app.injector });
    const { saves } = ref.instance;
    const complete = jest.fn();
    saves.consume(work.handler).subscribe({ complete });
    ref.changeDetectorRef.detectChanges();

    ref.destroy();
    await turns();
    expect(saves.offer('too late')).toBe('closed');
    await work.finish('last edit');

    expect(complete).toHaveBeenCalled();
    expect(saves.stats()).toMatchObject({ completed: 1, refused: 1 });
  });

  it('leaves nothing behind once it is closed and drained', async () => {
    const { app } = await startApp(provideShutdown());
    const root = app.injector.get(Shutdown);
    const queue = injectWorkQueue({ capacity: 1, injector: app.injector });
    expect(root.snapshot().children).toHaveLength(1);
    queue.close();
    expect(root.snapshot().children).toEqual([]);
  });

  it('does not stop a shutdown that it was given', async () => {
    const { app } = await startApp(provideShutdown());
    const { it: queue } = mount(app, () =>
      injectWorkQueue({ capacity: 1, shutdown: inject(Shutdown) }),
    );
    queue.close();
    expect(app.injector.get(Shutdown).state).toBe('running');
  });
});

describe('after the owner was destroyed', () => {
  const owners = {
    component: async () => mount((await startApp(provideShutdown())).app, () => {}),
    'environment injector': async () => {
      const injector = createEnvironmentInjector([], (await startApp()).app.injector);
      return { injector, destroy: () => injector.destroy() };
    },
    'whole application': async () => {
      const { app } = await startApp(provideShutdown());
      const part = mount(app, () => {});
      return { injector: part.injector, destroy: () => app.destroy() };
    },
  };

  it.each(Object.entries(owners))('a new queue is closed (%s)', async (_, makeOwner) => {
    const { injector, destroy } = await makeOwner();
    destroy();
    const queue = injectWorkQueue({ capacity: 1, injector, warnBeforeUnload: true });
    const complete = jest.fn();
    queue.consume(() => {}).subscribe({ complete });

    expect(queue.offer('a')).toBe('closed');
    expect(complete).toHaveBeenCalled();
    expect(injectShutdown({ injector }).state).toBe('stopped');
  });

  it('a queue that a destroy callback makes is closed', async () => {
    const { app } = await startApp();
    const { injector, destroy } = mount(app, () => {});
    let answer;
    injector.get(DestroyRef).onDestroy(() => {
      answer = injectWorkQueue({ capacity: 1, injector }).offer('a');
    });
    destroy();
    expect(answer).toBe('closed');
  });
});

describe('misuse', () => {
  it('names the function that needs an injection context', () => {
    expect(() => injectShutdown()).toThrow(/injectShutdown\(\) can only be used within/);
    expect(() => injectWorkQueue({ capacity: 1 })).toThrow(/injectWorkQueue\(\) can only be used/);
  });

  it.each([
    [{ capacity: 0 }, /^capacity must be/],
    [{ onPageHide: 'save' }, /^onPageHide must be a function/],
    [{ warnBeforeUnload: 'Sure?' }, /^warnBeforeUnload must be a boolean/],
    [{ graceMs: 100 }, /^graceMs is an option of injectShutdown/],
    [{ shutdown: new Shutdown() }, /^shutdown must come from injectShutdown/],
  ])('refuses %o, and leaves no child behind', async (options, message) => {
    const { injector } = (await startApp(provideShutdown())).app;
    expect(() => injectWorkQueue({ capacity: 1, injector, ...(options as object) })).toThrow(
      message,
    );
    expect(injector.get(Shutdown).snapshot().children).toEqual([]);
  });
});
