import { Observable, Subject, Subscription, isObservable, of } from 'rxjs';
import { batchOf } from '../engine/entry.js';
import { StageSubscriber, passingOn, publishing } from '../engine/stage-subscriber.js';
import type { Slot } from '../engine/slot.js';
import type { Supervisor } from '../engine/supervisor.js';
import { whenReady } from '../node/run.js';
import type { ShutdownReport } from '../shutdown/report.js';
import { scopeOf } from '../shutdown/scope-of.js';
import { Shutdown, shutdownOptionsOf } from '../shutdown/shutdown.js';
import { after, now, testRuns } from '../support/clock.js';
import type { Failure } from '../support/errors.js';
import { marksOf, type MarbleContext, type ShutdownMarbles, type StageLanes } from './lanes.js';
import { ownSymbol, parse, type Mark } from './marbles.js';
import { matches } from './match.js';
import { callProgram, type Program } from './program.js';
import { show } from './show.js';
import { spy } from './spy.js';

/** What `#` stands for, as in RxJS's own marbles. */
export const MARBLE_ERROR = 'error';

const ATTEMPT_LANES = [
  ['backOff', 'backedOff'],
  ['resume', 'retried'],
] as const;

export interface LaneEvent {
  frame: number;
  lane: keyof StageLanes | 'acked' | 'nacked' | 'output';
  value: unknown;
  stage?: string;
  /** Its place in the order in which that stage accepted items. */
  index?: number;
}

/**
 * Plays a test's input lanes to its pipeline, and records what happens. It takes all its time from
 * `asyncScheduler`, so it is the same in both kinds of virtual time.
 */
export class MarbleRun<T> {
  readonly stageNames = new Set<string>();
  /** The names that two stages had at the same time. */
  readonly sharedNames = new Set<string>();
  readonly events: LaneEvent[] = [];
  end: Mark | undefined;
  failure: Failure | undefined;
  report: ShutdownReport | undefined;
  /** How often `work` has been called for each item, in case it is not told the attempt. */
  private readonly calls = new Map<unknown, number>();

  constructor(readonly marbles: ShutdownMarbles<T>) {}

  start(main: Program<MarbleContext<T>>): void {
    testRuns.count++;
    const shutdown = new Shutdown(shutdownOptionsOf(this.marbles));
    const source$ = new Subject<T>();
    this.watch(shutdown);
    // Set first, so that in any frame the source goes first, then the stop, then the work.
    this.play(marksOf(this.marbles.source)).subscribe(source$);
    for (const { frame, symbol } of marksOf(this.marbles.stop)) {
      after(frame, () => (symbol === 'r' ? shutdown.request() : shutdown.force()));
    }
    const result = callProgram<Omit<MarbleContext<T>, 'shutdown'>>(main, shutdown, {
      source$: source$.asObservable(),
      work: (item, context) => this.work(item, context?.attempt),
      cold: (marbles) => this.play(parse(marbles)),
    });
    if (result === undefined) return;
    outputOf(result, scopeOf(shutdown)).subscribe({
      next: (value) => this.events.push({ frame: now(), lane: 'output', value }),
      complete: () => (this.end = { frame: now(), symbol: '|' }),
      error: (error: unknown) => {
        this.end = { frame: now(), symbol: '#' };
        this.failure = { error };
      },
    });
  }

  /** The letter that stands for a value, if one does. */
  symbolOf(value: unknown): string | undefined {
    const { values = {} } = this.marbles;
    const named = Object.keys(values).find((key) => matches(value, values[key]));
    const own = ownSymbol(value);
    return named ?? (own !== undefined && own in values ? undefined : own);
  }

  valueOf(symbol: string): T {
    const { values = {} } = this.marbles;
    return (symbol in values ? values[symbol] : symbol) as T;
  }

  private work<I>(item: I, attempt = (this.calls.get(item) ?? 0) + 1): Observable<I> {
    const { work } = this.marbles;
    const isByItem = typeof work === 'object' && !Array.isArray(work);
    const attempts = [(isByItem ? work[this.symbolOf(item) ?? ''] : work) ?? []].flat();
    const lane = attempts[attempt - 1] ?? attempts.at(-1);
    this.calls.set(item, attempt);
    if (lane === undefined) throw new TypeError(`The work lane has no marbles for ${show(item)}.`);
    const marks = parse(lane);
    const [first] = marks;
    if (first?.symbol !== '|') return this.play(marks) as Observable<never>;
    return this.play([{ frame: first.frame, symbol: 'x' }, first], () => item);
  }

  private play<V = T>(marks: Mark[], valueOf?: () => V): Observable<V> {
    return new Observable<V>((subscriber) => {
      const timers = new Subscription();
      // One timer a frame, so that no promise work comes between the marks of a group.
      for (const frame of new Set(marks.map((mark) => mark.frame))) {
        const emit = (): void => {
          for (const { symbol } of marks.filter((mark) => mark.frame === frame)) {
            if (symbol === '|') subscriber.complete();
            else if (symbol === '#') subscriber.error(MARBLE_ERROR);
            else subscriber.next(valueOf ? valueOf() : (this.valueOf(symbol) as never));
          }
        };
        if (frame >= 0) timers.add(after(frame, emit));
      }
      return timers;
    });
  }

  private watch(shutdown: Shutdown): void {
    const open = new Set<string>();
    const slots = new WeakSet<object>();
    scopeOf(shutdown).watch({
      hears: 'everything',
      stopped: (report) => (this.report = report),
      expects: (answers) => {
        answers.onAnswer = (value, outcome) =>
          this.events.push({ frame: now(), lane: outcome === 'done' ? 'acked' : 'nacked', value });
      },
      adopted: (view, stage) => {
        const record = (
          { item, index }: { item: unknown; index?: number },
          lane: keyof StageLanes,
        ): void => void this.events.push({ frame: now(), lane, value: item, stage, index });
        const watchAttempts = (slot: Slot<unknown>): void => {
          for (const [method, lane] of ATTEMPT_LANES) {
            spy(slot, method, (own) => (attempt?: number) => {
              for (const entry of batchOf(slot.entries)) record(entry, lane);
              own.call(slot, attempt as number);
            });
          }
          slots.add(slot);
        };
        this.stageNames.add(stage);
        (open.has(stage) ? this.sharedNames : open).add(stage);
        view.watch({
          accepted: (entry) => record(entry, 'accepted'),
          refused: (item) => record({ item }, 'refused'),
          started: (entry) => {
            const slot = entry.holder as Slot<unknown>;
            if (!slots.has(slot)) watchAttempts(slot);
            record(entry, 'started');
          },
          settled: record,
          ended: () => open.delete(stage),
        });
      },
    });
  }
}

/** Subscribes to what a program gives, so that its stages join the shutdown, as under `runJob`. */
function outputOf(result: unknown, supervisor: Supervisor): Observable<unknown> {
  return new Observable((subscriber) => {
    const observe = (value: unknown): void => {
      // A stop that is over would not have spawned it.
      const own = supervisor.isPastConsumers ? undefined : supervisor;
      const stageSubscriber = new StageSubscriber({ ...passingOn(subscriber), supervisor: own });
      subscriber.add(stageSubscriber);
      publishing(stageSubscriber, () =>
        stageSubscriber.observe(isObservable(value) ? value : of(value)),
      );
    };
    void whenReady(result, observe)?.then(undefined, (error: unknown) => subscriber.error(error));
  });
}
