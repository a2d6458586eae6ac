import { PassThrough, Readable } from 'node:stream';
import {
  Observable,
  Subject,
  bufferCount,
  concat,
  defer,
  filter,
  finalize,
  map,
  merge,
  of,
  scan,
  share,
  take,
  takeUntil,
  tap,
} from 'rxjs';
import { Shutdown, boundedConcatMap, boundedMergeMap, pull, withDemand } from 'rx-drain';
import {
  follow,
  forever,
  record,
  sleep,
  taking,
  throwing,
  useFakeClock,
} from '../../marble-tests/helpers';

const { tick, timers, unhandled } = useFakeClock();
const slowly = (options = {}) => boundedConcatMap(taking(10), { capacity: 2, ...options });
const blocked = () => boundedConcatMap(forever, { capacity: 1 });

function counter(label = '') {
  const source = {
    pulled: 0,
    closed: 0,
    [Symbol.iterator]: () => ({
      next: () => ({ done: false, value: label ? label + source.pulled++ : source.pulled++ }),
      return: () => (source.closed++, { done: true }),
    }),
  };
  return source;
}

/** An async source that gives an item only when told to. */
function manual() {
  const source = {
    closed: 0,
    give: undefined,
    fail: undefined,
    [Symbol.asyncIterator]: () => ({
      next: () =>
        new Promise((resolve, reject) => {
          source.give = (value) => resolve({ done: false, value });
          source.fail = reject;
        }),
      return: async () => (source.closed++, { done: true }),
    }),
  };
  return source;
}

describe('demand', () => {
  test.each([
    ['sync', (source) => source],
    [
      'async',
      async function* (source) {
        yield* source;
      },
    ],
  ])('bounds an endless %s source', async (_, wrap) => {
    const source = counter();
    const result = record(
      pull(wrap(source)).pipe(boundedMergeMap(taking(3), { capacity: 4, concurrency: 2 })),
    );
    for (let ms = 0; ms < 30; ms++) {
      await tick(1);
      expect(source.pulled - result.values.length).toBe(4 + 2);
    }
    result.unsubscribe();
    await tick();
    expect([result.values.length, source.closed]).toEqual([20, 1]);
  });

  test('passes through stock operators', async () => {
    const source = counter();
    const result = record(
      defer(() => merge(pull(source))).pipe(
        map((n) => n + 1),
        filter((n) => n % 2 === 0),
        scan((sum, n) => sum + n),
        takeUntil(new Subject()),
        bufferCount(2),
        slowly(),
      ),
    );
    await tick(10);
    expect([result.values, source.pulled]).toEqual([[[2, 6]], 16]);
  });

  test('serves merged sources in turn', async () => {
    const stage = boundedConcatMap((item) => [item], { capacity: 8 });
    const result = record(
      merge(pull(counter('a')), pull(counter('b')), of('c')).pipe(stage, take(5)),
    );
    expect(result.values).toEqual(['c', 'a0', 'b0', 'a1', 'b1']);
  });

  test('serves a stage in turn with a source', async () => {
    const staged$ = pull(counter('a')).pipe(boundedConcatMap((item) => [item], { capacity: 1 }));
    const result = record(merge(staged$, pull(counter('b'))).pipe(slowly({ capacity: 1 })));
    await tick(100);
    expect(
      result.values
        .slice(4)
        .map(([label]) => label)
        .sort()
        .join(''),
    ).toBe('aaabbb');
  });

  test('is missing without a stage, and inside user code', async () => {
    const results = [pull('a'), withDemand(() => 'a')].map(record);
    const inFactory = [];
    record(withDemand(() => (inFactory.push(record(pull('a'))), [])).pipe(slowly()));
    record(pull(() => (inFactory.push(record(pull('a'))), [])).pipe(slowly()));
    await tick(10);
    for (const { end } of [...results, ...inFactory]) {
      expect(end).toMatchObject({ name: 'NoDemandError', code: 'NO_DEMAND' });
      expect(end.message).toMatch(/Pipe it into one.*subscribed late.*withDemand/);
    }
  });

  test('is given explicitly to late sources and stages', async () => {
    const late = counter();
    const result = record(
      withDemand((demand) => concat(pull('ab', { demand }), pull(late, { demand }))).pipe(slowly()),
    );
    const staged = counter();
    record(
      withDemand((demand) =>
        concat(
          pull('a', { demand }),
          pull(staged).pipe(boundedConcatMap((n) => [n], { capacity: 1, demand })),
        ),
      ).pipe(blocked()),
    );
    await tick(30);
    expect([result.values, late.pulled, staged.pulled]).toEqual([['a', 'b', 0], 4, 3]);
  });

  test('is ignored with `demand: null`', () => {
    const side = [];
    const start = () => {
      side.push(record(pull('xyz', { demand: null })));
      side.push(
        record(
          of(...'xyz').pipe(boundedConcatMap((item) => [item], { capacity: 1, demand: null })),
        ),
      );
    };
    record(of(1, 2).pipe(tap({ complete: start }), blocked()));
    expect(side.map(({ values }) => values.join(''))).toEqual(['xyz', 'xyz']);
  });

  test("paces a user's own source, and tells it of the end", async () => {
    const log = [];
    let held;
    const own$ = withDemand((demand) => {
      held = demand;
      return new Observable((subscriber) => {
        demand.whenRoom(() => log.push('cancelled'))();
        demand.whenRoom(throwing('bug'));
        demand.whenRoom(() => {
          log.push(demand.revoked ? 'revoked' : demand.hasRoom);
          subscriber.next(log.length);
          return true;
        });
      });
    });
    const result = record(own$.pipe(slowly()));
    await tick(10);
    expect([held.hasRoom, held.revoked]).toEqual([false, false]);
    result.unsubscribe();
    held.whenRoom(() => void log.push('late'));
    expect(log).toEqual([true, true, true, true, 'revoked', 'late']);
    expect([held.hasRoom, unhandled.splice(0)]).toEqual([false, ['bug']]);
  });

  test('once revoked, fails a shared pull and frees a shared stage', async () => {
    const source$ = pull(counter()).pipe(share());
    const staged$ = pull('abcde').pipe(
      boundedConcatMap((item) => [item], { capacity: 1 }),
      share(),
    );
    const [pulled, staged] = [source$, staged$].map((shared$) => {
      const paced = record(shared$.pipe(blocked()));
      const other = record(shared$);
      paced.unsubscribe();
      return other;
    });
    expect(pulled.end.code).toBe('NO_DEMAND');
    expect([staged.values.join(''), staged.end]).toEqual(['cde', 'complete']);
  });
});

describe('a stop', () => {
  const stopped = (source, { onUnsent: own, ...options } = {}) => {
    const shutdown = new Shutdown({ cleanupMs: 100, ...options });
    const unsent = [];
    const onUnsent = own ?? ((item) => unsent.push(item));
    const result = record(
      pull(source, { onUnsent, shutdown }).pipe(
        takeUntil(shutdown.requested$),
        slowly({ shutdown }),
      ),
    );
    return { shutdown, unsent, result, done: follow(shutdown.done) };
  };

  test('does not wait for a pending next(), whose late item goes to onUnsent', async () => {
    const source = manual();
    const { shutdown, unsent, result, done } = stopped(source);
    shutdown.request();
    expect([result.end, source.closed]).toEqual(['complete', 1]);
    await tick(20);
    expect(done.state).toBe('pending');
    source.give('late');
    await tick();
    expect([unsent, source.closed, timers()]).toEqual([['late'], 1, 0]);
    expect(done.value).toMatchObject({ ok: true, problems: [] });
  });

  test.each([8_000, 10])(
    'reports a next() that never ends, with a grace of %i ms',
    async (graceMs) => {
      const { shutdown, done } = stopped(manual(), { graceMs });
      shutdown.request();
      await tick(51);
      expect(done.value).toMatchObject({
        outcome: 'drained',
        ok: true,
        problems: [{ kind: 'source', name: 'pull', state: 'open' }],
      });
    },
  );

  test('without onUnsent waits only a moment for an idle source, and is clean', async () => {
    const shutdown = new Shutdown({ cleanupMs: 100 });
    record(pull(manual()).pipe(takeUntil(shutdown.requested$), slowly()));
    shutdown.request();
    await tick(52);
    expect(await shutdown.done).toMatchObject({ ok: true, durationMs: 51 });
  });

  test('aborts the signal, and ignores the failure that follows', async () => {
    const source = manual();
    const { shutdown, result, done } = stopped((signal) => {
      signal.onabort = () => source.fail(signal.reason);
      return source;
    });
    shutdown.request();
    await tick();
    expect([result.end, done.value.ok]).toEqual(['complete', true]);
  });

  test('gives a held item to onUnsent', async () => {
    const source = manual();
    const onUnsent = jest.fn();
    const push$ = new Subject();
    const result = record(merge(pull(source, { onUnsent }), push$).pipe(blocked()));
    push$.next(1);
    push$.next(2);
    source.give(undefined);
    await tick();
    result.unsubscribe();
    expect(onUnsent.mock.calls).toEqual([[undefined]]);
  });

  test('from inside the source closes it after its next()', async () => {
    const log = [];
    const { unsent, done } = (() => {
      const run = stopped(function* () {
        try {
          yield* [1, 2, 3];
          run.shutdown.request();
          yield 4;
        } finally {
          log.push('closed');
        }
      });
      return run;
    })();
    await tick(30);
    expect([log, unsent, done.value.totals.completed, done.value.ok]).toEqual([
      ['closed'],
      [4],
      3,
      true,
    ]);
  });

  test('awaits onUnsent, and reports it and a close that fail', async () => {
    const source = manual();
    const iterator = { ...source[Symbol.asyncIterator](), return: () => Promise.reject('stuck') };
    const { shutdown, done } = stopped(
      { [Symbol.asyncIterator]: () => iterator },
      { onUnsent: () => sleep(5).then(throwing('lost')) },
    );
    shutdown.request();
    source.give('late');
    await tick(5);
    expect(done.value.problems.map(({ name, error }) => `${name} ${error}`)).toEqual([
      'pull/close stuck',
      'pull/onUnsent lost',
    ]);
    expect(done.value.ok).toBe(false);
  });

  test('closes an idle Node stream', async () => {
    const stream = new PassThrough();
    const { shutdown, done } = stopped(stream);
    await tick(1);
    shutdown.request();
    await tick();
    expect([stream.destroyed, done.value.problems]).toEqual([true, []]);
  });

  const nodeStream = (source) => Readable.from(source, { highWaterMark: 40 });
  const webStream = (source) => {
    const iterator = source[Symbol.iterator]();
    const pull = (controller) => controller.enqueue(iterator.next().value);
    return new ReadableStream(
      { pull, cancel: () => void iterator.return() },
      { highWaterMark: 40 },
    );
  };

  test.each([
    ['Node', nodeStream],
    ['web', webStream],
  ])('gives onUnsent what a %s stream had read ahead', async (_, stream) => {
    const source = counter();
    const { shutdown, result, unsent } = stopped(stream(source));
    await tick(25);
    shutdown.request();
    await tick(50);
    expect(unsent.length).toBeGreaterThan(30);
    expect([...result.values, ...unsent]).toEqual([...Array(source.pulled).keys()]);
    expect([source.closed, (await shutdown.done).problems]).toEqual([1, []]);
  });
});

describe('a source', () => {
  test('that ends or fails by itself is not closed', async () => {
    const source = manual();
    const failed = record(pull(source).pipe(slowly()));
    source.fail('boom');
    const close = jest.fn();
    const ended = record(
      pull({ [Symbol.iterator]: () => ({ next: () => ({ done: true }), return: close }) }).pipe(
        slowly(),
      ),
    );
    await tick();
    expect([failed.end, source.closed, ended.end, close.mock.calls]).toEqual([
      'boom',
      0,
      'complete',
      [],
    ]);
  });

  test('that cannot be opened fails the stream', () => {
    expect(record(pull(throwing('boom')).pipe(slowly())).end).toBe('boom');
    expect(record(pull(() => 42).pipe(slowly())).end.message).toMatch(
      /^source must be an iterable.*got 42/,
    );
  });
});

describe('a Node stream', () => {
  test('that fails before its first read fails the stream then, and not the process', async () => {
    const stream = new PassThrough();
    const result = record(merge(of(1, 2, 3), pull(stream)).pipe(slowly()));
    stream.destroy(new Error('no such file'));
    await tick(50);
    expect([result.values, result.end.message]).toEqual([[1, 2, 3], 'no such file']);
  });
});

test.each([
  [600, { ok: true, durationMs: 600, problems: [] }],
  [5_000, { ok: false, problems: [{ kind: 'callback', name: 'pull/onUnsent', state: 'open' }] }],
])('an onUnsent that takes %i ms is awaited until cleanupMs runs out', async (ms, report) => {
  const shutdown = new Shutdown({ graceMs: 1_000, cleanupMs: 100 });
  const source = manual();
  const source$ = pull(source, { onUnsent: () => sleep(ms), shutdown });
  record(source$.pipe(takeUntil(shutdown.requested$), slowly()));
  const done = follow(shutdown.done);
  shutdown.request();
  source.give('late');
  await tick(1_101);
  expect(done.value).toMatchObject(report);
});

test.each([
  [10, { durationMs: 15, problems: [] }],
  [5_000, { problems: [{ kind: 'callback', name: 'pull/onUnsent', state: 'open' }] }],
])('after a force, a late item whose onUnsent takes %i ms is not forgotten', async (ms, report) => {
  const shutdown = new Shutdown({ cleanupMs: 100 });
  const source = manual();
  const source$ = pull(source, { onUnsent: () => sleep(ms), shutdown });
  record(source$.pipe(takeUntil(shutdown.requested$), slowly()));
  const done = follow(shutdown.done);
  shutdown.force();
  await tick(5);
  source.give('late');
  await tick(100);
  expect(done.value).toMatchObject(report);
});

test('an item that comes after the wait for it, while a stage drains, is still put back', async () => {
  const shutdown = new Shutdown({ cleanupMs: 10 });
  const source = manual();
  const log = [];
  const onUnsent = (item) => sleep(100).then(() => log.push(`${item} put back`));
  shutdown.defer('pool', () => log.push('pool closed'));
  record(
    pull(source, { onUnsent, shutdown }).pipe(takeUntil(shutdown.requested$), slowly({ shutdown })),
  );
  source.give('early');
  await tick();
  shutdown.request();
  await tick(7);
  source.give('late');
  await tick(100);
  expect(log).toEqual(['late put back', 'pool closed']);
});

test.each([
  ['on an item', map(throwing('bug')), 5],
  ['at the end', map((item) => item), 15],
])("a subscriber's teardown that throws %s is reported", async (_, last, stopMs) => {
  const shutdown = new Shutdown();
  const log = [];
  async function* rows() {
    try {
      yield 1;
    } finally {
      await sleep(10).then(() => log.push('cursor closed'));
    }
  }
  const done = follow(shutdown.done);
  shutdown.defer('pool', () => log.push('pool closed'));
  const rows$ = pull(rows(), { onUnsent() {}, shutdown, demand: null });
  record(rows$.pipe(finalize(throwing('broken')), last));
  await tick(stopMs);
  shutdown.request();
  await tick(10);
  expect(log).toEqual(['cursor closed', 'pool closed']);
  expect(done.value.problems).toMatchObject([
    { name: 'pull/teardown', error: { errors: ['broken'] } },
  ]);
});

test("a subscriber's teardown that throws on a failed read is reported", async () => {
  const shutdown = new Shutdown();
  const source = manual();
  const result = record(
    pull(source, { shutdown, demand: null }).pipe(finalize(throwing('broken'))),
  );
  source.fail('boom');
  await tick();
  shutdown.request();
  expect(result.end).toBe('boom');
  expect((await shutdown.done).problems).toMatchObject([
    { name: 'pull/teardown', error: { errors: ['broken'] } },
  ]);
});

test.each([
  ['sync', Symbol.iterator, (step) => step],
  ['async', Symbol.asyncIterator, async (step) => step],
])('a step whose value cannot be read fails the stream (%s)', async (_, symbol, give) => {
  const step = Object.defineProperty({ done: false }, 'value', { get: throwing('undecodable') });
  const close = jest.fn(() => give({ done: true }));
  const source = { [symbol]: () => ({ next: () => give(step), return: close }) };
  const result = record(pull(source).pipe(slowly()));
  await tick();
  expect(result.end).toBe('undecodable');
  expect(close).toHaveBeenCalledTimes(1);
});

describe.each([
  ['the deadline', { graceMs: 50, cleanupMs: 100 }],
  ["a phase's limit", { phaseLimitsMs: { consumers: 50 }, cleanupMs: 100 }],
])('at %s', (_, limits) => {
  async function* poll(signal) {
    yield 'a';
    await new Promise((resolve) => signal.addEventListener('abort', resolve));
    yield 'b';
  }
  const readAhead = () => {
    const stream = new Readable({ objectMode: true, read() {} });
    for (const item of ['running', 'queued', 'b']) stream.push(item);
    return stream;
  };

  test.each([
    ['an item that the abort brings', poll],
    ["a stream's read-ahead", readAhead],
  ])('%s is put back before a resource closes', async (_, source) => {
    const shutdown = new Shutdown(limits);
    const log = [];
    const onUnsent = (item) => sleep(70).then(() => log.push(`${item} put back`));
    shutdown.defer('pool', () => log.push('pool closed'));
    const never = () => new Observable();
    const stage = boundedConcatMap(never, { capacity: 1, shutdown });
    record(pull(source, { onUnsent, shutdown }).pipe(stage));
    await tick(1);
    shutdown.request();
    await tick(150);
    expect(log).toEqual(['b put back', 'pool closed']);
  });

  test('a source that goes on waiting is given up after half of cleanupMs', async () => {
    const shutdown = new Shutdown(limits);
    const done = follow(shutdown.done);
    record(pull(manual(), { onUnsent() {}, shutdown, demand: null }));
    shutdown.request();
    await tick(99);
    expect(done.value).toBeUndefined();
    await tick(5);
    expect(done.value.problems).toMatchObject([{ kind: 'source', state: 'open' }]);
  });

  test("a child's idle source leaves the parent its time for resources", async () => {
    const shutdown = new Shutdown(limits);
    const done = follow(shutdown.done);
    const child = shutdown.child('child', { cleanupMs: 4_000 });
    shutdown.defer('pool', () => sleep(20));
    record(pull(manual(), { onUnsent() {}, shutdown: child, demand: null }));
    shutdown.request();
    await tick(130);
    expect(done.value?.problems).toMatchObject([{ kind: 'source', state: 'open' }]);
  });

  test('an item from a source that was given up is awaited while the phase is open', async () => {
    const shutdown = new Shutdown(limits);
    const log = [];
    shutdown.defer('pool', () => log.push('pool closed'));
    const [early, late] = [60, 30].map((ms) => {
      const source = manual();
      const onUnsent = (item) => sleep(ms).then(() => log.push(`${item} put back`));
      record(pull(source, { onUnsent, shutdown }).pipe(slowly({ shutdown })));
      return source;
    });
    shutdown.request();
    await tick(60);
    early.give('a');
    await tick(50);
    late.give('b');
    await tick(40);
    expect(log).toEqual(['a put back', 'b put back', 'pool closed']);
  });
});
