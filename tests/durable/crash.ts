import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { disorderIn, newFolder, readLines, startActor, until } from './helpers';
import { connect } from './targets';

/** The Park–Miller generator: numbers from 0 to 1 that a seed decides. */
function seeded(seed) {
  let state = seed;
  return () => (state = (state * 48_271) % 2_147_483_647) / 2_147_483_647;
}

/**
 * Runs two producers and two workers, and kills one of them with SIGKILL at each of `kills` seeded
 * moments. `restartBroker`, if given, is called `restarts` times in between. Where the backend
 * has keys, half of the items have one.
 */
export async function crashRun({ target, name, kills, seed, restartBroker, restarts = 1 }) {
  const folder = newFolder();
  const logs = { producer: join(folder, 'acknowledged'), worker: join(folder, 'handled') };
  const keyLog = join(folder, 'keys');
  const random = seeded(seed);
  const roles = ['producer', 'worker', 'producer', 'worker'];
  let started = 0;
  const start = (role) =>
    startActor({
      role,
      target,
      queue: { name, leaseMs: 1_000 },
      consume: { concurrency: 16 },
      log: logs[role],
      keyLog,
      prefix: `p${started++}`,
      workMs: role === 'worker' ? 10 : 20,
    });
  const progress = async () => {
    const before = readLines(logs.worker).length;
    await until(() => readLines(logs.worker).length > before, 90_000);
  };
  const actors = roles.map(start);
  let client;
  try {
    await progress();
    for (let kill = 0, restarted = 0; kill < kills; kill++) {
      const victim = Math.floor(random() * actors.length);
      await actors[victim].ready;
      await sleep(random() * 200);
      const end = await actors[victim].kill('SIGKILL');
      if (end !== 'SIGKILL') throw new Error(`A ${roles[victim]} had ended by itself: ${end}.`);
      actors[victim] = start(roles[victim]);
      if (restartBroker && kill + 1 >= (kills * (restarted + 1)) / (restarts + 1)) {
        if (restarted++ >= restarts) continue;
        await progress();
        await restartBroker();
        await progress();
      }
    }
    const producers = actors.filter((_, index) => roles[index] === 'producer');
    await Promise.all(producers.map((producer) => producer.kill('SIGKILL')));

    client = await connect(target);
    const acknowledged = readLines(logs.producer);
    const missing = () => {
      const handled = new Set(readLines(logs.worker));
      return acknowledged.filter((id) => !handled.has(id));
    };
    const isDone = async () => (await client.stored(name)) === 0 && missing().length === 0;
    // What is still missing at the limit is counted below.
    await until(isDone, 60_000).catch(() => {});
    const handled = readLines(logs.worker);
    return {
      acknowledged: acknowledged.length,
      lost: missing().length,
      duplicates: handled.length - new Set(handled).size,
      keyed: readLines(keyLog).length >> 1,
      outOfOrder: disorderIn(keyLog).length,
      deadLetters: (await client.deadIds(name)).length,
    };
  } finally {
    await Promise.all(actors.map((actor) => actor.kill('SIGKILL')));
    await client?.remove(name);
    await client?.close();
    rmSync(folder, { recursive: true });
  }
}
