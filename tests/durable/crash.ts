import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { disorderOf, newFolder, readLines, startActor, until } from './helpers';
import { rowsOf } from './parts';
import { seeded } from './seeded';
import { connect } from './targets';

/**
 * Runs two producers and two workers, and kills one of them with SIGKILL at each of `kills` seeded
 * moments. `restartBroker`, if given, is called `restarts` times in between. Where the backend
 * has keys, half of the items have one. With `inParts`, the workers run the pipeline of parts.ts, and
 * an item is lost if any of its rows is.
 */
export async function crashRun({
  target,
  name,
  kills,
  seed,
  restartBroker = undefined,
  restarts = 1,
  inParts = false,
}) {
  const folder = newFolder();
  const logs = { producer: join(folder, 'acknowledged'), worker: join(folder, 'handled') };
  const keyLog = join(folder, 'keys');
  const failureLog = join(folder, 'failures');
  const random = seeded(seed);
  const roles = ['producer', 'worker', 'producer', 'worker'];
  let started = 0;
  const start = (role) =>
    startActor({
      role,
      target,
      // An item in parts is held for long, so many kills would set some healthy ones aside.
      queue: { name, leaseMs: 1_000, maxCrashes: inParts ? 1_000 : undefined },
      consume: { concurrency: 16 },
      log: logs[role],
      keyLog,
      failureLog,
      inParts,
      seed: seed + started,
      prefix: `p${started++}`,
      workMs: role === 'worker' ? 10 : inParts ? 50 : 20,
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
    if (inParts) await until(() => readLines(failureLog).length > 0);
    const producers = actors.filter((_, index) => roles[index] === 'producer');
    await Promise.all(producers.map((producer) => producer.kill('SIGKILL')));

    client = await connect(target);
    const acknowledged = readLines(logs.producer);
    const missing = () => {
      const handled = new Set(readLines(logs.worker));
      return acknowledged.filter(
        (id) => !(inParts ? rowsOf(id) : [id]).every((row) => handled.has(row)),
      );
    };
    const lost = async () => {
      const dead = await client.deadIds(name);
      return missing().filter((id) => !dead.includes(id)).length;
    };
    const isDone = async () => (await client.stored(name)) === 0 && (await lost()) === 0;
    // What is still missing at the limit is counted below.
    await until(isDone, 60_000).catch(() => {});
    const handled = readLines(logs.worker);
    return {
      acknowledged: acknowledged.length,
      lost: await lost(),
      duplicates: handled.length - new Set(handled).size,
      failedWrites: readLines(failureLog).length,
      keyMarks: readLines(keyLog).length,
      outOfOrder: disorderOf(readLines(keyLog)).length,
      deadLetters: (await client.deadIds(name)).length,
    };
  } finally {
    await Promise.all(actors.map((actor) => actor.kill('SIGKILL')));
    await client?.remove(name);
    await client?.close();
    rmSync(folder, { recursive: true });
  }
}
