// The work that every contender does, and the check that it did.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';

export const ITEMS = 1_000_000;
export const BOUND = 1_024;

let sum = 0;

/** An async handler that does next to nothing. */
export async function handle(item) {
  sum = (sum + item) | 0;
}

export function* items(count = ITEMS) {
  for (let item = 0; item < count; item++) yield item;
}

export async function* asyncItems() {
  for (let item = 0; item < ITEMS; item++) yield item;
}

/** Runs the work, checks that each of `count` items was handled, and returns the milliseconds. */
export async function time(work, count = ITEMS) {
  sum = 0;
  const start = performance.now();
  await work();
  const elapsed = performance.now() - start;
  assert.equal(sum, ((count * (count - 1)) / 2) | 0);
  return elapsed;
}

/** A case that gives millions of items a second. */
export const throughput = (work) => async () => {
  // Loading a library leaves garbage and background compilation, which are not its work.
  globalThis.gc();
  await sleep(100);
  return ITEMS / (await time(work)) / 1_000;
};

export const finished = (source) =>
  new Promise((resolve, reject) => source.subscribe({ complete: resolve, error: reject }));
