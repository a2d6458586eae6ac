// Runs one program under runJob, and prints what happens to each order.
import { writeSync } from 'node:fs';
import { runJob } from 'rx-drain/node';
import { mistakes } from '.';
import { GRACE_MS, SIGNAL_AT_MS } from './mistake';
import { createWorld } from './world';

const [name, version] = process.argv.slice(2);
const { program, cleanupMs, signalAtMs = SIGNAL_AT_MS } = mistakes[name];
const print = (event: string) => (id: unknown) => void writeSync(1, `${event} ${id}\n`);

// The world's millisecond is a tick of a real timer, so a stall makes nothing in it fall due at once.
// It stands still from the readiness line to the signal, which therefore always finds the same state.
const due = new Map<number, (() => void)[]>();
let now = 0;
let isSignalled = false;
process.once('SIGTERM', () => (isSignalled = true));
setInterval(() => {
  if (now === signalAtMs && !isSignalled) return;
  for (const resolve of due.get(++now) ?? []) resolve();
  if (now === signalAtMs) print('ready')(now);
}, 1);

const sleep = (ms: number) =>
  new Promise<void>((resolve) => due.set(now + ms, [...(due.get(now + ms) ?? []), resolve]));

const recorder = {
  enter: print('entered'),
  finish: print('finished'),
  handBack: print('returned'),
  message<T>(id: T) {
    print('delivered')(id);
    return { id, ack: () => print('acked')(id), nack: () => print('nacked')(id) };
  },
};

runJob(program(createWorld(recorder, sleep), version === 'mended'), {
  graceMs: GRACE_MS,
  cleanupMs,
  watchdog: false,
  onReport: ({ outcome }) => print('stopped')(outcome),
});
