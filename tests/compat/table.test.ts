import { read } from '../package/blocks.js';
import { ANGULAR, FAKE_TIMERS, NEST, OTEL } from './versions.js';

test.each([
  ['angular', ANGULAR],
  ['nest', NEST],
  ['otel', OTEL.map(({ api }) => api)],
  ['testing', FAKE_TIMERS],
])('docs/support.md lists the versions that rx-drain/%s is run on', (entry, versions) => {
  const rows = read('docs/support.md').split('\n');
  const row = rows.find((line) => line.startsWith(`| \`rx-drain/${entry}\``));
  expect(row?.match(/\d+\.\d+\.\d+/g)).toEqual(versions);
});
