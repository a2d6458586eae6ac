// The wall clock may be frozen by a test, or set by the system. No duration follows it.
import { Subject, from } from 'rxjs';
import { Shutdown, WorkQueue, boundedBatchMap, boundedConcatMap } from 'rx-drain';
import { follow, forever, record, sleep } from '../../marble-tests/helpers';
import { installClock, numbers } from './cpu-clock';

const HOUR = 3_600_000;

let clock;
beforeEach(() => void (clock = installClock()));
afterEach(() => clock.uninstall());

const jump = (ms) => () => setTimeout(() => clock.setSystemTime(clock.now + ms), 15);

describe.each([
  ['is frozen', () => jest.spyOn(Date, 'now').mockReturnValue(Date.now())],
  ['jumps an hour ahead', jump(HOUR)],
  ['jumps an hour back', jump(-HOUR)],
  ['jumps 40 ms ahead', jump(40)],
  ['jumps 40 ms back', jump(-40)],
])('when the wall clock %s', (_, upset) => {
  beforeEach(() => void upset());

  test('rate keeps its pace', async () => {
    const starts = [];
    const handler = () => (starts.push(performance.now()), sleep(20));
    const rate = { limit: 2, perMs: 100 };
    const result = record(from(numbers(6)).pipe(boundedConcatMap(handler, { capacity: 6, rate })));
    await clock.tickAsync(300);
    expect([starts, result.end]).toEqual([[0, 20, 100, 120, 200, 220], 'complete']);
  });

  test('timeoutMs counts the time between the results of a generator', async () => {
    async function* handler() {
      for (const step of numbers(5)) yield await sleep(30, step);
    }
    const result = record(
      from('a').pipe(boundedConcatMap(handler, { capacity: 1, timeoutMs: 100 })),
    );
    await clock.tickAsync(99);
    expect([result.values, result.end]).toEqual([[0, 1, 2], undefined]);
    await clock.tickAsync(3);
    expect(result.end).toMatchObject({ code: 'HANDLER_TIMEOUT' });
  });

  test('lingerMs counts from when the oldest item was accepted', async () => {
    const starts = [];
    const handler = (batch) => (starts.push([batch.join(''), performance.now()]), sleep(30));
    const source$ = new Subject();
    record(source$.pipe(boundedBatchMap(handler, { capacity: 4, size: 2, lingerMs: 100 })));
    source$.next('a');
    source$.next('b');
    await clock.tickAsync(10);
    source$.next('c');
    await clock.tickAsync(200);
    expect(starts).toEqual([
      ['ab', 0],
      ['c', 110],
    ]);
  });

  test("the report's durations are the time that passed", async () => {
    const shutdown = new Shutdown();
    shutdown.on('traffic', 'deregister', () => sleep(30));
    shutdown.defer('pool', () => sleep(20));
    const done = follow(shutdown.done);
    shutdown.request();
    await clock.tickAsync(100);
    const phases = Object.fromEntries(done.value.phases.map((p) => [p.name, p.durationMs]));
    expect([done.value.durationMs, phases]).toMatchObject([50, { traffic: 30, resources: 20 }]);
  });

  test("the snapshot's ages and time left are true", async () => {
    const shutdown = new Shutdown({ graceMs: 1_000 });
    const queue = new WorkQueue({ capacity: 2, shutdown });
    record(queue.consume(forever));
    queue.offer('running');
    await clock.tickAsync(10);
    queue.offer('queued');
    shutdown.request();
    await clock.tickAsync(190);
    expect(shutdown.snapshot()).toMatchObject({
      timeLeftMs: 810,
      stages: [{ runningMs: [200], oldestQueuedMs: 190 }],
    });
  });
});
