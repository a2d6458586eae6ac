/*
 * Finds out whether what a paced source sends really arrives under its demand.
 *
 * An operator in between may drop an item, which is harmless, or keep it, which the demand cannot
 * see: the stage still has room, so the source is read to its end. The two look alike until items
 * arrive outside any emission. One item that arrives within its own emission ends a source's trace,
 * so a plain pipeline pays for its first item only.
 */
import type { Warning } from '../support/warning.js';

/** How many items must have gone out unseen before late arrivals mean anything. */
const MANY = 100;
/** An array of this length is no partial batch of `bufferCount`, but a whole source. */
const HUGE = 10_000;

/** One source, as long as none of its items has been seen to arrive. */
export interface Trace {
  /** Without a name, it is never warned of. */
  readonly source: string | undefined;
  /** A stage that only the published demand has bound may have nothing to do with this one. */
  readonly isGuess: boolean;
  hasArrived: boolean;
  sent: number;
  /** The first and the last item sent since the latest arrival. */
  first: unknown;
  last: unknown;
  late: number;
  /** How many sources were bound before it, once one has been bound within its emission. */
  boundBefore: number;
}

/** A value that wants to know whether it has itself become an item of the room. */
export interface Tagged {
  arrived(): void;
}

export interface Traced {
  readonly name: string;
  readonly counts?: { readonly accepted: number };
  advise(warning: Warning): void;
}

export class Tracer {
  isActive = false;
  /** How many sources have been bound. */
  private bound = 0;
  /** How many of those have not ended. */
  private live = 0;
  /** How many items the room had accepted when the last one ended. */
  private acceptedUnderDemand = 0;
  /** That of a broadcast which is among the sources. */
  private upstream: Tracer | undefined = undefined;
  private traces: Trace[] = [];
  private sending: Trace | undefined = undefined;
  private tagged: Tagged | undefined = undefined;
  private isCompleting = false;

  constructor(private readonly room: Traced) {}

  /** Whether any source has been paced. A broadcast counts only if its own source has. */
  get hasPaced(): boolean {
    return this.bound > (this.upstream?.hasPaced === false ? 1 : 0);
  }

  /** Whether a paced source has a share in a buffer, whose oldest item has this index. */
  isSharing(oldest = NaN): boolean {
    return this.hasPaced && (this.live > 0 || oldest < this.acceptedUnderDemand);
  }

  follow(upstream: Tracer): void {
    this.upstream = upstream;
  }

  begin(source: string | undefined, isGuess: boolean): Trace {
    if (this.sending) this.sending.boundBefore ||= this.bound;
    this.bound++;
    this.live++;
    return {
      source,
      isGuess,
      hasArrived: false,
      sent: 0,
      first: undefined,
      last: undefined,
      late: 0,
      boundBefore: NaN,
    };
  }

  /** Emits one item. Only while `isActive`, or before the trace `hasArrived`, is that of any use. */
  send(trace: Trace, value: unknown, to: { next(value: unknown): void }): void {
    const outer = this.sending;
    if (!trace.hasArrived && trace.sent++ === 0) this.keep([...this.traces, trace]);
    trace.last = trace.hasArrived ? undefined : value;
    trace.first ??= trace.last;
    this.sending = trace;
    try {
      to.next(value);
    } finally {
      this.sending = outer;
    }
    // A flattening operator binds one source for each item, unless it keeps the items waiting.
    const isHoarded = trace.sent - (this.bound - trace.boundBefore) >= MANY * 10;
    if (isHoarded || (trace.late > 0 && trace.sent >= MANY)) this.warn(trace);
  }

  /** Watches for one value, or for none. @returns What to watch for again after its emission. */
  expect(value: Tagged | undefined): Tagged | undefined {
    const outer = this.tagged;
    this.tagged = value;
    this.keep(this.traces);
    return outer;
  }

  /** Completes a source. What an aggregate, such as `reduce`, emits in answer is not late. */
  complete(to: { complete(): void }): void {
    this.isCompleting = true;
    try {
      to.complete();
    } finally {
      this.isCompleting = false;
    }
  }

  /** The source is gone. If it has sent many, they may yet arrive. */
  end(trace: Trace): void {
    this.live--;
    this.acceptedUnderDemand = this.room.counts?.accepted ?? 0;
    if (trace.sent < MANY) this.forget(trace);
  }

  arrived(item: unknown): void {
    this.tagOf(item)?.arrived();
    this.passed(item);
  }

  /** The item itself, if it is the value that is watched for. */
  tagOf(item: unknown): Tagged | undefined {
    return item === this.tagged ? this.tagged : undefined;
  }

  /** An item has come as far as the room, which need not keep it. */
  passed(item: unknown): void {
    if (this.sending) {
      this.sending.hasArrived = true;
      return this.forget(this.sending);
    }
    for (const trace of this.traces) {
      // `debounceTime` and its like pass on the last item, `exhaustMap` the first, and drop the rest.
      const isSample = (item === trace.last || item === trace.first) && trace.first !== trace.last;
      trace.first = trace.last = undefined;
      if (!isSample && !this.isCompleting) trace.late++;
      const isWhole = Array.isArray(item) && item.length >= HUGE && trace.sent >= item.length;
      // A single late item may be a partial batch, which `takeUntil` has flushed.
      if (isWhole || (trace.late > 1 && trace.sent >= MANY)) this.warn(trace);
    }
  }

  private warn(trace: Trace): void {
    if (trace.isGuess || trace.source === undefined || !this.traces.includes(trace)) return;
    this.forget(trace);
    this.room.advise({
      code: 'UNPACED_SOURCE',
      message:
        `"${this.room.name}" cannot pace "${trace.source}": an operator between them keeps or ` +
        'delays items, so they pile up there. Make it a stage: boundedMergeMap for mergeMap, ' +
        'boundedConcatMap for concatMap or delay, boundedBatchMap for a buffer.',
    });
  }

  private forget(trace: Trace): void {
    trace.first = trace.last = undefined;
    if (this.isActive) this.keep(this.traces.filter((other) => other !== trace));
  }

  private keep(traces: Trace[]): void {
    // Sources that have ended stay for their late items, so only the latest are followed.
    this.traces = traces.length > MANY ? traces.slice(1) : traces;
    this.isActive = traces.length > 0 || this.tagged !== undefined;
  }
}
