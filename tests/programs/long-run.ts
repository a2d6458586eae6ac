/*
 * npm run test:programs                              200,000 programs, from a fresh seed on
 * npm run test:programs -- --count 5000 --seed 1     these seeds
 * npm run test:programs -- --seed 42                 one seed, with its program and story
 */
import * as library from 'rx-drain';
import { playSeeds } from '../schedules/seeds.js';
import { explain } from './explain.js';
import { judge } from './oracle.js';
import { generate } from './program.js';

void playSeeds({
  defaultCount: 200_000,
  brokenRule: async (seed) => (await judge(library, generate(seed)))?.rule,
  explain: (seed) => explain(library, seed),
});
