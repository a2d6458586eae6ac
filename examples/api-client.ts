// Posts the numbers 1 to --count to an API that limits its rate and has outages. Only an item that
// the API keeps refusing is given up, and after a stop the next run goes on with the rest.
//
//   node --import tsx examples/api-client.ts http://127.0.0.1:8080/items journal.txt
import { appendFileSync, readFileSync } from 'node:fs';
import { RateLimit, boundedMergeMap, pull, type HandlerContext } from 'rx-drain';
import { runJob } from 'rx-drain/node';
import { takeUntil } from 'rxjs';
import { readArguments } from './support/arguments.js';

const { values: flags, positionals } = readArguments(
  'examples/api-client.ts URL JOURNAL [--count N] [--open-ms N] [--grace-ms N]',
  2,
  {
    count: { type: 'string', default: '200' },
    'open-ms': { type: 'string', default: '1000' },
    'grace-ms': { type: 'string', default: '5000' },
  },
);
const [url = '', journal = ''] = positionals;

const requests = new RateLimit({ limit: 100, perMs: 1_000 });

const note = (id: number, fate: 'sent' | 'buried') => appendFileSync(journal, `${id} ${fate}\n`);

function* unfinished() {
  const lines = readFileSync(journal, { encoding: 'utf8', flag: 'a+' }).split('\n');
  const finished = new Set(lines.map((line) => parseInt(line)));
  for (let id = 1; id <= Number(flags.count); id++) if (!finished.has(id)) yield id;
}

async function send(id: number, { signal }: HandlerContext) {
  // A request that a stop interrupts may have arrived, and is sent again by the next run.
  const headers = { 'content-type': 'application/json', 'idempotency-key': String(id) };
  const body = JSON.stringify({ id });
  const response = await fetch(url, { method: 'POST', headers, body, signal });
  await response.body?.cancel();
  // Every call waits for the time that the API names, and so does the breaker's next trial.
  requests.hold(response.headers.get('retry-after'));
  if (!response.ok) throw new Error(`The API answered ${response.status}.`);
  note(id, 'sent');
}

runJob(
  (shutdown) =>
    pull(unfinished).pipe(
      takeUntil(shutdown.requested$),
      boundedMergeMap(send, {
        name: 'items',
        concurrency: 4,
        timeoutMs: 10_000,
        rate: requests,
        retry: { attempts: 5, requeue: true },
        breaker: { failures: 4, openMs: Number(flags['open-ms']) },
        onRetry: (id, error, attempt) => console.log(`${id}, attempt ${attempt}: ${String(error)}`),
        deadLetter: (id) => note(id, 'buried'),
        // They are not in the journal, so the next run sends them.
        onAbandon: (items) => console.log(`${items.length} left for the next run`),
      }),
    ),
  { graceMs: Number(flags['grace-ms']) },
);
