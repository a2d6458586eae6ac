// Moves money in two steps, and is aborted between them. Usage:
//   node --import tsx examples/transfer.ts [--no-shield]
//
// `shield` lets the transfer that has begun run to its end. Without it, the money is gone. The
// stage did not see that end, so it still hands the item back as interrupted.
import { parseArgs } from 'node:util';
import { concat, identity, map, takeUntil, tap, timer } from 'rxjs';
import {
  boundedConcatMap,
  formatReport,
  pull,
  shield,
  type HandlerContext,
  type Shutdown,
} from 'rx-drain';
import { runJob } from 'rx-drain/node';

const { values: flags } = parseArgs({ options: { 'no-shield': { type: 'boolean' } } });
const balances = { checking: 100, savings: 0 };

const book = (account: keyof typeof balances, amount: number) =>
  timer(50).pipe(map(() => (balances[account] += amount)));

function main(shutdown: Shutdown) {
  shutdown.defer('books', () => {
    const { checking, savings } = balances;
    console.log(`checking ${checking} + savings ${savings} = ${checking + savings}`);
  });

  function transfer(amount: number, { index }: HandlerContext) {
    const debit$ = book('checking', -amount).pipe(
      tap(() => index === 2 && shutdown.force('at the worst moment')),
    );
    return concat(debit$, book('savings', amount)).pipe(
      flags['no-shield'] ? identity : shield(shutdown, 'transfer'),
    );
  }

  return pull([10, 10, 10, 10, 10]).pipe(
    takeUntil(shutdown.requested$),
    boundedConcatMap(transfer, { name: 'transfers' }),
  );
}

runJob(main, { cleanupMs: 4_000, onReport: (report) => console.log(formatReport(report)) });
