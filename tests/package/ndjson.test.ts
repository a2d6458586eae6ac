// The manual's readers, given a file as a Windows editor saves it.
import { writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { from, lastValueFrom, toArray } from 'rxjs';
import { scratchFolder } from '../node/process';
import { functionOf } from './blocks';

function ndjson() {
  const path = join(scratchFolder(), 'orders.ndjson');
  writeFileSync(path, '\uFEFF{"id":1}\r\n\r\n \n{"id":2}\r\n\r\n');
  return path;
}
const all = (items) => lastValueFrom(from(items).pipe(toArray()));

test('the recipe reads past a byte order mark, CRLF and empty lines', async () => {
  const readLines = functionOf('docs/recipes.md', 'readLines');
  expect(await all(readLines([ndjson()]))).toEqual(['{"id":1}', '{"id":2}']);
});

test('so does the tutorial', async () => {
  const readOrders = functionOf('docs/tutorial.md', 'readOrders', {
    database: { prepare: () => ({ get: () => ({ last: 0 }) }) },
    require: () => ({ open: () => open(ndjson()) }),
  });
  expect(await all(readOrders())).toEqual([{ id: 1 }, { id: 2 }]);
});
