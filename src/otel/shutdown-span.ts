import { ROOT_CONTEXT, SpanStatusCode, trace, type Span, type Tracer } from '@opentelemetry/api';
import { summarize } from '../support/printable.js';
import type { ScopeWatcher } from '../shutdown/scope.js';
import { verdictOf } from './attributes.js';

/** A trace of its own for the shutdown, with a span for each phase. */
export function traceShutdown(tracer: Tracer): ScopeWatcher {
  let root: Span | undefined;
  let phase: Span | undefined;
  return {
    requested(reason) {
      root = tracer.startSpan('shutdown', {}, ROOT_CONTEXT);
      if (reason !== undefined) root.setAttribute('rx_drain.shutdown.reason', summarize(reason));
    },
    entered(name) {
      phase?.end();
      phase = root && tracer.startSpan(`shutdown ${name}`, {}, trace.setSpan(ROOT_CONTEXT, root));
    },
    aborted: (error) => void root?.recordException(error),
    stopped(report) {
      phase?.end();
      root?.setAttributes(verdictOf(report));
      for (const [key, count] of Object.entries(report.totals)) {
        root?.setAttribute(`rx_drain.shutdown.item.${key}`, count);
      }
      // From the report, since the problem that caused the shutdown is older than this span.
      for (const { kind, name, state } of report.problems) {
        root?.addEvent('rx_drain.problem', {
          'rx_drain.problem.kind': kind,
          'rx_drain.problem.name': name,
          'rx_drain.problem.state': state,
        });
      }
      if (!report.ok) root?.setStatus({ code: SpanStatusCode.ERROR });
      root?.end();
      root = undefined;
    },
  };
}
