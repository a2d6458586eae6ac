const { execFileSync } = require('node:child_process');
const { mkdtempSync } = require('node:fs');
const { tmpdir } = require('node:os');
const { join } = require('node:path');

/** Packs the library once, into the folder in which the suites then make their projects. */
module.exports = (_, { rootDir }) => {
  const folder = mkdtempSync(join(tmpdir(), 'rx-drain-compat-'));
  execFileSync('npm', ['pack', '--pack-destination', folder], { cwd: rootDir, stdio: 'pipe' });
  process.env.COMPAT_FOLDER = folder;
};
