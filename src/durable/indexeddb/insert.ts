import type { Parcel, PutAnswer } from '../store.js';
import type { Body } from './codec.js';
import type { Row } from './format.js';
import { takeInbox } from './inbox.js';
import { unblocked, type Rows } from './rows.js';

/** @param keys - For each parcel that has been through the inbox, its key there. */
export async function insert(
  rows: Rows,
  parcels: Parcel<Body>[],
  keys: (IDBValidKey | undefined)[],
  capacity: number,
): Promise<PutAnswer<Body>[]> {
  const inbox = await takeInbox(rows.transaction);
  const fresh = parcels.filter((_, index) => !keys[index]);
  const [taken, own] = [[...inbox.keys()], new Set(keys)];
  // Nobody could be told that the put of another page was refused.
  const capacityAt = (index: number): number =>
    index < taken.length && !own.has(taken[index]) ? Infinity : capacity;
  const answers = await store(rows, [...inbox.values(), ...fresh], capacityAt);
  let next = taken.length;
  const answerOf = async ({ id, body }: Parcel<Body>, index: number): Promise<PutAnswer<Body>> => {
    const key = keys[index];
    const answer = answers[key ? taken.indexOf(key) : next++];
    if (answer !== undefined) return answer;
    // An earlier transaction has taken it from the inbox.
    const [row] = body.latest === undefined ? await rows.find('id', id, 1) : [];
    return row ? { existing: await rows.bodyOf(row) } : true;
  };
  return Promise.all(parcels.map(answerOf));
}

async function store(
  rows: Rows,
  parcels: Parcel<Body>[],
  capacityAt: (index: number) => number,
): Promise<PutAnswer<Body>[]> {
  // Asked all at once: each wait for an answer costs more than a write.
  const found = await Promise.all(parcels.map(({ id }) => rows.find('id', id, 1)));
  const added = new Map<string, Body>();
  const answers = [];
  for (const [index, parcel] of parcels.entries()) {
    const { id, body } = parcel;
    const [row] = found[index] ?? [];
    const capacity = capacityAt(index);
    let answer: PutAnswer<Body>;
    if (body.latest !== undefined) answer = await replace(rows, parcel, body.latest, capacity);
    else {
      const existing = row ? await rows.bodyOf(row) : added.get(id);
      answer = existing ? { existing } : await append(rows, parcel, capacity);
    }
    if (answer === true) added.set(id, body);
    answers.push(answer);
  }
  return answers;
}

/** Under `latestBy` a repeated id is not refused, since that could drop the newest item. */
async function replace(
  rows: Rows,
  parcel: Parcel<Body>,
  latest: string,
  capacity: number,
): Promise<boolean> {
  const versions = await rows.versionsOf(latest);
  const old = versions.find(({ state }) => state !== 'claimed');
  const isWaiting = old && old.state !== 'dead';
  if (isWaiting && old.key === keyOf(parcel)) {
    rows.add(rowOf(parcel, old.seq, old.state === 'blocked', rows.time), parcel.body.item, old);
    return true;
  }
  const isBehind = versions.some(({ state }) => state === 'claimed');
  const isStored = await append(rows, parcel, isWaiting ? Infinity : capacity, isBehind);
  if (isStored && old) await rows.delete(old);
  return isStored;
}

/** @param isBehind - Whether it must wait for an older version that a consumer holds. */
async function append(
  rows: Rows,
  parcel: Parcel<Body>,
  capacity: number,
  isBehind = false,
): Promise<boolean> {
  const { summary } = rows;
  if (summary.waiting + summary.claimed >= capacity) return false;
  const key = keyOf(parcel);
  const isBlocked = isBehind || (key !== undefined && (await rows.firstOf(key)) !== undefined);
  rows.add(rowOf(parcel, ++summary.serial, isBlocked, rows.time), parcel.body.item);
  return true;
}

/** A row that waits for an older version gets its turn through a key, so it needs one. */
function keyOf({ key, body }: Parcel<Body>): string | undefined {
  return key ?? body.latest;
}

function rowOf(parcel: Parcel<Body>, seq: number, isBlocked: boolean, time: number): Row {
  const { id, body, delayMs = 0, runAt = time + delayMs } = parcel;
  const row: Row = {
    seq,
    id,
    state: 'blocked',
    claims: 0,
    crashes: 0,
    attempts: 0,
    key: keyOf(parcel),
    latest: body.latest,
    dueAt: runAt > time ? runAt : undefined,
  };
  return isBlocked ? row : unblocked(row);
}
