// Prints the SHA-256 of every file below a folder, as `sha256sum` does, eight files at a time.
// Ctrl+C finishes the files that were accepted. Symbolic links are not followed.
//
//   node --import tsx examples/checksum.ts node_modules > sums.txt && sha256sum --quiet -c sums.txt
import { createHash } from 'node:crypto';
import { createReadStream, opendirSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { sep } from 'node:path';
import { boundedMergeMap, formatReport, pull } from 'rx-drain';
import type { HandlerContext, Shutdown } from 'rx-drain';
import { runJob } from 'rx-drain/node';
import { takeUntil } from 'rxjs';
import { readArguments } from './support/arguments.js';
import { eraseProgress, printAboveProgress, showProgress } from './support/progress.js';

const [folder = ''] = readArguments('examples/checksum.ts FOLDER', 1, {}).positionals;

function cannotRead(path: string, error: unknown): string {
  const [reason] = (error as Error).message.split(',');
  return `Cannot read ${JSON.stringify(path)}: ${reason}`;
}

try {
  opendirSync(folder).closeSync();
} catch (error) {
  console.error(cannotRead(folder, error));
  process.exit(1);
}

/** Names the file, goes on with the others, and fails in the end. */
function complain(path: string, error: unknown) {
  printAboveProgress(cannotRead(path, error));
  process.exitCode = 1;
}

async function* filesBelow(path: string): AsyncGenerator<string> {
  const entries = await readdir(path, { withFileTypes: true }).catch((error: unknown) => {
    complain(path, error);
    return [];
  });
  for (const entry of entries) {
    const inner = path.endsWith(sep) ? path + entry.name : path + sep + entry.name;
    if (entry.isDirectory()) yield* filesBelow(inner);
    else if (entry.isFile()) yield inner;
  }
}

async function checksum(path: string, { signal }: HandlerContext): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of createReadStream(path, { signal })) hash.update(chunk as Buffer);
  // The escapes of sha256sum, which keep each file to one line.
  const name = path.replace(/[\\\n\r]/g, (character) => JSON.stringify(character).slice(1, -1));
  return `${name === path ? '' : '\\'}${hash.digest('hex')}  ${name}\n`;
}

/** Waits for the reader, so that a slow one holds the pipeline back. */
function print(line: string): Promise<unknown> {
  if (!process.stdout.isTTY) return new Promise((resolve) => process.stdout.write(line, resolve));
  eraseProgress();
  process.stdout.write(line.replace(/[^\P{Cc}\n]/gu, '?'));
  return Promise.resolve();
}

function main(shutdown: Shutdown) {
  showProgress(shutdown, ({ completed }) => `${completed} files`);
  return pull(filesBelow(folder)).pipe(
    takeUntil(shutdown.requested$),
    boundedMergeMap((path, context) => checksum(path, context).then(print), {
      concurrency: 8,
      name: 'files',
      deadLetter: complain,
      onAbandon: (files) => printAboveProgress(`${files.length} accepted files have no checksum.`),
    }),
  );
}

runJob(main, { onReport: (report) => console.error(formatReport(report)) });
