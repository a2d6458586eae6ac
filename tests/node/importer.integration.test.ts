import { expect, test } from '@jest/globals';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import Database from 'libsql';
import { scratchFolder, start } from './process.js';

const numbered = (count: number) =>
  Array.from({ length: count }, (_, id) => `{"id":${id + 1}}\n`).join('');

function importer(content: string | Buffer) {
  const file = join(scratchFolder(), 'input.ndjson');
  writeFileSync(file, content);
  const run = (flags: string[] = [], env = {}) =>
    start('examples/importer.ts', [file, `${file}.db`, ...flags], { env });
  function query(sql: string) {
    const database = new Database(`${file}.db`);
    const rows = database.prepare(sql).raw().all();
    database.close();
    return rows;
  }
  const countInPlace = () => query("SELECT count(*), sum(line = json ->> 'id') FROM records")[0];
  return { file, run, query, countInPlace };
}

test.each(['SIGINT', 'SIGKILL'] as const)(
  'after %s it resumes with no gap and no duplicate',
  async (signal) => {
    const { run, countInPlace } = importer(numbered(50_000));
    const first = run(['--latency-ms=200']);
    await first.waitFor(/running +line [1-9]/, 'stderr');
    const stopped = await first.stop(signal);
    const [written] = countInPlace();
    if (signal === 'SIGINT') expect(stopped.stdout).toContain(`Stopped after line ${written}.`);
    expect(stopped.code).toBe(signal === 'SIGINT' ? 130 : null);
    expect(written).toBeLessThan(50_000);

    const { code, stdout, stderr } = await run().ended;
    // After a drain, the checkpoint is exact: the sink has nothing to ignore.
    expect(stderr).toMatch(signal === 'SIGINT' ? `Resuming after line ${written}.` : /Resuming/);
    expect(stdout).toMatch(
      `${50_000 - written} imported, ${signal === 'SIGINT' ? '0 already' : ''}`,
    );
    expect(countInPlace()).toEqual([50_000, 50_000]);
    expect(code).toBe(0);
  },
);

test('a million lines fit in a heap that could not hold them', async () => {
  const { run } = importer(numbered(1_000_000));
  const { code, stdout } = await run([], { NODE_OPTIONS: '--max-old-space-size=40' }).ended;
  expect(stdout).toBe('1000000 imported, 0 already there, 0 bad\n');
  expect(code).toBe(0);
}, 180_000);

test('BOM, CRLF and empty lines change nothing, and bad lines are dead-lettered', async () => {
  const text = '\ufeff{"a":"é"}\r\n\r\n{oops\r\n  \r\n{"b":"\u2028"}\r\n';
  const { file, run, query } = importer(
    Buffer.concat([Buffer.from(text), Buffer.from('"\xe9"\n[3]', 'latin1')]),
  );
  const { code, stderr } = await run().ended;
  expect(query('SELECT json FROM records').flat()).toEqual(['{"a":"é"}', '{"b":"\u2028"}', '[3]']);
  expect(query('SELECT line FROM dead_letters').flat()).toEqual([3, 6]);
  expect(stderr).toContain('Line 3 is not JSON');
  expect(code).toBe(3);

  writeFileSync(file, '{"another":"file"}\n');
  expect(await run().ended).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('was begun from another file'),
  });
});

test('a file whose lines end in CR alone is told so', async () => {
  const { code, stderr } = await importer('{}\r{}\r').run().ended;
  expect(stderr).toContain('Lines must end in LF or CRLF.');
  expect(code).toBe(3);
});

const utf16 = Buffer.from(`\ufeff${numbered(3)}`, 'utf16le');
const records = (count: number) => Array.from({ length: count }, (_, id) => ({ id }));

test.each([
  ['UTF-16', utf16, 'UTF-16'],
  ['big-endian UTF-16 with no BOM', Buffer.from(utf16.subarray(2)).swap16(), 'UTF-16'],
  ['an indented array', `\ufeff\r\n${JSON.stringify(records(3), null, 2)}`, 'one JSON array'],
  ['an array on one line', `${JSON.stringify(records(3))}\n`, 'one JSON array'],
  ['an array on one long line', JSON.stringify(records(200_000)), 'one JSON array'],
])('%s gets one message, and no database', async (_, content, cause) => {
  const { file, run } = importer(content);
  const { code, stderr } = await run().ended;
  expect(stderr.trim().split('\n')).toEqual([expect.stringContaining(cause)]);
  expect([code, existsSync(`${file}.db`)]).toEqual([1, false]);
});

test('lines that are arrays are imported', async () => {
  expect((await importer('[1]\r\n[2]\r\n').run().ended).stdout).toMatch(/^2 imported/);
});

test('an endless line stops the import, after what came before it', async () => {
  const { code, stdout, stderr } = await importer(`{}\n${'x'.repeat(2_000_000)}`).run().ended;
  expect(stderr).toContain('Line 2 is over 1048576 bytes');
  expect(stdout).toMatch(/^1 imported/);
  expect(code).toBe(1);
});

test('long lines are bounded by their bytes', async () => {
  const { run } = importer(`"${'x'.repeat(500_000)}"\n`.repeat(200));
  const { code, stdout } = await run([], { NODE_OPTIONS: '--max-old-space-size=60' }).ended;
  expect(stdout).toBe('200 imported, 0 already there, 0 bad\n');
  expect(code).toBe(0);
});
