import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../node/process';

export const pages = [
  'README.md',
  'CONTRIBUTING.md',
  ...readdirSync(join(ROOT, 'docs'))
    .filter((file) => file.endsWith('.md'))
    .map((file) => `docs/${file}`),
];

export const read = (page) => readFileSync(join(ROOT, page), 'utf8');

/**
 * The TypeScript blocks of a page. One that is fenced with `no-run` is only type-checked, and one
 * that an `output` block follows must print that.
 */
export function blocksOf(page) {
  const text = read(page);
  return [...text.matchAll(/^```ts( no-run)?\n(.*?)^```(?:\n\n```output\n(.*?)^```)?/gms)].map(
    (match) => ({
      name: `${page.replace(/\W/g, '-')}-line-${text.slice(0, match.index).split('\n').length}`,
      runs: !match[1],
      code: match[2],
      output: match[3],
    }),
  );
}
