/* `submit` and `submit$`: each must settle once, in time, and as its item did. */
import { Subscription, tap } from 'rxjs';
import type { WaitOptions, WorkQueue } from 'rx-drain';
import { fateOf } from './fates.js';
import type { Entry, StageBook } from './stage-book.js';
import { isExpected, names, type Auditor, type Item } from './world.js';

interface Submission {
  entry: Entry;
  cancel(): void;
  /** What its signal was aborted with. */
  reason?: unknown;
  /** The results of a `submit$`. */
  results?: Item[];
  answer?: { value?: unknown } | { error: unknown } | 'unsubscribed';
}

export class Submissions implements Auditor {
  private readonly all: Submission[] = [];

  constructor(
    private readonly book: StageBook,
    private readonly queue: WorkQueue<Item, Item>,
  ) {
    const { world } = book;
    world.auditors.push(this);
    world.actions['cancel first'] = () => this.open.at(0)?.cancel();
    world.actions['cancel last'] = () => this.open.at(-1)?.cancel();
  }

  private get open() {
    return this.all.filter(({ answer, reason }) => !answer && !reason);
  }

  /** Without `options` it cannot be cancelled, and takes a path of its own. */
  submit(entry: Entry, options: WaitOptions | undefined, cancelsInMs?: number) {
    const controller = options && new AbortController();
    const submission = this.add(entry, cancelsInMs, () => {
      if (!controller) return;
      this.book.cancelled(entry);
      controller.abort((submission.reason = this.book.world.error()));
    });
    return this.queue
      .submit(entry.item, controller && { ...options, signal: controller.signal })
      .then(
        (value) => this.answered(submission, { value }),
        (error) => this.answered(submission, { error }),
      );
  }

  submit$(entry: Entry, options: WaitOptions | undefined, cancelsInMs?: number) {
    const { world } = this.book;
    const results: Item[] = [];
    return new Promise<void>((resolve) => {
      let subscription: Subscription | undefined = undefined;
      const submission = this.add(entry, cancelsInMs, () => {
        if (!subscription) return;
        submission.answer = 'unsubscribed';
        this.book.cancelled(entry);
        subscription.unsubscribe();
      });
      const end = (answer: Submission['answer']) => {
        this.answered(submission, answer);
        world.inside('submit$');
      };
      submission.results = results;
      subscription = this.queue
        .submit$(entry.item, options)
        .pipe(tap({ finalize: resolve }))
        .subscribe({
          next(result) {
            results.push(result);
            world.inside('submit$');
          },
          complete: () => end({}),
          error: (error) => end({ error }),
        });
    });
  }

  atRest() {
    for (const { entry, answer, reason } of this.all) {
      if (answer) continue;
      const isOver = reason && entry.cancelled === 'surely';
      const fate = entry.cancelled ? undefined : fateOf(entry);
      // At an abort the answer does not wait for a pending promise.
      const isAborted = entry.run?.worker.hasEnded && !entry.run.worker.isByHand;
      const waitsForOthers =
        entry.run?.worker.plan.ordered ||
        !!entry.run?.owed.length ||
        entry.run?.letters.some(({ isActive }) => isActive);
      if (isOver || isAborted || (fate && !waitsForOthers)) {
        this.book.broke('submit', entry.item, 'is over, and its sender has not heard');
      }
    }
  }

  atEnd() {
    for (const submission of this.all) {
      const why = misanswer(submission);
      if (why) this.book.broke('submit', submission.entry.item, why);
    }
  }

  private add(entry: Entry, cancelsInMs: number | undefined, cancel: () => void) {
    const submission: Submission = { entry, cancel };
    this.all.push(submission);
    entry.isUnanswered = true;
    if (cancelsInMs !== undefined) {
      this.book.world.clock.after(cancelsInMs, () => this.open.includes(submission) && cancel());
    }
    return submission;
  }

  private answered(submission: Submission, answer: Submission['answer']) {
    const { book } = this;
    const { entry } = submission;
    submission.answer = answer;
    if (typeof answer !== 'object' || !('error' in answer)) {
      book.world.note(book.name, 'resolves', entry.item);
      if (!entry.run?.last.outcome) book.broke('submit', entry.item, 'resolved before it was done');
      return;
    }
    const { error } = answer;
    const { code, item } = error as { code?: string; item?: Item };
    book.world.note(book.name, `rejects with ${error}`, entry.item);
    if (code === 'ITEM_DROPPED') return;
    if (!isExpected(error)) book.world.unexpected(error);
    if (item === entry.item) book.refused(entry);
    else if (error !== submission.reason && error !== entry.run?.last.error && book.world.isCalm) {
      book.broke('submit', entry.item, `was rejected with ${error}, though nothing stopped`);
    }
  }
}

/** Says why the answer does not fit what became of the item, if so. */
function misanswer({ entry, answer, results, reason }: Submission) {
  if (!answer) return 'never settled';
  const { run, handedBack, cancelled } = entry;
  const fate = fateOf(entry);
  const owed = run?.results.filter(({ isOwed }) => isOwed) ?? [];
  const due = owed.map(({ item }) => item);
  if (results?.some((result, place) => result !== due[place])) {
    return `emitted [${names(results)}] for [${names(due)}]`;
  }
  if (answer === 'unsubscribed') return undefined;
  if (!('error' in answer)) {
    if (fate !== 'completed') return `resolved, but is ${fate}`;
    const last = owed.filter(({ call }) => call === run?.last).at(-1)?.item;
    const isWhole = results ? results.length === due.length : answer.value === last;
    return isWhole ? undefined : 'lacks its last result';
  }
  const { error } = answer;
  if (reason && error === reason) return handedBack ? 'was cancelled, yet came back' : undefined;
  const wasGone = fate === 'refused' || entry.droppedAt;
  if (reason && cancelled === 'surely' && !wasGone) return 'did not reject as cancelled';
  const isDropped = (error as { code?: string }).code === 'ITEM_DROPPED';
  if (isDropped !== !!entry.droppedAt) return `is ${fate}, but was rejected with ${error}`;
  // An abort answers at once, and what was pending may still end in any way.
  const wasPending = (run?.letters.at(-1) ?? run?.last)?.endedInTurn ?? -1;
  if (run && (run.worker.isByHand || wasPending >= run.worker.endedInTurn)) return undefined;
  if (fate === 'completed') return `is completed, but was rejected with ${error}`;
  return fate === 'failed' && error !== run?.last.error ? 'lacks its own error' : undefined;
}
