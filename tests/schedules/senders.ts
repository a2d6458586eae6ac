/* Every way to send to a queue other than `feed`. Each tells the books of its answer. */
import type { Sender, WaitOptions, WorkQueue } from 'rx-drain';
import type { SenderPlan } from './scenario.js';
import type { Entry, Lane, StageBook } from './stage-book.js';
import { Submissions } from './submissions.js';
import { isExpected, type Item, type World } from './world.js';

export class Senders {
  waiting = 0;
  private readonly world: World;
  /** Those who wait are served first come, first served. */
  private readonly line: Lane = { isAnswered: true, isPaced: true };
  private readonly submissions: Submissions;
  private closedTo: 'nobody' | 'all but handles' | 'all' = 'nobody';

  constructor(
    private readonly book: StageBook,
    private readonly queue: WorkQueue<Item, Item>,
  ) {
    this.world = book.world;
    this.submissions = new Submissions(book, queue);
  }

  closed(afterProducers: boolean) {
    this.closedTo = afterProducers && this.closedTo !== 'all' ? 'all but handles' : 'all';
  }

  async run(plan: SenderPlan) {
    const handle = plan.handle && this.queue.producer('sender');
    for (const gapMs of plan.gapsMs) {
      if (gapMs) await this.world.clock.sleep(gapMs);
      const answer = this[plan.method](handle ?? this.queue, plan);
      if (answer && !plan.hasty) await answer;
    }
    if (plan.handle === 'released') handle?.release();
  }

  offer(sender: Sender<Item>) {
    const { entry, accepted } = this.send(sender, { isAnswered: true });
    try {
      if (sender.offer(entry.item) === 'accepted') accepted();
      else this.book.refused(entry);
    } catch (error) {
      this.refused(entry, error);
    }
  }

  put(sender: Sender<Item>, plan?: SenderPlan) {
    const { entry, accepted } = this.send(sender, this.line);
    const answer = sender.put(entry.item, this.limits(plan));
    return this.wait(answer.then(accepted, (error) => this.refused(entry, error)));
  }

  put$(sender: Sender<Item>, plan: SenderPlan) {
    const { entry, accepted } = this.send(sender, this.line);
    const answer = new Promise<void>((resolve) =>
      sender.put$(entry.item, this.limits(plan)).subscribe({
        next: () => {
          accepted();
          this.world.inside('put$');
        },
        complete: resolve,
        error: (error) => {
          this.refused(entry, error);
          this.world.inside('put$');
          resolve();
        },
      }),
    );
    return this.wait(answer);
  }

  submit(_sender: Sender<Item>, plan: SenderPlan) {
    return this.follow('submit', plan);
  }

  submit$(_sender: Sender<Item>, plan: SenderPlan) {
    return this.follow('submit$', plan);
  }

  async reserve(sender: Sender<Item>, plan: SenderPlan) {
    const { world, book } = this;
    book.bound.hadPermits = true;
    const permit = await this.wait(sender.reserve(this.limits(plan))).catch((error) => {
      if (!isExpected(error)) world.unexpected(error);
    });
    if (!permit) return;
    world.note(book.name, 'gives a permit');
    book.bound.openPermits++;
    if (plan.permit) await world.clock.sleep(plan.permit.ms);
    book.bound.openPermits--;
    if (plan.permit?.unused) return permit.release();
    const entry = book.sent(world.item(), { isAnswered: true, isPaced: true });
    try {
      permit.put(entry.item);
      book.accepted(entry);
    } catch (error) {
      this.refused(entry, error);
      permit.release();
    }
  }

  /** A handle has no `submit`, so these go to the queue itself. */
  private follow(method: 'submit' | 'submit$', { givesUp, hasty }: SenderPlan) {
    const { entry } = this.send(this.queue, this.line);
    const { by, ms } = givesUp ?? {};
    const options = by === 'timeoutMs' ? { timeoutMs: ms } : (by ?? hasty) && {};
    return this.submissions[method](entry, options, by === 'signal' ? ms : undefined);
  }

  private send(sender: Sender<Item>, lane: Lane) {
    const { book, closedTo } = this;
    const isShut = closedTo === 'all' || (closedTo !== 'nobody' && sender === this.queue);
    const entry = book.sent(this.world.item(), lane);
    const accepted = () => {
      if (isShut) book.broke('closed', entry.item, 'was accepted after the close');
      book.accepted(entry);
    };
    return { entry, accepted };
  }

  private refused(entry: Entry, error: unknown) {
    if (!isExpected(error)) this.world.unexpected(error);
    const { item = entry.item } = error as { item?: Item };
    if (item !== entry.item) this.book.broke('exactly once', entry.item, 'is not in its refusal');
    this.book.refused(entry);
  }

  private wait<T>(answer: Promise<T>) {
    this.waiting++;
    return answer.finally(() => this.waiting--);
  }

  private limits(plan: SenderPlan | undefined): WaitOptions | undefined {
    if (!plan?.givesUp) return undefined;
    const { by, ms } = plan.givesUp;
    return by === 'timeoutMs' ? { timeoutMs: ms } : { signal: this.world.signalIn(ms) };
  }
}
