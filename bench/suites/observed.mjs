// What observing costs, on a pipeline whose handler does nothing: the worst case for an observer.
//
// "Nothing attached" still pays for a check for watchers at each step of an item, and for the two
// time stamps that the snapshot reads. To weigh those, `setup` cuts them out of a copy of the build.
// The observed cases use the real SDK, and leave out the exporter's work.
import assert from 'node:assert/strict';
import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { count, lastValueFrom } from 'rxjs';

const require = createRequire(import.meta.url);
const dist = join(import.meta.dirname, '../../dist');
const seamless = join(dist, 'seamless');

function cut(file, code, trace) {
  const path = join(seamless, 'engine', file);
  const whole = readFileSync(path, 'utf8');
  const rest = whole.replace(code, '');
  assert(rest !== whole && !rest.includes(trace), `The seam in ${file} has changed shape.`);
  writeFileSync(path, rest);
}

function setup() {
  cpSync(join(dist, 'cjs'), seamless, { recursive: true });
  cut(
    'ledger.js',
    /if \(this\.watchers !== undefined\)\s+(return )?this\.tell\(.*\);/g,
    'if (this.watchers !== undefined)',
  );
  cut('stage.js', /entry\.acceptedAt = .*;/, 'acceptedAt');
  cut('consumer.js', /slot\.startedAt = .*;/, 'startedAt');
  return { stop: () => rmSync(seamless, { recursive: true }) };
}

function* numbers(total) {
  for (let n = 0; n < total; n++) yield n;
}

/** @returns Nanoseconds per item, after a warm-up of the same length. */
async function time(entry, items, shutdown) {
  const { boundedMergeMap, pull } = require(entry);
  const options = { capacity: 64, concurrency: 4, name: 'bench', shutdown };
  let start;
  for (let pass = 0; pass < 2; pass++) {
    start = performance.now();
    const results = pull(numbers(items)).pipe(
      boundedMergeMap(async (n) => n, options),
      count(),
    );
    assert.equal(await lastValueFrom(results), items);
  }
  return ((performance.now() - start) * 1e6) / items;
}

const unobserved = (entry) => time(entry, 2_000_000, new (require(entry).Shutdown)());

async function observed(items, itemSpans) {
  const { context } = require('@opentelemetry/api');
  const { AsyncLocalStorageContextManager } = require('@opentelemetry/context-async-hooks');
  const { MeterProvider, MetricReader } = require('@opentelemetry/sdk-metrics');
  const { BasicTracerProvider } = require('@opentelemetry/sdk-trace-base');
  if (itemSpans) context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  let spans = 0;
  const reader = new MetricReader();
  const counter = { onStart() {}, onEnd: () => spans++ };
  const shutdown = new (require('rx-drain').Shutdown)();
  require('rx-drain/otel').instrument(shutdown, {
    meterProvider: new MeterProvider({ readers: [reader] }),
    tracerProvider: new BasicTracerProvider({ spanProcessors: [counter] }),
    itemSpans,
  });
  const figure = await time('rx-drain', items, shutdown);
  const { metrics } = (await reader.collect()).resourceMetrics.scopeMetrics[0];
  const work = metrics.find(({ descriptor }) => descriptor.name === 'rx_drain.item.work.duration');
  assert.equal(work.dataPoints[0].value.count, 2 * items);
  assert.equal(spans, itemSpans ? 2 * items : 0);
  return figure;
}

export default {
  title: 'The cost of observing',
  unit: 'ns per item',
  setup,
  cases: {
    'no Shutdown': () => time('rx-drain', 2_000_000),
    'seam cut out': () => unobserved(seamless),
    'nothing attached': () => unobserved('rx-drain'),
    metrics: () => observed(300_000, false),
    'metrics and item spans': () => observed(50_000, true),
  },
  targets: [
    { of: 'nothing attached', to: 'seam cut out', atMost: 1.05 },
    { of: 'nothing attached', to: 'no Shutdown', atMost: 1.05 },
  ],
};
