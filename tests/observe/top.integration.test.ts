import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import type { RequestListener } from 'node:http';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { promisify, stripVTControlCharacters } from 'node:util';
import { NEVER } from 'rxjs';
import { Shutdown, WorkQueue } from 'rx-drain';
import { run } from '../../src/cli/command.js';
import { view } from '../../src/cli/view.js';
import { statusHandler } from '../../src/node/status-handler.js';
import { serve } from './helpers.js';

const ignore = { error: () => {} };
const ESCAPE = '\x1b';

/** Runs the command. `steps` come one after each status that it has shown. */
async function command(
  args: string[],
  { tty = {}, env = {}, steps = [] as (() => unknown)[] } = {},
) {
  const frames: string[] = [];
  let stderr = '';
  const write = (text: string) => {
    if (text.trim() === '') return;
    frames.push(text);
    steps.shift()?.();
  };
  const code = await run(args, {
    stdout: { write, ...tty },
    stderr: { write: (text) => (stderr += text) },
    env,
  });
  return { code, frames, stdout: frames.join(''), stderr };
}

/** A service with one item running, two queued and one sender blocked. */
async function service(name = 'mail') {
  const shutdown = new Shutdown({ graceMs: 50_000 });
  const queue = new WorkQueue({ capacity: 2, name, shutdown });
  queue.consume(() => NEVER).subscribe(ignore);
  for (let n = 0; n < 4; n++) queue.put$(n).subscribe(ignore);
  return { shutdown, ...(await serve(statusHandler(shutdown))) };
}

describe('the table', () => {
  const counts = new Shutdown().snapshot().totals;
  const idle = {
    ...counts,
    capacity: 100,
    bytes: 0,
    waiting: 0,
    producers: [],
    openPermits: 0,
    oldestQueuedMs: null,
    runningMs: [],
  };
  const sample = (atMs: number, stages: object[], rest = {}) =>
    ({
      atMs,
      status: {
        ...new Shutdown().snapshot(),
        stages: stages.map((s) => ({ ...idle, ...s })),
        ...rest,
      },
    }) as never;
  const text = (...args: Parameters<typeof view>) => view(...args).map((line) => line.text);

  it('has a row for each name, with rates since the last sample', () => {
    const before = sample(0, [
      { name: 'save', completed: 100 },
      { name: 'job', completed: 9 },
    ]);
    const after = sample(
      2_000,
      [
        { name: 'save', completed: 340, failed: 10, queued: 99, waiting: 3, oldestQueuedMs: 1_250 },
        { name: 'job', running: 1, runningMs: [40] },
        { name: 'job', running: 1, queued: 1, oldestQueuedMs: 5, runningMs: [600_000] },
        { name: 'new' },
      ],
      { eventLoopDelayMs: 12, totals: { ...counts, accepted: 20, completed: 5, abandoned: 2 } },
    );
    expect(text(after, before)).toEqual([
      'RUNNING   2.5 items/s   event-loop delay 12 ms',
      'Items: 20 accepted, 5 completed, 2 abandoned',
      '',
      'FILL          QUEUED  RUNNING  BLOCKED  ITEMS/S  FAILED  OLDEST  STAGE',
      '[#########.]  99/100        0        3      125      10   1.3 s  save',
      '[#.........]   1/200        2        0        -       0  10 min  job (2 stages)',
      '[..........]   0/100        0        0        -       0       -  new',
    ]);
  });

  it('gives no age for interrupted items, whose start is not known', () => {
    expect(text(sample(0, [{ name: 'save', running: 2 }]), undefined).at(-1)).toMatch(
      / - {2}save$/,
    );
  });

  it('shows the phase, the countdown and what that phase waits for', () => {
    const open = [
      { kind: 'hook', name: 'http', phase: 'requests' },
      { kind: 'task', name: 'poller', phase: 'consumers' },
    ];
    const draining = { state: 'draining', phase: 'requests', timeLeftMs: 6_400, open };
    expect(text(sample(0, [], draining), undefined)).toEqual([
      'DRAINING   phase requests   6.4 s left   - items/s   event-loop delay -',
      'Items: 0 accepted, 0 completed',
      '',
      'Waiting for:',
      '  hook http',
      '',
      'No stage is open.',
    ]);
  });
});

describe('rx-drain top', () => {
  it('shows the latest warnings and the limits, with names as text', async () => {
    const shutdown = new Shutdown({ logger: { info() {}, warn() {} } });
    for (const name of ['a', 'b', 'c', `d${ESCAPE}`]) {
      const queue = new WorkQueue({ capacity: 2, name, latestBy: (n) => [n], shutdown });
      queue.consume(() => NEVER, { rate: { limit: 5, perMs: 1_000 } }).subscribe(ignore);
      queue.offer(1);
    }
    const { url } = await serve(statusHandler(shutdown));
    const { stdout } = await command(['top', url, '--once']);
    expect(stdout).toMatch(
      /Warnings:\n {2}UNSTABLE_KEY: latestBy of "d\\u001b".*\n.*"c".*\n.*"b".*\n {2}and 1 more/,
    );
    expect(stdout).toContain('  d\\u001b: concurrency 1, rate 5 per 1.0 s\n');
    expect(stdout).not.toContain(ESCAPE);
  });

  it('follows a drain in plain text when piped, until the shutdown has ended', async () => {
    const { shutdown, url } = await service();
    const steps = [() => shutdown.request(), () => shutdown.force()];
    const { code, frames, stdout, stderr } = await command(['top', url], { steps });
    expect(frames[0]).toMatch(/\[#{10}\] +2\/2 +1 +1 +- +0 .* mail\n/);
    expect(frames[1]).toMatch(/^DRAINING +phase consumers +[\d.]+ s left .* delay [\d.]+ m?s\n/);
    expect(frames[1]).toContain('Waiting for:\n  stage mail: 2 queued, 1 running');
    expect(stdout).not.toContain(ESCAPE);
    expect([code, stderr]).toEqual([
      0,
      'The service has ended its shutdown. Items: 3 accepted, 0 completed, 3 abandoned, 1 refused.\n',
    ]);
  });

  it('says once that the service is unreachable, goes on, and ends when it is gone', async () => {
    const { shutdown } = await service();
    shutdown.request();
    const answers: RequestListener[] = [
      statusHandler(shutdown),
      ({ socket }) => socket.destroy(),
      ({ socket }) => socket.destroy(),
      statusHandler(shutdown),
    ];
    const { url, close } = await serve((...args) => answers.shift()?.(...args));
    const { code, frames, stderr } = await command(['top', url], { steps: [() => {}, close] });
    shutdown.force();
    expect([code, frames.length]).toEqual([0, 2]);
    expect(stderr).toMatch(
      /^The service is unreachable: .*\nThe service has ended: .*\nIt was last seen draining in the consumers phase/,
    );
  });

  it.each([
    ['in colour', {}, true, true],
    ['without colour under NO_COLOR', { NO_COLOR: '1' }, true, false],
    ['as plain text if it is dumb', { TERM: 'dumb' }, false, false],
  ])('draws on a terminal %s', async (_, env, redraws, hasColour) => {
    const { shutdown, url } = await service();
    shutdown.force();
    const { stdout } = await command(['top', url], { tty: { isTTY: true, rows: 24 }, env });
    expect(stdout.includes(`${ESCAPE}[H`)).toBe(redraws);
    expect(stdout.includes(`${ESCAPE}[0m`)).toBe(hasColour);
  });

  it('fits the height of the terminal', async () => {
    const { shutdown, url } = await service();
    for (let n = 0; n < 30; n++) new WorkQueue({ capacity: 1, name: `q${n}`, shutdown });
    const steps = [() => shutdown.force()];
    const { frames } = await command(['top', url], { tty: { isTTY: true, rows: 10 }, steps });
    expect(frames[0]?.split('\n')).toHaveLength(10);
    expect(frames[0]).toContain('27 more lines');
  });

  it('keeps the names and whole figures on a narrow terminal', async () => {
    const { shutdown, url } = await service();
    new WorkQueue({ capacity: 1, name: 'long'.repeat(20), shutdown }).producer('p');
    shutdown.request();
    const tty = { isTTY: true, rows: 24, columns: 40 };
    const { frames } = await command(['top', url], { tty, steps: [() => shutdown.force()] });
    const lines = stripVTControlCharacters(frames[0]!).split('\n');
    expect(lines.filter((line) => line.length > 40)).toEqual([]);
    expect(lines).toEqual(
      expect.arrayContaining([
        'Items: 3 accepted, 0 completed,',
        '  2 queued, 1 running, 1 refused',
        'QUEUED  RUNNING  ITEMS/S  STAGE',
        '   2/2        1        -  mail',
        '   0/1        0        -  longlonglon...',
      ]),
    );
  });

  it('prints names as text, in the table and in JSON', async () => {
    const name = 'a\x1b[2J\x9b1m\n\u202e';
    const { shutdown, url } = await service(name);
    shutdown.request();
    const table = await command(['top', `${url}/status`, '--once']);
    const json = await command(['top', url, '--once', '--json']);
    shutdown.force();
    expect(table.stdout.split('a\\u001b[2J\\u009b1m\\u000a\\u202e')).toHaveLength(3);
    expect(table.stdout).toMatch(/2\/2 +1 +0 +0 +0 /);
    expect(table.stdout + json.stdout).toMatch(/^[ -~\n]+$/);
    expect(JSON.parse(json.stdout).stages[0].name).toBe(name);
    expect([table.code, table.frames.length, json.code]).toEqual([0, 1, 0]);
  });

  it('streams a line of JSON for each status', async () => {
    const { shutdown, url } = await service();
    shutdown.request();
    const { frames } = await command(['top', '--json', url], { steps: [() => shutdown.force()] });
    expect(frames.map((line) => JSON.parse(line).state)).toEqual(['draining', 'stopped']);
  });

  const notStatus = 'the answer is not a status from statusHandler';
  const broken = JSON.stringify({ ...new Shutdown().snapshot(), stages: [null] });
  it.each<[string, RequestListener]>([
    ['the answer is HTTP 404', (_, response) => response.writeHead(404).end()],
    ['the answer is HTTP 302', (_, response) => response.writeHead(302, { location: '/' }).end()],
    [notStatus, (_, response) => response.end('<html>')],
    [notStatus, (_, response) => response.end('null')],
    [notStatus, (_, response) => response.end(broken)],
    ['no answer came in 3 s', () => {}],
  ])('says that %s', async (why, listener) => {
    const { url } = await serve(listener);
    const { code, stdout, stderr } = await command(['top', url]);
    expect([code, stdout]).toEqual([1, '']);
    expect(stderr).toContain(`Cannot read the status at ${url}/status: ${why}.`);
  });

  it('refuses a reply of 300 MB without reading it all', async () => {
    const megabyte = Buffer.alloc(2 ** 20, ' ');
    let sent = 0;
    function* reply() {
      for (; sent < 300; sent++) yield megabyte;
    }
    const { url } = await serve((_, response) => pipeline(reply(), response, () => {}));
    const { code, stderr } = await command(['top', url]);
    expect(stderr).toContain('the answer is over 16 MiB');
    expect([code, sent < 100]).toEqual([1, true]);
  });

  it('says that nothing listens', async () => {
    const { url, close } = await serve(() => {});
    close();
    expect(await command(['top', url, '--once'])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('nothing listens there'),
    });
  });

  it.each([
    [[], 'A command is missing'],
    [['tpo'], 'There is no command "tpo"'],
    [['top'], 'top takes one URL'],
    [['top', 'a', 'b'], 'top takes one URL'],
    [['top', 'host:port'], 'The URL must be like http://HOST:PORT'],
    [['top', 'http://user:word@127.0.0.1:0'], 'must not hold a user or a password'],
    [['top', '--watch'], "Unknown option '--watch'"],
  ])('refuses the arguments %j', async (args, message) => {
    expect(await command(args)).toMatchObject({
      code: 2,
      stdout: '',
      stderr: expect.stringContaining(message),
    });
  });
});

describe('the process', () => {
  const main = ['--import', 'tsx', join(__dirname, '../../src/cli/main.ts')];

  it('prints its help', async () => {
    const { stdout } = await promisify(execFile)(process.execPath, [...main, '--help']);
    expect(stdout).toMatch(/^Usage: rx-drain top URL/);
  });

  it('ends quietly when its reader leaves', async () => {
    const { url } = await service();
    const child = spawn(process.execPath, [...main, 'top', url]);
    const stderr = child.stderr.toArray();
    await once(child.stdout, 'data');
    child.stdout.destroy();
    expect([await once(child, 'close'), await stderr]).toEqual([[0, null], []]);
  });
});
