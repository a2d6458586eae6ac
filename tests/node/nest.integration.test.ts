import { join } from 'node:path';
import { load } from '../../bench/shutdown/load.mjs';
import { nestSuite } from './nest-suite.js';
import { ROOT, start } from './process.js';

/** CONTRIBUTING.md has the long run. */
const STOPS = Number(process.env.STOPS ?? 1);
const numeric = (a, b) => a - b;

nestSuite((...args) => start('tests/compat/fixtures/nest.mjs', args));

test(
  'SIGTERM under load loses no event of the example, and resets no request',
  async () => {
    for (let stop = 0; stop < STOPS; stop++) {
      const options = { cwd: join(ROOT, 'examples/nest'), env: { PORT: '0' } };
      const child = start('examples/nest/main.ts', [], options);
      const [, url] = await child.waitFor(/listening on (\S+)\n/);
      const progress = (await fetch(`${url}/progress`)).text();
      const kind = stop % 2 ? 'fetch' : 'agent';
      const { acknowledged, errors } = await load(kind, url, () => child.process.kill('SIGTERM'));
      const { code, stdout, stderr } = await child.ended;
      const saved = stdout.match(/(?<=^saved ).*/gm).flatMap((ids) => ids.split(',').map(Number));
      expect({ code, stderr, errors }).toEqual({ code: 0, stderr: '', errors: [] });
      expect(saved.sort(numeric)).toEqual(acknowledged.sort(numeric));
      expect(stdout.match(/store closed/g)).toHaveLength(1);
      expect(await progress).toMatch(/data: {"waiting":\d+,"saved":\d+}/);
    }
  },
  60_000 + STOPS * 20_000,
);
