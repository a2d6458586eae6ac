/*
 * Keeps queues open in a drain for follow-up work, which the handlers of other stages may yet send.
 *
 * A queue closes once no stage of the stopping tree holds an item, or at once if no other stage has
 * a handler that can see its signal. Only one busy stage is watched at a time.
 */
import type { Stoppable } from '../engine/interfaces.js';
import type { Member } from './member.js';

interface Tree {
  walk(): Iterable<[Member, string]>;
  /** Whether the tasks of the `producers` phase, which may yet fill a queue, have ended. */
  readonly isPastProducers: boolean;
  /** It calls `review` as soon as the shutdown is at rest. */
  readonly sequence: { advance(): void };
}

export class FollowUps {
  private readonly waiting = new Map<Stoppable, () => void>();
  private isStale = false;
  /** How many gates still wait for an item that their source is reading. */
  private expected = 0;
  private unwatch: (() => void) | undefined;

  constructor(private readonly tree: Tree) {}

  closeWhenIdle(queue: Stoppable, close: () => void): void {
    this.waiting.set(queue, close);
    this.wake();
  }

  expectItem(): () => void {
    this.expected++;
    return () => {
      this.expected--;
      this.wake();
    };
  }

  /** Closes the queues that can get nothing more. @returns Whether it had anything to look at. */
  review(): boolean {
    if (!this.isStale) return false;
    this.isStale = false;
    this.unwatch?.();
    const stages = [...this.tree.walk()].flatMap(([{ stage }]) => stage ?? []);
    const senders = stages.filter(({ maySend }) => maySend);
    const busy =
      stages.find(({ counts }) => counts.running > 0) ??
      stages.find(({ counts }) => counts.queued > 0);
    const isIdle = !busy && this.expected === 0 && this.tree.isPastProducers;
    for (const [queue, close] of this.waiting) {
      if (!isIdle && !queue.isClosed && senders.some((stage) => stage !== queue)) continue;
      this.waiting.delete(queue);
      close();
    }
    if (busy && this.waiting.size > 0) this.watch(busy);
    return true;
  }

  private watch(stage: Stoppable): void {
    const { counts } = stage;
    const settled = (): number => counts.accepted - counts.queued - counts.running;
    const before = settled();
    const changed = (): void => {
      if (counts.running === 0 && (counts.queued === 0 || settled() > before)) this.wake();
    };
    this.unwatch = stage.watch({ changed });
    // With nothing running anywhere, a partial batch would wait for the close that waits for it.
    if (counts.running === 0) stage.flush();
  }

  private wake(): void {
    this.isStale = true;
    this.tree.sequence.advance();
  }
}
