// A page that inject-queue.test.ts bundles, with and without Zone.js, and then calls.
import '@angular/compiler';
import { provideHttpClient } from '@angular/common/http';
import {
  Component,
  NgZone,
  createEnvironmentInjector,
  inject,
  provideZoneChangeDetection,
  provideZonelessChangeDetection,
} from '@angular/core';
import { bootstrapApplication } from '@angular/platform-browser';
import { boundedConcatMap, pull } from 'rx-drain';
import { injectIndexedDbQueue, injectShutdown } from 'rx-drain/angular';
import { BehaviorSubject, Subject, defer, firstValueFrom, take, timer, toArray } from 'rxjs';
// The test supplies these two from the docs.
import { Outbox } from 'docs:Outbox';
import { Uploads } from 'docs:Uploads';

const sleep = (ms: number) =>
  new Promise((resolve) => (globalThis['__zone_symbol__setTimeout'] ?? setTimeout)(resolve, ms));

async function until(condition: () => unknown) {
  while (!condition()) await sleep(5);
}

/** Starts an application, whose root component has what `setUp` gives as its `it`. */
async function start<T>(setUp: () => T, template = '') {
  const checks = { count: 0 };
  const Root = Component({ selector: 'app-root', template })(
    class {
      it = setUp();
      ngDoCheck() {
        checks.count++;
      }
    },
  );
  const changeDetection =
    'Zone' in globalThis ? provideZoneChangeDetection() : provideZonelessChangeDetection();
  const app = await bootstrapApplication(Root, {
    providers: [changeDetection, provideHttpClient()],
  });
  const [root] = app.components;
  const zone = app.injector.get(NgZone);
  return {
    app,
    it: root.instance.it as T,
    checks,
    inside: <R>(work: () => R) => zone.run(work),
    destroy: () => root.destroy(),
  };
}

function countTransactions() {
  const seen = { count: 0 };
  const { transaction } = IDBDatabase.prototype;
  IDBDatabase.prototype.transaction = function (...args) {
    seen.count++;
    return transaction.apply(this, args);
  };
  return seen;
}

/** Until `mend` is called, reads fail, as they do when the disk has a fault. */
function breakReads() {
  const { get } = IDBObjectStore.prototype;
  IDBObjectStore.prototype.get = () => {
    throw new DOMException('Internal error.', 'UnknownError');
  };
  return { mend: () => void (IDBObjectStore.prototype.get = get) };
}

const open = (options = {}) => injectIndexedDbQueue<string>({ name: 'test', ...options });

const scenes = {
  /** Wakes the queue from inside the zone in every way, each time with a timer for it to set. */
  async quiet() {
    const paused$ = new BehaviorSubject(false);
    const { app, it, checks, inside } = await start(() => {
      const shutdown = injectShutdown();
      const queue = open({ shutdown, leaseMs: 600 });
      const work = (item: string) => {
        if (item === 'bad') throw new Error('bad');
        return timer(1);
      };
      queue
        .consume(work, { paused$, retry: { attempts: 1 }, deadLetter: () => timer(1) })
        .subscribe();
      queue.stats$.subscribe();
      return Object.assign(queue, { shutdown });
    }, '{{ it.counts().delayed }} delayed');
    const settled = async (dead: number) => {
      const isDone = ({ ready, claimed, ...rest }) => ready + claimed === 0 && rest.dead === dead;
      while (!isDone(await it.stats())) await sleep(5);
      await app.whenStable();
    };

    await inside(() => it.put('later', { delayMs: 3_600_000 }));
    await settled(0);
    await inside(() => it.put('good'));
    await settled(0);
    await inside(() => it.put('bad', { id: 'bad' }));
    await settled(1);
    await inside(() => it.requeueDeadLetter('bad'));
    await settled(1);
    inside(() => [true, false].forEach((isPaused) => paused$.next(isPaused)));
    await settled(1);

    const transactions = countTransactions();
    const rest = async () => {
      for (let before = -1; before !== transactions.count; await sleep(500)) {
        before = transactions.count;
      }
    };
    await rest();
    checks.count = transactions.count = 0;
    await until(() => transactions.count > 0);
    await rest();
    const checksInPoll = checks.count;

    // A snapshot has the store counted again, once the last count is old enough.
    const age = () => inside(() => it.shutdown.snapshot()).stages[0].stored.ageMs;
    for (let before = 0, now; (now = age()) >= before; await sleep(50)) before = now;
    await rest();
    // Not `whenStable`, which the moment between two timers would satisfy.
    const isStable = await firstValueFrom(app.isStable);
    return { text: document.body.innerText, checksInPoll, isStable };
  },

  async running() {
    const work = new Subject<never>();
    const { app, it } = await start(() => open());
    it.consume(() => work).subscribe();
    await it.put('a');
    await until(() => work.observed);
    let isStable = false;
    const stable = app.whenStable().then(() => (isStable = true));
    await sleep(50);
    const wasStable = isStable;
    work.complete();
    await stable;
    return wasStable;
  },

  async zones(side: 'run' | 'runOutsideAngular') {
    const { app } = await start(() => {});
    const zone = app.injector.get(NgZone);
    const seen = {};
    const note = (name: string) => () => void (seen[name] = NgZone.isInAngularZone());
    const work = (item: string) => {
      note('handler')();
      if (item === 'bad') throw new Error('bad');
      return defer(() => [note('subscription')()]);
    };
    const queue = zone[side](() => {
      const queue = open({ injector: app.injector, onDeadLetter: note('onDeadLetter') });
      const policies = { retry: { attempts: 2, delayMs: 1 }, onRetry: note('onRetry') };
      queue.consume(work, policies).subscribe(note('subscriber'));
      queue.stats$.subscribe(note('stats$'));
      return queue;
    });
    await queue.put('good');
    await queue.put('bad');
    await until(() => 'onDeadLetter' in seen);
    return seen;
  },

  async paced() {
    const { it } = await start(() => open());
    const spell = (word: string) =>
      pull([...word]).pipe(boundedConcatMap((letter) => [letter], { capacity: 1 }));
    await it.put('abc');
    await it.put('de');
    const letters$ = it.consume((word) => (word === 'de' ? pull([...word]) : spell(word)));
    return firstValueFrom(letters$.pipe(take(5), toArray()));
  },

  async drained(graceMs: number) {
    const work = new Subject<never>();
    const { app, it, destroy } = await start(() => open({ shutdown: injectShutdown({ graceMs }) }));
    let end;
    it.consume(() => work).subscribe({
      complete: () => (end = 'complete'),
      error: ({ code }) => (end = code),
    });
    await it.put('a');
    await until(() => work.observed && it.state() === 'open');
    destroy();
    const draining = it.state();
    if (graceMs > 1_000) work.complete();
    await until(() => it.state() === 'closed');
    await app.whenStable();
    const refusal = await it.put('b').catch(({ code }) => code);
    const left = await open({ injector: app.injector }).list();
    return { draining, end, refusal, left: left.map(({ item }) => item) };
  },

  async late() {
    const { app } = await start(() => {});
    const injector = createEnvironmentInjector([], app.injector);
    injector.destroy();
    const queue = open({ injector });
    return [queue.state(), await queue.put('a').catch(({ message }) => message)];
  },

  async denied() {
    const { app, it } = await start(() => open(), '{{ it.state() }}');
    await until(() => document.body.innerText === 'failed');
    await app.whenStable();
    const refusal = await it.put('a').catch(({ code }) => code);
    await it.close();
    return [it.error().code, refusal, it.state()];
  },

  async cleared() {
    const { it } = await start(() => open(), '{{ it.state() }}');
    await it.put('a');
    await until(() => document.body.innerText === 'open');
    for (const { name } of await indexedDB.databases()) indexedDB.deleteDatabase(name);
    await until(() => document.body.innerText === 'failed');
    return [it.error().reason, await it.put('b').catch(({ reason }) => reason)];
  },

  async recovered() {
    const reads = breakReads();
    const { app, it } = await start(() => open(), '{{ it.state() }} {{ it.counts().ready }}');
    await until(() => document.body.innerText === 'failed 0');
    const { reason } = it.error();
    await app.whenStable();
    reads.mend();
    await it.put('a');
    await until(() => document.body.innerText === 'open 1');
    return [reason, it.error()];
  },

  async outbox() {
    const template = `{{ it.queue.state() }}:
      @for (note of it.unsent(); track note.id) { {{ note.item.text }} }`;
    const { it } = await start(() => inject(Outbox), template);
    Object.assign(globalThis, { outbox: it });
  },

  async upload(bytes: number) {
    const { it } = await start(() => inject(Uploads));
    Object.assign(globalThis, { upload: it.start(new File([new Uint8Array(bytes)], 'a b')) });
  },
};

Object.assign(globalThis, { scenes, breakReads });
