/* Every way to send to a queue other than `feed`. Each tells the books of its answer. */
import type { Sender, WaitOptions, WorkQueue } from 'rx-drain';
import type { SenderPlan } from './scenario.js';
import type { Entry, Lane, StageBook } from './stage-book.js';
import { isExpected } from './streams.js';
import type { Item, World } from './world.js';

export class Senders {
  waiting = 0;
  private readonly world: World;
  /** Those who wait are served first come, first served. */
  private readonly line: Lane = { isAnswered: true, isPaced: true };
  private closedTo: 'nobody' | 'all but handles' | 'all' = 'nobody';

  constructor(
    private readonly book: StageBook,
    private readonly queue: WorkQueue<Item>,
  ) {
    this.world = book.world;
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

  async reserve(sender: Sender<Item>, plan: SenderPlan) {
    const { world, book } = this;
    const permit = await this.wait(sender.reserve(this.limits(plan))).catch((error) => {
      if (!isExpected(error)) world.unexpected(error);
    });
    if (!permit) return;
    world.note(book.name, 'gives a permit');
    book.hadPermits = true;
    book.openPermits++;
    if (plan.permit) await world.clock.sleep(plan.permit.ms);
    book.openPermits--;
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
