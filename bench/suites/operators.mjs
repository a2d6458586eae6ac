import { rxDrain, stockRxjs } from '../contenders.mjs';
import { handle } from '../work.mjs';

export default {
  title: 'boundedConcatMap, beside stock concatMap',
  unit: 'millions of items a second',
  cases: {
    boundedConcatMap: rxDrain((rx, options) => rx.boundedConcatMap(handle, options)),
    'stock RxJS': stockRxjs(1),
  },
  targets: [{ of: 'boundedConcatMap', to: 'stock RxJS', atLeast: 3 }],
};
