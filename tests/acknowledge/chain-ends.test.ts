// The answer that an item gets when the operators after its stage end the stream on it.
import * as rx from 'rxjs';
import {
  Shutdown,
  WorkQueue,
  acknowledge,
  boundedBatchMap,
  boundedBuffer,
  boundedConcatMap,
  boundedMergeMap,
  drainTimeout,
  pull,
  type Job,
} from 'rx-drain';
import { record, sleep, taking, throwing } from '../../marble-tests/helpers';
import { useStops } from '../defaults/helpers';
import { answering } from './helpers';

const { tick, stop } = useStops();
const boom = new Error('boom');
const stage = (options = {}, ms = 1) => boundedConcatMap((item) => sleep(ms, item), options);
const outside = rx.map((item) => item);

/** Sends one item, and gives its answer, with the reason's message. */
async function answerAfter(operators, options = {}) {
  const answers = [];
  const { operator } = answering({
    ack: () => answers.push('done'),
    nack: (_item, reason, outcome) => answers.push(`${outcome}: ${reason.message}`),
  });
  const source$ = rx.concat(rx.of('a'), rx.NEVER);
  const result = record(source$.pipe(operator, stage(options), ...(operators as [])));
  await tick(20);
  result.unsubscribe();
  return answers.join();
}

describe.each([
  ['a subscriber', []],
  ['acknowledge', [acknowledge()]],
  ['acknowledge and a buffer', [acknowledge(), rx.bufferTime(5)]],
  ['a stage', [stage()]],
])('before %s, an item', (_, tail) => {
  test.each([
    ['that take passes on is done', [outside, rx.take(1)], /^done$/],
    ['that first passes on is done', [rx.first(), outside], /^done$/],
    ['that is filtered is done', [rx.filter(() => false), outside], /^done$/],
    ['on which takeWhile ends goes back', [rx.takeWhile(() => false)], /^handedBack: .*left/],
    ['on which map throws has failed', [outside, rx.map(throwing(boom))], /^failed: boom$/],
    [
      'that concatMap has not finished when take ends goes back',
      [rx.tap(), rx.concatMap((item) => rx.concat([item], rx.NEVER)), rx.take(1)],
      /^handedBack: .*its subscriber left/,
    ],
    ['in delay is refused', [rx.delay(5)], /^handedBack: .*a stock operator holds it/],
  ])('%s', async (_, operators, answer) => {
    expect(await answerAfter([...operators, ...tail])).toMatch(answer);
  });
});

test.each([
  ['take', rx.take(1)],
  ['takeWhile', rx.takeWhile(() => false)],
  ['a map that throws', rx.map(throwing(boom))],
  ['a concatMap that is cut off', rx.pipe(rx.concatMap(taking(5)), rx.takeUntil(rx.timer(3)))],
])(
  '%s does not change the answer of an item that has passed acknowledge whole',
  async (_, operator) => {
    expect(await answerAfter([outside, acknowledge(), operator])).toBe('done');
  },
);

test.each([
  ['catchError', rx.catchError(() => rx.NEVER)],
  ['observeOn', rx.observeOn(rx.asyncScheduler)],
])(
  'an item fails before acknowledge, though %s keeps the error from there',
  async (_, operator) => {
    expect(await answerAfter([rx.map(throwing(boom)), operator, acknowledge()])).toBe(
      'failed: boom',
    );
  },
);

test('an item goes back if an error after acknowledge cuts off the rest of its parts', async () => {
  const parts = rx.concatMap((item) => [item, item]);
  expect(await answerAfter([parts, acknowledge(), rx.map(throwing(boom))])).toMatch(
    /^handedBack: .*a later operator failed/,
  );
});

test('an item fails if an operator passes it on to acknowledge and then throws', async () => {
  const thenFail = rx.mergeMap((item) => rx.concat([item], rx.throwError(throwing(boom))));
  expect(await answerAfter([thenFail, acknowledge()])).toBe('failed: boom');
});

test('an item goes back for the reason of a stop that an operator forces', async () => {
  const shutdown = new Shutdown();
  const force = rx.filter(() => (shutdown.force(), false));
  expect(await answerAfter([force, stage({ shutdown })])).toMatch(/^handedBack: .*forced/);
});

test('an item goes back if a later operator fails with the error of a stop', async () => {
  const queue = new WorkQueue({ name: 'other' });
  const other = record(queue.consume(String));
  queue.abort();
  expect(await answerAfter([rx.map(throwing(other.end))])).toMatch(/^handedBack: .*"other"/);
});

test('an item is done if the subscriber leaves on its result', async () => {
  const { answers, from } = answering();
  const subscription = from('ab')
    .pipe(stage(), outside)
    .subscribe(() => subscription.unsubscribe());
  await tick(5);
  expect(answers.toSorted()).toEqual(['a', 'b!']);
});

test('two sources that share the last operators each see their own items arrive', async () => {
  const { answers, from } = answering();
  const after = (ms, items) => from(items).pipe(stage({}, ms));
  record(rx.merge(after(2, 'ab'), after(3, 'cd')).pipe(rx.take(3)));
  await tick(10);
  expect(answers.toSorted()).toEqual(['a', 'b', 'c', 'd!']);
});

describe('a window or a group that stays open', () => {
  const groups = (inner) =>
    rx.pipe(
      rx.groupBy(String),
      rx.mergeMap((group$: rx.Observable<string>) => group$.pipe(inner)),
    );

  test('is followed if its item comes straight out to a stage', async () => {
    expect(await answerAfter([groups(outside), stage()])).toBe('done');
  });

  test.each([
    ['a stage', [groups(rx.delay(5)), stage()]],
    ['the subscriber', [groups(rx.delay(5))]],
    ['the subscriber, since a copy may stay behind', [groups(outside)]],
  ])('is refused if it may hold the item, before %s', async (_, operators) => {
    expect(await answerAfter(operators)).toMatch(/^handedBack: .*a stock operator holds it/);
  });
});

describe('a refusal', () => {
  test('names the stage that share hides', async () => {
    expect(await answerAfter([rx.share(), stage({ name: 'save' })])).toMatch(
      /^handedBack: .*share or an operator of your own hides "save"/,
    );
  });

  test('of a source within a handler says how to join such sources', async () => {
    const result = record(pull(['a']).pipe(boundedMergeMap(answering().from), stage()));
    await tick(5);
    expect(result.end.message).toMatch(/within a stage's handler.*stock merge or mergeMap/);
  });

  test('reports no loss in the operator, since the item has gone back', async () => {
    const shutdown = new Shutdown();
    const { answers, from } = answering();
    record(from('a').pipe(stage({ shutdown }), rx.concatMap(taking(5))));
    await tick(10);
    expect([answers, (await stop(shutdown)).problems]).toEqual([['a!'], []]);
  });

  test('covers the results of a batch, even if only one of its items wants an answer', async () => {
    const { answers, from } = answering();
    const result = record(
      rx.merge(rx.of('x'), from('a')).pipe(boundedBatchMap(taking(1)), rx.concatMap(taking(5))),
    );
    await tick(10);
    expect([answers, result.end.code]).toEqual([['a!'], 'UNTRACKED_ITEM']);
  });

  test("covers what follows a job's run", async () => {
    const { answers, from } = answering();
    const run = rx.concatMap((job: Job<unknown>) => job.run(taking(1)).pipe(rx.delay(5)));
    const result = record(from('a').pipe(boundedBuffer(), run));
    await tick(10);
    expect([answers, result.end.code]).toEqual([['a!'], 'UNTRACKED_ITEM']);
  });
});

test('an operator behind drainTimeout is followed like any other', async () => {
  const through = drainTimeout(rx.NEVER, 1);
  expect(await answerAfter([through, rx.delay(5)])).toMatch(/a stock operator holds it/);
});
