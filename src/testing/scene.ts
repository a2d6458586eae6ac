import { isDeepStrictEqual } from 'node:util';
import { Observable, Subject, Subscription, type ObservableInput } from 'rxjs';
import { after, now } from '../support/clock.js';
import type { Entry } from '../engine/entry.js';
import type { ShutdownReport } from '../shutdown/report.js';
import { scopeOf } from '../shutdown/scope-of.js';
import { Shutdown, shutdownOptionsOf } from '../shutdown/shutdown.js';
import { marksOf, type MarbleContext, type ShutdownMarbles, type StageLanes } from './lanes.js';
import { ownSymbol, parse, type Mark } from './marbles.js';
import { pipelineOf } from './pipeline-of.js';
import { show } from './show.js';
import type { Failure } from './virtual-clock.js';

/** What `#` stands for, as in RxJS's own marbles. */
export const MARBLE_ERROR = 'error';

export interface ItemEvent {
  frame: number;
  stage: string;
  lane: keyof StageLanes;
  entry: Entry<unknown>;
}

/**
 * Plays a test's input lanes to its pipeline, and records what happens. It takes all its time from
 * `asyncScheduler`, so it is the same in both kinds of virtual time.
 */
export class Scene<T> {
  readonly stageNames = new Set<string>();
  /** The names that two stages had at the same time. */
  readonly sharedNames = new Set<string>();
  readonly events: ItemEvent[] = [];
  readonly results: { frame: number; value: unknown }[] = [];
  end: Mark | undefined;
  failure: Failure | undefined;
  report: ShutdownReport | undefined;

  constructor(readonly marbles: ShutdownMarbles<T>) {}

  start(build: (context: MarbleContext<T>) => ObservableInput<unknown> | void): void {
    const shutdown = new Shutdown(shutdownOptionsOf(this.marbles));
    const source$ = new Subject<T>();
    this.watch(shutdown);
    // Set first, so that in any frame the source goes first, then the stop, then the work.
    this.play(marksOf(this.marbles.source)).subscribe(source$);
    for (const { frame, symbol } of marksOf(this.marbles.stop)) {
      after(frame, () => (symbol === 'r' ? shutdown.request() : shutdown.force()));
    }
    const pipeline = build({
      shutdown,
      source$: source$.asObservable(),
      work: (item) => this.work(item),
      cold: (marbles) => this.play(parse(marbles)),
    });
    pipelineOf(pipeline, scopeOf(shutdown))?.subscribe({
      next: (value) => this.results.push({ frame: now(), value }),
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
    const named = Object.keys(values).find((key) => isDeepStrictEqual(values[key], value));
    const own = ownSymbol(value);
    return named ?? (own !== undefined && own in values ? undefined : own);
  }

  valueOf(symbol: string): T {
    const { values = {} } = this.marbles;
    return (symbol in values ? values[symbol] : symbol) as T;
  }

  private work<I>(item: I): Observable<I> {
    const { work } = this.marbles;
    const lane = typeof work === 'object' ? work[this.symbolOf(item) ?? ''] : work;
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
    scopeOf(shutdown).watch({
      hears: 'everything',
      stopped: (report) => (this.report = report),
      adopted: (view, stage) => {
        const record = (entry: Entry<unknown>, lane: ItemEvent['lane']): void =>
          void this.events.push({ frame: now(), stage, lane, entry });
        this.stageNames.add(stage);
        (open.has(stage) ? this.sharedNames : open).add(stage);
        view.watch({
          accepted: (entry) => record(entry, 'accepted'),
          started: (entry) => record(entry, 'started'),
          settled: record,
          ended: () => open.delete(stage),
        });
      },
    });
  }
}
