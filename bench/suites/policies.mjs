import { rxDrain } from '../contenders.mjs';
import { handle } from '../work.mjs';

const withPolicy = (policy) =>
  rxDrain((rx, options) => rx.boundedMergeMap(handle, { ...options, concurrency: 16, ...policy }));
const idle = 'retry and deadLetter, never needed';

export default {
  title: 'What each policy costs, concurrency 16',
  unit: 'millions of items a second',
  cases: {
    'no policy': withPolicy({}),
    [idle]: withPolicy({ retry: { attempts: 3 }, deadLetter: () => {} }),
    ordered: withPolicy({ ordered: true }),
    'key, 100 of them': withPolicy({ key: (item) => item % 100 }),
    'rate, never reached': withPolicy({ rate: { limit: 1e9, perMs: 10 } }),
    timeoutMs: withPolicy({ timeoutMs: 60_000 }),
  },
  targets: [
    { of: idle, to: 'no policy', atLeast: 0.95 },
    { of: 'rate, never reached', to: 'no policy', atLeast: 0.6 },
    { of: 'timeoutMs', to: 'no policy', atLeast: 0.6 },
  ],
};
