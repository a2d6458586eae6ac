// The same tests for every runner. Each passes in the modules as its users would load them.
const assert = require('node:assert');

module.exports = function cases(test, { rxjs, drain, testing, sleep }) {
  const { takeUntil } = rxjs;
  const { boundedConcatMap, pull } = drain;
  const { expectShutdown, expectShutdownAsync, sweepShutdown } = testing;
  const save = (order) => sleep(5, order);
  const serial =
    (handler) =>
    ({ shutdown, source$, work }) =>
      source$.pipe(
        takeUntil(shutdown.requested$),
        boundedConcatMap(handler ?? work, { capacity: 2, shutdown }),
      );
  const marbles = {
    graceMs: 5,
    cleanupMs: 0,
    source: '   abc',
    work: '     -----|',
    stop: '     ---r',
    completed: '-----a',
    abandoned: '--------(bc)',
  };
  const orders =
    (handler) =>
    ({ shutdown, probe }) =>
      serial(handler)({ shutdown, source$: pull('abcde').pipe(probe.entered()) }).pipe(
        probe.finished(),
      );

  test('marbles', () => {
    expectShutdown(serial(), marbles);
    const wrong = { ...marbles, completed: '----a' };
    assert.throws(() => expectShutdown(serial(), wrong), /completed, actual +-----a/);
  });

  test('a promise in synchronous marbles', () => {
    const promised = serial(async (order) => order);
    assert.throws(() => expectShutdown(promised, marbles), { code: 'NEEDS_ASYNC' });
  });

  test('async marbles, and a handler that logs', async () => {
    const logging = (handler) => (order) => (console.log(order), handler(order));
    expectShutdown((context) => serial(logging(context.work))(context), marbles);
    await expectShutdownAsync(serial(logging(save)), marbles);
  });

  test('a sweep', async () => {
    let runs = 0;
    const build = (context) => (runs++, orders(save)(context));
    await sweepShutdown(build, { graceMs: 8, force: true, requireDrain: false });
    assert.ok(runs > 30);
  });

  test('a sweep that fails, and then real timers', async () => {
    const losesC = (order) => (order === 'c' ? [] : save(order));
    await assert.rejects(sweepShutdown(orders(losesC)), /Lost: item 'c'/);
    assert.ok(Date.now() > 1e12);
    await sleep(1);
  });
};
