import { transformSync } from 'esbuild';
import { takeUntil } from 'rxjs';
import { Shutdown, WorkQueue, boundedConcatMap, pull } from 'rx-drain';
import { follow, sleep, taking, useFakeClock } from '../../marble-tests/helpers';
import { blocksOf, functionOf, read } from '../package/blocks';

const { tick } = useFakeClock();

/** Runs the block of the queue page that spawns a task, with values for what it declares. */
function runRecipe(task, declared) {
  const { code } = blocksOf('docs/queue.md').find(({ code }) => code.includes(`('${task}'`));
  const program = transformSync(code, { loader: 'ts', format: 'cjs' }).code;
  new Function('require', ...Object.keys(declared), program)(require, ...Object.values(declared));
}

test('the poll never overlaps, and starts no run after the request', async () => {
  const shutdown = new Shutdown();
  const events = [];
  async function sync() {
    events.push('start');
    await sleep(2_500);
    events.push('end');
  }
  shutdown.spawn('sync', functionOf('docs/recipes.md', 'syncEverySecond', { shutdown, sync }));
  await tick(4_000);
  events.push('request');
  shutdown.request();
  await tick(10_000);
  expect(events).toEqual(['start', 'end', 'start', 'request', 'end']);
  expect((await shutdown.done).ok).toBe(true);
});

describe('a task of the producers phase', () => {
  function setUp() {
    const shutdown = new Shutdown();
    const queue = new WorkQueue({ capacity: 1, name: 'orders', shutdown });
    const saved = [];
    queue.consume(taking(10)).subscribe((order) => saved.push(order));
    return { shutdown, queue, saved };
  }

  test.each([2, 7])('loses nothing of its page by the recipe, stopped at %i ms', async (at) => {
    const { shutdown, queue, saved } = setUp();
    runRecipe('fetch orders', { shutdown, queue, nextPage: () => sleep(5, [1, 2, 3, 4, 5]) });
    await tick(at);
    shutdown.request();
    await tick(100);
    expect([saved, (await shutdown.done).ok]).toEqual([[1, 2, 3, 4, 5], true]);
  });

  test('is told of the recipe if it puts without a handle', async () => {
    const { shutdown, queue } = setUp();
    const work = () => Promise.all([1, 2, 3].map((order) => queue.put(order)));
    const outcome = follow(shutdown.spawn('fetch', work, { phase: 'producers' }));
    shutdown.request();
    await tick(100);
    expect(outcome.value.error.message).toMatch(/outside a handler.*queue\.producer\(name\)/);
  });
});

test('the Kubernetes recipe waits out a start-up of 40 s', () => {
  const probe = /startupProbe:\n.*\/live.*\n +periodSeconds: (\d+)\n +failureThreshold: (\d+)/;
  const [, period, failures] = probe.exec(read('docs/deploying.md'));
  expect(period * failures).toBeGreaterThan(40);
});

test('the long poll stops asking an empty inbox at the request', async () => {
  const shutdown = new Shutdown();
  const receive = jest.fn(() => sleep(10, []));
  const poll = functionOf('docs/recipes.md', 'poll', { receive, release() {} });
  pull(poll, { shutdown })
    .pipe(takeUntil(shutdown.requested$), boundedConcatMap(taking(1), { capacity: 1, shutdown }))
    .subscribe();
  await tick(25);
  shutdown.request();
  await tick(2_000);
  expect([receive.mock.calls.length, (await shutdown.done).problems]).toEqual([3, []]);
});
