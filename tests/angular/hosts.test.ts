import { mount, provideZoneless, startApp, turns } from './app.js';
import { run, sourceOf } from './docs.js';
import { HttpClient, provideHttpClient, withFetch } from '@angular/common/http';
import { HttpTestingController, provideHttpClientTesting } from '@angular/common/http/testing';
import { DOCUMENT } from '@angular/common';
import { COMPILER_OPTIONS, inject } from '@angular/core';
import { takeUntilDestroyed } from '@angular/core/rxjs-interop';
import { TestBed, TestComponentRenderer } from '@angular/core/testing';
import { ServerModule, platformServer } from '@angular/platform-server';
import { Shutdown, boundedConcatMap } from 'rx-drain';
import {
  injectShutdown,
  injectWorkQueue,
  provideShutdown,
  provideShutdownTesting,
} from 'rx-drain/angular';
import { NEVER, Subject, config, debounceTime, takeUntil } from 'rxjs';

const uncaught = jest.fn();
beforeEach(() => void (config.onUnhandledError = uncaught.mockClear()));
afterEach(() => void (config.onUnhandledError = null));

function debounced(queue) {
  const edits$ = new Subject();
  edits$.pipe(takeUntilDestroyed(), debounceTime(60_000)).subscribe((edit) => queue.offer(edit));
  return edits$;
}

it('accepts the last edit that takeUntilDestroyed lets out of a debounce', async () => {
  const { app } = await startApp();
  const saved = [];
  const editor = mount(app, () => {
    const queue = injectWorkQueue();
    queue.consume((edit) => void saved.push(edit)).subscribe();
    return debounced(queue);
  });
  editor.it.next('last edit');
  editor.destroy();
  await app.whenStable();
  expect(saved).toEqual(['last edit']);
});

it('tells ErrorHandler of the items that a deadline leaves', async () => {
  const { app, errors } = await startApp(provideShutdown({ graceMs: 0 }));
  const part = mount(app, () => injectWorkQueue({ name: 'saves' }));
  part.it.consume(() => NEVER).subscribe({ error() {} });
  part.it.offer('draft');
  part.destroy();
  await app.whenStable();
  expect(errors).toMatchObject([{ message: expect.stringMatching(/saves.*1 abandoned/) }]);
});

it('hands back what is pending when a server destroys its application, and tells ErrorHandler', async () => {
  const { app, errors } = await startApp(provideShutdown(), provideHttpClient(withFetch()));
  const [root, handedBack] = [app.injector.get(Shutdown), []];
  const onAbandon = (items) => handedBack.push(...items.map(({ item }) => item));
  const post = jest.fn();
  mount(app, () => {
    const http = inject(HttpClient);
    post.mockImplementation((body) => http.post('/api', body));
    const [queue, shutdown] = [injectWorkQueue({ onAbandon }), injectShutdown()];
    queue.consumeBatches(post, { lingerMs: Infinity }).subscribe();
    queue.offer('part of a batch');
    debounced(queue).next('debounced');
    const edits$ = new Subject();
    const save = boundedConcatMap(post, { onAbandon });
    edits$.pipe(takeUntil(shutdown.requested$), debounceTime(60_000), save).subscribe();
    edits$.next('before a stage');
  });
  await app.whenStable();
  app.destroy();
  await root.done;
  await turns();
  expect(handedBack.sort()).toEqual(['before a stage', 'debounced', 'part of a batch']);
  expect(errors).toMatchObject([{ message: expect.stringContaining('3 abandoned') }]);
  expect([post.mock.calls, uncaught.mock.calls]).toEqual([[], []]);
});

describe('under TestBed', () => {
  beforeAll(() => {
    // The server platform brings a DOM, but also advice to use `fetch`.
    jest.spyOn(console, 'warn').mockImplementation(() => {});
    // Angular 19.0 needs these options to compile a component.
    const platform = platformServer([{ provide: COMPILER_OPTIONS, useValue: [] }]);
    TestBed.initTestEnvironment(ServerModule, platform);
  });
  function renderer() {
    const { body } = inject(DOCUMENT);
    return { insertRootElement: (id) => (body.innerHTML = `<div id="${id}"></div>`) };
  }
  beforeEach(() => {
    const providers = [provideZoneless(), { provide: TestComponentRenderer, useFactory: renderer }];
    TestBed.configureTestingModule({ providers });
  });
  afterAll(() => TestBed.resetTestEnvironment());
  afterEach(() => TestBed.resetTestingModule());
  const { Archiver } = run(sourceOf('Archiver'));

  async function start(...ids) {
    const providers = [provideHttpClient(), provideHttpClientTesting()];
    TestBed.configureTestingModule({
      providers: [providers, provideShutdownTesting(), provideShutdown()],
    });
    const fixture = TestBed.createComponent(Archiver);
    const http = TestBed.inject(HttpTestingController);
    const answer = async (id) => {
      await fixture.whenStable();
      http.expectOne(`/api/mails/${id}/archive`).flush(null);
    };
    const text = async () => (await fixture.whenStable(), fixture.nativeElement.textContent);
    fixture.componentInstance.archive(ids);
    return { archiver: fixture.componentInstance, http, answer, text };
  }

  it('passes the recipe for HttpTestingController', async () => {
    const tests = [];
    const source = sourceOf('providers').replace(/^import { Archiver }.*/m, '');
    run(source, { Archiver, it: (_, test) => tests.push(test), expect });
    await tests[0]();
    expect(tests).toHaveLength(1);
  });

  it('starts the next request within the answer to the last, however slow the machine', async () => {
    const { http } = await start(1, 2, 3, 4, 5, 6);
    const urls = [1, 2, 3, 4, 5, 6].map((id) => {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
      const request = http.expectOne(`/api/mails/${id}/archive`);
      request.flush(null);
      return request.request.url;
    });
    expect(urls).toHaveLength(6);
  });

  it('ends a request that is never flushed with its test, in silence', async () => {
    await start(1, 2, 3, 4);
    const root = TestBed.inject(Shutdown);
    TestBed.resetTestingModule();
    await turns();
    expect([root.state, uncaught.mock.calls]).toEqual(['stopped', []]);
  });

  it('sends nothing more of a cancelled bulk action, and counts the next one afresh', async () => {
    const { archiver, http, answer, text } = await start(1, 2, 3, 4, 5, 6);
    await answer(1);
    expect(await text()).toContain('1 of 6');
    archiver.cancel();
    for (const id of [2, 3]) await answer(id);
    expect(await text()).toContain('3 of 3');
    archiver.archive([7]);
    await answer(7);
    expect(await text()).toContain('1 of 1');
    http.verify();
  });
});
