const { existsSync } = require('node:fs');
const { join } = require('node:path');

const project = process.env.COMPAT_PROJECT;

/** Gives a test the project's copy of a package, where it has one. */
module.exports = (request, options) => {
  const [name] = /^(@[^/]+\/)?\w[^/]*/.exec(request) ?? [];
  const isFromTest = !options.basedir.includes('node_modules');
  const isInstalled = name && isFromTest && existsSync(join(project, 'node_modules', name));
  return options.defaultResolver(request, isInstalled ? { ...options, basedir: project } : options);
};
