// What observing costs, on a pipeline whose handler does nothing: the worst case for an observer.
// The observed cases use the real SDK, and leave out the exporter's work.
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { count, lastValueFrom } from 'rxjs';
import { Shutdown, boundedMergeMap, pull } from 'rx-drain';
import { items } from '../work.mjs';

const require = createRequire(import.meta.url);

/** @returns Nanoseconds per item, after a warm-up of the same length. */
async function time(total, shutdown) {
  const options = { capacity: 64, concurrency: 4, name: 'bench', shutdown };
  let start;
  for (let pass = 0; pass < 2; pass++) {
    start = performance.now();
    const results = pull(items(total)).pipe(
      boundedMergeMap(async (n) => n, options),
      count(),
    );
    assert.equal(await lastValueFrom(results), total);
  }
  return ((performance.now() - start) * 1e6) / total;
}

async function observed(total, itemSpans) {
  const { context } = require('@opentelemetry/api');
  const { AsyncLocalStorageContextManager } = require('@opentelemetry/context-async-hooks');
  const { MeterProvider, MetricReader } = require('@opentelemetry/sdk-metrics');
  const { BasicTracerProvider } = require('@opentelemetry/sdk-trace-base');
  if (itemSpans) context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  let spans = 0;
  const reader = new MetricReader();
  const counter = { onStart() {}, onEnd: () => spans++ };
  const shutdown = new Shutdown();
  require('rx-drain/otel').instrument(shutdown, {
    meterProvider: new MeterProvider({ readers: [reader] }),
    tracerProvider: new BasicTracerProvider({ spanProcessors: [counter] }),
    itemSpans,
  });
  const figure = await time(total, shutdown);
  const { metrics } = (await reader.collect()).resourceMetrics.scopeMetrics[0];
  const work = metrics.find(({ descriptor }) => descriptor.name === 'rx_drain.item.work.duration');
  assert.equal(work.dataPoints[0].value.count, 2 * total);
  assert.equal(spans, itemSpans ? 2 * total : 0);
  return figure;
}

export default {
  title: 'The cost of observing',
  unit: 'ns per item',
  cases: {
    'no Shutdown': () => time(2_000_000),
    'nothing attached': () => time(2_000_000, new Shutdown()),
    metrics: () => observed(300_000, false),
    'metrics and item spans': () => observed(50_000, true),
  },
  targets: [{ of: 'nothing attached', to: 'no Shutdown', atMost: 1.05 }],
};
