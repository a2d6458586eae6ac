import type { Consumer } from './consumer.js';
import type { Demand } from './demand.js';
import { Fifo } from '../support/fifo.js';
import type { Slot } from './slot.js';

/** Passes a consumer's results on: when the next stage has room and, if `ordered`, in order. */
export class Outlet<T> {
  private readonly consumer: Consumer<T>;
  /** The next stage's demand. */
  readonly demand: Demand | undefined;
  /** The slots that have something to pass on, in turn. Unused if `ordered`. */
  private readonly due = new Fifo<Slot<T>>();
  /** Keeps a stage whose results never wait from looking any further. */
  mayHaveWork = false;
  /** There is an order to keep, or a next stage, or a result has been held before. */
  private mayHold: boolean;
  private waiting = false;
  private leaveLine: (() => void) | undefined = undefined;

  constructor(consumer: Consumer<T>, demand: Demand | undefined, ordered = false) {
    this.consumer = consumer;
    this.demand = demand;
    this.mayHold = ordered || demand !== undefined;
  }

  /** Whether a result of this slot can be emitted right now. */
  isOpenTo(slot: Slot<T>): boolean {
    return !this.mayHold || this.isTurnOf(slot);
  }

  /** Whether the next stage has room. If not, this one runs again when it has. */
  hasRoom(): boolean {
    const { demand } = this;
    if (demand === undefined || demand.hasRoom || demand.revoked) return true;
    if (!this.waiting) {
      this.waiting = true;
      this.leaveLine = demand.whenRoom(() => {
        this.waiting = false;
        this.consumer.stage.run();
      });
    }
    return false;
  }

  add(slot: Slot<T>): void {
    this.mayHaveWork = this.mayHold = true;
    if (slot.isDue || this.consumer.order) return;
    slot.isDue = true;
    this.due.push(slot);
  }

  /** A slot has no more results to come. */
  finished(slot: Slot<T>): void {
    if (this.consumer.order !== undefined) this.mayHaveWork = true;
    else if (!slot.isDue) this.consumer.finish(slot);
  }

  /** Emits one result, reads one from an iterable, or finishes one slot. */
  step(): boolean {
    return this.mayHaveWork && this.advance();
  }

  stop(): void {
    this.leaveLine?.();
  }

  private isTurnOf(slot: Slot<T>): boolean {
    const { order } = this.consumer;
    const hasTurn = order === undefined ? this.due.size === 0 : slot === order.first;
    return hasTurn && slot.held === undefined && (this.demand === undefined || this.demand.hasRoom);
  }

  private advance(): boolean {
    const consumer = this.consumer;
    const slot = consumer.order ? consumer.order.first : this.due.first;
    if (slot === undefined) return false;
    const { held } = slot;
    if (!slot.isBusy) this.endTurn(slot);
    else if (held) {
      if (slot.isPaced && !this.hasRoom()) return false;
      const value = held.shift();
      if (held.size === 0) slot.held = undefined;
      this.endTurn(slot);
      if (slot.held || slot.wantsFetch) this.add(slot);
      if (slot.isFinished && !slot.held) consumer.finishWith(slot, value);
      else consumer.emit(slot, value);
    } else if (slot.wantsFetch) {
      if (!consumer.stage.mayWork()) return false;
      this.endTurn(slot);
      slot.fetch();
    } else {
      this.endTurn(slot);
      if (!slot.isFinished) return !this.consumer.order;
      consumer.finish(slot);
    }
    return true;
  }

  private endTurn(slot: Slot<T>): void {
    if (!slot.isDue) return;
    slot.isDue = false;
    this.due.shift();
  }
}
