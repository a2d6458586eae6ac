import type { Consumer } from '../engine/consumer.js';
import type { Order } from '../engine/outlet.js';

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
