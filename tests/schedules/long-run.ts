/*
 * npm run test:schedules                                 a million schedules, from a fresh seed on
 * npm run test:schedules -- --count 5000 --seed 1        these seeds
 * npm run test:schedules -- --seed 42                    one seed, with its scenario and story
 */
import * as library from 'rx-drain';
import { explain } from './explain.js';
import { generate } from './generate.js';
import { play } from './play.js';
import { playSeeds } from './seeds.js';

void playSeeds({
  defaultCount: 1_000_000,
  brokenRule: async (seed) => (await play(library, generate(seed)))[0]?.rule,
  explain: (seed) => explain(library, seed),
});
