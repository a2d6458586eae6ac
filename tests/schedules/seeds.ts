import { randomInt } from 'node:crypto';
import { parseArgs } from 'node:util';

const PROGRESS_EVERY = 100_000;
const SEEDS_SHOWN = 8;

function wholeNumber(flag: string, text: string, least: number) {
  if (/^\d+$/.test(text) && Number(text) >= least) return Number(text);
  console.error(`--${flag} must be a whole number, at least ${least}; got "${text}".`);
  process.exit(2);
}

interface Suite {
  defaultCount: number;
  brokenRule: (seed: number) => Promise<string | undefined>;
  explain: (seed: number) => Promise<string>;
}

/** Plays the seeds that `--seed` and `--count` ask for, and explains one for each broken rule. */
export async function playSeeds({ defaultCount, brokenRule, explain }: Suite) {
  const { values } = parseArgs({
    options: { count: { type: 'string' }, seed: { type: 'string' } },
  });
  const first = values.seed ? wholeNumber('seed', values.seed, 0) : randomInt(2 ** 31);
  const count = wholeNumber('count', values.count ?? (values.seed ? '1' : `${defaultCount}`), 1);
  const failures = new Map<string, number[]>();
  console.log(`Playing seeds ${first} to ${first + count - 1}.`);

  // Stack traces are most of what an error costs. The explanations below have them again.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  for (let played = 1; played <= count; played++) {
    const seed = first + played - 1;
    const rule = await brokenRule(seed);
    if (rule && !failures.get(rule)?.push(seed)) failures.set(rule, [seed]);
    if (rule) console.log(`Seed ${seed} broke "${rule}".`);
    if (played % PROGRESS_EVERY === 0) console.log(`${played} played, ${total(failures)} failed.`);
  }
  Error.stackTraceLimit = stackTraceLimit;

  const shown = count === 1 ? [first] : [...failures.values()].map((seeds) => seeds[0]!);
  for (const seed of shown) console.log(`\n${await explain(seed)}\n`);
  for (const [rule, seeds] of failures) {
    console.log(`"${rule}" broke in ${seeds.length}: ${seeds.slice(0, SEEDS_SHOWN).join(' ')}`);
  }
  const { user, system } = process.cpuUsage();
  const seconds = ((user + system) / 1e6).toFixed(1);
  console.log(`${total(failures)} of ${count} seeds failed, in ${seconds} s of CPU time.`);
  process.exitCode = failures.size > 0 ? 1 : 0;
}

const total = (failures: Map<string, number[]>) =>
  [...failures.values()].reduce((sum, seeds) => sum + seeds.length, 0);
