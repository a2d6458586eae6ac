import { Console } from 'node:console';
import { PassThrough } from 'node:stream';
import pino from 'pino';
import { NEVER, asyncScheduler, of, range, throwError, timer } from 'rxjs';
import { Shutdown, WorkQueue, boundedConcatMap, type Logger, type ShutdownOptions } from 'rx-drain';
import { inVirtualTime, taking } from '../../marble-tests/helpers.js';

const ignore = { error: () => {} };

/** Runs a scenario in virtual time, and gives its log and the time at which the last timer fired. */
function logOf(scenario: (shutdown: Shutdown) => void, options?: ShutdownOptions) {
  const lines: Record<string, unknown>[] = [];
  const write = (level: string) => (fields: object, message: string) =>
    lines.push({ at: asyncScheduler.now(), level, message, ...fields });
  let idleAt;
  inVirtualTime(({ flush }) => {
    scenario(new Shutdown({ ...options, logger: { info: write('info'), warn: write('warn') } }));
    flush();
    idleAt = asyncScheduler.now();
  });
  return { lines, idleAt, only: (message: string) => lines.filter((l) => l.message === message) };
}

describe('logger', () => {
  it('gets the request, each phase and the outcome, and nothing per item', () => {
    const { lines, idleAt } = logOf((shutdown) => {
      const queue = new WorkQueue({ capacity: 50, shutdown });
      queue.consume(taking(1)).subscribe();
      range(0, 50).subscribe((n) => queue.offer(n));
      shutdown.request('SIGTERM');
    });
    const phase = (phase: string, at = 0) => ({
      at,
      level: 'info',
      message: 'shutdown phase',
      phase,
    });
    expect(lines).toEqual([
      { at: 0, level: 'info', message: 'shutdown requested', reason: 'SIGTERM', graceMs: 8_000 },
      ...['traffic', 'requests', 'producers', 'consumers'].map((name) => phase(name)),
      phase('resources', 50),
      {
        at: 50,
        level: 'info',
        message: 'shutdown done',
        outcome: 'drained',
        ok: true,
        durationMs: 50,
        totals: expect.objectContaining({ accepted: 50, completed: 50 }),
        problems: [],
      },
    ]);
    expect(idleAt).toBe(50);
  });

  it('says what a slow drain waits on, ever more rarely, and warns of lost work', () => {
    const { only, lines, idleAt } = logOf((shutdown) => {
      const queue = new WorkQueue({ capacity: 5, name: 'mail', shutdown });
      queue.consume(() => NEVER).subscribe(ignore);
      queue.producer('retries');
      for (const item of ['secret 1', 'secret 2']) queue.offer(item);
      shutdown.on('requests', 'http', () => timer(1_500));
      void shutdown.spawn('poller', () => NEVER);
      shutdown.request();
    });
    const work = (ms: number) => [
      `stage mail: 1 queued, 1 running (longest ${ms} ms), open producers: retries`,
      'task poller',
    ];
    expect(only('shutdown waiting')).toMatchObject([
      { at: 1_000, phase: 'requests', timeLeftMs: 7_000, waitingOn: ['hook http'] },
      { at: 2_000, phase: 'consumers', timeLeftMs: 6_000, waitingOn: work(2_000) },
      { at: 4_000, phase: 'consumers', timeLeftMs: 4_000, waitingOn: work(4_000) },
    ]);
    expect(only('shutdown aborting')).toMatchObject([
      { level: 'warn', error: expect.stringContaining('8000 ms'), waitingOn: work(8_000) },
    ]);
    expect(lines.at(-1)).toMatchObject({
      level: 'warn',
      outcome: 'timed-out',
      ok: false,
      totals: { abandoned: 2 },
      problems: ['stage mail: 2 abandoned', 'producer mail/retries open', 'task poller aborted'],
    });
    expect(JSON.stringify(lines)).not.toContain('secret');
    expect(idleAt).toBe(8_000);
  });

  it('says why an empty stage holds the drain, after the stages that have work', () => {
    const { only } = logOf((shutdown) => {
      NEVER.pipe(boundedConcatMap(taking(1), { capacity: 1, name: 'save', shutdown })).subscribe(
        ignore,
      );
      void new WorkQueue({ capacity: 1, name: 'mail', shutdown }).reserve();
      new WorkQueue({ capacity: 1, name: 'busy', shutdown }).offer(1);
      shutdown.request();
    });
    expect(only('shutdown waiting')[0]?.waitingOn).toEqual([
      'stage busy: 1 queued, 0 running',
      'stage save: empty, but its source or onAbandon has not ended',
      'stage mail: 0 queued, 0 running, open permits: 1',
    ]);
  });

  it('names a stage whose failure spoiled the outcome', () => {
    const { lines } = logOf((shutdown) => {
      const save = () => throwError(() => new Error('disk full'));
      of('secret')
        .pipe(boundedConcatMap(save, { capacity: 1, name: 'save', shutdown }))
        .subscribe(ignore);
      shutdown.request();
    });
    expect(lines.at(-1)).toMatchObject({
      ok: false,
      problems: ['stage save: Error: disk full'],
    });
  });

  it('leaves no timer after a forced end', () => {
    const { idleAt, only } = logOf((shutdown) => {
      void shutdown.spawn('poller', () => NEVER);
      shutdown.request();
      timer(1_200).subscribe(() => shutdown.force());
    });
    expect([idleAt, only('shutdown waiting').length]).toEqual([1_200, 1]);
  });

  it('keeps a line short, however much is open', () => {
    const { only } = logOf((shutdown) => {
      for (let n = 0; n < 500; n++) void shutdown.spawn('same', () => timer(1_500));
      for (let n = 0; n < 500; n++) void shutdown.spawn(`t${n}`, () => timer(1_500));
      shutdown.request();
    });
    const waitingOn = only('shutdown waiting')[0]?.waitingOn as string[];
    expect([waitingOn.length, waitingOn[0], waitingOn[10]]).toEqual([
      11,
      'task same (500 times)',
      'and 491 more',
    ]);
  });

  it.each([
    [new TypeError('bad\nline'), 'TypeError: bad\\u000aline'],
    [{ card: 'secret' }, 'an object'],
    [{ name: 'HttpErrorResponse', message: '400' }, 'HttpErrorResponse: 400'],
    ['\x1b[2J', '\\u001b[2J'],
  ])('gives the cause %p as safe text', (reason, text) => {
    expect(logOf((shutdown) => shutdown.request(reason)).lines[0]?.reason).toBe(text);
  });

  it('cuts a long error short', () => {
    const { lines } = logOf((shutdown) => shutdown.request(new Error(`x${'🙂'.repeat(1e5)}`)));
    expect(lines[0]?.reason).toBe(`Error: x${'🙂'.repeat(494)}...`);
  });

  it('logs the outcome even if an error cannot be read', () => {
    const { proxy, revoke } = Proxy.revocable({}, {});
    revoke();
    const { lines } = logOf((shutdown) => {
      void shutdown.spawn('poller', () => throwError(() => proxy));
    });
    expect(lines.at(-1)?.problems).toEqual(['task poller failed: an object']);
  });

  it("gives a failed hook's error", () => {
    const { lines } = logOf((shutdown) => {
      shutdown.defer('pool', () => {
        throw new Error('busy');
      });
      shutdown.request();
    });
    expect(lines.at(-1)?.problems).toEqual(['resource pool failed: Error: busy']);
  });

  it("takes pino as it is, and marks a child's lines", () => {
    const lines: object[] = [];
    const logger = pino({}, { write: (line) => lines.push(JSON.parse(line)) });
    new Shutdown().child('tenant', { logger }).request('idle');
    expect(lines).toHaveLength(7);
    expect(lines[0]).toMatchObject({
      level: 30,
      msg: 'shutdown requested',
      child: 'tenant',
      reason: 'idle',
    });
  });

  it('takes the console as it is', () => {
    const output = new PassThrough();
    new Shutdown({ logger: new Console(output) }).request('SIGINT');
    expect(String(output.read())).toContain(
      "{ reason: 'SIGINT', graceMs: 8000 } shutdown requested\n",
    );
  });

  it('is silent by default, in a clean stop', () => {
    const spies = (['log', 'info', 'warn', 'error'] as const).map((m) => jest.spyOn(console, m));
    new Shutdown().request();
    for (const spy of spies) expect(spy).not.toHaveBeenCalled();
    jest.restoreAllMocks();
  });

  const broken = new Error('disk full');
  it.each([
    [
      'throws',
      () => {
        throw broken;
      },
    ],
    ['rejects', () => Promise.reject(broken)],
  ])('cannot break the shutdown if it %s, and hears of that once', async (_, fail) => {
    const warn = jest.fn(fail);
    const shutdown = new Shutdown({ logger: { info: fail, warn } });
    range(0, 3)
      .pipe(boundedConcatMap(taking(1), { capacity: 3, shutdown }))
      .subscribe();
    shutdown.request();
    expect(await shutdown.done).toMatchObject({ ok: true, totals: { completed: 3 } });
    expect(warn.mock.calls).toEqual([[{ error: 'Error: disk full' }, 'shutdown observer failed']]);
  });

  it('is checked', () => {
    expect(() => new Shutdown({ logger: console.log as unknown as Logger })).toThrow(
      'logger must be an object with the methods warn, and info or log',
    );
  });
});
