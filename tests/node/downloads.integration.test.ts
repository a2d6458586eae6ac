import { setTimeout as sleep } from 'node:timers/promises';
import { bundled } from './bundle.js';
import { PROTOCOLS, slowLink } from './slow-link.js';

const run = bundled('tests/node/fixtures/download.ts');
/** For each protocol. CONTRIBUTING.md has the long run. */
const STOPS = Number(process.env.STOPS ?? 2);

test.each(Object.keys(PROTOCOLS))(
  'SIGTERM cuts no slow download short, over %s',
  async (protocol) => {
    const { scheme, get } = PROTOCOLS[protocol];
    async function stopDuring(delayMs) {
      const child = run(protocol);
      const [, port] = await child.waitFor(/port (\d+)/);
      const body = get(`${scheme}://127.0.0.1:${await slowLink(Number(port), 1_000)}`);
      await child.waitFor(/answering/);
      await sleep(delayMs);
      const ended = child.stop();
      return [await body.then(({ length }) => length, String), (await ended).code];
    }
    for (let done = 0; done < STOPS; done += 5) {
      const delays = [0, 1_000, 100, 500, 2_000].slice(0, STOPS - done);
      expect(await Promise.all(delays.map(stopDuring))).toEqual(delays.map(() => [3e6, 0]));
    }
  },
  60_000 + STOPS * 5_000,
);
