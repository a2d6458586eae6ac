/*
 * A span for each item, from its start to its outcome.
 *
 * Its parent is the context in which it was offered, with two corrections. A stage's loop goes on in
 * the async context of whichever item ended last, so what the loop itself causes would be parented
 * to a stranger, and a pulled source would grow one endless trace. Therefore:
 * - An item that is offered as another stage completes one is that one's result, and its child.
 * - The context of an item that has ended is a leftover. The stage's own context replaces it.
 */
import {
  SpanKind,
  SpanStatusCode,
  context,
  trace,
  type Context,
  type Span,
  type Tracer,
} from '@opentelemetry/api';
import type { Entry } from '../engine/entry.js';
import type { StageView } from '../engine/faces.js';
import { ITEM_OUTCOME, OTHER, STAGE_NAME } from './attributes.js';

const endedSpans = new WeakSet<Span>();
/** The item that has just been completed, until its stage moves on. Its last result comes now. */
let completed: { stage: StageView; context: Context } | undefined;

export function traceItems(tracer: Tracer, stage: StageView, name: string): void {
  const home = context.active();
  const parents = new WeakMap<Entry<unknown>, Context>();
  const running = new Map<Entry<unknown>, Context>();
  const moveOn = (): void => void (completed = undefined);
  const begin = (entry: Entry<unknown>): Context => {
    const parent = parents.get(entry) ?? home;
    const options = { kind: SpanKind.CONSUMER, attributes: { [STAGE_NAME]: name } };
    return trace.setSpan(parent, tracer.startSpan(`process ${name}`, options, parent));
  };

  stage.watch({
    offered(entry) {
      const active = context.active();
      const span = trace.getSpan(active);
      if (completed && completed.stage !== stage) parents.set(entry, completed.context);
      else if (!span || !endedSpans.has(span)) parents.set(entry, active);
    },
    started(entry) {
      moveOn();
      const own = begin(entry);
      running.set(entry, own);
      // Innermost, since what `capture` restores may include OpenTelemetry's own context.
      entry.wrap((run) => context.with(own, run));
    },
    settled(entry, outcome, error) {
      // An item that never started gets a span too, so that its sender's trace shows the loss.
      const own = running.get(entry) ?? begin(entry);
      const span = trace.getSpan(own) as Span;
      running.delete(entry);
      endedSpans.add(span);
      completed = outcome === 'completed' ? { stage, context: own } : undefined;
      span.setAttribute(ITEM_OUTCOME, outcome);
      if (outcome === 'failed') recordFailure(span, error);
      else if (outcome !== 'completed') span.setAttribute('error.type', outcome);
      if (outcome !== 'completed') span.setStatus({ code: SpanStatusCode.ERROR });
      span.end();
    },
    changed: moveOn,
    ended: moveOn,
  });
}

/** Anything but an error might be the item itself, and is left out. */
function recordFailure(span: Span, error: unknown): void {
  const isError = typeof (error as Partial<Error> | undefined)?.stack === 'string';
  span.setAttribute('error.type', isError ? (error as Error).name : OTHER);
  if (isError) span.recordException(error as Error);
}
