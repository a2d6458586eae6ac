// A service whose exporters are slow, and would export nothing by themselves before it ends.
import { setTimeout as sleep } from 'node:timers/promises';
import { MeterProvider, PeriodicExportingMetricReader } from '@opentelemetry/sdk-metrics';
import { BasicTracerProvider, BatchSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { NEVER } from 'rxjs';
import { Shutdown, WorkQueue } from 'rx-drain';
import { handleSignals } from 'rx-drain/node';
import { instrument } from 'rx-drain/otel';

const HOUR_MS = 3_600_000;
const isStuck = process.argv[2] === 'stuck';

const exporter = <T>(lines: (data: T) => string[]) => ({
  export(data: T, done: (result: { code: 0 }) => void) {
    setTimeout(() => {
      console.log(lines(data).join('\n'));
      done({ code: 0 });
    }, 20);
  },
  async forceFlush() {},
  async shutdown() {},
});
const reader = new PeriodicExportingMetricReader({
  exportIntervalMillis: HOUR_MS,
  exporter: exporter(({ scopeMetrics }) =>
    scopeMetrics[0]!.metrics.flatMap(({ descriptor, dataPoints }) =>
      dataPoints.map(({ attributes, value }) =>
        [
          descriptor.name,
          ...Object.values(attributes),
          typeof value === 'number' ? value : value.count,
        ].join(' '),
      ),
    ),
  ),
});
const spans = new BatchSpanProcessor(
  exporter((batch) => batch.map(({ name }) => `span ${name}`)),
  { scheduledDelayMillis: HOUR_MS },
);
const meterProvider = new MeterProvider({ readers: [reader] });
const tracerProvider = new BasicTracerProvider({ spanProcessors: [spans] });

const shutdown = new Shutdown({ graceMs: isStuck ? 50 : 30_000, cleanupMs: 10_000 });
instrument(shutdown, { meterProvider, tracerProvider, itemSpans: true });
handleSignals(shutdown, {
  kind: 'service',
  onReport: () => Promise.all([meterProvider.shutdown(), tracerProvider.shutdown()]),
});

const queue = new WorkQueue({ capacity: 3, name: 'mail', shutdown });
queue.pause();
queue.consume(() => (isStuck ? NEVER : sleep(5))).subscribe({ error() {} });
for (let n = 0; n < 3; n++) queue.offer(n);
setInterval(() => {}, HOUR_MS);
console.log('ready');
