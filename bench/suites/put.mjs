import { pQueue, rxDrainPut } from '../contenders.mjs';

export default {
  title: 'A producer that awaits room for each item',
  unit: 'millions of items a second',
  cases: {
    'await queue.put()': rxDrainPut,
    'p-queue': pQueue(1),
  },
  targets: [{ of: 'await queue.put()', to: 'p-queue', atLeast: 5 }],
};
