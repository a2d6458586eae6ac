// Node loads the CommonJS build through both `import` and `require`, so that there is one copy of
// the demand handshake and of the error classes. Bundlers take the ES modules, to tree-shake them.
import { execFileSync } from 'node:child_process';
import { readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';

const compiler = createRequire(import.meta.url).resolve('typescript/bin/tsc');
const tsc = (flags) =>
  execFileSync(process.execPath, [compiler, ...flags.split(' ')], { stdio: 'inherit' });

rmSync('dist', { recursive: true, force: true });
tsc('--outDir dist/cjs');
tsc('--outDir dist/esm --module es2022 --moduleResolution bundler --declaration false --noCheck');
writeFileSync('dist/esm/package.json', '{ "type": "module", "sideEffects": false }\n');

// A bundler that is given conditions of its own, as by esbuild's --conditions=production, drops the
// "module" condition and takes the CommonJS build. If it writes an ES module, that has no `require`
// for Node's own modules. rx-drain/testing keeps it, as test runners put their own in its place.
for (const name of readdirSync('dist/cjs', { recursive: true })) {
  if (!name.endsWith('.js') || name.startsWith('testing')) continue;
  const file = `dist/cjs/${name}`;
  const code = readFileSync(file, 'utf8');
  writeFileSync(file, code.replaceAll('require("node:', 'process.getBuiltinModule("node:'));
}
