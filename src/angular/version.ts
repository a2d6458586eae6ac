import { VERSION } from '@angular/core';

const OLDEST = 19;

/**
 * npm is told that any Angular will do, so that it refuses no install; the check is here instead.
 * What an older Angular lacks is imported through a namespace, or its bundler would fail first, and
 * name only the missing export.
 */
export function checkAngularVersion(): void {
  if (Number(VERSION.major) >= OLDEST) return;
  throw new Error(`rx-drain/angular needs Angular ${OLDEST} or later; this is ${VERSION.full}.`);
}
