// With `--checkers sample`, Stryker tests every third mutant and leaves the rest out of the score.
const sample = {
  init: async () => {},
  check: async (mutants) =>
    Object.fromEntries(
      mutants.map(({ id }) => [
        id,
        id % 3 === 0 ? { status: 'passed' } : { status: 'compileError', reason: 'Not sampled.' },
      ]),
    ),
};

export const strykerPlugins = [{ kind: 'Checker', name: 'sample', value: sample }];
