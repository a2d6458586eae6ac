// What a program leaves undone or unhandled, where no probe tells of it.
import { finalize, interval, take, takeUntil, tap, timer } from 'rxjs';
import { WorkQueue, boundedConcatMap, type Shutdown } from 'rx-drain';
import { sweepShutdown } from 'rx-drain/testing';
import { sleep, slowly } from './helpers';

const gated = (shutdown: Shutdown) => interval(2).pipe(take(3), takeUntil(shutdown.requested$));

const write = () => sleep(20);
const start = (isMended: boolean) => () => (isMended ? write() : void write());
const parse = slowly(1);

const pairs = {
  'a tap after the last stage': [
    /Unfinished[^]*operator after "stage"/,
    (isMended) => (shutdown) =>
      gated(shutdown).pipe(
        shutdown.probe.entered(),
        boundedConcatMap(parse),
        shutdown.probe.finished(),
        isMended ? boundedConcatMap(write) : tap(write),
      ),
  ],
  'a finalize after the last stage': [
    /Unfinished[^]*operator after "stage"/,
    (isMended) => (shutdown) => {
      if (isMended) shutdown.defer('writer', write);
      return gated(shutdown).pipe(
        boundedConcatMap(parse),
        finalize(() => isMended || write()),
      );
    },
  ],
  'a deferred flush': [
    /Unfinished[^]*resource "writer"/,
    (isMended) => (shutdown) => {
      shutdown.defer('writer', start(isMended));
      return gated(shutdown).pipe(boundedConcatMap(parse));
    },
  ],
  'an onAbandon': [
    /Unfinished[^]*onAbandon of "slow"/,
    (isMended) => (shutdown) =>
      gated(shutdown).pipe(
        boundedConcatMap((id) => timer(id * 200), { name: 'slow', onAbandon: start(isMended) }),
      ),
  ],
  'a handler that calls probe.finish': [
    /Unfinished[^]*handler of/,
    (isMended) => (shutdown) =>
      gated(shutdown).pipe(
        shutdown.probe.entered(),
        boundedConcatMap(async (id) => {
          await start(isMended)();
          shutdown.probe.finish(id);
        }),
      ),
  ],
  'a write that takes no time': [
    /Unfinished[^]*handler of/,
    (isMended) => (shutdown) =>
      gated(shutdown).pipe(boundedConcatMap(() => (isMended ? sleep(0) : void sleep(0)))),
  ],
  'a put that is refused': [
    /Unhandled[^]*QueueClosedError[^]*await/i,
    (isMended) => (shutdown) => {
      const queue = new WorkQueue<number>();
      const handle = isMended ? queue.producer('import') : undefined;
      shutdown.spawn('import', async () => {
        for (const id of [0, 1, 2]) {
          await sleep(2);
          void (handle ?? queue).put(id);
        }
        handle?.release();
      });
      return queue.consume(parse);
    },
  ],
} satisfies Record<string, [RegExp, (isMended: boolean) => Parameters<typeof sweepShutdown>[0]]>;

describe.each(Object.entries(pairs))('work that nobody awaits, in %s', (_, [hint, program]) => {
  const sweep = (isMended: boolean) => sweepShutdown(program(isMended), { graceMs: 100 });
  test('fails the sweep', () => expect(sweep(false)).rejects.toThrow(hint));
  test('passes once it is mended', () => expect(sweep(true)).resolves.toBeUndefined());
});

test.each([
  ['loses a race', () => Promise.race([sleep(1), sleep(50)])],
  ['only aborts a signal', () => void setTimeout(() => new AbortController().abort(), 50)],
])('a timer that %s is no work', async (_, work) => {
  const sweep = sweepShutdown((shutdown) => {
    shutdown.defer('server', work);
    return gated(shutdown).pipe(boundedConcatMap(async () => work()));
  });
  await expect(sweep).resolves.toBeUndefined();
});

test('a checkpoint keeps what misses the deadline', async () => {
  const stage = boundedConcatMap((id: number) => timer(id * 200), { onCheckpoint() {} });
  const sweep = sweepShutdown((shutdown) => gated(shutdown).pipe(stage), { graceMs: 100 });
  await expect(sweep).resolves.toBeUndefined();
});
