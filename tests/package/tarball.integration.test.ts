import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../node/process';
import { run, testAsConsumer } from './consumer';

testAsConsumer((folder) => {
  run(ROOT, 'npm', 'pack', '--pack-destination', folder);
  return [
    '--offline',
    join(
      folder,
      readdirSync(folder).find((file) => file.endsWith('.tgz')),
    ),
  ];
});
