import { noop } from 'rxjs';
import { after } from './clock.js';
import { attend } from './user-code.js';

/** The parts of a Node stream that closing it needs. */
interface NodeStream<T> {
  readonly errored?: unknown;
  read(): T | null;
  destroy(...args: unknown[]): unknown;
  on(event: 'error', listener: () => void): void;
}

/** The parts of a web stream that reading it needs. */
export interface WebStream<T> {
  getReader(): {
    read(): Promise<{ done: boolean; value?: T | undefined }>;
    cancel(): Promise<void>;
  };
  // TypeScript pairs overloads from the last, and would otherwise infer `T` from a byte reader.
  getReader(options: never): unknown;
}

interface SourceTraits {
  /** Its pending `next()` may be running a `finally`, as in an async generator. */
  cleansUpInNext?: boolean;
  /** A failed read may leave items in it, as in a Node stream. */
  outlivesError?: boolean;
}

/** An iterable, an async iterable or a stream, being read. */
export interface OpenIterator<T> {
  readonly isAsync: boolean;
  readonly traits: SourceTraits;
  next(): IteratorResult<T> | Promise<IteratorResult<T>>;
  /** Closes the source, even an idle stream. What a stream had read ahead goes to `salvage`. */
  close(fail: (error: unknown) => void, salvage?: (item: T) => void, done?: () => void): void;
}

const NO_TRAITS: SourceTraits = {};

type Close<T> = (salvage?: (item: T) => void) => unknown;

/** Node puts this on the iterators of `events.on` and `readline`, which queue what they hear. */
const EVENT_QUEUE = /* @__PURE__ */ Symbol.for('nodejs.watermarkData');

export function isIterable(source: unknown): boolean {
  const shape = Object(source) as object;
  return Symbol.iterator in shape || Symbol.asyncIterator in shape || 'getReader' in shape;
}

/** Whether it is an iterator, an async iterable or a web stream, and no collection such as a `Map`. */
export function isStream(source: unknown): boolean {
  const shape = Object(source) as object;
  return Symbol.iterator in shape && !(Symbol.asyncIterator in shape)
    ? 'next' in shape
    : isIterable(source);
}

/** Whether a second reader gets only what the first has left: an iterator, or a stream. */
export function isOneShot(source: unknown): boolean {
  return ['next', 'read', 'getReader'].some((key) => key in Object(source));
}

class Opened<T> implements OpenIterator<T> {
  constructor(
    private readonly iterator: Pick<OpenIterator<T>, 'next'>,
    readonly isAsync: boolean,
    private readonly shut: Close<T>,
    readonly traits: SourceTraits = NO_TRAITS,
  ) {}

  next(): IteratorResult<T> | Promise<IteratorResult<T>> {
    const step = this.iterator.next();
    return this.isAsync && !(step instanceof Promise) ? Promise.resolve(step) : step;
  }

  close(fail: (error: unknown) => void, salvage?: (item: T) => void, done = noop): void {
    attend(
      () => this.shut(salvage),
      done,
      (error) => {
        fail(error);
        done();
      },
    );
  }
}

/** @returns Nothing, if the source cannot be iterated. */
export function openIterator<T>(source: unknown): OpenIterator<T> | undefined {
  const shape = Object(source) as Partial<
    Iterable<T> & AsyncIterable<T> & WebStream<T> & NodeStream<T>
  >;
  if (shape.getReader) {
    const reader = shape.getReader();
    const next = (): Promise<IteratorResult<T>> => reader.read() as Promise<IteratorResult<T>>;
    return new Opened({ next }, true, async (salvage) => {
      if (salvage) await salvageWebStream(next, salvage);
      await reader.cancel();
    });
  }
  const steps = shape[Symbol.asyncIterator]?.();
  if (steps && shape.destroy && shape.read && shape.on) {
    const stream = shape as NodeStream<T>;
    const close: Close<T> = (salvage) => closeNodeStream(stream, steps, salvage);
    return new Opened(watchNodeStream(stream, steps), true, close, { outlivesError: true });
  }
  if (steps) {
    const isGenerator = String(Reflect.get(steps, Symbol.toStringTag)) === 'AsyncGenerator';
    const close: Close<T> = (salvage) =>
      salvage && EVENT_QUEUE in steps ? closeEvents(steps, salvage) : steps.return?.();
    return new Opened(steps, true, close, { cleansUpInNext: isGenerator });
  }
  const iterator = shape[Symbol.iterator]?.();
  return iterator && new Opened(iterator, false, () => iterator.return?.());
}

/** Reads a source that is still being opened. One that is closed meanwhile is closed unread. */
export function openLater<T>(
  source: PromiseLike<unknown>,
  open: (source: unknown) => OpenIterator<T>,
): OpenIterator<T> {
  let isClosed = false;
  const traits: SourceTraits = { cleansUpInNext: true };
  const opening = Promise.resolve(source).then((arrived) => {
    const opened = open(arrived);
    traits.outlivesError = opened.traits.outlivesError;
    return opened;
  });
  const read = (opened: OpenIterator<T>): ReturnType<OpenIterator<T>['next']> =>
    isClosed ? { done: true, value: undefined } : opened.next();
  const close: Close<T> = (salvage) => {
    isClosed = true;
    return new Promise<void>((done, fail) => {
      opening.then(
        (opened) => opened.close(fail, salvage, done),
        () => done(),
      );
    });
  };
  // The first read hears of a failure, however late the demand lets that come.
  opening.catch(noop);
  return new Opened({ next: () => opening.then(read) }, true, close, traits);
}

/**
 * Node's iterator learns of an error from events. A stream whose own clean-up hangs sends none, and
 * only sets `errored`, so that is checked before each read and after each `destroy`.
 */
function watchNodeStream<T>(
  stream: NodeStream<T>,
  iterator: AsyncIterator<T>,
): Pick<OpenIterator<T>, 'next'> {
  const { destroy } = stream;
  let failRead: (error: unknown) => void = noop;
  // The iterator listens only from its first `next()`.
  stream.on('error', noop);
  stream.destroy = (...args) => {
    destroy.apply(stream, args);
    // An item that the pending read has taken already goes first.
    if (stream.errored) after(0, () => failRead(stream.errored));
    return stream;
  };
  return {
    next: () =>
      new Promise((resolve, reject) => {
        failRead = reject;
        if (stream.errored) reject(stream.errored);
        else iterator.next().then(resolve, reject);
      }),
  };
}

/** Once closed, such an iterator hears nothing more, but still gives out its queue. */
async function closeEvents<T>(
  iterator: AsyncIterator<T>,
  salvage: (item: T) => void,
): Promise<void> {
  await iterator.return?.();
  for (let step; !(step = await iterator.next()).done;) salvage(step.value);
}

/** `return()` alone would wait behind a pending `next()`, so an idle stream would stay open. */
async function closeNodeStream<T>(
  stream: NodeStream<T>,
  iterator: AsyncIterator<T>,
  salvage?: (item: T) => void,
): Promise<void> {
  const empty = (): void => {
    for (let item; salvage && (item = stream.read()) !== null;) salvage(item);
  };
  stream.destroy();
  empty();
  await iterator.return?.();
  empty();
}

/**
 * Cancelling discards a web stream's queue, whose length is hidden. Reads made in one go take what
 * is queued without letting it refill, so the bursts grow until one outlasts the queue.
 */
async function salvageWebStream<T>(
  read: () => Promise<IteratorResult<T>>,
  salvage: (item: T) => void,
): Promise<void> {
  for (let burst = 16, unanswered = 0; unanswered === 0; burst *= 2) {
    unanswered = burst;
    for (let i = 0; i < burst; i++) {
      read().then(
        (step) => {
          if (step.done) return;
          unanswered--;
          salvage(step.value);
        },
        // The stream's error comes again from `cancel`.
        noop,
      );
    }
    await Promise.resolve();
  }
}
