/** What a handler is told beside its item. */
export abstract class HandlerContext {
  /** 1 for the first try. */
  declare readonly attempt: number;
  /** The item's place in the order of acceptance, from 0. For a batch, that of its first item. */
  declare readonly index: number;

  /**
   * Aborts at a forced stop, a timeout or unsubscription; never merely because a drain began. It is
   * made on first read, so a copy such as `{ ...context }` does not have it.
   */
  abstract get signal(): AbortSignal;
}

/** What a handler is told beside its batch. */
export interface BatchContext extends HandlerContext {
  /**
   * Fails the item at this index of the batch. When the handler has ended, the others are done. The
   * failed ones alone are retried, as a smaller batch, or given up, each with its own error. If all
   * are failed, the handler's result is dropped. If the handler throws, the whole batch fails.
   */
  readonly fail: (index: number, error: unknown) => void;
}

const stages = new WeakMap<AbortSignal, object>();

const givers = new WeakSet<object>();

/** Whether a handler of this stage has ever read its signal. */
export function hasGivenSignal(stage: object): boolean {
  return givers.has(stage);
}

/** The stage whose handler was given this signal, if any was. */
export function stageOfSignal(signal: AbortSignal): object | undefined {
  return stages.get(signal);
}

/** A slot's attempt at an item. Its signal is made on first read: that costs many times an item. */
export class Attempt {
  private controller: AbortController | undefined = undefined;
  private aborted: { reason: unknown } | undefined = undefined;

  constructor(
    readonly stage: object,
    readonly number: number,
    public index: number,
  ) {}

  get signal(): AbortSignal {
    if (!this.controller) stages.set((this.controller = new AbortController()).signal, this.stage);
    givers.add(this.stage);
    if (this.aborted) this.controller.abort(this.aborted.reason);
    return this.controller.signal;
  }

  abort(reason: unknown): void {
    this.aborted ??= { reason };
    this.controller?.abort(reason);
  }

  /** Becomes the first attempt at another item, unless something is tied to it. @returns Whether it did. */
  moveOn(index: number): boolean {
    const isBlank = this.controller === undefined && this.aborted === undefined;
    if (!isBlank || this.number !== 1) return false;
    this.index = index;
    return true;
  }
}

/** What a handler sees of an attempt. It stays true to its item when the attempt moves on. */
export class Context implements HandlerContext {
  readonly attempt: number;
  readonly index: number;
  #source: Attempt;

  constructor(source: Attempt) {
    this.attempt = source.number;
    this.index = source.index;
    this.#source = source;
  }

  get signal(): AbortSignal {
    const { stage, index } = this.#source;
    if (index !== this.index) this.#source = new Attempt(stage, this.attempt, this.index);
    return this.#source.signal;
  }
}
