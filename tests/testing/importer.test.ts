// A file importer as a newcomer writes it: right ones pass, and the hint for a wrong one is true.
import { takeUntil } from 'rxjs';
import { boundedConcatMap, pull } from 'rx-drain';
import { sweepShutdown } from 'rx-drain/testing';
import { sleep } from './helpers';

const importer =
  (options = {}, { isGateLast = false, pullOptions = (_probe) => ({}) } = {}) =>
  ({ shutdown, probe }) => {
    async function* read() {
      for (const id of [1, 2, 3]) {
        await sleep(1);
        probe.enter(id);
        yield { id };
      }
    }
    const save = ({ id }) => sleep(5).then(() => probe.finish(id));
    const rows$ = pull(read, pullOptions(probe));
    const [gate, stage] = [takeUntil(shutdown.requested$), boundedConcatMap(save, options)];
    return isGateLast ? rows$.pipe(stage, gate) : rows$.pipe(gate, stage);
  };
const idOf = ({ id }) => id;
const failureOf = (main, options) =>
  sweepShutdown(main, options).then(
    () => 'It passed.',
    ({ message }) => message,
  );
const fail = () => {
  throw new Error('The disk is full.');
};

describe("drain: 'running'", () => {
  test.each(['onCheckpoint', 'onAbandon'])('passes requireDrain with an %s', async (taker) => {
    const main = importer({ drain: 'running', [taker]() {} });
    await expect(sweepShutdown(main, { idOf, requireDrain: true })).resolves.toBeUndefined();
  });

  test('fails requireDrain if a running item misses the deadline', async () => {
    const main = importer({ drain: 'running', onCheckpoint() {} });
    const options = { idOf, requireDrain: true, graceMs: 2 };
    expect(await failureOf(main, options)).toMatch(/Not drained: item 1 came back/);
  });
});

describe.each([undefined, false])('with requireDrain: %s', (requireDrain) => {
  const withCleanUp = (context) => {
    context.shutdown.defer('file', fail);
    return importer()(context);
  };

  test.each([
    ['callback "stage/onCheckpoint"', importer({ name: 'stage', onCheckpoint: fail })],
    ['resource "file"', withCleanUp],
  ])('a %s that throws fails the sweep', async (name, main) => {
    expect(await failureOf(main, { idOf, requireDrain })).toContain(
      `The ${name} failed with Error: The disk is full.`,
    );
  });
});

describe.each([undefined, true])(
  'a gate after the stage, with requireDrain: %s',
  (requireDrain) => {
    test.each([
      ['no onUnsent', () => ({})],
      ['an onUnsent', (probe) => ({ onUnsent: probe.handBack })],
    ])('is told to move, with %s', async (_, pullOptions) => {
      const main = importer({}, { isGateLast: true, pullOptions });
      const message = await failureOf(main, { idOf, requireDrain });
      expect(message).toMatch(/takeUntil directly after the source/);
      expect(message).not.toMatch(/onUnsent/);
    });
  },
);

test('a forced stop may leave the row that is being read in the report', async () => {
  const main = importer({ onCheckpoint() {} });
  await expect(sweepShutdown(main, { idOf, force: true })).resolves.toBeUndefined();
});

test('a dead letter with no known id asks for idOf, and guesses nothing', async () => {
  const main = ({ shutdown, probe }) =>
    pull(function* () {
      probe.enter(5);
      yield { id: 5 };
    }).pipe(takeUntil(shutdown.requested$), boundedConcatMap(fail, { deadLetter() {} }));
  expect(await failureOf(main, {})).toMatch(/Lost: item 5.*\n.*set idOf.*\n\n/);
});
