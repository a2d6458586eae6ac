import { List, type ListNode } from '../support/list.js';
import type { Entry } from './entry.js';
import type { ConsumerView } from './interfaces.js';
import type { HandBack } from './hand-back.js';
import type { Failure } from '../support/errors.js';
import type { AckSource } from './ack-source.js';
import type { Supervisor } from './supervisor.js';

/** What a stage needs of a consumer. */
export interface StageConsumer<T> extends ConsumerView<T> {
  /** Passes one result on, or starts one item. @param isHome - Its async context is in force. */
  step(isHome: boolean): boolean;
  /** Whether it may have something to do. If not, it will wake by itself. */
  readonly isAlert: boolean;
  /** Whether it would start any item at once: it has a free worker, no policy and nothing to pass on. */
  readonly isReady: boolean;
  startAtHome(entry: Entry<T>): void;
  /** Whether its handler takes a context, or may do so. */
  readonly seesSignal: boolean;
  /** Its stage has come under a supervisor. */
  joined(supervisor: Supervisor): void;
  expect(source: AckSource): void;
  /** Starts a partial batch now. */
  flush(): void;
  /** Nothing is left to start, and nothing more will come. */
  windDown(): void;
  /** Stops, and hands back what it had started. */
  detach(handBack: HandBack<T>): void;
  end(failure: Failure | undefined): void;
}

/** What consumers share. */
interface StageState {
  readonly hasWork: boolean;
  readonly isOutOfTime: boolean;
}

interface ConsumerNode<T> extends ListNode<ConsumerNode<T>> {
  consumer: StageConsumer<T>;
  list: List<ConsumerNode<T>> | undefined;
  /** The round robin's last pass in which it was tried. */
  pass: number;
}

/** A stage's consumers. Most stages only ever have one, which needs no round robin. */
export class Consumers<T> {
  /** The consumer, if there is exactly one. */
  only: StageConsumer<T> | undefined = undefined;
  private roundRobin: RoundRobin<T> | undefined = undefined;
  private isWoundDown = false;

  get isEmpty(): boolean {
    return this.only === undefined && !this.roundRobin?.nodes.size;
  }

  toArray(): StageConsumer<T>[] {
    return this.only ? [this.only] : [...(this.roundRobin?.nodes.keys() ?? [])];
  }

  add(consumer: StageConsumer<T>): void {
    this.isWoundDown = false;
    if (this.isEmpty) return void (this.only = consumer);
    this.roundRobin ??= new RoundRobin();
    if (this.only) this.roundRobin.add(this.only);
    this.roundRobin.add(consumer);
    this.only = undefined;
  }

  remove(consumer: StageConsumer<T>): void {
    const { roundRobin } = this;
    if (consumer === this.only) this.only = undefined;
    roundRobin?.remove(consumer);
    if (roundRobin?.nodes.size !== 1) return;
    [this.only] = roundRobin.nodes.keys();
    roundRobin.remove(this.only as StageConsumer<T>);
  }

  wake(consumer: StageConsumer<T>): void {
    this.roundRobin?.wake(consumer);
  }

  /** It has work that must wait for the next time slice, be the buffer empty or not. */
  postpone(consumer: StageConsumer<T>): void {
    this.roundRobin?.postpone(consumer);
  }

  /** Tells each consumer, once, that nothing is left to start. */
  windDown(): void {
    if (this.only) return this.only.windDown();
    if (this.isWoundDown) return;
    this.isWoundDown = true;
    for (const consumer of this.toArray()) consumer.windDown();
  }

  /** Lets one of several consumers take one step. */
  step(stage: StageState, home: object | undefined): boolean {
    return this.roundRobin !== undefined && this.roundRobin.step(stage, home);
  }
}

/** Consumers take turns, and those with nothing to do cost nothing. */
class RoundRobin<T> {
  readonly nodes = new Map<StageConsumer<T>, ConsumerNode<T>>();
  /** Something has happened to these. */
  private readonly woken = new List<ConsumerNode<T>>();
  /** These have passed over waiting items, or wait for time, so any change may matter. */
  private readonly blocked = new List<ConsumerNode<T>>();
  /** These found the buffer empty. */
  private readonly idle = new List<ConsumerNode<T>>();
  private pass = 0;

  add(consumer: StageConsumer<T>): void {
    const node = { previous: undefined, next: undefined, consumer, list: undefined, pass: 0 };
    this.nodes.set(consumer, node);
    this.wake(consumer);
  }

  remove(consumer: StageConsumer<T>): void {
    const node = this.nodes.get(consumer);
    if (node) move(node, undefined);
    this.nodes.delete(consumer);
  }

  wake(consumer: StageConsumer<T>): void {
    const node = this.nodes.get(consumer);
    if (node && node.list !== this.woken) move(node, this.woken);
  }

  postpone(consumer: StageConsumer<T>): void {
    const node = this.nodes.get(consumer);
    if (node && node.list !== this.woken) move(node, this.blocked);
  }

  /** Without time, only those that have been woken can have anything to do. */
  step(stage: StageState, home: object | undefined): boolean {
    const { idle, blocked, woken } = this;
    const pass = ++this.pass;
    while (idle.first && stage.hasWork && !stage.isOutOfTime) {
      if (this.try(idle.first, stage, home)) return true;
    }
    while (blocked.first && blocked.first.pass !== pass && !stage.isOutOfTime) {
      if (this.try(blocked.first, stage, home)) return true;
    }
    while (woken.first) if (this.try(woken.first, stage, home)) return true;
    return false;
  }

  private try(node: ConsumerNode<T>, stage: StageState, home: object | undefined): boolean {
    const { consumer } = node;
    node.pass = this.pass;
    move(node, undefined);
    const stepped = consumer.step(consumer === home);
    if (node.list || !consumer.isAlert || !this.nodes.has(consumer)) return stepped;
    if (stepped) move(node, this.woken);
    else move(node, stage.hasWork ? this.blocked : this.idle);
    return stepped;
  }
}

function move<T>(node: ConsumerNode<T>, list: List<ConsumerNode<T>> | undefined): void {
  node.list?.remove(node);
  node.list = list;
  list?.push(node);
}
