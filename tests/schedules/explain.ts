/* Turns a failing seed into something to read: the smallest scenario that fails, and its story. */
import { inspect } from 'node:util';
import { generate } from './generate.js';
import { play } from './play.js';
import type { Scenario } from './scenario.js';
import type { Library } from './world.js';

/** The fields that `scenario.ts` does not mark as optional, and those that are valid only there. */
const REQUIRED = new Set(
  `salt shutdown chains events graceMs cleanupMs hooks phase source stages kind gapsMs capacity
   operator work size attempts delayMs limit perMs results senders consumers method by action at
   inside nth when failures openMs hooks.ms givesUp.ms permit.ms`.split(/\s+/),
);

export async function explain(library: Library, seed: number) {
  const whole = JSON.parse(JSON.stringify(generate(seed))) as Scenario;
  const [broken] = await play(library, whole);
  const scenario = broken ? await shrink(library, whole, broken.rule) : whole;
  const trace: string[] = [];
  await play(library, scenario, trace);
  return [
    broken ? `Seed ${seed} breaks "${broken.rule}": ${broken.detail}` : `Seed ${seed} passes.`,
    `Replay it with: npm run test:schedules -- --seed ${seed}`,
    broken ? '\nThe scenario, reduced to what it takes:' : '\nThe scenario:',
    inspect(scenario, { depth: null, breakLength: 100, compact: 4 }),
    '\nWhat happened in it:',
    ...trace,
  ].join('\n');
}

/** Takes parts out for as long as the same rule is the first to break. */
async function shrink(library: Library, scenario: Scenario, rule: string): Promise<Scenario> {
  for (const smaller of withOnePartLess(scenario, '') as Iterable<Scenario>) {
    const [broken] = await play(library, smaller);
    if (broken?.rule === rule) return shrink(library, smaller, rule);
  }
  return scenario;
}

function* withOnePartLess(value: unknown, field: string): Iterable<unknown> {
  if (Array.isArray(value)) {
    for (const place of value.keys()) yield value.toSpliced(place, 1);
    for (const [place, part] of value.entries()) {
      for (const smaller of withOnePartLess(part, field)) yield value.with(place, smaller);
    }
  } else if (typeof value === 'object' && value) {
    for (const [key, part] of Object.entries(value)) {
      if (!REQUIRED.has(key) && !REQUIRED.has(`${field}.${key}`)) {
        yield Object.fromEntries(Object.entries(value).filter(([other]) => other !== key));
      }
      for (const smaller of withOnePartLess(part, key)) yield { ...value, [key]: smaller };
    }
  }
}
