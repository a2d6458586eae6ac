import { DiagLogLevel, createNoopMeter, diag, metrics } from '@opentelemetry/api';
import { PrometheusExporter } from '@opentelemetry/exporter-prometheus';
import { MeterProvider } from '@opentelemetry/sdk-metrics';
import { BehaviorSubject, NEVER, lastValueFrom, of, range, throwError, toArray } from 'rxjs';
import { RateLimit, Shutdown, WorkQueue, boundedConcatMap, withAck } from 'rx-drain';
import { instrument, type InstrumentOptions } from 'rx-drain/otel';
import { serve } from './helpers.js';
import { useStillClock } from '../engine/still-clock.js';

useStillClock();

const ignore = { error: () => {} };

/** The real SDK, scraped over HTTP. A scrape is keyed as in `stage_items_total mail completed`. */
async function prometheus(options?: InstrumentOptions) {
  const exporter = new PrometheusExporter({ preventServerStart: true, withoutScopeInfo: true });
  const meterProvider = new MeterProvider({ readers: [exporter] });
  const { url } = await serve((...args) => exporter.getMetricsRequestHandler(...args));
  const text = async () => (await fetch(`${url}/metrics`)).text();
  const scrape = async () =>
    Object.fromEntries(
      [...(await text()).matchAll(/^rx_drain_(\w+)\{(.*)\} (.+)$/gm)].map(([, name, labels, n]) => [
        [name, ...[...labels!.matchAll(/="(.*?)"/g)].map(([, value]) => value)].join(' '),
        Number(n),
      ]),
    );
  const shutdown = new Shutdown();
  instrument(shutdown, { meterProvider, ...options });
  return { shutdown, meterProvider, scrape, text };
}

const pass = (count: number, name: string, shutdown: Shutdown) =>
  lastValueFrom(
    range(0, count).pipe(
      boundedConcatMap((n) => of(n), { capacity: count, name, shutdown }),
      toArray(),
    ),
  );

describe('metrics', () => {
  it('say what stages wait for, count a shared rate once, and name no group', async () => {
    const { shutdown, scrape, text } = await prometheus();
    const rate = [
      new RateLimit({ limit: 3, perMs: 60_000 }),
      { limit: 9, perMs: 1, cost: () => 1 },
    ];
    const queues = [1, 8].map((groupConcurrency) => {
      const queue = new WorkQueue({ name: 'api', group: () => 'tenant-a', shutdown });
      const options = { concurrency: 9, rate, groupConcurrency };
      queue.consume(() => NEVER, options).subscribe(ignore);
      for (const n of [1, 2, 3]) queue.offer(n);
      return queue;
    });
    expect(await scrape()).toMatchObject({
      'stage_waiting api group': 1,
      'stage_waiting api rate': 1,
      'stage_waiting api hold': 0,
      'stage_waiting api next-stage': 0,
      'rate_limit api': 0.05,
    });
    expect(await text()).not.toContain('tenant-a');
    for (const queue of queues) queue.abort();
  });

  it('give the levels of a stage, which return to zero at its end', async () => {
    const { shutdown, scrape, text } = await prometheus();
    const queue = new WorkQueue({ capacity: 2, name: 'mail', shutdown });
    queue.consume(() => NEVER).subscribe(ignore);
    for (let n = 0; n < 6; n++) queue.put$('secret').subscribe(ignore);
    const levels = (queued: number, capacity: number, running: number, blocked: number) => ({
      'queue_usage mail': queued,
      'queue_limit mail': capacity,
      'item_running mail': running,
      'producer_blocked mail': blocked,
    });
    expect(await scrape()).toMatchObject(levels(2, 2, 1, 3));
    expect(await text()).toContain('rx_drain_queue_usage{rx_drain_stage_name="mail"} 2');
    expect(await text()).not.toContain('secret');
    shutdown.force();
    expect(await scrape()).toMatchObject(levels(0, 0, 0, 0));
  });

  it('give the unacknowledged items of a source', async () => {
    const { shutdown, scrape } = await prometheus();
    range(3)
      .pipe(
        withAck({ ack() {}, nack() {} }),
        boundedConcatMap((n) => (n === 0 ? [n] : NEVER), { shutdown }),
      )
      .subscribe(ignore);
    expect(await scrape()).toMatchObject({ 'item_unacknowledged messages': 2 });
    shutdown.force();
    expect(await scrape()).toMatchObject({ 'item_unacknowledged messages': 0 });
  });

  it('count items by outcome, and the shutdown by its own', async () => {
    const { shutdown, scrape } = await prometheus();
    const queue = new WorkQueue({ capacity: 2, overflow: 'drop-oldest', name: 'q', shutdown });
    for (let n = 0; n < 5; n++) queue.offer(n);
    (await queue.take()).done();
    (await queue.take()).fail(new Error('no'));
    for (let n = 0; n < 2; n++) queue.offer(n);
    shutdown.force();
    const { durationMs } = await shutdown.done;
    queue.offer('after the end');
    expect(await scrape()).toMatchObject({
      'stage_items_total q completed': 1,
      'stage_items_total q failed': 1,
      'stage_items_total q dropped': 3,
      'stage_items_total q abandoned': 2,
      'stage_items_total q refused': 1,
      'item_wait_duration_count q': 2,
      'item_work_duration_count q': 2,
      'shutdown_duration_count forced false false': 1,
      'shutdown_duration_sum forced false false': durationMs / 1000,
    });
  });

  it('give the current limits, and what holds a stage back', async () => {
    const { shutdown, scrape } = await prometheus();
    const queue = new WorkQueue({ capacity: 5, name: 'q', shutdown });
    const concurrency$ = new BehaviorSubject(4);
    const options = {
      concurrency$,
      rate: { limit: 30, perMs: 60_000 },
      retry: { attempts: 2, delayMs: 600_000 },
      breaker: { failures: 2, openMs: 600_000 },
    };
    const figures = async () => {
      const all = await scrape();
      return [
        'concurrency_limit',
        'rate_limit',
        'item_backing_off',
        'stage_paused',
        'breaker_open',
      ].map((name) => all[`${name} q`]);
    };
    queue.consume(() => throwError(() => new Error('down')), options).subscribe(ignore);
    expect(await figures()).toEqual([4, 0.5, 0, 0, 0]);
    for (const n of [1, 2]) queue.offer(n);
    concurrency$.next(3);
    queue.pause();
    expect(await figures()).toEqual([3, 0.5, 2, 1, 1]);
    shutdown.force();
    expect(await figures()).toEqual([0, 0, 0, 0, 0]);
  });

  it('tell a clean stop from earlier trouble', async () => {
    const { shutdown, text } = await prometheus();
    await shutdown.spawn('warm-up', () => Promise.reject(new Error('no')), { critical: false });
    shutdown.request();
    expect(await text()).toMatch(
      /^rx_drain_shutdown_duration_count\{.*_ok="false",rx_drain_shutdown_drain_ok="true"\} 1$/m,
    );
  });

  it('time the wait and the work, in seconds', async () => {
    const { shutdown, scrape } = await prometheus();
    const queue = new WorkQueue({ capacity: 1, name: 'q', shutdown });
    const clock = jest.spyOn(performance, 'now').mockReturnValue(1_000);
    queue.offer(1);
    clock.mockReturnValue(1_040);
    const claim = await queue.take();
    clock.mockReturnValue(3_040);
    claim.done();
    clock.mockRestore();
    expect(await scrape()).toMatchObject({
      'item_wait_duration_sum q': 0.04,
      'item_wait_duration_bucket q 0.025': 0,
      'item_wait_duration_bucket q 0.05': 1,
      'item_work_duration_sum q': 2,
    });
  });

  it('include earlier stages, later children and other shutdowns, each stage once', async () => {
    const { shutdown, meterProvider, scrape } = await prometheus();
    const other = new Shutdown();
    const early = new WorkQueue({ capacity: 5, name: 'save', shutdown: other });
    early.offer(1);
    instrument(other, { meterProvider });
    instrument(other, { meterProvider });
    early.consume(() => {}).subscribe();
    await pass(2, 'save', shutdown);
    await pass(3, 'save', shutdown.child('tenant'));
    expect(await scrape()).toMatchObject({
      'stage_items_total save completed': 3,
      'stage_items_total tenant/save completed': 3,
    });
    early.close();
    await pass(4, 'save', shutdown);
    expect(await scrape()).toMatchObject({ 'stage_items_total save completed': 7 });
  });

  it('add up the names past the limit', async () => {
    const { shutdown, scrape } = await prometheus();
    for (let n = 0; n < 250; n++) await pass(1, `s${n}`, shutdown);
    await pass(1, 's0', shutdown);
    const figures = await scrape();
    expect(Object.keys(figures).filter((key) => key.startsWith('queue_limit'))).toHaveLength(201);
    expect(figures['stage_items_total _OTHER completed']).toBe(50);
    expect(figures['stage_items_total s0 completed']).toBe(2);
  });

  it('group stages by stageLabel', async () => {
    const { shutdown, scrape } = await prometheus({
      stageLabel: (name) => name.replace(/-\d+/, ''),
    });
    for (const id of [1, 2]) await pass(2, 'save', shutdown.child(`tenant-${id}`));
    expect(await scrape()).toMatchObject({ 'stage_items_total tenant/save completed': 4 });
  });

  it('count a stage as _OTHER if stageLabel throws, one that was there before too', async () => {
    const { meterProvider, scrape } = await prometheus();
    const shutdown = new Shutdown();
    new WorkQueue({ capacity: 1, name: 'early', shutdown }).offer(1);
    instrument(shutdown, { meterProvider, stageLabel: (name) => /\d+/.exec(name)![0] });
    await pass(2, 'late', shutdown);
    expect(await scrape()).toMatchObject({
      'queue_usage _OTHER': 1,
      'stage_items_total _OTHER completed': 2,
    });
  });

  it('count a refusal once, even as the stage ends', async () => {
    const { meterProvider, scrape } = await prometheus();
    const shutdown = new Shutdown();
    const queue = new WorkQueue({ capacity: 1, name: 'q', shutdown });
    queue.stats$.subscribe({ complete: () => queue.offer(1) });
    instrument(shutdown, { meterProvider });
    queue.close();
    expect(await scrape()).toMatchObject({ 'stage_items_total q refused': 1 });
  });

  it('go to the global provider by default', async () => {
    const { meterProvider, scrape } = await prometheus();
    const shutdown = new Shutdown();
    metrics.setGlobalMeterProvider(meterProvider);
    instrument(shutdown);
    metrics.disable();
    await pass(2, 'save', shutdown);
    expect(await scrape()).toMatchObject({ 'stage_items_total save completed': 2 });
  });
});

describe('instrument', () => {
  const fail = () => {
    throw new Error('broken');
  };
  const meter = Object.assign(Object.create(createNoopMeter()), {
    createHistogram: () => ({ record: fail }),
  });
  const span = new Proxy({}, { get: () => fail });

  it.each<[string, object]>([
    ['meter', { meterProvider: { getMeter: () => meter } }],
    ['tracer', { tracerProvider: { getTracer: () => ({ startSpan: fail }) } }],
    ['span', { tracerProvider: { getTracer: () => ({ startSpan: () => span }) } }],
    ['stageLabel', { stageLabel: fail }],
  ])('lets no %s that throws break the work, and tells of it once', async (_, options) => {
    const error = jest.fn();
    const warn = jest.fn();
    diag.setLogger({ error } as never, DiagLogLevel.ERROR);
    const shutdown = new Shutdown({ logger: { info() {}, warn } });
    instrument(shutdown, { itemSpans: true, ...options });
    expect(await pass(3, 'save', shutdown)).toEqual([0, 1, 2]);
    shutdown.request('SIGTERM');
    diag.disable();
    expect(await shutdown.done).toMatchObject({ ok: true, totals: { completed: 3 } });
    expect(warn.mock.calls).toEqual([[{ error: 'Error: broken' }, 'shutdown observer failed']]);
    expect(error).toHaveBeenCalledTimes(1);
  });

  it.each([
    [{ itemSpan: true }, 'instrument has no option "itemSpan". Did you mean itemSpans?'],
    [{ meterProvider: createNoopMeter() }, 'meterProvider must be a MeterProvider'],
    [{ tracerProvider: null }, 'tracerProvider must be a TracerProvider; got null'],
    [{ itemSpans: 'yes' }, 'itemSpans must be a boolean'],
    [{ stageLabel: 'save' }, 'stageLabel must be a function'],
  ])('refuses bad options (%#)', (options, message) => {
    expect(() => instrument(new Shutdown(), options as never)).toThrow(message);
  });
});
