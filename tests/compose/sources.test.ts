import { EventEmitter, on } from 'node:events';
import { Readable } from 'node:stream';
import { NEVER, lastValueFrom, takeUntil, timer } from 'rxjs';
import { Shutdown, boundedBatchMap, boundedConcatMap, pull, withAck } from 'rx-drain';
import { follow, record, sleep, taking, useFakeClock } from '../../marble-tests/helpers';
import { functionOf } from '../package/blocks';
import { range, useWarnings } from './helpers';

const clock = useFakeClock();
useWarnings();

const drain = (source$, shutdown) =>
  record(
    source$.pipe(
      takeUntil(shutdown.requested$),
      boundedConcatMap(taking(2), { capacity: 2, shutdown }),
    ),
  );

async function stop(shutdown, afterMs) {
  await clock.tick(afterMs);
  shutdown.request();
  const report = follow(shutdown.done);
  await clock.tick(60_000);
  return report.value;
}

describe("a source's own clean-up is awaited before resources close", () => {
  test.each([
    ['it waits for room', 0],
    ['it is reading', 7],
  ])('when %s', async (_, readMs) => {
    const shutdown = new Shutdown();
    const events = [];
    shutdown.defer('pool', () => void events.push('pool closed'));
    async function* rows() {
      try {
        for (let row = 0; ; row++) yield readMs ? await sleep(readMs, row) : row;
      } finally {
        await sleep(50);
        events.push('cursor closed');
      }
    }
    drain(pull(rows, { shutdown }), shutdown);
    expect(await stop(shutdown, 10)).toMatchObject({ ok: true, problems: [] });
    expect(events).toEqual(['cursor closed', 'pool closed']);
  });

  test('when its async function has yet to open it', async () => {
    const shutdown = new Shutdown();
    const events = [];
    shutdown.defer('pool', () => void events.push('pool closed'));
    const cursor = {
      [Symbol.asyncIterator]: () => cursor,
      next: async () => ({ value: events.push('read') }),
      return: async () => ({ done: true, value: events.push(await sleep(5, 'cursor closed')) }),
    };
    drain(
      pull(() => sleep(20, cursor) as never, { shutdown }),
      shutdown,
    );
    expect(await stop(shutdown, 10)).toMatchObject({ ok: true });
    expect(events).toEqual(['cursor closed', 'pool closed']);
  });
});

test("an async function opens the source, and its failure is the stream's", async () => {
  const error = new Error('refused');
  const opened = drain(
    pull(async () => range(3)),
    new Shutdown(),
  );
  const refused = drain(
    pull(() => Promise.reject(error)),
    new Shutdown(),
  );
  await clock.tick(20);
  expect(opened).toMatchObject({ values: range(3), end: 'complete' });
  expect(refused.end).toBe(error);
});

test('the events that events.on had queued reach onUnsent, in order', async () => {
  const shutdown = new Shutdown();
  const emitter = new EventEmitter();
  const unsent = [];
  const result = drain(
    pull(on(emitter, 'order'), { shutdown, onUnsent: (item) => unsent.push(item) }),
    shutdown,
  );
  for (const order of range(100)) emitter.emit('order', order);
  expect(await stop(shutdown, 5)).toMatchObject({ ok: true });
  expect([...result.values, ...unsent].flat()).toEqual(range(100));
});

test('so do they when the signal of pull aborts it', async () => {
  const shutdown = new Shutdown();
  const emitter = new EventEmitter();
  const unsent = [];
  const orders$ = pull((signal) => on(emitter, 'order', { signal }), {
    shutdown,
    onUnsent: (item) => unsent.push(item),
  });
  const result = drain(orders$, shutdown);
  for (const order of range(100)) emitter.emit('order', order);
  expect(await stop(shutdown, 5)).toMatchObject({ ok: true });
  expect([...result.values, ...unsent].flat()).toEqual(range(100));
});

describe('a long poll', () => {
  test.each(range(45))('loses nothing when it is stopped at %i ms', async (stopMs) => {
    const shutdown = new Shutdown();
    const released = [];
    let received = 0;
    let releasedAtClose;
    shutdown.defer('client', () => void (releasedAtClose = [...released]));
    const receive = () => sleep(7).then(() => range(10, (received += 10) - 10));
    const release = async (message) => released.push(await sleep(3, message));
    const poll = functionOf('docs/recipes.md', 'poll', { receive, release });
    const deleted = [];
    const answer = withAck({ ack: (message) => deleted.push(message), nack: release });
    void shutdown.spawn('inbox', () =>
      pull(poll).pipe(
        takeUntil(shutdown.requested$),
        answer,
        boundedConcatMap(taking(2), { capacity: 2 }),
      ),
    );
    expect(await stop(shutdown, stopMs)).toMatchObject({ ok: true, problems: [] });
    expect([...deleted, ...releasedAtClose].sort((a, b) => a - b)).toEqual(range(received));
  });
});

test.each([
  ['while it is read', 5],
  ['before it is read', 0],
])('a Node stream that has an error %s, and never ends, fails with it', async (_, atMs) => {
  const error = new Error('broken');
  const stream = new Readable({ objectMode: true, read() {}, destroy() {} });
  if (atMs === 0) stream.destroy(error);
  else timer(atMs).subscribe(() => stream.destroy(error));
  const end = follow(
    lastValueFrom(pull(stream).pipe(boundedConcatMap(taking(1), { capacity: 1 }))),
  );
  await clock.tick(20);
  expect(end).toEqual({ state: 'rejected', value: error });
});

test('a lingering batch behind a stuck stage starts by halfway to the deadline', async () => {
  const shutdown = new Shutdown({ graceMs: 100 });
  const batches = [];
  record(
    pull(range(41)).pipe(
      boundedConcatMap((item) => (item < 40 ? [item] : NEVER), { capacity: 2, shutdown }),
      boundedBatchMap((batch) => void batches.push(batch), {
        capacity: 100,
        size: 100,
        lingerMs: 5_000,
        shutdown,
      }),
    ),
  );
  shutdown.request();
  const report = follow(shutdown.done);
  await clock.tick(49);
  expect(batches).toEqual([]);
  await clock.tick(1);
  expect(batches).toEqual([range(40)]);
  await clock.tick(1_000);
  expect(report.value.totals).toMatchObject({ abandoned: 1 });
});
