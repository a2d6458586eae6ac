// A webhook receiver. It answers 202 only for an event that the queue has accepted, and SIGTERM
// resets no request and loses no event. With --durable, SIGKILL loses none either.
//
//   node --import tsx examples/webhook.ts events.ndjson
//   curl -i -d '{"type":"ping"}' http://127.0.0.1:8080/events
import { once } from 'node:events';
import { appendFile, open, type FileHandle } from 'node:fs/promises';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import Database from 'libsql';
import { QueueClosedError, QueueFullError, WorkQueue, formatReport } from 'rx-drain';
import type { ConsumeOptions, Handler, HandlerContext, Shutdown } from 'rx-drain';
import { drainServer, runService, statusHandler } from 'rx-drain/node';
import { SqliteQueue } from 'rx-drain/sqlite';
import type { Observable } from 'rxjs';
import { readArguments } from './support/arguments.js';

/** A JSON object on one line. It stays text, since parsing would round a 64-bit id. */
type WebhookEvent = string;

/** What this service needs of a queue. `WorkQueue` and every durable queue have it. */
interface EventQueue {
  put(event: WebhookEvent): Promise<void>;
  consume(
    handler: Handler<WebhookEvent, void>,
    options: ConsumeOptions<WebhookEvent>,
  ): Observable<void>;
}

const MAX_BODY_BYTES = 64 * 1024;
const { values: flags, positionals } = readArguments(
  'examples/webhook.ts FILE [--durable] [--host H] [--port N] [--status-port N] [--capacity N] ' +
    '[--work-ms N] [--delay-ms N] [--grace-ms N]',
  1,
  {
    durable: { type: 'boolean' },
    host: { type: 'string', default: '127.0.0.1' },
    port: { type: 'string', default: '8080' },
    'status-port': { type: 'string', default: '9090' },
    capacity: { type: 'string', default: '200' },
    'work-ms': { type: 'string', default: '20' },
    'delay-ms': { type: 'string', default: '0' },
    'grace-ms': { type: 'string', default: '8000' },
  },
);
const [file = ''] = positionals;

/** Keeps events that could not be delivered, for a later replay. */
const setAside = (events: WebhookEvent[]) =>
  appendFile(`${file}.unfinished`, events.map((event) => `${event}\n`).join(''));

function makeQueue(shutdown: Shutdown): EventQueue {
  const options = { capacity: Number(flags.capacity), name: 'events' };
  if (flags.durable) {
    // libsql is safe for one process. If several share the file, use node:sqlite (docs/stores.md).
    const database = new Database(`${file}.db`);
    shutdown.defer('database', () => database.close());
    return new SqliteQueue(database, { ...options, leaseMs: 5_000 });
  }
  return new WorkQueue<WebhookEvent>({
    ...options,
    // A full queue refuses a put at once, as a durable one does.
    maxWaiting: 0,
    onAbandon: (items) => setAside(items.map(({ item }) => item)),
  });
}

/** Stands in for the real work, such as a call to another service. */
async function deliver(event: WebhookEvent, store: FileHandle, { signal }: HandlerContext) {
  await sleep(Number(flags['work-ms']), undefined, { signal });
  await store.appendFile(`${event}\n`);
}

/** Reads to the end even past the limit: hanging up on a client that still sends would reset it. */
async function readBody(request: IncomingMessage): Promise<Buffer | 'too large'> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of request as AsyncIterable<Buffer>) {
    if ((size += chunk.length) <= MAX_BODY_BYTES) chunks.push(chunk);
  }
  return size > MAX_BODY_BYTES ? 'too large' : Buffer.concat(chunks);
}

function parseEvent(body: Buffer): WebhookEvent {
  const text = new TextDecoder('utf-8', { fatal: true }).decode(body).trim();
  JSON.parse(text);
  if (!text.startsWith('{')) throw new Error('not an object');
  // In valid JSON, a line break can only be white space.
  return text.replace(/[\r\n]+/g, ' ');
}

async function receive(request: IncomingMessage, response: ServerResponse, queue: EventQueue) {
  const reply = (status: number, message: string, headers = {}) =>
    void response
      .writeHead(status, { 'content-type': 'text/plain', ...headers })
      .end(`${message}\n`);

  if (request.url?.split('?')[0] !== '/events') return reply(404, 'Send events to /events.');
  if (request.method !== 'POST') return reply(405, 'Use POST.', { allow: 'POST' });
  let event;
  try {
    const body = await readBody(request);
    if (body === 'too large') return reply(413, `The limit is ${MAX_BODY_BYTES} bytes.`);
    event = parseEvent(body);
  } catch (error) {
    return reply(400, `The body must be a JSON object in UTF-8: ${(error as Error).message}`);
  }
  try {
    await queue.put(event);
    reply(202, 'Accepted.');
  } catch (error) {
    const isRefused = error instanceof QueueFullError || error instanceof QueueClosedError;
    if (!isRefused) console.error(String(error));
    reply(503, 'The queue cannot take it now. Send it again.', { 'retry-after': '1' });
  }
}

async function listen(server: Server, port: string, host: string): Promise<string> {
  await once(server.listen(Number(port), host), 'listening');
  return `http://${host}:${(server.address() as AddressInfo).port}`;
}

/** A signal during the start-up waits for it, and then undoes it. */
async function start(shutdown: Shutdown) {
  // 1. traffic: /ready fails, and the load balancer gets its delay. The status server is not
  //    drained, so it answers to the very end.
  const statusServer = createServer(statusHandler(shutdown));

  // 2. requests: the server stops, and requests in flight can still enqueue.
  const server = createServer((request, response) => void receive(request, response, queue));
  drainServer(server, shutdown, { delayMs: Number(flags['delay-ms']) });

  // 3. producers: the queue closes.
  const queue = makeQueue(shutdown);

  // 4. consumers: the queue drains. A durable one finishes what it holds, and keeps the rest.
  const store = await open(file, 'a');
  const deliveries$ = queue.consume((event, context) => deliver(event, store, context), {
    concurrency: 4,
    retry: { attempts: 3, delayMs: 100 },
    deadLetter: (event) => setAside([event]),
  });

  // 5. resources: the store closes, once nothing can use it any more.
  shutdown.defer('store', () => store.close().then(() => console.log('store closed')));

  const url = await listen(server, flags.port, flags.host);
  const statusUrl = await listen(statusServer, flags['status-port'], '127.0.0.1');
  console.log(`listening on ${url}/events, status on ${statusUrl}/status`);
  return deliveries$;
}

runService(start, {
  graceMs: Number(flags['grace-ms']),
  onReport: (report) => console.log(formatReport(report)),
});
