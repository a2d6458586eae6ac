import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { bundle, range } from '../durable/helpers';
import { Child, ROOT } from './process';

const BAD = range(10).map((index) => `document-${index * 100 + 50}`);
const CHUNKS = 5_000;

/**
 * The indexer's tests, for either store. `open()` makes an empty one, and gives its `flags`, a
 * `count(sql)` for the index, and an `outage(wait)` during which every write to it fails.
 */
export function testIndexer(open) {
  const run = (store, ...flags) => {
    const program = bundle(join(ROOT, 'examples/indexer/main.ts'));
    return new Child([program, ...store.flags, '--api-ms', '2', '--tokens', '200000', ...flags]);
  };

  test('10 bad documents among 1,000 give 10 dead letters, and the rest are indexed', async () => {
    const store = await open();
    const { stdout, stderr } = await run(store).ended;
    const dead = [...stdout.matchAll(/Gave up on (\S+):/g)].map(([, id]) => id);
    expect(dead.sort()).toEqual(BAD.toSorted());
    expect(stdout).toContain('{"ready":0,"delayed":0,"claimed":0,"dead":10}');
    expect(stderr).toContain('1000 documents: 990 done, 10 failed');
    const good = `SELECT count(*) AS n FROM chunks WHERE document NOT IN ('${BAD.join("','")}')`;
    expect(await store.count(good)).toBe(990 * 5);
  });

  test('an outage of the index repeats at most a fifth of the API calls', async () => {
    const store = await open();
    const indexer = run(store, '--no-bad');
    await indexer.waitFor(/"ready"/);
    await store.outage(() => sleep(3_000));
    const { stdout, code } = await indexer.ended;
    expect(stdout).toContain('{"ready":0,"delayed":0,"claimed":0,"dead":0}');
    expect(await store.count('SELECT count(*) AS n FROM chunks')).toBe(CHUNKS);
    const calls = Number(/called (\d+) times/.exec(stdout)[1]);
    expect(calls).toBeGreaterThan(CHUNKS);
    expect(calls).toBeLessThanOrEqual(CHUNKS * 1.2);
    expect(code).toBe(0);
  });
}
