import type { EncodedMessage, PutAnswer } from '../store.js';
import type { ClonedBody } from './codec.js';
import type { IndexedDbRow } from './format.js';
import { takeInbox } from './inbox.js';
import { unblocked, type IndexedDbRows } from './rows.js';

/** @param keys - For each message that has been through the inbox, its key there. */
export async function insert(
  rows: IndexedDbRows,
  messages: EncodedMessage<ClonedBody>[],
  keys: (IDBValidKey | undefined)[],
  capacity: number,
): Promise<PutAnswer<ClonedBody>[]> {
  const inbox = await takeInbox(rows.transaction);
  const fresh = messages.filter((_, index) => !keys[index]);
  const [taken, own] = [[...inbox.keys()], new Set(keys)];
  // Nobody could be told that the put of another page was refused.
  const capacityAt = (index: number): number =>
    index < taken.length && !own.has(taken[index]) ? Infinity : capacity;
  const answers = await store(rows, [...inbox.values(), ...fresh], capacityAt);
  let next = taken.length;
  const answerOf = async (
    { id, body }: EncodedMessage<ClonedBody>,
    index: number,
  ): Promise<PutAnswer<ClonedBody>> => {
    const key = keys[index];
    const answer = answers[key ? taken.indexOf(key) : next++];
    if (answer !== undefined) return answer;
    // An earlier transaction has taken it from the inbox.
    const [row] = body.latest === undefined ? await rows.find('id', id, 1) : [];
    return row ? { existing: await rows.bodyOf(row) } : true;
  };
  return Promise.all(messages.map(answerOf));
}

async function store(
  rows: IndexedDbRows,
  messages: EncodedMessage<ClonedBody>[],
  capacityAt: (index: number) => number,
): Promise<PutAnswer<ClonedBody>[]> {
  // Asked all at once: each wait for an answer costs more than a write.
  const found = await Promise.all(messages.map(({ id }) => rows.find('id', id, 1)));
  const added = new Map<string, ClonedBody>();
  const answers = [];
  for (const [index, message] of messages.entries()) {
    const { id, body } = message;
    const [row] = found[index] ?? [];
    const capacity = capacityAt(index);
    let answer: PutAnswer<ClonedBody>;
    if (body.latest !== undefined) answer = await replace(rows, message, body.latest, capacity);
    else {
      const existing = row ? await rows.bodyOf(row) : added.get(id);
      answer = existing ? { existing } : await append(rows, message, capacity);
    }
    if (answer === true) added.set(id, body);
    answers.push(answer);
  }
  return answers;
}

/** Under `latestBy` a repeated id is not refused, since that could drop the newest item. */
async function replace(
  rows: IndexedDbRows,
  message: EncodedMessage<ClonedBody>,
  latest: string,
  capacity: number,
): Promise<boolean> {
  const versions = await rows.versionsOf(latest);
  const old = versions.find(({ state }) => state !== 'claimed');
  const isWaiting = old && old.state !== 'dead';
  if (isWaiting && old.key === keyOf(message)) {
    rows.add(rowOf(message, old.seq, old.state === 'blocked', rows.time), message.body.item, old);
    return true;
  }
  const isBehind = versions.some(({ state }) => state === 'claimed');
  const isStored = await append(rows, message, isWaiting ? Infinity : capacity, isBehind);
  if (isStored && old) await rows.delete(old);
  return isStored;
}

/** @param isBehind - Whether it must wait for an older version that a consumer holds. */
async function append(
  rows: IndexedDbRows,
  message: EncodedMessage<ClonedBody>,
  capacity: number,
  isBehind = false,
): Promise<boolean> {
  const { summary } = rows;
  if (summary.waiting + summary.claimed >= capacity) return false;
  const key = keyOf(message);
  const isBlocked = isBehind || (key !== undefined && (await rows.firstOf(key)) !== undefined);
  rows.add(rowOf(message, ++summary.serial, isBlocked, rows.time), message.body.item);
  return true;
}

/** A row that waits for an older version gets its turn through a key, so it needs one. */
function keyOf({ key, body }: EncodedMessage<ClonedBody>): string | undefined {
  return key ?? body.latest;
}

function rowOf(
  message: EncodedMessage<ClonedBody>,
  seq: number,
  isBlocked: boolean,
  time: number,
): IndexedDbRow {
  const { id, body, delayMs = 0, runAt = time + delayMs } = message;
  const row: IndexedDbRow = {
    seq,
    id,
    state: 'blocked',
    claims: 0,
    crashes: 0,
    attempts: 0,
    key: keyOf(message),
    latest: body.latest,
    dueAt: runAt > time ? runAt : undefined,
  };
  return isBlocked ? row : unblocked(row);
}
