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

/** A later stage's checkpoint follows the order in which its items come, which must be the source's. */
export function checkOrder<T>(consumer: Consumer<T>, options: ConsumeOptions<T>): void {
  const later = consumer.chained?.checkpointed;
  if (later === undefined || !consumer.isPaced) return;
  const { concurrency = 1, concurrency$, ordered, retry, breaker } = options;
  const isConcurrent = (concurrency > 1 || concurrency$) && !ordered;
  if (!isConcurrent && !retry?.requeue && !breaker && !consumer.stage.buffer.ranking) return;
  const message = `"${consumer.name}" may reorder items, so onCheckpoint of "${later}" would pass unfinished ones. Move it to the first stage, where it waits for the later stages too.`;
  consumer.fail(new TypeError(message));
}
