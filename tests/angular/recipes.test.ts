// Runs the code blocks of docs/angular.md, and examples/angular-recipes, as they stand.
import { startApp, turns } from './app.js';
import { run, sourceOf } from './docs.js';
import { until, useServer } from './server.js';
import { provideHttpClient, withFetch, withInterceptors } from '@angular/common/http';
import { Component, createComponent, inject } from '@angular/core';
import { once } from 'node:events';
import { Shutdown } from 'rx-drain';
import { provideShutdown } from 'rx-drain/angular';

const server = useServer();
const console = { warn: jest.fn(), error: jest.fn() };
beforeEach(() => [console.warn, console.error].forEach((log) => log.mockClear()));

const load = (name: string) => run(sourceOf(name), { console });

async function start(...providers) {
  const toServer = withInterceptors([
    (request, next) => next(request.clone({ url: server.origin() + request.url })),
  ]);
  const http = provideHttpClient(withFetch(), toServer);
  const { app, errors } = await startApp(http, provideShutdown(), ...providers);
  return { app, errors, shutdown: app.injector.get(Shutdown) };
}

async function open(name: string) {
  const { app, shutdown } = await start();
  const ref = createComponent(load(name)[name], { environmentInjector: app.injector });
  app.attachView(ref.hostView);
  app.tick();
  const field = ref.location.nativeElement.querySelector('textarea');
  const type = (text: string) => {
    for (const letter of text) {
      field.value += letter;
      const event = field.ownerDocument.createEvent('Event');
      event.initEvent('input');
      field.dispatchEvent(event);
    }
  };
  return { app, shutdown, type, destroy: () => ref.destroy() };
}

const bodies = () => server.received.map(({ body }) => body);

describe('the first example', () => {
  it('sends no request for each keystroke, and the last text after it is gone', async () => {
    const { app, type, destroy } = await open('Editor');
    const began = performance.now();
    const typed = 'Hello, world';
    const answering = (async () => {
      while ((await server.answer()).body !== typed);
    })();
    for (const letter of typed) {
      await turns();
      type(letter);
    }
    destroy();

    await answering;
    await app.whenStable();
    // The server was free for each, so it is the rate that held them back.
    expect(bodies().length).toBeLessThanOrEqual(1 + (performance.now() - began) / 990);
    expect(console.warn).not.toHaveBeenCalled();
  });

  it('tells of the text that a forced stop leaves', async () => {
    const { shutdown, type } = await open('Editor');
    type('Hi');
    shutdown.force();
    await shutdown.done;
    expect(console.warn).toHaveBeenLastCalledWith('Not saved:', 'Hi');
  });
});

it('saves the edit that debounceTime holds when a pipeline is destroyed', async () => {
  const { app, type, destroy } = await open('Notes');
  type('Hello');
  destroy();
  await server.answer();
  await app.whenStable();
  expect(bodies()).toEqual(['Hello']);
});

describe('autosave', () => {
  const startDrafts = async () => {
    const started = await start();
    return { ...started, drafts: started.app.injector.get(load('Drafts').Drafts) };
  };

  it('skips the versions in between, and lets no retry overtake a newer one', async () => {
    const { app, drafts } = await startDrafts();
    drafts.save({ id: 'letter', text: 'H' });
    await server.holds(1);
    for (const text of ['He', 'Hello']) drafts.save({ id: 'letter', text });
    await server.answer(500);
    await server.answer();
    await server.answer();
    await app.whenStable();
    expect(bodies().map((body) => JSON.parse(body).text)).toEqual(['H', 'H', 'Hello']);
    expect(drafts.unsaved()).toEqual([]);
  });

  it('shows a version that is out of attempts, until a later one is saved', async () => {
    const { app, drafts } = await startDrafts();
    drafts.save({ id: 'letter', text: 'old' });
    for (let attempt = 0; attempt < 3; attempt++) await server.answer(500);
    await app.whenStable();
    expect(drafts.unsaved()).toEqual([{ id: 'letter', text: 'old' }]);
    expect(drafts.hasFailed()).toBe(true);

    drafts.save({ id: 'letter', text: 'new' });
    expect(drafts.hasFailed()).toBe(false);
    await server.answer();
    await app.whenStable();
    expect(drafts.unsaved()).toEqual([]);
  });

  it('does not take a refused version for saved when an older one is', async () => {
    const { app, shutdown, drafts } = await startDrafts();
    drafts.save({ id: 'letter', text: 'old' });
    shutdown.request();
    drafts.save({ id: 'letter', text: 'new' });
    await server.answer();
    await app.whenStable();
    expect(drafts.unsaved()).toEqual([{ id: 'letter', text: 'new' }]);
    expect(drafts.hasFailed()).toBe(true);
  });
});

// Only a browser reports an upload's progress: see tests/browser/inject-queue.test.ts.
describe('uploads', () => {
  async function upload(names: Iterable<string>) {
    const { app, shutdown } = await start();
    const service = app.injector.get(load('Uploads').Uploads);
    const uploads = [];
    const add = (more: Iterable<string>) =>
      uploads.push(...Array.from(more, (name) => service.start(new File([name], name))));
    add(names);
    await server.holds(3);
    return { app, shutdown, uploads, add, states: () => uploads.map(({ state }) => state()) };
  }

  it('are cancelled one by one, whether they run or wait, and outlive a failure', async () => {
    const { app, uploads, states } = await upload('abcde');
    const responseTo = (name: string) =>
      server.received.find(({ body }) => body === name)?.response;

    uploads[3].cancel();
    uploads[0].cancel();
    await once(responseTo('a'), 'close');
    responseTo('b').writeHead(500).end();
    responseTo('c').end();
    await until(() => responseTo('e'));
    responseTo('e').end();
    await app.whenStable();
    uploads[4].cancel();

    expect(states()).toEqual(['cancelled', 'failed', 'done', 'cancelled', 'done']);
    expect(bodies().sort()).toEqual(['a', 'b', 'c', 'e']);
  });

  it('fail when there is no room, and at a forced stop', async () => {
    const { shutdown, add, states } = await upload('abc');
    add('x'.repeat(101));
    await until(() => states().includes('failed'));
    expect(states().filter((state) => state === 'failed')).toHaveLength(1);
    shutdown.force();
    await shutdown.done;
    expect(new Set(states())).toEqual(new Set(['failed']));
  });
});

// Each NgRx runs on one Angular, and tests/compat runs this suite on others.
if (!process.env.COMPAT_PROJECT) {
  describe('an NgRx effect', () => {
    async function startStore() {
      const { Store, provideStore } = jest.requireActual('@ngrx/store');
      const { provideEffects } = jest.requireActual('@ngrx/effects');
      const { orders, saveOrders } = load('saveOrders');
      const answers = (state = [], { type, order, reason = 'saved' }) =>
        type === orders.saved.type || type === orders.failed.type
          ? [...state, [order.id, reason]]
          : state;
      const started = await start(provideStore({ answers }), provideEffects({ saveOrders }));
      const store = started.app.injector.get(Store);
      const state = store.selectSignal((state) => state.answers);
      return {
        ...started,
        place: (...ids: number[]) =>
          ids.forEach((id) => store.dispatch(orders.placed({ order: { id } }))),
        answers: () => state().toSorted(([a], [b]) => a - b),
      };
    }
    const range = (from: number, to: number) =>
      Array.from({ length: to - from }, (_, index) => from + index);
    const each = (ids: number[], answer: string) => ids.map((id) => [id, answer]);

    it('answers every action once when it overflows, and goes on', async () => {
      const { app, errors, place, answers } = await startStore();
      place(0, 1);
      await server.holds(2);
      place(...range(2, 18));
      expect(answers()).toEqual(each(range(12, 18), 'QueueFullError'));

      for (let count = 0; count < 12; count++) await server.answer();
      await app.whenStable();
      place(18);
      await server.answer(500);
      await app.whenStable();
      place(19);
      await server.answer();
      await app.whenStable();

      expect(answers()).toEqual([
        ...each(range(0, 12), 'saved'),
        ...each(range(12, 18), 'QueueFullError'),
        [18, 'HttpErrorResponse'],
        [19, 'saved'],
      ]);
      expect(errors).toEqual([]);
    });

    it('answers every action during a drain, at its forced end and after it', async () => {
      const { errors, shutdown, place, answers } = await startStore();
      place(0);
      shutdown.request();
      place(1);
      shutdown.force();
      await shutdown.done;
      place(2);
      expect(answers()).toEqual([
        [0, 'DrainAbortedError'],
        [1, 'QueueClosedError'],
        [2, 'QueueClosedError'],
      ]);
      expect(errors).toEqual([]);
    });
  });

  describe("a SignalStore's rxMethod", () => {
    async function saveAndDestroy(ids: Iterable<string>) {
      const started = await start();
      const { TodoStore } = load('TodoStore');
      const Todos = Component({ selector: 'app-todos', template: '', providers: [TodoStore] })(
        class {
          store = inject(TodoStore);
        },
      );
      const ref = createComponent(Todos, { environmentInjector: started.app.injector });
      const { store } = ref.instance;
      store.save({ id: 'a' });
      await server.holds(1);
      for (const id of ids) store.save({ id });
      ref.destroy();
      return { ...started, store };
    }

    it('drains when its component is destroyed, past a failure', async () => {
      const { app, store, errors } = await saveAndDestroy('bc');
      for (const status of [200, 500, 200]) await server.answer(status);
      await app.whenStable();
      expect(store.saved()).toEqual([{ id: 'a' }, { id: 'c' }]);
      expect(errors).toMatchObject([{ message: 'Todo b was not saved.', cause: { status: 500 } }]);
    });

    it('reports each todo that is refused or abandoned', async () => {
      const { shutdown, errors } = await saveAndDestroy('x'.repeat(22));
      shutdown.force();
      await shutdown.done;
      expect(errors.map(({ cause }) => cause.name)).toEqual([
        ...Array(2).fill('QueueFullError'),
        ...Array(21).fill('DrainAbortedError'),
      ]);
    });
  });
}
