import { readFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { transformSync } from 'esbuild';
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
 * The TypeScript blocks of a page. One that is fenced with `no-run` is only type-checked, one with
 * `fails` must exit with 1, and one that an `output` block follows must print that. One whose first
 * line is a comment such as `// shop.ts` is that file, which other blocks may import.
 */
export function blocksOf(page) {
  const text = read(page);
  return [
    ...text.matchAll(/^```ts( no-run| fails)?\n(.*?)^```(?:\n\n```output\n(.*?)^```)?/gms),
  ].map((match) => ({
    name: `${page.replace(/\W/g, '-')}-line-${text.slice(0, match.index).split('\n').length}`,
    runs: match[1] !== ' no-run',
    exitCode: match[1] === ' fails' ? 1 : 0,
    code: match[2],
    file: /^\/\/ (\S+\.ts)\n/.exec(match[2])?.[1],
    output: match[3],
  }));
}

/** A function that a page declares, with its block's imports, and `scope` for what else it uses. */
export function functionOf(page, name, scope = {}) {
  const declaration = new RegExp(`^(?:export )?((?:async )?function\\*? ${name}\\(.*?^})`, 'ms');
  const { code } = blocksOf(page).find(({ code }) => declaration.test(code));
  const source = [
    ...(code.match(/^import .*/gm) ?? []),
    `export ${declaration.exec(code)[1]}`,
  ].join('\n');
  const module = { exports: {} };
  const compiled = transformSync(source, { loader: 'ts', format: 'cjs' }).code;
  const given = { module, require, ...scope };
  new Function(...Object.keys(given), compiled)(...Object.values(given));
  return module.exports[name];
}
