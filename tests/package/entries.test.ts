import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import manifest from '../../package.json';

const SRC = join(__dirname, '../../src');

const entries = ['', 'durable/'].flatMap((parent) =>
  readdirSync(join(SRC, parent))
    .filter((name) => existsSync(join(SRC, parent, name, 'index.ts')))
    .map((name) => [name, `${parent}${name}/index`]),
);

test.each(entries)('rx-drain/%s is exported, with its types', (name, path) => {
  const types = `./dist/cjs/${path}.d.ts`;
  expect(manifest.exports[`./${name}`]).toEqual({
    types,
    module: `./dist/esm/${path}.js`,
    default: `./dist/cjs/${path}.js`,
  });
  expect(manifest.typesVersions['*'][name]).toEqual([types]);
});

test('npm has no range to enforce on any optional peer', () => {
  const { peerDependencies, peerDependenciesMeta } = manifest;
  const ranges = Object.keys(peerDependenciesMeta).map((name) => peerDependencies[name]);
  expect(new Set(ranges)).toEqual(new Set(['*']));
});
