import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate as turn } from 'node:timers/promises';
import { SpanKind, SpanStatusCode, context, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import Database from 'libsql';
import { NEVER, lastValueFrom } from 'rxjs';
import { Shutdown, WorkQueue, boundedConcatMap, boundedMergeMap, pull } from 'rx-drain';
import { instrument } from 'rx-drain/otel';
import { SqliteQueue } from 'rx-drain/sqlite';

beforeAll(
  () => void context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable()),
);
afterAll(() => context.disable());

function traced(itemSpans = true) {
  const exporter = new InMemorySpanExporter();
  const tracerProvider = new BasicTracerProvider({
    spanProcessors: [new SimpleSpanProcessor(exporter)],
  });
  const shutdown = new Shutdown();
  instrument(shutdown, { tracerProvider, ...(itemSpans && { itemSpans }) });
  const spans = () => exporter.getFinishedSpans();
  const within = <R>(name: string, work: () => R) =>
    tracerProvider.getTracer('test').startActiveSpan(name, (span) => {
      const result = work();
      span.end();
      return result;
    });
  /** A span's ancestry, as in `request 1 > process mail`. */
  const path = (id: string | undefined): string[] => {
    const span = spans().find((each) => each.spanContext().spanId === id);
    return span ? [...path(span.parentSpanContext?.spanId), span.name] : [];
  };
  const paths = (prefix: string) =>
    spans()
      .filter(({ name }) => name.startsWith(prefix))
      .map((span) => path(span.spanContext().spanId).join(' > '));
  return { shutdown, spans, within, paths };
}

const six = [0, 1, 2, 3, 4, 5];

describe('item spans', () => {
  it('are children of their sender, even one that had to wait, and parents of their work', async () => {
    const { shutdown, within, paths } = traced();
    const queue = new WorkQueue<number>({ capacity: 1, name: 'mail', shutdown });
    queue.consume((n) => turn().then(() => within(`send ${n}`, () => {}))).subscribe();
    await Promise.all(six.map((n) => within(`request ${n}`, () => queue.put(n))));
    await queue.join();
    expect(paths('send')).toEqual(six.map((n) => `request ${n} > process mail > send ${n}`));
  });

  it('follow an item through a later stage that holds it back', async () => {
    const { shutdown, within, paths } = traced();
    const queue = new WorkQueue<number>({ capacity: 6, name: 'parse', shutdown });
    const save = (n: number) => turn().then(() => within(`insert ${n}`, () => {}));
    const done = lastValueFrom(
      queue
        .consume(async (n) => n, { concurrency: 3 })
        .pipe(boundedConcatMap(save, { capacity: 1, name: 'save', shutdown })),
    );
    for (const n of six) within(`request ${n}`, () => queue.offer(n));
    queue.close();
    await done;
    expect(paths('insert')).toEqual(
      six.map((n) => `request ${n} > process parse > process save > insert ${n}`),
    );
  });

  it.each([
    ['an array', () => six],
    [
      'a generator',
      async function* () {
        for (const n of six) yield turn(n);
      },
    ],
  ])('of items pulled from %s are siblings, not a chain', async (_, source) => {
    const { shutdown, within, paths } = traced();
    const stage = (name: string) =>
      boundedMergeMap(() => turn(), { capacity: 1, concurrency: 2, name, shutdown });
    await within('import', () =>
      lastValueFrom(pull<number>(source()).pipe(stage('a'), stage('b'))),
    );
    expect(paths('process b')).toEqual(six.map(() => 'import > process a > process b'));
  });

  it('are parents of the follow-up work that a handler sends', async () => {
    const { shutdown, paths } = traced();
    const queue = new WorkQueue<number>({ capacity: 2, name: 'crawl', shutdown });
    queue.consume((n) => turn().then(() => n === 0 && queue.offer(1))).subscribe();
    queue.offer(0);
    await queue.join();
    expect(paths('process')).toEqual(['process crawl', 'process crawl > process crawl']);
  });

  it('keep what capture restores, and span all attempts', async () => {
    const { shutdown, spans } = traced();
    const user = new AsyncLocalStorage<string>();
    const seen: unknown[] = [];
    const queue = new WorkQueue({
      capacity: 1,
      shutdown,
      capture: () => AsyncLocalStorage.snapshot(),
    });
    user.run('ada', () => queue.offer(1));
    const retry = { attempts: 2, delayMs: 1 };
    queue
      .consume(
        async (_, { attempt }) => {
          seen.push([user.getStore(), trace.getActiveSpan()?.spanContext().spanId]);
          if (attempt === 1) throw new Error('again');
        },
        { retry },
      )
      .subscribe();
    await queue.join();
    const inside = ['ada', spans()[0]?.spanContext().spanId];
    expect([spans().length, seen]).toEqual([1, [inside, inside]]);
  });

  it('tell the outcome, of an item that never started too, and never the item', async () => {
    const { shutdown, spans } = traced();
    const queue = new WorkQueue({ capacity: 5, name: 'q', shutdown });
    for (let n = 0; n < 5; n++) queue.offer({ card: 'secret' });
    queue.offer('refused');
    (await queue.take()).done();
    (await queue.take()).fail(new RangeError('too far'));
    (await queue.take()).fail({ message: 'secret' });
    await queue.take();
    queue.abort();
    const { UNSET, ERROR } = SpanStatusCode;
    expect(
      spans().map(({ attributes: a, status, events }) => [
        a['rx_drain.item.outcome'],
        a['error.type'],
        status.code,
        events.length,
      ]),
    ).toEqual([
      ['completed', undefined, UNSET, 0],
      ['failed', 'RangeError', ERROR, 1],
      ['failed', '_OTHER', ERROR, 0],
      ['abandoned', 'abandoned', ERROR, 0],
      ['abandoned', 'abandoned', ERROR, 0],
    ]);
    expect(spans()[0]).toMatchObject({
      kind: SpanKind.CONSUMER,
      attributes: { 'rx_drain.stage.name': 'q' },
    });
    expect(JSON.stringify(spans().map((span) => [span.attributes, span.events]))).not.toContain(
      'secret',
    );
  });

  it('are one for each item of a batch, and one for the batch, which links to them', async () => {
    const { shutdown, within, paths, spans } = traced();
    const queue = new WorkQueue({ capacity: 2, name: 'q', shutdown });
    queue.consumeBatches(() => within('insert', () => {}), { size: 2 }).subscribe();
    for (const n of [0, 1]) within(`request ${n}`, () => queue.offer(n));
    await queue.join();
    expect(paths('process')).toEqual([
      'request 0 > process q',
      'request 1 > process q',
      'process q',
    ]);
    expect(paths('insert')).toEqual(['process q > insert']);
    const [first, second, batch] = spans().filter(({ name }) => name === 'process q');
    expect(batch.links.map((link) => link.context)).toEqual([
      first.spanContext(),
      second.spanContext(),
    ]);
    expect(batch.attributes).toMatchObject({
      'messaging.system': 'rx-drain',
      'messaging.operation.name': 'process',
      'messaging.operation.type': 'process',
      'messaging.destination.name': 'q',
      'messaging.batch.message_count': 2,
    });
  });

  it("begin a trace for each stored item, and give a stored retry's real error", async () => {
    const { shutdown, within, paths, spans } = traced();
    const queue = new SqliteQueue(new Database(':memory:'), { name: 'q', shutdown });
    for (const id of ['a', 'b']) await queue.put(id, { id });
    function handle(item, { attempt }) {
      if (item === 'a' && attempt === 1) throw new RangeError('not yet');
      if (item === 'a') shutdown.request();
    }
    const retry = { attempts: 2, delayMs: 1, requeue: true };
    within('start-up', () => queue.consume(handle, { retry }).subscribe());
    await shutdown.done;
    expect(paths('process')).toEqual(['process q', 'process q', 'process q']);
    const own = spans().filter(({ name }) => name === 'process q');
    expect(
      own.map(({ attributes }) => [attributes['messaging.message.id'], attributes['error.type']]),
    ).toEqual([
      ['a', 'RangeError'],
      ['b', undefined],
      ['a', undefined],
    ]);
  });

  it('are off by default', async () => {
    const { shutdown, spans } = traced(false);
    await lastValueFrom(
      pull(six).pipe(boundedConcatMap(async (n) => n, { capacity: 1, shutdown })),
    );
    expect(spans()).toEqual([]);
  });
});

describe('the shutdown span', () => {
  it('is a trace of its own, with a span for each phase', () => {
    const { shutdown, spans, within, paths } = traced();
    within('request', () => shutdown.request('SIGTERM'));
    const phases = ['traffic', 'requests', 'producers', 'consumers', 'resources'];
    expect(paths('shutdown')).toEqual([
      ...phases.map((phase) => `shutdown > shutdown ${phase}`),
      'shutdown',
    ]);
    expect(spans()[5]).toMatchObject({
      status: { code: SpanStatusCode.UNSET },
      attributes: {
        'rx_drain.shutdown.reason': 'SIGTERM',
        'rx_drain.shutdown.outcome': 'drained',
        'rx_drain.shutdown.ok': true,
      },
    });
  });

  it('tells a clean stop from earlier trouble', async () => {
    const { shutdown, spans } = traced();
    await shutdown.spawn('warm-up', () => Promise.reject(new Error('no')), { critical: false });
    shutdown.request();
    expect(spans().at(-1)?.attributes).toMatchObject({
      'rx_drain.shutdown.ok': false,
      'rx_drain.shutdown.drain_ok': true,
    });
  });

  it('names the failed task that caused it', async () => {
    const { shutdown, spans } = traced();
    await shutdown.spawn('poller', () => Promise.reject(new Error('gone')));
    expect(spans().at(-1)?.events).toMatchObject([
      { attributes: { 'rx_drain.problem.name': 'poller', 'rx_drain.problem.state': 'failed' } },
    ]);
  });

  it('is an error if work was lost, and names what was open', () => {
    const { shutdown, spans } = traced();
    new WorkQueue({ capacity: 1, shutdown }).offer(1);
    void shutdown.child('tenant').spawn('poller', () => NEVER);
    shutdown.force();
    expect(spans().at(-1)).toMatchObject({
      status: { code: SpanStatusCode.ERROR },
      attributes: { 'rx_drain.shutdown.outcome': 'forced', 'rx_drain.shutdown.item.abandoned': 1 },
      events: [{ name: 'exception' }, { attributes: { 'rx_drain.problem.name': 'tenant/poller' } }],
    });
  });
});
