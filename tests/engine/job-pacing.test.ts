// A job's results wait for room in the next stage, unless the job is that stage's own work.
import {
  Subject,
  concatMap,
  filter,
  finalize,
  identity,
  ignoreElements,
  lastValueFrom,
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
import { boundedBuffer, boundedConcatMap, broadcast, pull } from 'rx-drain';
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

  it('although an earlier job was passed on to it', async () => {
    const result$ = pull(['x', 'abcd']).pipe(
      boundedBuffer({ capacity: 2 }),
      concatMap((job) => (job.value === 'x' ? of(job) : job.run(letters))),
      share(),
      stage((item) => (item.run ? item.run(slowly) : slowly(item))),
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

describe('a job does not wait for room in a stage that is full of jobs, when it is run', () => {
  const afterAwait = async (job) => lastValueFrom((await slowly(job)).run(slowly));

  it.each([
    ['there after an await', [stage(afterAwait)]],
    ['there after a timer', [stage((job) => timer(1).pipe(mergeMap(() => job.run(slowly))))]],
    ['there, behind share', [share(), stage(afterAwait)]],
    ['a stage further on', [stage(slowly), stage((job) => job.run((item) => sleep(5, item)))]],
    [
      'in a branch of a broadcast',
      [
        broadcast(
          stage(afterAwait),
          stage(() => sleep(2, '')),
        ),
      ],
    ],
    [
      'there, although the first was run earlier',
      [
        concatMap((job) => (job.value === 'a' ? job.run(letters) : of(job))),
        stage((item) => (item.run ? afterAwait(item) : [item])),
      ],
    ],
  ])('%s', async (_, operators) => {
    expect(await textOf(jobsOf('abcdef').pipe(...operators))).toBe('abcdef');
  });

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
