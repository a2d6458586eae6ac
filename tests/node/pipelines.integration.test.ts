import { expect, test } from '@jest/globals';
import { bundled } from './bundle.js';

const run = bundled('tests/node/fixtures/design.ts');
const numbers = (text: string, verb: string) => text.match(new RegExp(`(?<=^${verb} )\\d+`, 'gm'));

async function terminated(form: string, pace: string) {
  const child = run(form, pace);
  await child.waitFor(/read 9\n/);
  return child.stop();
}

test.each(['stock', 'fused'])('SIGTERM drains the %s form', async (form) => {
  const { code, stdout, stderr } = await terminated(form, 'steady');
  expect(numbers(stdout, 'saved')).toEqual(numbers(stdout, 'read'));
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
});

test('both forms hand back what is left at the deadline, loudly', async () => {
  const [stock, fused] = await Promise.all([
    terminated('stock', 'stuck'),
    terminated('fused', 'stuck'),
  ]);
  expect(stock.stdout).toContain('abandoned 9');
  expect(stock.stderr).toContain('The drain did not end within 5000 ms');
  expect(fused.stdout).toContain('stage save: 10 accepted, 1 completed, 9 abandoned');
  expect(fused.code).toBe(1);
});
