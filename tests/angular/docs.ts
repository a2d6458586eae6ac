import { transformSync } from 'esbuild';
import { blocksOf } from '../package/blocks.js';

const blocks = ['docs/angular.md', 'docs/angular-recipes.md'].flatMap(blocksOf);

/** The code block of the Angular pages that exports `name`. */
export function sourceOf(name: string): string {
  const exporting = new RegExp(`^export \\w+ ${name}\\b`, 'm');
  const block = blocks.find(({ code }) => exporting.test(code));
  if (!block) throw new Error(`No code block exports ${name}.`);
  return block.code;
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
