import { from, throwError } from 'rxjs';
import { boundedConcatMap } from 'rx-drain';
import { record, useFakeClock } from '../../marble-tests/helpers';

const { tick } = useFakeClock();

test("a copy of a handler's context has attempt and index, and nothing else", async () => {
  const copies = [];
  const handler = (item, context) => {
    copies.push({ ...context });
    // Reading the signal must not make a field appear.
    expect(context.signal.aborted).toBe(false);
    copies.push({ ...context });
    return item === 'b' && context.attempt === 1 ? throwError(() => 'failure') : [item];
  };
  const retry = { attempts: 2, delayMs: 1 };
  const result = record(from('ab').pipe(boundedConcatMap(handler, { capacity: 2, retry })));
  await tick(10);
  expect(result.end).toBe('complete');
  expect(new Set(copies.flatMap(Reflect.ownKeys))).toEqual(new Set(['attempt', 'index']));
  expect(copies).toStrictEqual(
    [
      { attempt: 1, index: 0 },
      { attempt: 1, index: 1 },
      { attempt: 2, index: 1 },
    ].flatMap((copy) => [copy, copy]),
  );
});
