import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { transformSync } from 'esbuild';
import { ROOT } from '../node/process.js';
import { blocksOf, read } from '../package/blocks.js';

const RECIPES = 'examples/angular-recipes';
const sources = [
  ...blocksOf('docs/angular.md').map(({ code }) => code),
  ...readdirSync(join(ROOT, RECIPES)).map((file) => read(`${RECIPES}/${file}`)),
];

/** The code block of the Angular page, or the recipe, that exports `name`. */
export function sourceOf(name: string): string {
  const exporting = new RegExp(`^export \\w+ ${name}\\b`, 'm');
  const source = sources.find((code) => exporting.test(code));
  if (!source) throw new Error(`No code block or recipe exports ${name}.`);
  return source;
}

/** Runs a block, and gives its exports. `globals` take the place of the real ones. */
export function run(source: string, globals = {}) {
  const { code } = transformSync(source, {
    loader: 'ts',
    format: 'cjs',
    tsconfigRaw: { compilerOptions: { experimentalDecorators: true } },
  });
  const scope = { ...globals, require, module: { exports: undefined } };
  new Function(...Object.keys(scope), code)(...Object.values(scope));
  return scope.module.exports;
}
