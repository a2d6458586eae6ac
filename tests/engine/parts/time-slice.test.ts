import { Budget } from '../../../src/engine/budget';
import { SLICE_MS, TimeSlice } from '../../../src/engine/time-slice';
import { after, now } from '../../../src/support/clock';
import { numbers, useCpuClock } from '../cpu-clock';

const { spend, runUntil } = useCpuClock();

/** A slice whose probe fires when the test says so. */
function open() {
  const slice = new TimeSlice();
  const probes = [];
  const startTimer = (_ms, work, isQuiet) => {
    probes.push({ work, isQuiet });
    return { unsubscribe() {} };
  };
  const look = () => slice.look(startTimer, now());
  look();
  return { slice, look, probes, turn: () => probes.at(-1).work() };
}

test('quick steps share ever fewer looks at the clock, down to one in 64', () => {
  const { slice, look } = open();
  const runs = numbers(8).map(() => {
    let steps = 0;
    while (slice.stepBlind()) steps++;
    look();
    return steps;
  });
  expect(runs).toEqual([1, 3, 7, 15, 31, 63, 63, 63]);
});

test('the probe says that it runs no user code', () => {
  expect(open().probes[0].isQuiet()).toBe(true);
});

describe('a deadline', () => {
  test('spends the slice once it has passed, and not when it is only reached', () => {
    const { slice, look } = open();
    slice.race(2);
    const spent = numbers(3).map(() => (spend(1), look(), slice.isSpent));
    expect(spent).toEqual([false, false, true]);
  });

  test('of a drain that has ended does not, nor does it count against a later one', () => {
    const { slice, look } = open();
    slice.race(1).unsubscribe();
    slice.race(2);
    spend(2);
    look();
    expect(slice.isSpent).toBe(false);
  });

  test('whose timer is lost spends four slices, and leaves a later deadline in force', () => {
    const { slice, look, turn } = open();
    slice.race(1);
    slice.race(4);
    const isSpentAfter = (ms) => (turn(), spend(ms), look(), slice.isSpent);
    expect([2, 0, 0, 0, 0, 0].map(isSpentAfter)).toEqual([true, true, true, true, false, false]);
    expect([3, 0, 0, 0, 0].map(isSpentAfter)).toEqual([true, true, true, true, false]);
  });
});

describe('the number of stages that a slice resumes', () => {
  /** @param lengths - How long the work of each slice takes, after its stages were resumed. */
  function resumedAfter(lengths) {
    const { slice, look, turn } = open();
    let resumed = 0;
    for (let count = 0; count < 200; count++) slice.wait(() => resumed++);
    return lengths.map((ms) => {
      resumed = 0;
      spend(ms);
      look();
      turn();
      return resumed;
    });
  }

  test.each([
    ['doubles while time is left', [1, 1, 1], [16, 32, 64]],
    ['grows by one while slices are just used up', [SLICE_MS, 1.25 * SLICE_MS], [9, 10]],
    ['halves when they overrun', [11, 11, 11, 11], [4, 2, 1, 1]],
  ])('%s', (_, lengths, counts) => expect(resumedAfter(lengths)).toEqual(counts));
});

test('a slice stays open until the last stage that waits has left', () => {
  const { slice } = open();
  const [first, second] = [slice.wait(() => {}), slice.wait(() => {})];
  first.unsubscribe();
  expect([slice.isOpen, slice.hasWaiters]).toEqual([true, true]);
  second.unsubscribe();
  expect([slice.isOpen, slice.hasWaiters]).toEqual([false, false]);
});

describe("a stage's budget", () => {
  function begin(supervisor?) {
    const run = jest.fn();
    const budget = new Budget({ after, supervisor, run });
    budget.refresh();
    expect([budget.step(), budget.isWaiting]).toEqual([true, false]);
    budget.refresh();
    return { budget, run };
  }

  test('is used up after one slice, and its stage runs again in the next', async () => {
    const { budget, run } = begin();
    spend(SLICE_MS);
    expect([budget.step(), budget.isWaiting]).toEqual([false, true]);
    await runUntil(() => run.mock.calls.length > 0);
    expect([budget.isWaiting, budget.step()]).toEqual([false, true]);
  });

  test("goes on for the steps that a test's shutdown spares it", () => {
    const { budget } = begin({ sparedSteps: 2 });
    spend(SLICE_MS);
    expect(numbers(3).map(() => budget.step())).toEqual([true, true, false]);
  });

  test('lets a burst start one more item than is running, and then no more', () => {
    const { budget } = begin();
    expect(numbers(4).map(() => budget.mayOverrun(2))).toEqual([true, true, true, true]);
    spend(SLICE_MS);
    budget.step();
    expect(numbers(4).map(() => budget.mayOverrun(2))).toEqual([true, true, true, false]);
  });
});
