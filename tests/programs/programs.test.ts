import * as library from 'rx-drain';
import { skip, type Observable } from 'rxjs';
import type { Library } from '../schedules/world.js';
import { explain } from './explain.js';
import { judge } from './oracle.js';
import { generate } from './program.js';

const seeds = [...Array(500).keys()];

describe('random programs', () => {
  it('keep every rule', async () => {
    const failures: string[] = [];
    for (const seed of seeds) {
      if (await judge(library, generate(seed))) failures.push(await explain(library, seed));
    }
    expect(failures.join('\n\n')).toBe('');
  });

  it('replay a seed exactly', async () => {
    expect(await explain(library, 7)).toBe(await explain(library, 7));
  });
});

type Report = library.ShutdownReport;
type Options = library.StageOptions<unknown> | undefined;

const withShutdown = (edit: (report: Report) => Partial<Report>, graceMs?: number): Library => ({
  ...library,
  Shutdown: class extends library.Shutdown {
    constructor(options?: library.ShutdownOptions) {
      super(graceMs ? { graceMs } : options);
      Object.assign(this, { done: this.done.then((report) => ({ ...report, ...edit(report) })) });
    }
  },
});

const withConcatMap = (make: (handler: () => never, options: Options) => unknown) =>
  ({ ...library, boundedConcatMap: make }) as Library;

const skipping = withConcatMap(
  (handler, options) => (source$: Observable<unknown>) =>
    source$.pipe(skip(1), library.boundedConcatMap(handler, options)),
);

const mislabelling = withConcatMap((handler, options) =>
  library.boundedConcatMap(handler, {
    ...options,
    onAbandon: (items) =>
      options?.onAbandon?.(items.map(({ item }) => ({ item, state: 'queued' }))),
  }),
);

const misplacing = withShutdown(({ problems }) => ({
  problems: problems.map((problem) => ({ ...problem, name: 'after something else' })),
}));

describe('a planted fault', () => {
  async function firstCatch(faulty: Library, rule: string) {
    for (const seed of seeds) {
      if ((await judge(faulty, generate(seed)))?.rule === rule) return seed;
    }
  }

  it.each([
    ['skips an item', 'lost, and ok', skipping],
    ['calls every stop ok', 'lost, and ok', withShutdown(() => ({ ok: true }))],
    ['names the wrong place', 'lost, with no place named', misplacing],
    ['calls every item queued', 'started, and handed back as unstarted', mislabelling],
    ['takes a longer grace', 'deadline', withShutdown(() => ({}), 25_000)],
    ['calls no stop ok', 'false alarm', withShutdown(() => ({ ok: false }))],
  ])('that %s breaks "%s"', async (_, rule, faulty) => {
    expect(await firstCatch(faulty, rule)).toBeDefined();
  });

  it('is explained by a reduced program and what happened', async () => {
    const text = await explain(skipping, (await firstCatch(skipping, 'lost, and ok'))!);
    expect(text).toMatch(/step0 +\{"stage":"concat"[^]* ms: read 1\n/);
    expect(text).not.toContain('step1');
  });
});
