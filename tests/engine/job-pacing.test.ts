// A job's results wait for room in the next stage.
import {
  Subject,
  concatMap,
  delay,
  filter,
  finalize,
  identity,
  ignoreElements,
  merge,
  mergeMap,
  of,
  pipe,
  share,
  startWith,
  take,
  tap,
  timer,
} from 'rxjs';
import { abandonedItems, boundedBuffer, boundedConcatMap, broadcast, pull } from 'rx-drain';
import { record, sleep, useFakeClock } from '../../marble-tests/helpers';

const { tick } = useFakeClock();
const stage = (handler) => boundedConcatMap(handler, { capacity: 1 });
const slowly = (item) => sleep(1, item);
const letters = (word) => [...word];
const jobsOf = (words) => pull(words).pipe(boundedBuffer({ capacity: 2, concurrency: 4 }));

async function textOf(result$) {
  const result = record(result$);
  await tick(100);
  expect(result.end).toBe('complete');
  return result.values.join('');
}

describe('a job that is run before the next stage is paced by it', () => {
  it.each([
    ['directly', identity],
    ['through share', share()],
  ])('%s, although something else has gone ahead of its results', async (_, between) => {
    const result$ = of('abcd').pipe(
      boundedBuffer({ capacity: 1 }),
      concatMap((job) => job.run(letters).pipe(startWith('x'))),
      between,
      stage(slowly),
    );
    expect(await textOf(result$)).toBe('xabcd');
  });

  it('in a branch of a broadcast', async () => {
    const branchFor = (word) =>
      pipe(
        filter((job) => job.value === word),
        concatMap((job) => job.run(letters)),
        stage(slowly),
      );
    const result$ = pull(['abcd', 'efgh']).pipe(
      boundedBuffer({ capacity: 2 }),
      broadcast(branchFor('abcd'), branchFor('efgh')),
    );
    expect([...(await textOf(result$))].sort().join('')).toBe('abcdefgh');
  });
});

test.each([
  ['directly', [stage(slowly)]],
  ['behind share', [share(), stage(slowly)]],
  ['after a delay', [delay(1), stage(slowly)]],
  ['in a branch of a broadcast', [broadcast(stage(slowly), stage(slowly))]],
])(
  'a job that is sent into a stage %s is refused, and its item comes back',
  async (_, operators) => {
    const result = record(jobsOf('ab').pipe(...operators));
    await tick(100);
    expect(result.end.message).toMatch(/was sent a job.*send job.value/);
    expect(abandonedItems(result.end).map(({ item }) => item)).toContain('a');
  },
);

describe('a job does not wait for room in the next stage, when it is run', () => {
  it('at the word of a handler there, which waits for its end', async () => {
    const result$ = jobsOf('abcdef').pipe(
      mergeMap((job) => {
        const [go$, over$] = [new Subject(), new Subject()];
        const work$ = go$.pipe(
          take(1),
          mergeMap(() => job.run(slowly)),
          ignoreElements(),
          finalize(() => (over$.next(job.value), over$.complete())),
        );
        return merge(work$, of({ go$, over$ }));
      }),
      stage(({ go$, over$ }) => (go$.next(), over$)),
    );
    expect(await textOf(result$)).toBe('abcdef');
  });

  it('for a handler there, which has sent its item and waits for the answer', async () => {
    const [asked$, item$] = [new Subject(), new Subject()];
    const answering$ = asked$.pipe(
      take(2),
      boundedBuffer({ capacity: 2 }),
      mergeMap((job) => job.run(({ item }) => slowly(item)).pipe(tap(job.value.reply))),
      ignoreElements(),
    );
    const ask = (item) => new Promise((reply) => asked$.next({ item, reply }));
    const text = textOf(merge(answering$, item$).pipe(stage(ask)));
    of('a', 'b').subscribe(item$);
    expect(await text).toBe('ab');
  });
});

test('a job that starts while the next stage answers for an item is paced', async () => {
  const paused$ = new Subject();
  let sent = 0;
  const result = record(
    pull(['a', 'bcdef']).pipe(
      boundedBuffer({ paused$, onCheckpoint: () => paused$.next(false) }),
      concatMap((job) => job.run(letters)),
      tap(() => ++sent === 1 && paused$.next(true)),
      stage(() => timer(10).pipe(ignoreElements())),
    ),
  );
  await tick(15);
  expect(sent).toBeLessThanOrEqual(3);
  await tick(100);
  expect([sent, result.end]).toEqual([6, 'complete']);
});
