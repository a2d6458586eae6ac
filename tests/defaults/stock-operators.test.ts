// Stock operators before, between and after stages lose nothing in silence.
import * as rx from 'rxjs';
import {
  Shutdown,
  abandonedItems,
  boundedBuffer,
  boundedConcatMap,
  broadcast,
  formatReport,
  pull,
} from 'rx-drain';
import { brief, forever, record, taking } from '../../marble-tests/helpers';
import { counted, range } from '../compose/helpers';
import { gated, handedBack, saving, useStops } from './helpers';

const { tick, stop, printed } = useStops();
const boom = new Error('boom');
const stage = (name, handler: (item) => unknown = taking(1)) => boundedConcatMap(handler, { name });
const places = ({ problems }) =>
  problems.filter(({ kind }) => kind === 'operator').map(({ name }) => name);

describe('a stop waits for what the last stage has emitted', () => {
  const tails = {
    'bufferTime and concatMap': (saved) => rx.pipe(rx.bufferTime(20), saving(saved, 70)),
    'bufferCount and concatMap': (saved) => rx.pipe(rx.bufferCount(7), saving(saved, 20)),
    delay: (saved) =>
      rx.pipe(
        rx.delay(90),
        rx.tap((item) => saved.push(item)),
      ),
    observeOn: (saved) =>
      rx.pipe(
        rx.observeOn(rx.asyncScheduler, 9),
        rx.tap((n) => saved.push(n)),
      ),
    zip: (saved) =>
      rx.pipe(
        rx.zipWith(rx.interval(3)),
        rx.tap(([item]) => saved.push(item)),
      ),
    groupBy: (saved) =>
      rx.pipe(
        rx.groupBy((n: number) => n % 2),
        rx.mergeMap(saving(saved)),
      ),
  };

  test.each(Object.entries(tails))('in %s, subscribed by hand', async (_, tail) => {
    const [shutdown, saved] = [new Shutdown(), []];
    const source = gated(shutdown);
    const result = record(source.items$.pipe(stage('parse'), tail(saved)));
    await tick(100);
    let atClose;
    shutdown.defer('database', () => (atClose = [saved.length, result.end]));
    expect(await stop(shutdown)).toMatchObject({ ok: true, problems: [] });
    expect(atClose).toEqual([source.read, 'complete']);
  });

  test.each([
    [
      'before',
      (results$, saved) =>
        rx.merge(results$, rx.interval(50).pipe(rx.map(() => []))).pipe(saving(saved)),
    ],
    ['after', (results$, saved) => rx.merge(results$.pipe(saving(saved)), rx.interval(50))],
  ])('and not for an endless neighbour that is merged %s the operator', async (_, compose) => {
    const [shutdown, saved] = [new Shutdown(), []];
    const source = gated(shutdown);
    const result = record(compose(source.items$.pipe(stage('parse')), saved));
    await tick(20);
    const report = await stop(shutdown);
    result.unsubscribe();
    expect(report).toMatchObject({ ok: true });
    expect(report.durationMs).toBeLessThan(250);
    expect(saved).toEqual(range(source.read));
  });

  test('once, for many short pipelines before one operator', async () => {
    const shutdown = new Shutdown();
    const short = () => pull([1]).pipe(stage('short'));
    shutdown.spawn('jobs', () =>
      rx.interval(1).pipe(rx.takeUntil(shutdown.requested$), rx.mergeMap(short), rx.count()),
    );
    await tick(50);
    expect(shutdown.snapshot().open.filter(({ kind }) => kind === 'operator')).toHaveLength(1);
    expect((await stop(shutdown)).ok).toBe(true);
  });

  test('up to the deadline, which fails the stream and names the place', async () => {
    const shutdown = new Shutdown({ graceMs: 50 });
    const result = record(gated(shutdown, 3).items$.pipe(stage('parse'), rx.concatMap(forever)));
    await tick(10);
    const report = await stop(shutdown);
    expect([report.outcome, result.end.code]).toEqual(['timed-out', 'DRAIN_TIMEOUT']);
    expect(formatReport(report)).toMatch(/operator after parse.*held 3 items.*takeUntil/);
  });
});

describe('a report is not ok while a stock operator has lost items', () => {
  test('between two stages, at the deadline', async () => {
    const shutdown = new Shutdown({ graceMs: 20 });
    const parse = stage('parse', (item) => (item < 5 ? [item] : rx.NEVER));
    record(gated(shutdown, 6).items$.pipe(parse, rx.bufferCount(100), stage('save')));
    const report = await stop(shutdown);
    expect(formatReport(report)).toMatch(/operator between parse and save.*held 5 items/);
    expect(handedBack(report)).toEqual([5]);
  });

  test('before the first stage, when a source that pushes fails', async () => {
    const [shutdown, clicks] = [new Shutdown(), new rx.Subject()];
    record(clicks.pipe(rx.takeUntil(shutdown.requested$), rx.bufferCount(9), stage('save')));
    clicks.next(1);
    clicks.error(boom);
    const report = await stop(shutdown);
    expect([report.ok, places(report)]).toEqual([false, ['between the gate and save']]);
  });

  test.each([
    ['concatMap', rx.concatMap(forever)],
    ['bufferCount', rx.bufferCount(9)],
  ])('in a %s that a misplaced takeUntil cuts off', async (_, operator) => {
    const shutdown = new Shutdown();
    const items$ = rx.concat(rx.of(1, 2), rx.NEVER).pipe(stage('parse'), operator);
    shutdown.spawn('import', () => items$.pipe(rx.takeUntil(shutdown.requested$)));
    await tick(10);
    const report = await stop(shutdown);
    expect([report.ok, places(report)]).toEqual([false, ['after parse']]);
  });

  test.each([
    ['throttleTime', rx.throttleTime(1_000)],
    ['count', rx.count()],
    ['take', rx.take(1)],
    ['a debounceTime that is left', rx.pipe(rx.debounceTime(99), rx.takeUntil(rx.timer(9)))],
    ['take after concatMap', rx.pipe(rx.concatMap(taking(0)), rx.take(3))],
    ['a side input', (items$) => rx.timer(9).pipe(rx.withLatestFrom(rx.concat(items$, rx.NEVER)))],
  ])('but %s loses none', async (_, operator) => {
    const shutdown = new Shutdown();
    shutdown.spawn('import', () => pull(range(3)).pipe(stage('parse', taking(2)), operator));
    await tick(20);
    expect(await stop(shutdown)).toMatchObject({ ok: true, problems: [] });
  });
});

describe('one item may turn into more than the capacity', () => {
  const chunks = rx.mergeMap((id) => range(17, 100 * (id as number)));

  test.each([
    ['after pull', (save) => rx.pipe(chunks, save)],
    ['after a stage', (save) => rx.pipe(stage('parse'), chunks, save)],
    ['behind share', (save) => rx.pipe(rx.share(), chunks, save)],
    ['in a broadcast', (save) => broadcast(rx.pipe(chunks, save))],
    ['as a buffer is flushed', (save) => rx.pipe(chunks, rx.bufferCount(999), rx.mergeAll(), save)],
  ])('%s', async (_, compose) => {
    const result = record(pull(range(5)).pipe(compose(stage('save'))));
    await tick(200);
    expect([result.values.length, result.end]).toEqual([85, 'complete']);
  });

  test('and the source then waits', async () => {
    const source = counted();
    const result = record(pull(source.items).pipe(chunks, stage('save', forever)));
    await tick(50);
    result.unsubscribe();
    expect(source.read).toBe(1);
  });

  test('up to a stated limit', async () => {
    const result = record(
      pull([1]).pipe(
        rx.mergeMap(() => rx.range(1e9)),
        stage('save', () => {}),
      ),
    );
    await tick(1);
    expect(result.end.message).toMatch(/turned into over 100000/);
  });
});

describe.each([
  ['pulled', (shutdown) => gated(shutdown, 9).items$],
  ['pushed', (shutdown) => rx.interval(1).pipe(rx.takeUntil(shutdown.requested$))],
])('an operator between the gate and the stage, with %s items,', (_, sourceOf) => {
  test('may request the stop, and its item is finished', async () => {
    const shutdown = new Shutdown();
    const check = rx.map((item) => (item === 3 && shutdown.request(), item));
    const result = record(sourceOf(shutdown).pipe(check, rx.map(String), stage('save')));
    await tick(20);
    expect([result.values.join(''), (await shutdown.done).ok]).toEqual(['0123', true]);
  });

  test('may throw, and its item is handed back', async () => {
    const shutdown = new Shutdown();
    const check = rx.map((item) => {
      if (item === 3) throw boom;
      return item;
    });
    const result = record(sourceOf(shutdown).pipe(check, stage('save')));
    await tick(20);
    const report = await stop(shutdown);
    expect([result.values, handedBack(report), report.ok]).toEqual([[0, 1, 2], [3], false]);
    expect(brief(abandonedItems(result.end))).toContain('3 failed');
  });
});

test('an operator that answers its first item at once is warned of at the first that it holds', async () => {
  const source = counted(3);
  const cached = rx.concatMap((id) => (id === 0 ? [id] : taking(5)(id)));
  const seen = [];
  const look = rx.tap(() => seen.push(printed.length));
  record(pull(source.items).pipe(look, cached, stage('save')));
  await tick(20);
  expect(seen).toEqual([0, 0, 1]);
  expect(printed).toEqual([expect.stringContaining('UNPACED_SOURCE')]);
});

test('a job that is never settled is named in the log and the report', async () => {
  const lines = [];
  const log = (fields) => lines.push(JSON.stringify(fields));
  const shutdown = new Shutdown({ graceMs: 3_000, logger: { info: log, warn: log } });
  shutdown.spawn('jobs', () => gated(shutdown).items$.pipe(boundedBuffer({ name: 'orders' })));
  const report = await stop(shutdown);
  expect(lines).toContainEqual(expect.stringMatching(/stage orders.*1 not settled/));
  expect(formatReport(report)).toMatch(/UNSETTLED_JOB.*"orders"/);
});
