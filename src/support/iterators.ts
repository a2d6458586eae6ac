import { noop } from 'rxjs';
import { attend } from './user-code.js';

/** The parts of a Node stream that closing it needs. */
interface NodeStream<T> {
  read(): T | null;
  destroy(): void;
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

/** An iterable, an async iterable or a stream, being read. */
export interface OpenIterator<T> {
  readonly isAsync: boolean;
  next(): IteratorResult<T> | Promise<IteratorResult<T>>;
  /** Closes the source, even an idle stream. What a stream had read ahead goes to `salvage`. */
  close(fail: (error: unknown) => void, salvage?: (item: T) => void, done?: () => void): void;
}

type Close<T> = (salvage?: (item: T) => void) => unknown;

export function isIterable(source: unknown): boolean {
  return [Symbol.iterator, Symbol.asyncIterator, 'getReader'].some((key) => key in Object(source));
}

/** @returns Nothing, if the source cannot be iterated. */
export function openIterator<T>(source: unknown): OpenIterator<T> | undefined {
  const shape = Object(source) as Partial<
    Iterable<T> & AsyncIterable<T> & WebStream<T> & NodeStream<T>
  >;
  const open = (
    isAsync: boolean,
    next: OpenIterator<T>['next'],
    close: Close<T>,
  ): OpenIterator<T> => ({
    isAsync,
    next,
    close: (fail, salvage, done = noop) =>
      attend(
        () => close(salvage),
        done,
        (error) => {
          fail(error);
          done();
        },
      ),
  });

  if (shape.getReader) {
    const reader = shape.getReader();
    const read = (): Promise<IteratorResult<T>> => reader.read() as Promise<IteratorResult<T>>;
    return open(true, read, async (salvage) => {
      if (salvage) await salvageWebStream(read, salvage);
      await reader.cancel();
    });
  }
  const asyncIterator = shape[Symbol.asyncIterator]?.();
  if (asyncIterator) {
    const stream = shape.destroy && shape.read && shape.on && (shape as NodeStream<T>);
    // Node's iterator listens only from its first `next()`, which also gives an earlier error.
    stream?.on('error', noop);
    return open(
      true,
      () => Promise.resolve(asyncIterator.next()),
      (salvage) =>
        stream ? closeNodeStream(stream, asyncIterator, salvage) : asyncIterator.return?.(),
    );
  }
  const iterator = shape[Symbol.iterator]?.();
  return (
    iterator &&
    open(
      false,
      () => iterator.next(),
      () => iterator.return?.(),
    )
  );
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
