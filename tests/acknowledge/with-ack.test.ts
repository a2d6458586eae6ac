import * as rx from 'rxjs';
import {
  Shutdown,
  WorkQueue,
  acknowledge,
  boundedBatchMap,
  boundedBuffer,
  boundedConcatMap,
  boundedMergeMap,
  broadcast,
  formatReport,
  pull,
  toAsyncIterable,
  withAck,
} from 'rx-drain';
import { follow, forever, record, sleep, taking } from '../../marble-tests/helpers';
import { counted, range } from '../compose/helpers';
import { useStops } from '../defaults/helpers';
import { answering } from './helpers';

const { tick, stop, printed } = useStops();
const boom = new Error('boom');
const failing =
  (bad, ms = 1) =>
  async (item) => {
    await sleep(ms);
    if ([item].flat().includes(bad)) throw boom;
    return item;
  };
const split = boundedConcatMap((item: string) => [`${item}1`, `${item}2`]);

describe('an item is acknowledged after its last descendant', () => {
  const tails = {
    'two stages': [20, boundedConcatMap(taking(10)), boundedConcatMap(taking(10))],
    'a split': [20, split, boundedConcatMap(taking(10))],
    'a stock split': [20, rx.mergeMap((item) => [item, item]), boundedConcatMap(taking(10))],
    'a split and a batch': [10, split, boundedBatchMap(taking(10))],
    broadcast: [30, broadcast(boundedConcatMap(taking(10)), boundedConcatMap(taking(30)))],
    jobs: [10, boundedBuffer(), rx.concatMap((job) => job.run(taking(10)))],
    'jobs and a stage': [
      20,
      boundedBuffer(),
      rx.concatMap((job) => job.run(taking(10))),
      boundedConcatMap(taking(10)),
    ],
    'acknowledge()': [10, boundedConcatMap(taking(10)), acknowledge(), rx.delay(50)],
  };
  test.each(Object.keys(tails))('through %s', async (name) => {
    const [ms, ...operators] = tails[name];
    const { answers, from } = answering();
    const result = record(from('a').pipe(...(operators as [])));
    await tick(ms - 1);
    expect(answers).toEqual([]);
    await tick(1);
    expect(answers).toEqual(['a']);
    await tick(100);
    expect([answers, result.end]).toEqual([['a'], 'complete']);
  });

  test('through toAsyncIterable, once the loop asks for the next', async () => {
    const { answers, from } = answering();
    const loop = async () => {
      for await (const item of toAsyncIterable(from('abc'))) {
        await sleep(10);
        if (item === 'b') throw boom;
      }
    };
    const result = follow(loop());
    await tick(9);
    expect(answers).toEqual([]);
    await tick(100);
    expect([answers.toSorted(), result.state]).toEqual([['a', 'b!', 'c!'], 'rejected']);
  });
});

describe('how an item ends', () => {
  test('a failure goes to nack once its siblings have ended, and the stream goes on', async () => {
    const { answers, reasons, from } = answering();
    const write = (part) => (part === 'a1' ? failing('a1')(part) : sleep(20));
    const result = record(from('ab').pipe(split, boundedMergeMap(write)));
    await tick(19);
    expect(answers).toEqual([]);
    await tick(1);
    expect([answers, reasons, result.end]).toEqual([['a!', 'b'], [boom], 'complete']);
  });

  test('one that is filtered, empty, dropped or taken by a deadLetter is done', async () => {
    const { answers, operator } = answering();
    const options = { capacity: 1, overflow: 'drop-oldest', deadLetter: () => {} } as const;
    record(
      rx.from('abcde').pipe(
        operator,
        rx.filter((item) => item !== 'a'),
        rx.mergeMap((item) => (item === 'b' ? [] : [item])),
        boundedConcatMap(failing('c'), options),
      ),
    );
    await tick(10);
    expect(answers.toSorted()).toEqual([...'abcde']);
  });

  test('a redelivered one is batched alone', async () => {
    const { answers, from } = answering({ redelivered: (item) => item < 'c' });
    record(from('abcd').pipe(boundedBatchMap(failing('a'))));
    await tick(10);
    expect(answers).toEqual(['a!', 'b', 'c', 'd']);
  });

  test.each([
    [(_item) => {}, [expect.stringMatching(/An item of "messages" failed: Error: boom/)]],
    [(_item, _error) => {}, []],
  ])('a failure is printed once, unless nack takes the error', async (nack, expected) => {
    const { from } = answering({ nack });
    record(from('aaa').pipe(boundedConcatMap(failing('a'))));
    await tick(10);
    expect(printed).toEqual(expected);
  });

  test('takeWhile hands back the item that ends it', async () => {
    const { answers, from } = answering();
    record(
      from('abc').pipe(
        rx.takeWhile((item) => item !== 'b'),
        boundedConcatMap(taking(1)),
      ),
    );
    await tick(10);
    expect(answers).toEqual(['b!', 'a']);
  });

  test('a map that throws fails its item', async () => {
    const { answers, reasons, from } = answering();
    const check = rx.map((item) => {
      if (item === 'b') throw boom;
    });
    const result = record(from('ab').pipe(boundedConcatMap(taking(1)), check));
    await tick(10);
    expect([answers, reasons, result.end]).toEqual([['a', 'b!'], [boom], boom]);
  });

  test.each([
    ['count', rx.count(), 2],
    ['toArray', rx.toArray(), ['a', 'b']],
  ])('%s may collect the last results', async (_, operator, expected) => {
    const { answers, from } = answering();
    const result = record(from('ab').pipe(boundedConcatMap(taking(1)), operator, rx.tap()));
    await tick(10);
    expect([answers, result.values]).toEqual([['a', 'b'], [expected]]);
  });
});

describe('an item that cannot be followed is refused, and goes back', () => {
  const last = boundedConcatMap(taking(1));
  const tails = {
    'bufferTime before a stage': [rx.bufferTime(10), last],
    'concatMap after the last stage': [last, rx.concatMap(taking(5))],
    'a switchMap that starts with a value': [
      rx.switchMap((item) => taking(5)(item).pipe(rx.startWith(item))),
      last,
    ],
    debounceTime: [rx.debounceTime(5), last],
    observeOn: [rx.observeOn(rx.asyncScheduler), last],
    'toArray before a stage': [rx.toArray(), last],
    'toArray before concatMap': [last, rx.toArray(), rx.concatMap(taking(5))],
    share: [rx.share(), last],
  };
  test.each(Object.keys(tails))('%s', async (name) => {
    const { answers, from } = answering();
    const result = record(from('abc').pipe(...(tails[name] as [])));
    await tick(100);
    expect(result.end).toMatchObject({ code: 'UNTRACKED_ITEM' });
    expect(result.end.message).toMatch(/boundedBatchMap|broadcast/);
    expect(answers).toContain('a!');
    expect(answers.filter((answer) => !answer.endsWith('!'))).toEqual([]);
  });
});

describe('a source within a handler', () => {
  const run = async (...later) => {
    const { answers, from } = answering();
    const result = record(pull(['ab']).pipe(boundedMergeMap(from), ...(later as [])));
    await tick(100);
    return [answers, result.end.code ?? result.end];
  };

  test.each([boundedBatchMap(taking(1)), rx.concatMap(taking(1))])(
    'is refused if work follows that stage',
    async (later) => expect(await run(later)).toEqual([['a!'], 'UNTRACKED_ITEM']),
  );

  test('is answered if none does', async () => {
    expect(await run(rx.count())).toEqual([['a', 'b'], 'complete']);
  });
});

describe('the answers', () => {
  test("are awaited by a queue's last stage, if they feed it", async () => {
    const queue = new WorkQueue();
    const { from } = answering({ ack: () => sleep(50) });
    const result = record(queue.consume(taking(1)).pipe(boundedConcatMap(taking(1))));
    record(queue.feed(from('a')));
    queue.close();
    await tick(51);
    expect(result.end).toBeUndefined();
    await tick(1);
    expect(result.end).toBe('complete');
  });

  test('are awaited before the stream completes and resources close', async () => {
    const shutdown = new Shutdown();
    const events = [];
    shutdown.defer('connection', () => events.push('closed'));
    pull('a')
      .pipe(
        rx.takeUntil(shutdown.requested$),
        withAck({ ack: () => sleep(50).then(() => events.push('acked')), nack: () => {} }),
        boundedConcatMap(taking(10)),
      )
      .subscribe({ complete: () => events.push('complete') });
    expect((await stop(shutdown)).ok).toBe(true);
    expect(events).toEqual(['acked', 'complete', 'closed']);
  });

  test('hold the source back while many are in flight', async () => {
    const source = counted();
    const ack = jest.fn(forever);
    const { operator } = answering({ ack });
    record(pull(source.items).pipe(operator, boundedConcatMap(taking(1))));
    await tick(1_000);
    expect(ack).toHaveBeenCalledTimes(64);
    expect(source.read).toBeLessThan(200);
  });

  test.each([
    ['fails', () => Promise.reject(boom), { name: 'messages/ack', error: boom }],
    ['hangs', forever, { name: 'messages/ack', state: 'open' }],
  ])('one that %s is reported', async (_, ack, problem) => {
    const shutdown = new Shutdown({ graceMs: 50, cleanupMs: 20 });
    const { from } = answering({ ack });
    record(from('a').pipe(boundedConcatMap(taking(10), { shutdown })));
    expect(await stop(shutdown)).toMatchObject({ ok: false, problems: [problem] });
  });

  test.each(['before', 'after'])('count whole items, %s the gate', async (place) => {
    const shutdown = new Shutdown({ graceMs: 55 });
    const { answers, operator } = answering({ name: 'documents' });
    const gate = rx.takeUntil(shutdown.requested$);
    const [first, second] = place === 'before' ? [operator, gate] : [gate, operator];
    const parts = boundedConcatMap((item) => [item, item], { capacity: 10 });
    record(pull(range(10)).pipe(first, second, parts, boundedConcatMap(taking(5))));
    await tick(1);
    expect(shutdown.snapshot().items).toMatchObject([{ name: 'documents', unacknowledged: 10 }]);
    const report = await stop(shutdown);
    expect(answers.toSorted()).toEqual(['0', '1', '2', '3', '4', '5!', '6!', '7!', '8!', '9!']);
    expect(formatReport(report)).toContain('10 documents: 5 done, 5 handed back');
  });

  test('tell a failure from a hand-back', async () => {
    const shutdown = new Shutdown({ graceMs: 15 });
    const outcomes = [];
    const { from } = answering({ nack: (item, _, outcome) => outcomes.push([item, outcome]) });
    record(
      from('ab').pipe(boundedConcatMap(failing('a', 10), { shutdown }), boundedBatchMap(forever)),
    );
    await stop(shutdown);
    expect(outcomes).toEqual([
      ['a', 'failed'],
      ['b', 'handedBack'],
    ]);
  });

  test('are not awaited by a branch that retires early', async () => {
    const { answers, from } = answering();
    const retiring = boundedConcatMap(taking(1), { until: rx.timer(5) });
    const result = record(from('a').pipe(boundedConcatMap(taking(10)), broadcast(retiring)));
    await tick(5);
    expect([answers, result.end]).toEqual([['a!'], 'complete']);
  });

  test('need both callbacks', () => {
    expect(() => withAck({ ack: () => {} } as never)).toThrow(/nack must be a function/);
  });
});
