import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../node/process';
import { read } from './blocks';
import { run, testAsConsumer } from './consumer';

testAsConsumer((folder) => {
  run(ROOT, 'npm', 'pack', '--pack-destination', folder);
  // `npm ci` does not cache what an offline install needs to find the dependencies by name.
  for (const name of Object.keys(JSON.parse(read('package.json')).dependencies)) {
    run(folder, 'tar', '-czf', `${name}.tgz`, '-C', join(ROOT, 'node_modules'), name);
  }
  const tarballs = readdirSync(folder).filter((file) => file.endsWith('.tgz'));
  return ['--offline', ...tarballs.map((file) => join(folder, file))];
});
