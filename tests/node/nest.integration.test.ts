import { expect, test } from '@jest/globals';
import { join } from 'node:path';
import { load } from '../../bench/shutdown/load.mjs';
import { ROOT, start } from './process.js';

test('one shutdown runs, and the modules close after the queue has drained', async () => {
  const options = { cwd: join(ROOT, 'examples/nest'), env: { PORT: '0' } };
  const child = start('examples/nest/main.ts', [], options);
  const [, url] = await child.waitFor(/listening on (\S+)\n/);
  const { acknowledged, errors } = await load('agent', url, () => child.process.kill('SIGTERM'));
  const { code, stdout, stderr } = await child.ended;
  expect(errors).toEqual([]);
  expect(
    stdout
      .match(/(?<=saved )\d+/g)
      ?.map(Number)
      .sort(),
  ).toEqual(acknowledged.sort());
  expect(stdout).toMatch(/saved \d+\nstore closed\nShutdown \(SIGTERM\) drained.*: ok/);
  expect(stdout.match(/store closed/g)).toHaveLength(1);
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
});
