// All stages share one time slice, which ends on a timer. A test that drops its virtual clock drops
// that timer too, and the next test must not wait for it.
import { Subject, from, lastValueFrom, toArray } from 'rxjs';
import { boundedConcatMap, pull } from 'rx-drain';
import { inVirtualTime, record } from '../../marble-tests/helpers';
import { installClock, numbers } from './cpu-clock';

const pipeline = (count, work = () => {}) =>
  pull(numbers(count)).pipe(boundedConcatMap((item) => (work(), [item]), { capacity: 2 }));

const realTime = performance.now.bind(performance);

function spin(ms) {
  for (const end = realTime() + ms; realTime() < end;);
}

let clock;
let leftOver;
const spend = (ms) => () => void (clock.now += ms);

function uninstall() {
  clock?.uninstall();
  clock = undefined;
}

afterEach(() => {
  leftOver?.unsubscribe();
  jest.restoreAllMocks();
  uninstall();
});

/** The next test can use the same clock only if it is still installed. */
const useFakeTimers = () => (clock ??= installClock());

describe.each([
  ['has just begun', 0],
  ['is spent, and a stage waits for the next', 5],
])('the slice %s', (_, itemMs) => {
  describe.each([
    ['fake timers are uninstalled', uninstall],
    ['fake timers are reset', () => clock.reset()],
  ])('when %s:', (_, drop) => {
    beforeEach(() => {
      useFakeTimers();
      leftOver = record(pipeline(10, spend(itemMs)));
      drop();
    });
    testTheNextTest();
  });

  describe('on the real clock:', () => {
    // Set up inside each test, because the real timer would fire between a hook and its test.
    testTheNextTest(() => (leftOver = record(pipeline(10, () => spin(itemMs)))));
  });
});

describe('the slice has begun under a TestScheduler that is never flushed:', () => {
  testTheNextTest(() => {
    const failingTest = () => {
      leftOver = record(pipeline(10));
      throw new Error('an assertion failed');
    };
    expect(() => inVirtualTime(failingTest)).toThrow('an assertion failed');
  });
});

function testTheNextTest(before = () => {}) {
  test('instant work on fake timers needs no tick', () => {
    before();
    useFakeTimers();
    expect(record(pipeline(3))).toMatchObject({ values: [0, 1, 2], end: 'complete' });
  });

  test('busy work on fake timers yields, and goes on', () => {
    before();
    useFakeTimers();
    const result = record(pipeline(20, spend(5)));
    expect(result.values.length).toBeLessThan(20);
    // `next` would set the time back to that of an overdue timer.
    for (let turn = 0; turn < 100 && !result.end; turn++) clock.jump(1);
    expect(result).toMatchObject({ values: numbers(20), end: 'complete' });
  });

  test('marbles see no yield', () => {
    before();
    inVirtualTime(({ expectObservable }) => {
      const stage = boundedConcatMap((item) => [item], { capacity: 2 });
      expectObservable(from('abc').pipe(stage)).toBe('(abc|)');
      expectObservable(pull('abc').pipe(stage)).toBe('(abc|)');
    });
  });

  test('busy work on the real clock ends', async () => {
    before();
    uninstall();
    const results = lastValueFrom(pipeline(6, () => spin(3)).pipe(toArray()));
    expect(await results).toEqual(numbers(6));
  });
}

test('busy work goes on after a test has cleared all timers, but kept the time', () => {
  useFakeTimers();
  const cleared = jest.spyOn(globalThis, 'setInterval');
  const first = new Subject();
  leftOver = first.pipe(boundedConcatMap(() => {})).subscribe();
  first.next(0);
  for (const { value } of cleared.mock.results) clearInterval(value);
  const result = record(pipeline(20, spend(5)));
  for (let turn = 0; turn < 100 && !result.end; turn++) clock.jump(1);
  cleared.mockRestore();
  expect(result).toMatchObject({ values: numbers(20), end: 'complete' });
});
