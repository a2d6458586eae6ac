type Step = () => unknown;

/**
 * Collects the tests that `define` declares in Jest's words. Node reads their titles from the result,
 * and a page runs them.
 */
export function collect(define: () => void) {
  const tests = new Map<string, () => Promise<void>>();
  let scope = { path: [] as string[], before: [] as Step[], after: [] as Step[] };
  function it(title: string, test: Step) {
    const { path, before, after } = scope;
    tests.set([...path, title].join(': '), async () => {
      for (const step of [...before, test]) await step();
      // Not after a failure, when closing a queue may wait for ever and hide the cause.
      for (const step of after) await step();
    });
  }
  it.each = (rows: unknown[]) => (title: string, test: (...row: unknown[]) => unknown) => {
    for (const row of rows.map((row) => [row].flat())) {
      it(
        title.replace('%s', String(row[0])).replace('%j', () => JSON.stringify(row[0])),
        () => test(...row),
      );
    }
  };
  const words = {
    it,
    beforeEach: (step: Step) => scope.before.push(step),
    afterEach: (step: Step) => scope.after.unshift(step),
    describe(title: string, body: () => void) {
      const outer = scope;
      scope = { path: [...outer.path, title], before: [...outer.before], after: [...outer.after] };
      body();
      scope = outer;
    },
  };
  const originals = Object.keys(words).map((word) => [word, globalThis[word]]);
  Object.assign(globalThis, words);
  define();
  Object.assign(globalThis, Object.fromEntries(originals));
  return tests;
}
