import { Subject, of, takeUntil } from 'rxjs';
import {
  Shutdown,
  WorkQueue,
  abandonedItems,
  boundedBatchMap,
  boundedConcatMap,
  pull,
  withAck,
} from 'rx-drain';
import {
  abandonLog,
  follow,
  record,
  sleep,
  taking,
  useFakeClock,
} from '../../marble-tests/helpers';
import { startsOf } from './helpers';

/** A bulk API that rejects the capital letters, in their first so many attempts. */
const bulk =
  (times = Infinity) =>
  (rows, { fail, attempt }) => {
    const isBad = (row) => row < 'a' && attempt <= times;
    rows.forEach((row, index) => isBad(row) && fail(index, new Error(`bad ${row}`)));
    return taking(1)(rows.filter((row) => !isBad(row)).join(''));
  };
const retry = { attempts: 3, delayMs: 5 };

describe('in virtual time', () => {
  test('the row that is failed is alone retried, and alone given up', () => {
    const heard = [];
    let result;
    const starts = startsOf(({ logged }) => {
      const onRetry = (item, { message }, attempt) => heard.push(`${item} ${attempt}: ${message}`);
      const deadLetter = (item, { message }) => heard.push(`${item} dead: ${message}`);
      const options = { size: 3, retry, onRetry, deadLetter };
      result = record(pull('aBcde').pipe(boundedBatchMap(logged(bulk()), options)));
    });
    expect(starts).toBe('a+B+c@0 B@6 B@17 d+e@18');
    expect(heard).toEqual(['B 1: bad B', 'B 2: bad B', 'B dead: bad B']);
    expect([result.values, result.end]).toEqual([['ac', 'de'], 'complete']);
  });

  test('failed rows are retried together, after the longest wait, unless they are hopeless', () => {
    const heard = [];
    const handler = (rows, { fail, attempt }) => {
      if (attempt === 1) [3, 'hopeless', 9].forEach((error, index) => fail(index, error));
      return taking(1)(rows);
    };
    const options = {
      retry: { attempts: 2, when: Number.isInteger, delay: (error) => +error || undefined },
      onRetry: (...own) => heard.push(own),
      deadLetter: (...own) => heard.push(own),
    };
    const starts = startsOf(({ logged }) =>
      record(pull('abcd').pipe(boundedBatchMap(logged(handler), options))),
    );
    expect(starts).toBe('a+b+c+d@0 a+c@10');
    expect(heard).toEqual([
      ['a', 3, 1],
      ['c', 9, 1],
      ['b', 'hopeless'],
    ]);
  });

  test('failed rows take one worker, and leave the rest to other groups', () => {
    const options = {
      retry,
      size: 3,
      concurrency: 2,
      lingerMs: 1,
      group: (row) => row < 'x',
      groupConcurrency: 1,
    };
    const starts = startsOf(({ logged, at }) => {
      const rows$ = new Subject();
      record(rows$.pipe(boundedBatchMap(logged(bulk(1)), options)));
      for (const row of 'ABc') rows$.next(row);
      at(2, () => rows$.next('x'));
    });
    expect(starts).toBe('A+B+c@0 x@3 A+B@6');
  });

  test('a batch whose rows all fail counts for a breaker', () => {
    const options = { size: 2, breaker: { failures: 2, openMs: 50 }, deadLetter: () => {} };
    const starts = startsOf(({ logged, now }) => {
      const handler = (...own) => bulk(now() < 9 ? 1 : 0)(...own);
      record(pull('ABCDEF').pipe(boundedBatchMap(logged(handler), options)));
    });
    expect(starts).toBe('A+B@0 C+D@1 E+F@52');
  });

  test('a rate that is lowered under a failed row takes no later item with it', () => {
    const buried = [];
    const starts = startsOf(({ logged, at }) => {
      const [rows$, rate$] = [new Subject(), new Subject()];
      const handler = (...own) => (rate$.next({ limit: 2, perMs: 1 }), bulk()(...own));
      const rate = { limit: 9, perMs: 1, cost: (row) => (row === 'B' ? 5 : 1) };
      const deadLetter = (row, { message }) => buried.push(`${row}: ${message}`);
      record(rows$.pipe(boundedBatchMap(logged(handler), { size: 2, rate, rate$, deadLetter })));
      for (const row of 'aB') rows$.next(row);
      at(9, () => [...'cd'].forEach((row) => rows$.next(row)));
    });
    expect([starts, buried]).toEqual(['a+B@0 c+d@9', ['B: bad B']]);
  });

  test('under ordered, later batches wait for a retried row', () => {
    let result;
    startsOf(() => {
      const options = { size: 2, concurrency: 2, ordered: true, retry };
      result = record(pull('aBcd').pipe(boundedBatchMap(bulk(1), options)));
    });
    expect(result.values).toEqual(['a', 'B', 'cd']);
  });

  test('failed rows do not open a breaker', () => {
    const options = { size: 3, breaker: { failures: 2, openMs: 50 }, deadLetter: () => {} };
    const starts = startsOf(({ logged }) =>
      record(pull('ABcDef').pipe(boundedBatchMap(logged(bulk()), options))),
    );
    expect(starts).toBe('A+B+c@0 D+e+f@1');
  });

  test('if nobody answers for the row, the stream fails, and only that row comes back', () => {
    let result;
    startsOf(() => (result = record(pull('aBcD').pipe(boundedBatchMap(bulk())))));
    expect([result.values, result.end.message]).toEqual([['ac'], 'bad B']);
    const back = abandonedItems(result.end).map(({ item, state, error }) => [
      item,
      state,
      error.message,
    ]);
    expect(back).toEqual([
      ['B', 'failed', 'bad B'],
      ['D', 'failed', 'bad D'],
    ]);
  });

  test('a checkpoint stops before a row that a deadline hands back', () => {
    const [onAbandon, commits] = [abandonLog(), []];
    startsOf(({ at }) => {
      const shutdown = new Shutdown({ graceMs: 2 });
      const options = { retry, shutdown, onAbandon, onCheckpoint: (item) => commits.push(item) };
      record(pull('aBc').pipe(takeUntil(shutdown.requested$), boundedBatchMap(bulk(), options)));
      at(2, () => shutdown.request());
    });
    expect([onAbandon.calls, commits]).toEqual([['B interrupted'], ['a']]);
  });

  test("each message gets its own answer, and a later stage's failure spares a retried row", () => {
    const answers = [];
    startsOf(() => {
      const ack = (item) => void answers.push(`ack ${item}`);
      const nack = (item) => void answers.push(`nack ${item}`);
      const later = (size) => {
        if (size === 3) throw new Error('later');
      };
      const stage = boundedBatchMap((...own) => (bulk(1)(...own), own[0].length), { retry });
      record(pull('aBc').pipe(withAck({ ack, nack }), stage, boundedConcatMap(later)));
    });
    expect(answers).toEqual(['nack a', 'nack c', 'ack B']);
  });

  test('an index outside the batch fails the batch, and names the cause', () => {
    const { end } = record(of(1, 2).pipe(boundedBatchMap((_, { fail }) => fail(2, 'bad'))));
    expect(end.message).toContain('an index of the batch, from 0 to 1; got 2');
  });
});

describe('with promises', () => {
  const clock = useFakeClock();

  test('only the submit of the failed row rejects', async () => {
    const queue = new WorkQueue();
    queue.consumeBatches(async (rows, { fail }) => (fail(1, 'bad'), rows.length)).subscribe();
    const answers = [...'abc'].map((item) => follow(queue.submit(item)));
    await clock.tick(1);
    expect(answers).toEqual([
      { state: 'resolved', value: 3 },
      { state: 'rejected', value: 'bad' },
      { state: 'resolved', value: 3 },
    ]);
  });

  test('a batch that fails a row after the deadline is not taken for done', async () => {
    const shutdown = new Shutdown({ graceMs: 5 });
    const onAbandon = abandonLog();
    const handler = (_, { fail }) => sleep(8).then(() => fail(0, 'bad'));
    record(of('a', 'b').pipe(boundedBatchMap(handler, { shutdown, onAbandon })));
    shutdown.request();
    await clock.tick(20);
    expect(onAbandon.calls).toEqual(['a interrupted, b interrupted']);
  });

  test('fail throws once its handler has ended', async () => {
    let late;
    record(of('a').pipe(boundedBatchMap(async (_, { fail }) => void (late = fail))));
    await clock.tick(1);
    expect(() => late(0, 'bad')).toThrow('after its handler had ended');
  });
});
