// With `--checkers sample`, Stryker tests one mutant in EVERY, and leaves the rest out of the score.
// OFFSET picks another sample.
const { EVERY = 3, OFFSET = 0 } = process.env;
const sample = {
  init: async () => {},
  check: async (mutants) =>
    Object.fromEntries(
      mutants.map(({ id }) => [
        id,
        id % EVERY === Number(OFFSET)
          ? { status: 'passed' }
          : { status: 'compileError', reason: 'Not sampled.' },
      ]),
    ),
};

export const strykerPlugins = [{ kind: 'Checker', name: 'sample', value: sample }];
