import type { Library } from '../schedules/world.js';
import { judge } from './oracle.js';
import { generate, isStage, type Program } from './program.js';

/** Takes parts out of a program for as long as it breaks the same rule. */
export async function shrink(library: Library, program: Program): Promise<Program> {
  const broken = await judge(library, program);
  if (!broken) return program;
  for (const smaller of simpler(program) as Generator<Program>) {
    if (smaller.source.kind !== 'queue' && !smaller.steps.some(isStage)) continue;
    if ((await judge(library, smaller))?.rule === broken.rule) return shrink(library, smaller);
  }
  return program;
}

export async function explain(library: Library, seed: number) {
  const program = await shrink(library, generate(seed));
  const story: string[] = [];
  const broken = await judge(library, program, story);
  const { source, steps, ...rest } = program;
  return [
    `Seed ${seed} ${broken ? `breaks "${broken.rule}". ${broken.detail}.` : 'keeps every rule.'}`,
    `npm run test:programs -- --seed ${seed}`,
    `  source ${JSON.stringify(source)}`,
    ...steps.map((step, at) => `  step${at}  ${JSON.stringify(step)}`),
    `  ${JSON.stringify(rest)}`,
    ...story,
  ].join('\n');
}

const OPTIONAL = ['graceMs', 'forceAfter', 'ending', 'failsOn', 'capacity'];

/** Yields copies with one part left out, or one number lower. */
function* simpler(part: unknown, key = ''): Generator<unknown> {
  if (part === true || (part !== undefined && OPTIONAL.includes(key))) yield undefined;
  if (typeof part === 'number' && part > 1 && key !== 'graceMs')
    yield* [1, Math.ceil(part * 0.75 - 0.75)];
  if (Array.isArray(part)) {
    const list: unknown[] = part;
    for (const at of list.keys()) yield list.filter((_, other) => other !== at);
    for (const [at, step] of list.entries())
      for (const less of simpler(step)) yield list.map((old, other) => (other === at ? less : old));
  } else if (typeof part === 'object' && part) {
    for (const [name, value] of Object.entries(part))
      for (const less of simpler(value, name)) yield { ...part, [name]: less };
  }
}
