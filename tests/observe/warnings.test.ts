import { NEVER, interval, of, takeUntil } from 'rxjs';
import { Shutdown, boundedConcatMap, boundedMergeMap, formatReport, pull } from 'rx-drain';
import { inVirtualTime, taking } from '../../marble-tests/helpers.js';

const ignore = { error: () => {} };
const makeLogger = () => ({ info: jest.fn(), warn: jest.fn() });

let printed: jest.SpyInstance;
beforeEach(() => (printed = jest.spyOn(console, 'warn').mockImplementation(() => {})));
afterEach(() => printed.mockRestore());

/** Earns one warning, by a key that is a new array each time. */
function misuse(shutdown: Shutdown, name = 'save') {
  const options = { capacity: 1, concurrency: 2, key: (n: number) => [n], name, shutdown };
  of(1)
    .pipe(boundedMergeMap((n) => of(n), options))
    .subscribe();
}

function* forever() {
  for (let id = 0; ; id++) yield id;
}

describe('a warning', () => {
  const message = expect.stringContaining('key of "save" gives a new object');

  it('goes to the logger, shows in the snapshot and the report, and fails nothing', async () => {
    const logger = makeLogger();
    const shutdown = new Shutdown({ logger });
    misuse(shutdown);
    const warnings = [{ code: 'UNSTABLE_KEY', message, count: 1 }];
    expect(shutdown.snapshot().warnings).toStrictEqual(warnings);
    shutdown.request();
    const report = await shutdown.done;
    expect(report).toMatchObject({ ok: true, drainOk: true, problems: [], warnings });
    expect(formatReport(report)).toContain('\n  warning UNSTABLE_KEY: key of "save" gives');
    expect(logger.warn.mock.calls).toEqual([
      [{ code: 'UNSTABLE_KEY', warning: message }, 'shutdown warning'],
    ]);
    expect(printed).not.toHaveBeenCalled();
  });

  it('goes to the console if there is no logger', () => {
    misuse(new Shutdown().child('tenant'));
    expect(printed.mock.calls).toEqual([[expect.stringMatching(/^rx-drain UNSTABLE_KEY: key of/)]]);
  });

  it('goes to the nearest logger only, and shows in every ancestor', () => {
    const [outer, inner] = [makeLogger(), makeLogger()];
    const root = new Shutdown({ logger: outer });
    const sibling = root.child('other');
    misuse(root.child('tenant', { logger: inner }).child('job'));
    expect(outer.warn).not.toHaveBeenCalled();
    expect(inner.warn.mock.calls).toMatchObject([[{ child: 'tenant/job' }, 'shutdown warning']]);
    expect(root.snapshot().warnings).toMatchObject([{ child: 'tenant/job', message }]);
    expect(sibling.snapshot()).not.toHaveProperty('warnings');
    misuse(sibling);
    expect(outer.warn.mock.calls).toMatchObject([[{ child: 'other' }, 'shutdown warning']]);
    expect(printed).not.toHaveBeenCalled();
  });

  it('is counted when it comes again, and only the latest 100 are kept', async () => {
    const shutdown = new Shutdown();
    for (let n = 0; n < 300; n++) {
      misuse(shutdown, `s${n}`);
      misuse(shutdown.child(`request-${n}`));
    }
    const before = shutdown.snapshot().warnings;
    misuse(shutdown);
    expect(before).toHaveLength(100);
    expect(before?.at(-1)).toMatchObject({ message, count: 300, child: 'request-299' });
    shutdown.request();
    expect(formatReport(await shutdown.done)).toContain('warning UNSTABLE_KEY (301 times): key');
  });

  it('keeps names as text in the log, on the console and in the report', async () => {
    const logger = makeLogger();
    const shutdown = new Shutdown({ logger });
    misuse(shutdown.child('a\nb'), '\x1b[2J');
    misuse(new Shutdown(), '\x1b[2J');
    shutdown.request();
    const [fields] = logger.warn.mock.calls[0];
    const report = formatReport(await shutdown.done);
    expect(fields.child).toBe('a\\u000ab');
    expect(report).toContain('in a\\u000ab');
    for (const text of [fields.warning, printed.mock.calls[0][0], report]) {
      expect(text).toContain('"\\u001b[2J"');
    }
  });

  it('breaks nothing if the logger or the console throws', async () => {
    const fail = () => {
      throw new Error('closed');
    };
    printed.mockImplementation(fail);
    for (const shutdown of [new Shutdown(), new Shutdown({ logger: { info() {}, warn: fail } })]) {
      misuse(shutdown);
      shutdown.request();
      expect(await shutdown.done).toMatchObject({ ok: true, warnings: [{ message }] });
    }
  });
});

describe('an endless source', () => {
  function stop(source$, isGated = false) {
    const logger = makeLogger();
    let report;
    inVirtualTime(({ at }) => {
      const shutdown = new Shutdown({ graceMs: 50, logger });
      shutdown.report$.subscribe((last) => (report = last));
      source$
        .pipe(
          takeUntil(isGated ? shutdown.requested$ : NEVER),
          boundedConcatMap(taking(5), { capacity: 2, name: 'save', shutdown }),
        )
        .subscribe(ignore);
      at(20, () => shutdown.request());
    });
    return { report, logged: logger.warn.mock.calls.flatMap(([{ warning }]) => warning ?? []) };
  }

  it.each([
    ['"orders" of "save"', pull(forever, { name: 'orders' })],
    ['The source of "save"', interval(10)],
  ])('with no gate is named in the log and the report: %s', (source, source$) => {
    const { report, logged } = stop(source$);
    const advice = expect.stringMatching(`${source} .*takeUntil\\(shutdown.requested\\$\\)`);
    expect(logged).toEqual([advice]);
    expect(formatReport(report)).toEqual(advice);
  });

  it('with a gate gets no warning', () => {
    const { report, logged } = stop(pull(forever), true);
    expect(logged).toEqual([]);
    expect(report).not.toHaveProperty('warnings');
  });
});

it('an unnamed stage is called so in print, and "stage" in data', () => {
  const logger = makeLogger();
  let report;
  inVirtualTime(() => {
    const shutdown = new Shutdown({ logger });
    shutdown.report$.subscribe((last) => (report = last));
    const work$ = of(1).pipe(
      boundedConcatMap(() => NEVER, { capacity: 1, shutdown, onAbandon() {} }),
    );
    work$.subscribe().unsubscribe();
    work$.subscribe(ignore);
    shutdown.request();
  });
  const text = JSON.stringify([
    logger.info.mock.calls,
    logger.warn.mock.calls,
    formatReport(report),
  ]);
  expect(text).not.toContain('stage stage');
  for (const rest of [': 0 queued', ': 1 abandoned', ': 1 accepted', ' handed back items']) {
    expect(text).toContain(`unnamed stage${rest}`);
  }
  expect(report.stages).toMatchObject([{ name: 'stage' }]);
});
