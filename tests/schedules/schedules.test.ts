import * as library from 'rx-drain';
import { explain } from './explain.js';
import { faults } from './faults.js';
import { generate } from './generate.js';
import { play } from './play.js';

const seeds = Array.from({ length: 300 }, (_, seed) => seed);

describe('random schedules', () => {
  it('keep every promise', async () => {
    for (const seed of seeds) {
      const violations = await play(library, generate(seed));
      if (violations.length > 0) throw new Error(await explain(library, seed));
    }
    expect(seeds.length).toBeGreaterThan(200);
  });

  it('replay a seed exactly', async () => {
    expect(await explain(library, 7)).toBe(await explain(library, 7));
  });
});

describe('a planted fault', () => {
  const texts: string[] = [];

  async function firstCatch({ library, rule, needs }: (typeof faults)[number]) {
    for (let seed = 0; seed < 2_000; seed++) {
      if (needs && !needs.test((texts[seed] ??= JSON.stringify(generate(seed))))) continue;
      const [broken] = await play(library, generate(seed));
      if (broken?.rule === rule) return seed;
    }
  }

  it.each(faults)('that $name breaks "$rule"', async (fault) => {
    expect(await firstCatch(fault)).toBeDefined();
  });

  it('is explained by its seed, a reduced scenario and what happened', async () => {
    const fault = faults[0]!;
    const seed = (await firstCatch(fault))!;
    const text = await explain(fault.library, seed);
    expect(text).toContain(`Seed ${seed} breaks "exactly once"`);
    expect(text).toContain(`npm run test:schedules -- --seed ${seed}`);
    expect(text).toMatch(/operator: '\w+'[^]*BROKEN: .* neither finished nor handed back/);
  });
});
