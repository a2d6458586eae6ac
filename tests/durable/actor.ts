// A producer or a worker in a process of its own. It appends to `log` the id of each item that was
// acknowledged to it, or that it has handled. A synchronous append survives SIGKILL.
// A worker also appends an item's key and place to `keyLog`, as it starts and as it ends.
// With `holds`, it appends each id as it starts, and finishes nothing.
// With `inParts`, it appends each row that it writes, and that row's key and place.
import { appendFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { formatReport, Shutdown } from 'rx-drain';
import { writeInParts } from './parts';
import { can, connect } from './targets';

const settings = JSON.parse(process.argv[2]);
const { role, target, queue: options, consume, log, keyLog, prefix, workMs } = settings;
const shutdown = new Shutdown({ graceMs: 30_000 });

async function produce(queue, lane) {
  const key = lane < 2 && can(target, 'key') ? `${prefix}-${lane}` : undefined;
  for (let count = 0; shutdown.state === 'running'; count++) {
    const id = `${prefix}-${lane}-${count}`;
    try {
      await queue.put({ id, key, place: count }, { id, key });
      appendFileSync(log, `${id}\n`);
    } catch (error) {
      if (error.code !== 'STORE_FAILED') throw error;
    }
    await sleep(workMs);
  }
}

async function handle(item, { id }) {
  if (item.kills) process.kill(process.pid, 'SIGKILL');
  if (settings.holds) return new Promise(() => appendFileSync(log, `${id}\n`));
  if (item.id !== id) throw new Error(`Item ${item.id} came as ${id}.`);
  const mark = () => item.key && appendFileSync(keyLog, `${item.key} ${item.place}\n`);
  mark();
  await sleep(workMs);
  mark();
  appendFileSync(log, `${id}\n`);
}

function work(queue) {
  if (!settings.inParts) return queue.consume(handle, consume);
  const append = (file, lines) => appendFileSync(file, lines.map((line) => `${line}\n`).join(''));
  async function write(rows) {
    await sleep(workMs);
    append(
      keyLog,
      rows.flatMap(({ key, place }) => (key ? `${key} ${place}` : [])),
    );
    append(
      log,
      rows.map(({ row }) => row),
    );
  }
  const onFailure = () => append(settings.failureLog, ['failed']);
  return writeInParts(queue, {
    seed: settings.seed,
    requeue: can(target, 'delay'),
    write,
    onFailure,
  });
}

async function main() {
  // The test holds the other end, so no actor outlives it.
  process.stdin.on('end', () => process.exit(2)).resume();
  process.on('SIGTERM', () => shutdown.request('SIGTERM'));
  const client = await connect(target);
  shutdown.defer('connection', () => client.close());
  const queue = client.queue({ ...options, shutdown });
  if (role === 'worker') {
    shutdown.spawn('work', () => work(queue));
  } else {
    for (const lane of [0, 1, 2, 3]) shutdown.spawn('put', () => produce(queue, lane));
  }
  console.log('ready');
  const report = await shutdown.done;
  if (!report.ok) console.error(formatReport(report));
  // No exit(): a handle that the queue left open would keep the process, and fail the test.
  process.exitCode = report.ok ? 0 : 1;
  process.stdin.destroy();
}

main();
