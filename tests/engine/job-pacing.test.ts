// A job's results wait for room in the next stage, unless the job is that stage's own work.
import {
  BehaviorSubject,
  NEVER,
  Subject,
  concatMap,
  finalize,
  identity,
  ignoreElements,
  lastValueFrom,
  merge,
  mergeMap,
  of,
  share,
  startWith,
  take,
  timer,
} from 'rxjs';
import {
  Shutdown,
  boundedBuffer,
  boundedConcatMap,
  broadcast,
  drainTimeout,
  pull,
  shield,
} from 'rx-drain';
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
  const run = concatMap((job) => job.run(letters));

  it.each([
    ['directly', [run]],
    ['under a shield', [concatMap((job) => job.run(letters).pipe(shield(new Shutdown(), 'job')))]],
    ['behind drainTimeout', [drainTimeout(NEVER, 1), run]],
    ['through share', [run, share()]],
  ])("%s, although that stage's handler has set it going", async (_, operators) => {
    const paused$ = new BehaviorSubject(true);
    const letter$ = of('abcd').pipe(boundedBuffer({ capacity: 1, paused$ }), ...operators);
    const resume = (item) => (paused$.next(false), slowly(item));
    expect(await textOf(merge(letter$, of('x')).pipe(stage(resume)))).toBe('xabcd');
  });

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

  it('although other jobs are passed on to it', async () => {
    const result$ = jobsOf(['x', 'abcd']).pipe(
      mergeMap((job) => (job.value === 'x' ? of(job) : job.run(letters))),
      stage((item) => (item.run ? item.run(slowly) : slowly(item))),
    );
    expect(await textOf(result$)).toBe('xabcd');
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
});
