import { Consumers, type StageConsumer } from '../../../src/engine/consumers';

/** Consumers that have so many steps to take, and the names of those that were asked. */
function open(...counts) {
  const [set, asked] = [new Consumers(), []];
  const stage = { hasWork: false, isOutOfTime: false };
  const all = counts.map((steps, index) => {
    const consumer = {
      steps,
      isAlert: true,
      step: (isHome) => (asked.push(`${index}${isHome ? ' at home' : ''}`), consumer.steps-- > 0),
      windDown: jest.fn(),
    };
    set.add(consumer as never);
    return consumer as typeof consumer & StageConsumer<unknown>;
  });
  const step = (home?) => [set.step(stage, home), asked.splice(0).join()];
  return { set, all, stage, step };
}

test('consumers take turns, and one is told if its own context is in force', () => {
  const { all, step } = open(1, 1);
  expect([step(all[1]), step(all[1]), step()]).toEqual([
    [true, '0'],
    [true, '1 at home'],
    [false, '0,1'],
  ]);
});

test('a consumer that is woken again, or waits for time, keeps its turn', () => {
  const { set, all, step } = open(1, 1);
  set.wake(all[0]);
  set.postpone(all[1]);
  expect(step()).toEqual([true, '0']);
});

test.each([true, false])('one that had nothing to do is asked once work comes', (hadWork) => {
  const { all, stage, step } = open(0, 0);
  stage.hasWork = hadWork;
  step();
  Object.assign(stage, { hasWork: true, isOutOfTime: true });
  all[0].steps = all[1].steps = 1;
  expect(step()).toEqual([false, '']);
  stage.isOutOfTime = false;
  expect(step()).toEqual([true, '0']);
});

test('one that has left is asked no more, and the last needs no turns', () => {
  const { set, all, step } = open(1, 1, 1);
  set.remove(all[0]);
  set.postpone(all[0]);
  expect([set.only, step()]).toEqual([undefined, [true, '1']]);
  set.remove(all[1]);
  expect([set.only, step()]).toEqual([all[2], [false, '']]);
});

test('each is told once that nothing is left', () => {
  const { set, all } = open(0, 0);
  set.windDown();
  set.windDown();
  expect(all.map(({ windDown }) => windDown.mock.calls.length)).toEqual([1, 1]);
});
