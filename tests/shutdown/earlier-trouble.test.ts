import { NEVER, of, throwError } from 'rxjs';
import { Shutdown, WorkQueue, boundedConcatMap, formatReport } from 'rx-drain';
import { forever, record, sleep, taking, throwing, useFakeClock } from '../../marble-tests/helpers';

const { tick } = useFakeClock();
const boom = new Error('boom');

async function reportOf(shutdown, reason: unknown = 'SIGTERM') {
  shutdown.request(reason);
  await tick(10_000);
  return shutdown.done;
}

function hangUp(shutdown, options = {}) {
  const stage = boundedConcatMap(() => NEVER, {
    capacity: 1,
    name: 'export',
    shutdown,
    ...options,
  });
  record(of('secret').pipe(stage)).unsubscribe();
}

function loseConsumer(queue) {
  queue.offer('secret');
  record(queue.consume(() => NEVER)).unsubscribe();
  record(queue.consume(taking(1)));
}

/** Each prepares a shutdown, and returns what makes the trouble. Beside it, the line that names it. */
const troubles = [
  ['a client hangs up', (shutdown) => () => hangUp(shutdown), /stage export: .*1 abandoned/],
  [
    'a client hangs up, and onAbandon takes its item',
    (shutdown) => () => hangUp(shutdown, { onAbandon() {} }),
    /stage export.*(handed back items|1 abandoned)/,
  ],
  [
    'a task that is not critical fails',
    (shutdown) => () => shutdown.spawn('warm-up', throwing(boom), { critical: false }),
    /task warm-up failed: Error: boom/,
  ],
  [
    "a child's task fails",
    (shutdown) => () => shutdown.child('tenant').spawn('sync', throwing(boom)),
    /task tenant\/sync failed: Error: boom/,
  ],
  ...[undefined, () => {}].map((onAbandon) => [
    `a child's queue, ${onAbandon ? 'with' : 'without'} onAbandon, loses a consumer and goes on`,
    (shutdown) => {
      const options = { capacity: 1, name: 'mail', shutdown: shutdown.child('tenant'), onAbandon };
      const queue = new WorkQueue(options);
      return () => loseConsumer(queue);
    },
    /stage tenant\/mail: .*1 abandoned/,
  ]),
];

describe.each(troubles)('%s', (_, prepare, line) => {
  async function run(when) {
    let done;
    const log = (fields, message) => message === 'shutdown done' && (done = fields);
    const shutdown = new Shutdown({ logger: { info: log, warn: log } });
    const trouble = prepare(shutdown);
    if (when.includes('before')) trouble();
    await tick(3_600_000);
    if (when.includes('during')) shutdown.on('traffic', 'hook', () => sleep(1).then(trouble));
    const report = await reportOf(shutdown);
    const [stop, earlier = ''] = formatReport(report).split('\n  before the request:');
    expect(stop + earlier + JSON.stringify(done)).not.toContain('secret');
    return { report, stop, earlier, done };
  }

  test('before the request: the stop is clean, and the trouble is named apart', async () => {
    const { report, stop, earlier, done } = await run('before');
    expect(report).toMatchObject({ ok: false, drainOk: true });
    expect(stop).toContain('NOT OK before the request, but the stop was clean');
    expect(stop).not.toMatch(line);
    expect(earlier).toMatch(line);
    expect(done).toMatchObject({
      drainOk: true,
      duringStop: [],
      beforeRequest: [expect.stringMatching(line)],
    });
  });

  test('during the stop: it is not clean', async () => {
    const { report, stop, earlier, done } = await run('during');
    expect(report).toMatchObject({ ok: false, drainOk: false });
    expect([stop, earlier]).toEqual([expect.stringMatching(line), '']);
    expect(done).toMatchObject({
      drainOk: false,
      duringStop: [expect.stringMatching(line)],
      beforeRequest: [],
    });
  });
});

describe('drainOk is false', () => {
  test('if a queue hands back items both before and during the stop', async () => {
    const shutdown = new Shutdown();
    const queue = new WorkQueue({ capacity: 1, shutdown, onAbandon() {} });
    queue.offer(1);
    record(queue.consume(() => NEVER)).unsubscribe();
    shutdown.on('traffic', 'again', () => loseConsumer(queue));
    expect(await reportOf(shutdown)).toMatchObject({ outcome: 'drained', drainOk: false });
  });

  test('if the stop times out with nothing else to report', async () => {
    const shutdown = new Shutdown();
    record(NEVER.pipe(boundedConcatMap(taking(1), { capacity: 1, shutdown })));
    expect(await reportOf(shutdown)).toMatchObject({ outcome: 'timed-out', drainOk: false });
  });

  const failing = (shutdown, onAbandon?) =>
    of(1).pipe(boundedConcatMap(throwing(boom), { capacity: 1, shutdown, onAbandon }));

  test.each([
    ['a critical task', (shutdown) => shutdown.spawn('task', throwing(boom))],
    ['a task that throws undefined', (shutdown) => shutdown.spawn('task', throwing(undefined))],
    ["a task's stage", (shutdown) => shutdown.spawn('task', () => failing(shutdown))],
    [
      'a stage whose subscriber requests',
      (shutdown) => failing(shutdown).subscribe({ error: () => shutdown.request('it failed') }),
    ],
    [
      'a stage whose error is later the cause of the reason',
      (shutdown) => {
        record(failing(shutdown, () => {}));
        shutdown.request(new Error('giving up', { cause: boom }));
      },
    ],
    [
      "a stage whose error is later among an AggregateError's",
      (shutdown) => {
        record(failing(shutdown));
        shutdown.request(new AggregateError([new Error('giving up', { cause: boom })]));
      },
    ],
    [
      "a queue's consumer, whose item onAbandon took",
      (shutdown) => {
        const queue = new WorkQueue({ capacity: 1, shutdown, onAbandon() {} });
        queue.offer(1);
        const consumer = record(queue.consume(throwing(boom)));
        shutdown.request(consumer.end);
      },
    ],
  ])('if the failure of %s caused the request', async (_, fail) => {
    const shutdown = new Shutdown();
    fail(shutdown);
    const report = await shutdown.done;
    expect(report).toMatchObject({ outcome: 'drained', drainOk: false });
    expect(formatReport(report)).not.toContain('before the request');
  });
});

test('what a force finds open belongs to the stop', async () => {
  const shutdown = new Shutdown();
  new WorkQueue({ capacity: 1, shutdown }).producer('cron');
  shutdown.force();
  const { problems, earlier } = await shutdown.done;
  expect([problems.length, earlier.problems]).toEqual([1, []]);
});

describe('the cause is named', () => {
  const ungated = (shutdown) =>
    record(NEVER.pipe(boundedConcatMap(taking(1), { capacity: 1, name: 'held', shutdown })));
  const unusedPermit = (shutdown) => {
    const queue = new WorkQueue({ capacity: 1, name: 'held', shutdown });
    record(queue.consume(taking(1)));
    void queue.reserve();
  };

  test.each([
    ['a source with no gate', ungated, {}, [/^stage held: empty, but its source/]],
    ['an unused permit', unusedPermit, {}, [/^stage held: .*open permits: 1/]],
    ["a phase's limit", ungated, { consumers: 10 }, []],
  ])(
    'in the log, when %s times the stop out and nothing is lost',
    async (_, hold, limits, lines) => {
      let done;
      const log = (fields, message) => message === 'shutdown done' && (done = fields);
      const shutdown = new Shutdown({ phaseLimitsMs: limits, logger: { info: log, warn: log } });
      hold(shutdown);
      await reportOf(shutdown);
      expect(done.duringStop).toEqual(['timed-out', ...lines.map(expect.stringMatching)]);
    },
  );

  test('when later records have pushed it out', async () => {
    const shutdown = new Shutdown();
    for (const error of [new Error('first'), boom]) {
      shutdown.spawn('warm-up', throwing(error), { critical: false });
    }
    hangUp(shutdown);
    for (let i = 0; i < 100; i++) {
      record(throwError(() => 'x').pipe(boundedConcatMap(forever, { capacity: 1, shutdown })));
    }
    const report = await reportOf(shutdown);
    expect(report).toMatchObject({ ok: false, drainOk: true, problems: [] });
    expect(formatReport(report).split('\n').slice(-2)).toEqual([
      '    task warm-up failed 2 times, last: Error: boom',
      '    stage export handed back items',
    ]);
  });

  test('in bounded room, however many names there are', async () => {
    const shutdown = new Shutdown();
    for (let i = 0; i < 500; i++) hangUp(shutdown, { name: `export ${i}`, onAbandon() {} });
    const { unlisted } = (await reportOf(shutdown)).earlier;
    expect(unlisted).toHaveLength(101);
    expect(unlisted.at(-1)).toMatchObject({ name: '(others)', count: 400 });
  });

  test("when onAbandon took a queue's failed item", async () => {
    const shutdown = new Shutdown();
    const queue = new WorkQueue({ capacity: 1, shutdown, onAbandon() {} });
    queue.offer(1);
    record(queue.consume(throwing(boom)));
    expect(formatReport(await reportOf(shutdown))).toContain('handed back: to onAbandon');
  });
});
