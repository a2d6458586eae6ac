/*
 * A span for each item, from its start to its outcome.
 *
 * Its parent is the context in which it was offered, with two corrections. A stage's loop goes on in
 * the async context of whichever item ended last, so what the loop itself causes would be parented
 * to a stranger, and a pulled source would grow one endless trace. Therefore:
 * - An item that is offered as another stage completes one is that one's result, and its child.
 * - The context of an item that has ended is a leftover. The stage's own context replaces it.
 *
 * A stored item begins a trace of its own. A batch has a span too, in which its handler runs. That has
 * no one parent, so it links to its items, as OpenTelemetry's messaging conventions ask.
 */
import {
  ROOT_CONTEXT,
  SpanKind,
  SpanStatusCode,
  context,
  trace,
  type Attributes,
  type Context,
  type Link,
  type Span,
  type Tracer,
} from '@opentelemetry/api';
import { batchOf, type Entry, type Outcome } from '../engine/entry.js';
import type { StageView } from '../engine/interfaces.js';
import { ITEM_OUTCOME, OTHER, STAGE_NAME } from './attributes.js';

const endedSpans = new WeakSet<Span>();
/** The item that has just been completed, until its stage moves on. Its last result comes now. */
let completed: { stage: StageView; context: Context } | undefined;

export function traceItems(tracer: Tracer, stage: StageView, name: string): void {
  const home = context.active();
  const parents = new WeakMap<Entry<unknown>, Context>();
  const running = new Map<Entry<unknown>, Context>();
  const moveOn = (): void => void (completed = undefined);
  const attributes = {
    [STAGE_NAME]: name,
    'messaging.system': 'rx-drain',
    'messaging.operation.name': 'process',
    'messaging.operation.type': 'process',
    'messaging.destination.name': name,
  };
  const startSpan = (parent: Context, more: Attributes, links: Link[] = []): Context => {
    const options = { kind: SpanKind.CONSUMER, attributes: { ...attributes, ...more }, links };
    return trace.setSpan(parent, tracer.startSpan(`process ${name}`, options, parent));
  };
  const begin = (entry: Entry<unknown>): Context => {
    const id = entry.origin?.id;
    if (id !== undefined) return startSpan(ROOT_CONTEXT, { 'messaging.message.id': id });
    return startSpan(parents.get(entry) ?? home, {});
  };
  /** The batches under way, by each of their items. */
  const batches = new WeakMap<Entry<unknown>, { context: Context; left: number }>();
  const beginBatch = (members: Entry<unknown>[]): void => {
    const links = members.map((member) => {
      running.set(member, begin(member));
      return { context: spanIn(running.get(member) as Context).spanContext() };
    });
    const count = { 'messaging.batch.message_count': members.length };
    const batch = { context: startSpan(ROOT_CONTEXT, count, links), left: members.length };
    for (const member of members) batches.set(member, batch);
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
      if (entry.next && !batches.has(entry)) beginBatch(batchOf(entry));
      if (!batches.has(entry)) running.set(entry, begin(entry));
      const own = (batches.get(entry)?.context ?? running.get(entry)) as Context;
      // Innermost, since what `capture` restores may include OpenTelemetry's own context.
      entry.wrap((run) => context.with(own, run));
    },
    settled(entry, outcome, error) {
      // An item that never started gets a span too, so that its sender's trace shows the loss.
      const own = running.get(entry) ?? begin(entry);
      const batch = batches.get(entry);
      running.delete(entry);
      batches.delete(entry);
      completed = outcome === 'completed' ? { stage, context: own } : undefined;
      endSpan(spanIn(own).setAttribute(ITEM_OUTCOME, outcome), outcome, error);
      if (batch && --batch.left === 0) endSpan(spanIn(batch.context), outcome, error);
    },
    changed: moveOn,
    ended: moveOn,
  });
}

function spanIn(own: Context): Span {
  return trace.getSpan(own) as Span;
}

function endSpan(span: Span, outcome: Outcome, error: unknown): void {
  endedSpans.add(span);
  if (outcome === 'failed') recordFailure(span, error);
  else if (outcome !== 'completed') span.setAttribute('error.type', outcome);
  if (outcome !== 'completed') span.setStatus({ code: SpanStatusCode.ERROR });
  span.end();
}

/** Anything but an error might be the item itself, and is left out. */
function recordFailure(span: Span, error: unknown): void {
  const isError = typeof (error as Partial<Error> | undefined)?.stack === 'string';
  span.setAttribute('error.type', isError ? (error as Error).name : OTHER);
  if (isError) span.recordException(error as Error);
}
