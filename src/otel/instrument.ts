// A namespace, so that with an API that has no metrics a bundler leaves the error to `instrument`.
import * as api from '@opentelemetry/api';
import { diag, trace, type MeterProvider, type TracerProvider } from '@opentelemetry/api';
import { check, checkKeys, checkOptional, checkType } from '../support/checks.js';
import { scopeOf } from '../shutdown/scope-of.js';
import type { Shutdown } from '../shutdown/shutdown.js';
import { OTHER } from './attributes.js';
import { traceItems } from './item-spans.js';
import { metricsOf } from './metrics.js';
import { traceShutdown } from './shutdown-span.js';

/** What `instrument` reports, and to whom. */
export interface InstrumentOptions {
  /** The default is the global provider, which must be registered by now. */
  meterProvider?: MeterProvider;
  /** The default is the global provider. */
  tracerProvider?: TracerProvider;
  /**
   * Whether each item gets a span, as a child of the context that sent it. The default is `false`.
   * It is named `process STAGE`, covers all attempts, and has the attributes of the messaging
   * conventions. A stored item begins a trace, and a batch's span links to those of its items.
   */
  itemSpans?: boolean;
  /**
   * Gives the name under which a stage is reported; stages with the same one are added up. Use it
   * to take ids out of names such as `tenant-42/save`. Past 200 names, metrics say `_OTHER`.
   */
  stageLabel?: (name: string) => string;
}

const LIBRARY = 'rx-drain';

/**
 * Reports a shutdown's stages and its own course to OpenTelemetry. Its children are included, and
 * so is whatever is made later, so call it once, on the root.
 *
 * The last figures are recorded as the report is made. Flush the SDK after that, in `onReport` or
 * after `done`: a resource that is closed by `defer` goes too early. Prometheus rarely scrapes in
 * that moment, so use an exporter that pushes for them.
 *
 * @example
 * ```ts
 * runService((shutdown) => instrument(shutdown, { itemSpans: true }), {
 *   logger: console,
 *   onReport: () => sdk.shutdown().catch(console.error),
 * });
 * ```
 */
export function instrument(shutdown: Shutdown, options: InstrumentOptions = {}): void {
  const metrics = api.metrics;
  if (!metrics) {
    throw new Error(
      'rx-drain/otel needs @opentelemetry/api 1.3 or later; this one has no metrics.',
    );
  }
  const scope = scopeOf(shutdown);
  checkKeys('instrument', options, ['meterProvider', 'tracerProvider', 'itemSpans', 'stageLabel']);
  const { meterProvider = metrics, tracerProvider = trace, itemSpans, stageLabel } = options;
  const isMeterProvider = typeof meterProvider?.getMeter === 'function';
  const isTracerProvider = typeof tracerProvider?.getTracer === 'function';
  check(isMeterProvider, 'meterProvider', 'a MeterProvider', meterProvider);
  check(isTracerProvider, 'tracerProvider', 'a TracerProvider', tracerProvider);
  checkOptional('boolean', { itemSpans });
  checkOptional('function', { stageLabel });

  const meter = metricsOf(meterProvider.getMeter(LIBRARY));
  const tracer = tracerProvider.getTracer(LIBRARY);
  const label = (name: string): string => {
    try {
      const result = stageLabel ? stageLabel(name) : name;
      checkType("stageLabel's result", result, 'string');
      return result;
    } catch (error) {
      scope.warn(error);
      return OTHER;
    }
  };
  let hasWarned = false;
  // Separate watchers, so that a meter that throws costs no spans, and the other way round.
  scope.watch({
    adopted: (stage, name) => meter.add(stage, label(name)),
    expects: (answers, name) => meter.addSource(answers, label(name)),
    stopped: (report) => meter.recordShutdown(report),
    warned(error) {
      if (hasWarned) return;
      hasWarned = true;
      diag.error('rx-drain: an observer failed. Further failures are not logged.', error);
    },
  });
  if (itemSpans) scope.watch({ adopted: (stage, name) => traceItems(tracer, stage, label(name)) });
  scope.watch(traceShutdown(tracer));
}
