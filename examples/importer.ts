// Imports an NDJSON file into SQLite. Stop it in any way, and run it again: it goes on where it was.
//
//   node --import tsx examples/importer.ts orders.ndjson orders.db
import { createReadStream, statSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import Database from 'libsql';
import { boundedBatchMap, boundedConcatMap, formatReport, pull } from 'rx-drain';
import type { HandlerContext, Shutdown, ShutdownReport } from 'rx-drain';
import { runJob } from 'rx-drain/node';
import { takeUntil, tap } from 'rxjs';
import { readArguments } from './support/arguments.js';
import { whyNotNdjson } from './support/ndjson.js';
import { printAboveProgress, showProgress } from './support/progress.js';

/** A line's number, and the offset of the byte after it. */
interface Position {
  line: number;
  offset: number;
}
type Line = Position & { bytes: Buffer };
type Row = Position & { json: string };

const MAX_LINE_BYTES = 1024 * 1024;
const { values: flags, positionals } = readArguments(
  'examples/importer.ts FILE DATABASE [--latency-ms N]',
  2,
  { 'latency-ms': { type: 'string', default: '0' } },
);
const [file = '', databaseFile = ''] = positionals;
const counts = { imported: 0, alreadyThere: 0, bad: 0 };
let done: Position = { line: 0, offset: 0 };
let isRead = false;

const mistake = whyNotNdjson(file, MAX_LINE_BYTES);
if (mistake) {
  console.error(`Cannot import ${JSON.stringify(file)}: ${mistake}`);
  process.exit(1);
}

/** Splits bytes, not text: offsets are the checkpoint, and readline also splits at U+2028. */
async function* readLines({ line, offset }: Position): AsyncGenerator<Line> {
  let rest = Buffer.alloc(0);
  const take = (length: number): Line => {
    const bytes = rest.subarray(0, length);
    rest = rest.subarray(length);
    return { line: ++line, offset: (offset += length), bytes };
  };
  for await (const chunk of createReadStream(file, { start: offset })) {
    rest = Buffer.concat([rest, chunk as Buffer]);
    for (let end; (end = rest.indexOf(0x0a)) >= 0;) yield take(end + 1);
    if (rest.length > MAX_LINE_BYTES) {
      throw new Error(
        `Line ${line + 1} is over ${MAX_LINE_BYTES} bytes. Is it NDJSON, with LF or CRLF?`,
      );
    }
  }
  if (rest.length > 0) yield take(rest.length);
  isRead = true;
}

/** It drops a BOM, and refuses what is not UTF-8. */
const decoder = new TextDecoder('utf-8', { fatal: true });

function parse({ line, offset, bytes }: Line): Row | undefined {
  const json = decoder.decode(bytes).trim();
  if (json === '') return undefined;
  JSON.parse(json);
  return { line, offset, json };
}

/** The line number is the key, so writing a line twice changes nothing. */
function openSink(shutdown: Shutdown) {
  const { size, mtimeMs } = statSync(file);
  const version = `${size} bytes, modified ${new Date(mtimeMs).toISOString()}`;
  const database = new Database(databaseFile);
  shutdown.defer('database', () => database.close());
  database.exec(`
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS records (line INTEGER PRIMARY KEY, json TEXT);
    CREATE TABLE IF NOT EXISTS dead_letters (line INTEGER PRIMARY KEY, text TEXT, error TEXT);
    CREATE TABLE IF NOT EXISTS checkpoint (id INTEGER PRIMARY KEY, version TEXT, line, offset);
  `);
  database.prepare('INSERT OR IGNORE INTO checkpoint VALUES (1, ?, 0, 0)').run([version]);
  const start = database.prepare('SELECT * FROM checkpoint').get() as Position & {
    version: string;
  };
  if (start.version !== version) {
    throw new Error(
      `${databaseFile} was begun from another file (${start.version}). Use a new one.`,
    );
  }
  const insert = database.prepare(
    'INSERT OR IGNORE INTO records SELECT value ->> 0, value ->> 1 FROM json_each(?)',
  );
  const reject = database.prepare('INSERT OR IGNORE INTO dead_letters VALUES (?, ?, ?)');
  const advance = database.prepare('UPDATE checkpoint SET line = ?, offset = ?');
  return {
    start,
    size,
    async write(rows: Row[], { signal }: HandlerContext): Promise<Position> {
      // Stands in for the round trip to a database server, which is what concurrency is for.
      await sleep(Math.random() * 2 * Number(flags['latency-ms']), undefined, { signal });
      const { changes } = insert.run([JSON.stringify(rows.map(({ line, json }) => [line, json]))]);
      counts.imported += changes;
      counts.alreadyThere += rows.length - changes;
      return rows.at(-1) as Row;
    },
    deadLetter({ line, bytes }: Line, error: unknown) {
      reject.run([line, bytes.toString(), String(error)]);
      counts.bad++;
    },
    saveCheckpoint: ({ line, offset }: Position) => void advance.run([line, offset]),
  };
}

function importFile(shutdown: Shutdown) {
  const sink = openSink(shutdown);
  done = sink.start;
  if (done.line > 0) console.error(`Resuming after line ${done.line}.`);
  showProgress(
    shutdown,
    () => `line ${done.line}, ${Math.floor((100 * done.offset) / (sink.size || 1))}%`,
  );

  return pull(readLines(sink.start)).pipe(
    takeUntil(shutdown.requested$),
    boundedConcatMap(parse, {
      maxBytes: MAX_LINE_BYTES,
      sizeOf: ({ bytes }) => bytes.length,
      name: 'parse',
      deadLetter(line, error) {
        sink.deadLetter(line, error);
        const hint = /\r\S/.test(line.bytes.toString()) ? ' Lines must end in LF or CRLF.' : '';
        printAboveProgress(
          `Line ${line.line} is not JSON in UTF-8, and went to dead_letters.${hint}`,
        );
      },
    }),
    // Results come in order, so each says that every line before it is written too. What is
    // abandoned lies past the checkpoint, and the next run reads it again.
    boundedBatchMap(sink.write, {
      maxBytes: MAX_LINE_BYTES,
      sizeOf: ({ json }) => json.length,
      size: 500,
      concurrency: 4,
      ordered: true,
      name: 'write',
    }),
    tap((position) => sink.saveCheckpoint((done = position))),
  );
}

function onReport(report: ShutdownReport) {
  console.error(formatReport(report));
  console.log(
    `${counts.imported} imported, ${counts.alreadyThere} already there, ${counts.bad} bad`,
  );
  if (done.line > 0 && !(isRead && report.ok)) {
    console.log(`Stopped after line ${done.line}. Run it again to go on.`);
  }
  if (isRead && report.ok && counts.bad > 0) process.exitCode = 3;
}

runJob(importFile, { onReport });
