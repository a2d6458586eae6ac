import '@angular/compiler';
import * as angular from '@angular/core';
import {
  ApplicationRef,
  Component,
  ErrorHandler,
  createComponent,
  type EnvironmentProviders,
  type PlatformRef,
  type Provider,
} from '@angular/core';
import { bootstrapApplication } from '@angular/platform-browser';
import { platformServer, INITIAL_CONFIG } from '@angular/platform-server';
import { Subject } from 'rxjs';

/** Before Angular 20 it was experimental, and before 21 it was not the default. */
export const provideZoneless =
  angular.provideZonelessChangeDetection ?? angular['provideExperimentalZonelessChangeDetection'];

let mounted = 0;
let platform: PlatformRef | undefined;

beforeAll(() => {
  // Angular announces its development mode at every start.
  jest.spyOn(console, 'log').mockImplementation(() => {});
});
afterEach(() => {
  platform?.destroy();
  platform = undefined;
});

/** Starts a real application on the server platform, which brings its own DOM. */
export async function startApp(...providers: (Provider | EnvironmentProviders)[]) {
  const errors: unknown[] = [];
  const checks = { count: 0 };
  const Root = Component({ selector: 'app-root', template: '' })(
    class {
      ngDoCheck() {
        checks.count++;
      }
    },
  );
  platform = platformServer([
    { provide: INITIAL_CONFIG, useValue: { document: '<app-root></app-root>' } },
  ]);
  const errorHandler = {
    provide: ErrorHandler,
    useValue: { handleError: (error: unknown) => errors.push(error) },
  };
  const app = await bootstrapApplication(
    Root,
    { providers: [errorHandler, 'Zone' in globalThis ? [] : provideZoneless(), ...providers] },
    { platformRef: platform },
  );
  await app.whenStable();
  return { app, errors, checks };
}

/** Adds a component to the application. `setUp` runs in its constructor, and gives its `it`. */
export function mount<T>(app: ApplicationRef, setUp: () => T, template = '') {
  // Angular warns of components that it cannot tell apart.
  const host = { 'data-id': String(mounted++) };
  const type = Component({ selector: 'app-part', template, host })(
    class {
      it = setUp();
    },
  );
  const ref = createComponent(type, { environmentInjector: app.injector });
  app.attachView(ref.hostView);
  return {
    it: ref.instance.it,
    injector: ref.injector,
    text: () => ref.location.nativeElement.textContent,
    destroy: () => ref.destroy(),
  };
}

/** A handler whose items the test finishes by hand. On a busy machine an item may start late. */
export function manualWork() {
  const running = new Map<string, Subject<never>>();
  const started = async (item: string) => {
    while (!running.has(item)) await turns();
    return running.get(item)!;
  };
  return {
    handler: (item: string) => running.set(item, new Subject()).get(item),
    started,
    async finish(...items: string[]) {
      for (const item of items) (await started(item)).complete();
    },
  };
}

/** Lets zero-delay timers, and the change detection that Angular schedules after them, run. */
export async function turns() {
  for (let turn = 0; turn < 4; turn++) await new Promise((resolve) => setTimeout(resolve));
}

export async function isStable(app: ApplicationRef) {
  await turns();
  let stable;
  app.isStable.subscribe((value) => (stable = value)).unsubscribe();
  return stable;
}
