import type { Consumer } from '../engine/consumer.js';
import type { Order } from '../engine/outlet.js';
import type { ConsumeOptions } from './options.js';

/** Results go out in the order of their items. */
export function inOrder<T>(consumer: Consumer<T>): Order {
  const { stage, pool } = consumer;
  return {
    // An item that waited for its key starts after younger ones.
    insert(line, slot) {
      let before = line.last;
      while (before !== undefined && before.place > slot.place) before = before.previous;
      line.insertAfter(before, slot);
    },
    isAhead: ({ place }) =>
      (stage.oldest?.place ?? place) < place && pool.busy < pool.limit && !consumer.isRetiring,
  };
}

/** Whether a consumer's results may come in another order than its stage's items. */
export function reorders<T>({ stage }: Consumer<T>, options: ConsumeOptions<T>): boolean {
  const { concurrency = 1, concurrency$, ordered, retry, breaker } = options;
  const isConcurrent = (concurrency > 1 || concurrency$ !== undefined) && !ordered;
  return isConcurrent || Boolean(retry?.requeue || breaker) || stage.reorders;
}

/** A later stage's checkpoint follows the order in which its items come, which must be the source's. */
export function failIfCheckpointed<T>(
  consumer: Consumer<T>,
  remedy = 'keep the order, as with ordered: true',
): void {
  const later = consumer.outlet.chained?.checkpointed;
  if (later === undefined) return;
  const message = `"${consumer.name}" may reorder items, so onCheckpoint of "${later}" would pass unfinished ones. Move it to the first stage, where it waits for the later stages too, or ${remedy}.`;
  consumer.fail(new TypeError(message));
}
