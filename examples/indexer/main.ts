// Indexes documents from a durable queue. Each is split into chunks, each chunk gets a vector from a
// slow API that limits requests and tokens, and the rows are written in batches. A document is
// deleted once its last chunk is in.
//
//   node --import tsx examples/indexer/main.ts
//   node --import tsx examples/indexer/main.ts --postgres postgres://localhost/search
import { RateLimit, boundedBatchMap, boundedMergeMap, formatReport } from 'rx-drain';
import type { HandlerContext, Shutdown } from 'rx-drain';
import { runJob } from 'rx-drain/node';
import { exhaustMap, filter, interval, retry, tap } from 'rxjs';
import { readArguments } from '../support/arguments.js';
import { startApi, tokensOf, type Limits } from './api.js';
import { sampleDocuments } from './samples.js';
import { openPostgres, openSqlite, type Chunk, type Document, type Row } from './stores.js';

const { values: flags } = readArguments(
  'examples/indexer/main.ts [--folder PATH | --postgres URL] [--api-ms N] [--tokens N] [--no-bad]',
  0,
  {
    folder: { type: 'string', default: 'out' },
    postgres: { type: 'string' },
    'api-ms': { type: 'string', default: '20' },
    tokens: { type: 'string', default: '2000' },
    'no-bad': { type: 'boolean', default: false },
  },
);

function split({ id, text }: Document): Chunk[] {
  return text.split('\n\n').map((paragraph, place) => ({ document: id, place, text: paragraph }));
}

const mayPass = (error: unknown) => !/check constraint/i.test(String(error));

async function main(shutdown: Shutdown) {
  const allowed = { requests: Math.ceil(Number(flags.tokens) / 5), tokens: Number(flags.tokens) };
  const api = await startApi(Number(flags['api-ms']), allowed, shutdown);
  const { documents, insert } = flags.postgres
    ? await openPostgres(flags.postgres, shutdown)
    : openSqlite(flags.folder, shutdown);

  // A queue that holds anything is from an earlier run, which this one continues.
  if (Object.values(await documents.stats()).every((count) => count === 0)) {
    const samples = sampleDocuments({ hasBad: !flags['no-bad'] });
    await Promise.all(samples.map((each) => documents.put(each, { id: each.id })));
  }

  // The API counts a call when it arrives, which some do later than others, so the window is longer.
  const limits = (await (await fetch(api)).json()) as Limits;
  const perMs = 1_050;
  const requests = new RateLimit({ limit: limits.requests, perMs });
  const tokens = new RateLimit({
    limit: limits.tokens,
    perMs,
    cost: ({ text }: Chunk) => tokensOf(text),
  });

  async function embed(chunk: Chunk, { signal }: HandlerContext): Promise<Row> {
    const response = await fetch(api, { method: 'POST', body: chunk.text, signal });
    const vector = await response.text();
    if (response.status === 429) requests.hold(response.headers.get('retry-after'));
    if (!response.ok) throw new Error(`The API answered ${response.status}.`);
    return { ...chunk, vector };
  }

  const empty$ = interval(500).pipe(
    exhaustMap(() => documents.stats()),
    retry(),
    tap((stats) => console.log(JSON.stringify(stats))),
    filter(({ ready, delayed, claimed = 0 }) => ready + delayed + claimed === 0),
  );

  return documents
    .consume(split, {
      // An outage gets half an hour of attempts. A row that the table refuses would fail them all.
      retry: { attempts: 12, delayMs: 1_000, requeue: true, when: mayPass },
      until: empty$,
    })
    .pipe(
      boundedMergeMap(embed, {
        concurrency: 32,
        rate: [requests, tokens],
        timeoutMs: 10_000,
        name: 'embed',
      }),
      boundedBatchMap(insert, { size: 100, name: 'insert' }),
    );
}

runJob(main, { onReport: (report) => console.error(formatReport(report)) });
