import type { HandlerContext } from '../engine/context.js';
import type { DurableBatchContext, DurableContext } from './port.js';
import type { Delivery } from './store.js';

export type ContextKind = new (context: HandlerContext, deliveries: Delivery[]) => HandlerContext;

class StoredContext {
  readonly redelivered: boolean;
  readonly attempt: number;
  readonly index: number;
  readonly #context: HandlerContext;

  constructor(context: HandlerContext, deliveries: Delivery[]) {
    this.redelivered = deliveries.some(({ redelivered }) => redelivered);
    this.attempt = context.attempt;
    this.index = context.index;
    this.#context = context;
  }

  get signal(): AbortSignal {
    return this.#context.signal;
  }
}

export class ItemContext extends StoredContext implements DurableContext {
  readonly id: string;

  constructor(context: HandlerContext, deliveries: Delivery[]) {
    super(context, deliveries);
    this.id = (deliveries[0] as Delivery).id;
  }
}

export class BatchContext extends StoredContext implements DurableBatchContext {
  readonly ids: string[];

  constructor(context: HandlerContext, deliveries: Delivery[]) {
    super(context, deliveries);
    this.ids = deliveries.map(({ id }) => id);
  }
}
