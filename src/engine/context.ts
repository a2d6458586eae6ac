import type { HandlerContext } from './options.js';

/** A slot's attempt at an item. Its signal is made on first read: that costs many times an item. */
export class Attempt {
  private controller: AbortController | undefined = undefined;

  constructor(
    readonly number: number,
    public index: number,
  ) {}

  /** Whether nothing is tied to it, so that it can serve the slot's next item. */
  get isBlank(): boolean {
    return this.controller === undefined && this.number === 1;
  }

  get signal(): AbortSignal {
    return (this.controller ??= new AbortController()).signal;
  }

  abort(reason: unknown): void {
    (this.controller ??= new AbortController()).abort(reason);
  }
}

/** What a handler sees of an attempt. It stays true to its item when the attempt moves on. */
export class Context implements HandlerContext {
  readonly attempt: number;
  readonly index: number;

  constructor(private source: Attempt) {
    this.attempt = source.number;
    this.index = source.index;
  }

  get signal(): AbortSignal {
    if (this.source.index !== this.index) this.source = new Attempt(this.attempt, this.index);
    return this.source.signal;
  }
}
