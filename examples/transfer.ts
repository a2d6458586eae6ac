// Moves money in two steps, and is aborted between them. Usage:
//   node --import tsx examples/transfer.ts [--no-shield]
//
// `shield` lets the transfer that has begun run to its end. Without it, the money is gone. The
// stage did not see that end, so it still hands the item back as interrupted.
import { parseArgs } from 'node:util';
import { concat, identity, map, takeUntil, tap, timer } from 'rxjs';
import {
  Shutdown,
  boundedConcatMap,
  formatReport,
  pull,
  shield,
  type HandlerContext,
} from 'rx-drain';
import { handleSignals } from 'rx-drain/node';

const { values: flags } = parseArgs({ options: { 'no-shield': { type: 'boolean' } } });
const balances = { checking: 100, savings: 0 };

const shutdown = new Shutdown({ cleanupMs: 4_000 });
handleSignals(shutdown, { kind: 'job', onReport: (report) => console.log(formatReport(report)) });
shutdown.defer('books', () => {
  const { checking, savings } = balances;
  console.log(`checking ${checking} + savings ${savings} = ${checking + savings}`);
});

const book = (account: keyof typeof balances, amount: number) =>
  timer(50).pipe(map(() => (balances[account] += amount)));

function transfer(amount: number, { index }: HandlerContext) {
  const debit$ = book('checking', -amount).pipe(
    tap(() => index === 2 && shutdown.force('at the worst moment')),
  );
  return concat(debit$, book('savings', amount)).pipe(
    flags['no-shield'] ? identity : shield(shutdown, 'transfer'),
  );
}

shutdown.spawn(
  'transfers',
  () =>
    pull([10, 10, 10, 10, 10]).pipe(
      takeUntil(shutdown.requested$),
      boundedConcatMap(transfer, { capacity: 2, name: 'transfers', shutdown }),
    ),
  { main: true },
);
