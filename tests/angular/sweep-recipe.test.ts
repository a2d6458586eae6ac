import { provideZoneless } from './app.js';
import { run, sourceOf } from './docs.js';
import { TestBed, TestComponentRenderer } from '@angular/core/testing';
import { ServerModule, platformServer } from '@angular/platform-server';

// tests/compat installs the library in projects that have only Angular beside it.
for (const name of ['@sinonjs/fake-timers', '@sinonjs/fake-timers/package.json']) {
  jest.doMock(name, () => jest.requireActual(name), { virtual: true });
}

beforeAll(() => {
  // The server platform brings a DOM, but also advice to use `fetch`.
  jest.spyOn(console, 'warn').mockImplementation(() => {});
  TestBed.initTestEnvironment(ServerModule, platformServer());
});
beforeEach(() =>
  TestBed.configureTestingModule({ providers: [provideZoneless(), TestComponentRenderer] }),
);
afterEach(() => TestBed.resetTestingModule());

/** The recipe is a test itself. This gives its body. */
function testIn(source: string) {
  const it = jest.fn();
  run(source, { it, console: { error() {} } });
  return it.mock.calls[0][1];
}

const recipe = sourceOf('Likes');

it('passes as the page shows it', async () => {
  await expect(testIn(recipe)()).resolves.toBeUndefined();
});

it('fails with too short a grace, as the page says', async () => {
  await expect(testIn(recipe.replace('graceMs: 500', 'graceMs: 200'))()).rejects.toThrow(
    /Not drained/,
  );
});

it('finds a service that ignores a refusal', async () => {
  const careless = recipe.replace("=== 'accepted'", "!== 'closed'");
  await expect(testIn(careless)()).rejects.toMatchObject({ lost: [5] });
});
