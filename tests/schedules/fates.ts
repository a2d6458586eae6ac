/* What the program saw of an item decides how it may have ended. */
import type { Run } from './run.js';
import type { Entry } from './stage-book.js';
import { names } from './world.js';

/** The count under which an item belongs in the end. One that was lost has none. */
export function fateOf(entry: Entry) {
  if (entry.cancelled === 'surely' && !entry.refused) return 'dropped';
  return fateUncancelled(entry) ?? (entry.cancelled && 'dropped');
}

function fateUncancelled({ refused, droppedAt, handedBack, run, letter }: Entry) {
  if (refused) return 'refused';
  if (droppedAt) return 'dropped';
  if (handedBack) return handedBack.state === 'failed' ? 'failed' : 'abandoned';
  if (letter) return letter.outcome === 'succeeded' ? 'failed' : undefined;
  if (!run) return undefined;
  if (run.worker.isByHand && run.last.outcome === 'failed') return 'failed';
  const goesToSubmitters = !run.worker.plan.deadLetter && run.entries.every((e) => e.isUnanswered);
  if (run.isSpent && goesToSubmitters) return 'failed';
  if (run.last.outcome !== 'succeeded') return undefined;
  const wasPassedOn = !run.last.timedOut && run.owed.length === 0;
  return wasPassedOn || succeededTooLate(run) ? 'completed' : undefined;
}

/** Work that succeeds after its stream has ended is completed, unless a stage wanted its results. */
function succeededTooLate({ worker, last, results }: Run) {
  const isWanted = worker.feedsStage && results.some((r) => r.call === last && !r.isDelivered);
  return last.endedInTurn >= worker.endedInTurn && !isWanted;
}

/**
 * Says why an item cannot be in the state in which it came back, if so.
 *
 * @param turn - That of the hand-back, if known. The library hears of a promise a few microtasks
 * after the program, so what ended in this same turn may count either way.
 */
export function misfit({ handedBack, run, letter }: Entry, turn: number | undefined) {
  // A taker hears of its claim late, so whether the item started at all is checked at the end.
  if (!run || !handedBack) return undefined;
  const { last } = run;
  const call = run.letters.at(-1) ?? last;
  const endedBefore = ({ endedInTurn } = call) => turn !== undefined && endedInTurn < turn;
  if (letter?.outcome === 'succeeded' && endedBefore(letter)) return 'deadLetter had taken it';

  switch (handedBack.state) {
    case 'queued':
      return 'it was started';
    case 'running':
      if (turn === undefined || call.isPending || call.pendingInTurn === turn) return undefined;
      return 'nothing of it was pending';
    case 'interrupted':
      if (turn !== undefined && call.isPending) return 'its effect may still come';
      if (last.outcome !== 'succeeded' || last.timedOut || !endedBefore(last)) return undefined;
      return last.isIterated && last.endedInTurn >= run.worker.endedInTurn
        ? undefined
        : 'it finished';
    case 'failed':
      if (!run.isSpent) return 'it was not out of attempts';
      if (run.worker.plan.deadLetter && call.outcome !== 'failed') return 'deadLetter did not fail';
      return handedBack.error === last.error ? undefined : 'with another error than its own';
    case 'undelivered': {
      if (last.outcome !== 'succeeded') return 'it did not finish';
      const kept = run.results.filter((r) => !r.isDelivered && (r.isOwed || r.call === last));
      if (kept.length === 0) return 'every result was passed on';
      const first = run.entries.find((entry) => !entry.cancelled || entry.handedBack);
      const isFirst = first?.item === handedBack.item;
      const expected = isFirst ? names(kept.map(({ item }) => item)) : '';
      const got = names(handedBack.results);
      return got === expected ? undefined : `with the results [${got}] for [${expected}]`;
    }
  }
}
