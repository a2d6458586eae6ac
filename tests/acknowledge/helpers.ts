import { pull, withAck } from 'rx-drain';

/** A `withAck`, and the answers that it has given, as "a" for an ack and "a!" for a nack. */
export function answering(options = {}) {
  const answers: string[] = [];
  const reasons = [];
  const operator = withAck({
    ack: (item) => answers.push(`${item}`),
    nack: (item, reason) => (answers.push(`${item}!`), reasons.push(reason)),
    ...options,
  });
  return { answers, reasons, operator, from: (items) => pull(items).pipe(operator) };
}
