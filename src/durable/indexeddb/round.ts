/*
 * A consumer's round, inside one transaction.
 *
 * A holder that is silent for half of its lease is asked to answer, and loses its claims only if it
 * is silent for the other half too. A hidden tab's timers may run once a minute, and a sleeping
 * machine's not at all, but a tab that is alive hears a message at once.
 */
import { errorTextOf } from '../dead-letter.js';
import {
  STEP_ROWS,
  type RoundResult,
  type ClaimedRow,
  type Round,
  type RowChange,
} from '../lease/table.js';
import type { IndexedDbRow } from './format.js';
import { unblocked, type IndexedDbRows } from './rows.js';
import { isMarked } from './liveness-lock.js';

export interface Lease extends ClaimedRow {
  readonly seq: number;
  readonly number: number;
}

export interface Claimer {
  holder: string;
  leaseMs: number;
  /** How many claims it has before the round. */
  held: number;
}

export async function play(
  rows: IndexedDbRows,
  round: Round<Lease>,
  claimer: Claimer,
): Promise<RoundResult<Lease>> {
  const { settlements, renewals, limit } = round;
  const { holder, leaseMs, held } = claimer;
  const leases = [...settlements.map(({ claim }) => claim), ...renewals];
  const found = await Promise.all(leases.map(({ seq }) => rows.get(seq)));
  const lost = new Set(
    leases.filter(({ number }, index) => found[index]?.lease?.number !== number),
  );
  for (const [index, { claim, change }] of settlements.entries()) {
    const row = found[index];
    // An item that has been removed will not come again, which is all that its acknowledgement asks.
    if (!row && change.kind === 'acknowledge') lost.delete(claim);
    else if (!lost.has(claim)) await settle(rows, row as IndexedDbRow, change);
  }
  const { holders } = rows.summary;
  delete holders[holder];
  let claimed: Lease[] = [];
  let nextInMs = Infinity;
  if (limit > 0) {
    nextInMs = await checkOnHolders(rows);
    nextInMs = Math.min(nextInMs, await ripen(rows));
    claimed = await claim(rows, holder, limit);
  }
  if (held - settlements.length + claimed.length > 0) {
    holders[holder] = { leaseMs, at: rows.time, isAsked: false };
  }
  return { lost, claimed, nextInMs: nextInMs < Infinity ? nextInMs : undefined };
}

/** Takes back all that a holder has claimed. */
export async function evict(rows: IndexedDbRows, holder: string): Promise<void> {
  if (!rows.summary.holders[holder]) return;
  delete rows.summary.holders[holder];
  const crash = Number(isMarked(holder));
  for (const row of await rows.inState('claimed')) {
    if (row.lease?.holder === holder) await rows.takeBack(row, { crashes: row.crashes + crash });
  }
}

function settle(rows: IndexedDbRows, row: IndexedDbRow, change: RowChange): Promise<void> {
  switch (change.kind) {
    case 'acknowledge':
      return rows.delete(row);
    case 'release':
      return rows.takeBack(row, {});
    case 'postpone':
      return rows.takeBack(row, { dueAt: rows.time + change.delayMs, attempts: change.attempts });
    case 'bury': {
      const { letter } = change;
      const death = { at: rows.time, reason: letter.reason, error: errorTextOf(letter) };
      return rows.takeBack(row, { death, attempts: letter.attempts });
    }
  }
}

/** @returns In how long to check again. */
async function checkOnHolders(rows: IndexedDbRows): Promise<number> {
  let nextInMs = Infinity;
  for (const [name, holder] of Object.entries(rows.summary.holders)) {
    const halfMs = Math.ceil(holder.leaseMs / 2);
    // The clock may have been set back.
    holder.at = Math.min(holder.at, rows.time);
    if (rows.time >= holder.at + halfMs) {
      if (holder.isAsked) {
        await evict(rows, name);
        continue;
      }
      holder.at = rows.time;
      holder.isAsked = rows.isNews = true;
    }
    nextInMs = Math.min(nextInMs, holder.at + halfMs - rows.time);
  }
  return nextInMs;
}

/** Ends the delay of the rows that are due. @returns In how long the next is. */
async function ripen(rows: IndexedDbRows): Promise<number> {
  const dueInMs = await rows.dueInMs();
  if (dueInMs > 0) return dueInMs;
  for (const row of await rows.find('dueAt', IDBKeyRange.upperBound(rows.time), STEP_ROWS)) {
    const due = { ...row, dueAt: undefined };
    rows.change(row, row.state === 'blocked' ? due : unblocked(due));
  }
  return rows.dueInMs();
}

async function claim(rows: IndexedDbRows, holder: string, limit: number): Promise<Lease[]> {
  const claims = (await rows.inState('ready', limit)).map(async (row) => {
    const { seq, id, key, crashes, attempts } = row;
    const claims = row.claims + 1;
    const number = ++rows.summary.serial;
    rows.change(row, { ...row, state: 'claimed', claims, lease: { holder, number } });
    return { seq, number, id, claims, crashes, attempts, key, body: await rows.bodyOf(row) };
  });
  return Promise.all(claims);
}
