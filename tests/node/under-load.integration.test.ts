import { describe, expect, test } from '@jest/globals';
import { load } from '../../bench/shutdown/load.mjs';
import { bundled } from './bundle.js';

const run = bundled('tests/node/fixtures/service.ts');

describe.each(['http', 'express', 'fastify'])(
  'SIGTERM under keep-alive load, on %s',
  (framework) => {
    test.each(['agent', 'fetch'])('resets no request of %s, and loses no item', async (client) => {
      const child = run(framework);
      const [url] = await child.waitFor(/^http.*\/$/m);
      const { acknowledged, errors } = await load(client, url, () => child.process.kill('SIGTERM'));
      const { code, stdout } = await child.ended;
      const saved = new Set(stdout.split('\n'));
      expect(errors).toEqual([]);
      expect(acknowledged.length).toBeGreaterThan(100);
      expect(acknowledged.filter((id) => !saved.has(`saved ${id}`))).toEqual([]);
      expect(code).toBe(0);
    });
  },
);
