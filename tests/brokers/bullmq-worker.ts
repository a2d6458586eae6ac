// A worker on plain connection options, which prints each item's length and stops at SIGTERM. It
// never calls exit(), so whatever the queue leaves open keeps the process.
import { setTimeout as sleep } from 'node:timers/promises';
import { Shutdown } from 'rx-drain';
import { BullQueue } from 'rx-drain/bullmq';

const [url, name] = process.argv.slice(2);
const shutdown = new Shutdown({ graceMs: 600_000 });
const queue = new BullQueue<string>({ url }, { name, shutdown });
const handle = (text) => sleep(50).then(() => console.log(text.length));
shutdown.spawn('work', () => queue.consume(handle, { concurrency: 16 }));
process.on('SIGTERM', () => shutdown.request('SIGTERM'));
shutdown.done.then(({ ok }) => (process.exitCode = ok ? 0 : 1));
