import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { Project } from './project.js';
import { ANGULAR } from './versions.js';

const angular = (version: string, ...parts: string[]) =>
  ['core', 'common', 'compiler', ...parts].map((part) => `@angular/${part}@${version}`);

/** Unlike `require`, a bundler checks that each name that we import is there. */
function bundle(project: Project) {
  const outfile = join(project.folder, 'bundle.mjs');
  const entryPoints = [project.add('angular.mjs')];
  const { warnings } = buildSync({
    entryPoints,
    outfile,
    bundle: true,
    format: 'esm',
    logLevel: 'silent',
  });
  return { outfile, warnings };
}

describe.each(ANGULAR)('Angular %s', (version) => {
  let project: Project;
  beforeAll(() => {
    const packages = angular(version, 'platform-browser', 'platform-server');
    project = new Project(...packages, 'zone.js@0.15.1');
  });

  test('passes the Angular suite', () => {
    expect(project.test('tests/angular/')).toMatch(/^Tests: +\d+ passed/m);
  });

  test('bundles with no warning', () => {
    expect(bundle(project).warnings).toEqual([]);
  });
});

test.each(['16.2.12', '18.2.14'])('each function says that Angular %s is too old', (version) => {
  const project = new Project(...angular(version));
  const message = `rx-drain/angular needs Angular 19 or later; this is ${version}.\n`;
  expect(project.run(process.execPath, bundle(project).outfile)).toBe(message.repeat(3));
});
