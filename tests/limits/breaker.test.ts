import { NEVER, Subject, of } from 'rxjs';
import { boundedMergeMap, pull } from 'rx-drain';
import { record, taking, useFakeClock } from '../../marble-tests/helpers';
import { failing, range, startsOf } from './helpers';

const send = (items, handler, options) =>
  record(pull(items).pipe(boundedMergeMap(handler, { deadLetter: () => {}, ...options })));
const breaker = { failures: 2, openMs: 10 };

test('errors that retry.when rejects do not open it', () => {
  let result;
  const starts = startsOf(({ logged }) => {
    const handler = (item) => (item < 30 ? failing('invalid') : of(item));
    const retry = { attempts: 3, when: (error) => error !== 'invalid' };
    result = send(range(40), logged(handler), { concurrency: 1, retry, breaker });
  });
  expect(result.values).toEqual(range(40).slice(30));
  expect(starts).toMatch(/ 39@30$/);
});

test('a trial that retry.when rejects is followed by another at once', () => {
  const starts = startsOf(({ logged }) => {
    const handler = (item) => (item === 'e' ? of(item) : failing(item < 'c' ? 'down' : 'invalid'));
    const retry = { attempts: 1, when: (error) => error !== 'invalid' };
    send('abcde', logged(handler), { concurrency: 1, retry, breaker });
  });
  expect(starts).toBe('a@0 b@1 c@12 d@13 e@14');
});

test('it opens at a concurrency of 1, without requeue, and no item is given up', () => {
  let result;
  const starts = startsOf(({ logged, now }) => {
    const handler = (item) => (now() < 30 ? failing() : of(item));
    const retry = { attempts: 5, delayMs: 1, maxDelayMs: 1 };
    result = send('abc', logged(handler), { concurrency: 1, retry, breaker });
  });
  expect(starts).toBe('a@0 a@2 b@3 c@14 a@25 b@36 c@36 a@36');
  expect(result.values.sort()).toEqual(['a', 'b', 'c']);
});

test('a trial that hangs does not hold it open', () => {
  const starts = startsOf(({ logged }) => {
    const handler = (item) => (item < 'c' ? failing() : item === 'c' ? NEVER : taking(1)(item));
    send('abcdef', logged(handler), { concurrency: 2, breaker: { failures: 1, openMs: 10 } });
  });
  expect(starts).toBe('a@0 b@0 c@1 d@11 e@12 f@13');
});

test('a later trial closes it while an earlier one hangs', () => {
  const starts = startsOf(({ logged, at }) => {
    const items$ = new Subject();
    const handler = (item) => (item < 'c' ? failing() : item === 'c' ? NEVER : taking(1)(item));
    const options = { concurrency: 3, breaker, deadLetter: () => {} };
    items$.pipe(boundedMergeMap(logged(handler), options)).subscribe();
    for (const item of 'ab') items$.next(item);
    at(2, () => [...'cdef'].forEach((item) => items$.next(item)));
  });
  expect(starts).toBe('a@0 b@0 c@11 d@21 e@22 f@22');
});

describe('a time that Retry-After names', () => {
  const clock = useFakeClock();

  test.each([
    ['seconds', () => '60', 60_000],
    ['a date', () => new Date(60_000).toUTCString(), 60_000],
    ['a date in a week', () => new Date(604_800_000).toUTCString(), 604_800_000],
  ])('as %s is waited out by every retry and trial', async (_, header, openAt) => {
    const calls = [];
    const handler = async (item) => {
      calls.push(Date.now());
      if (Date.now() < openAt) throw header();
      return item;
    };
    const retry = { attempts: 2, requeue: true, delay: (error) => error };
    const { values } = send('abc', handler, { concurrency: 1, retry, breaker });
    await clock.tick(openAt + 100);
    expect(values.sort()).toEqual(['a', 'b', 'c']);
    expect(calls.filter((time) => time < openAt)).toEqual([0, 0]);
  });

  test('is no wait once it has passed', async () => {
    const handler = (item, { attempt }) => (attempt > 1 ? Date.now() : Promise.reject('late'));
    const retry = { attempts: 2, delayMs: 5_000, delay: () => -20 };
    const { values } = send('a', handler, { retry });
    await clock.tick(5);
    expect(values).toHaveLength(1);
  });
});

test('retries keep to a concurrency that was lowered while they waited', () => {
  const starts = startsOf(({ logged, at }) => {
    const concurrency$ = new Subject();
    const handler = (item, { attempt }) => (attempt === 1 ? failing() : taking(2)(item));
    const retry = { attempts: 2, delayMs: 9 };
    send(range(8), logged(handler), { concurrency: 8, concurrency$, retry });
    at(5, () => concurrency$.next(1));
  });
  expect(starts.split(' ').slice(8)).toEqual(range(8).map((item) => `${item}@${10 + item * 2}`));
});
