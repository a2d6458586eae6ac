/* Writes a program as a user would, and runs it in virtual time. */
import type { HandlerContext, Shutdown, ShutdownReport } from 'rx-drain';
import * as rx from 'rxjs';
import { Clock, microtasks, replace } from '../schedules/clock.js';
import type { Library } from '../schedules/world.js';
import { Ledger, itemsOf, type Value } from './ledger.js';
import { isStage, type Operator, type Program, type Stage } from './program.js';

const LAST_MOMENT_MS = 30_000;
/** Keeps one expansion after another from making thousands of items. */
const MOST_ITEMS = 150;

type Link = rx.OperatorFunction<Value, Value>;

export class Run {
  readonly clock = new Clock();
  readonly ledger = new Ledger((what, value) => this.note(what, value));
  readonly crashes: unknown[] = [];
  /** The steps at which a `take` has had its fill. */
  readonly cuts: number[] = [];
  /** All the time that the program's own work has asked for. */
  workMs = 0;
  hasFailed = false;
  hasPrinted = false;
  stoppedAt = Infinity;
  forcedAt = Infinity;
  endedAt = Infinity;
  /** Where and when an operator threw each of its errors. */
  readonly thrownOn = new Map<unknown, { value: Value; step: number; at: number }>();
  /** How things stood at `shutdown.done`. */
  done?: { at: number; report: ShutdownReport; owed: Ledger['owed'] };
  private shutdown!: Shutdown;

  constructor(
    private readonly library: Library,
    readonly program: Program,
    private readonly story?: string[],
  ) {}

  async play() {
    const { clock } = this;
    const crash = (error: unknown) => this.crashes.push(error);
    const uninstall = clock.install();
    const unmute = replace(console, {
      warn: (text: string) => this.note(`console.warn: ${text}`),
      error: () => (this.hasPrinted = true),
    });
    process.on('unhandledRejection', crash);
    clock.after(0, () => this.start());
    while (!clock.isIdle && clock.now < LAST_MOMENT_MS) {
      try {
        clock.fireNext();
      } catch (error) {
        crash(error);
      }
      await microtasks();
    }
    // Node tells of a rejection that nobody handles only once its tick queue is empty.
    await new Promise((resolve) => setImmediate(resolve));
    process.off('unhandledRejection', crash);
    unmute();
    uninstall();
    return this;
  }

  private start() {
    const { program, clock, ledger } = this;
    const { graceMs, requestAt, forceAfter } = program;
    const shutdown = new this.library.Shutdown(graceMs === undefined ? undefined : { graceMs });
    this.shutdown = shutdown;
    shutdown.requested$.subscribe(() => {
      this.stoppedAt = clock.now;
      this.note('the stop begins');
    });
    void shutdown.done.then((report) => {
      for (const stage of report.stages) {
        ledger.abandon('the report', stage.abandonedItems);
        stage.errors.forEach((error) => this.takeRefused(error));
      }
      this.done = { at: clock.now, report, owed: ledger.owed };
      this.note(`done: ${this.library.formatReport(report)}`);
    });
    if (forceAfter !== 0) clock.after(requestAt, () => shutdown.request());
    if (forceAfter !== undefined) {
      clock.after(requestAt + forceAfter, () => {
        if (!this.done) this.forcedAt = clock.now;
        shutdown.force();
      });
    }

    const pipeline$ = program.steps
      .map((step, at) => (isStage(step) ? this.stage(step, at) : this.operator(step, at)))
      .reduce((value$, link) => link(value$), this.source())
      .pipe(
        program.neighbour ? rx.mergeWith(rx.NEVER) : rx.identity,
        rx.map((value) => ledger.finish('the subscriber gets', value)),
        rx.finalize(() => (this.endedAt = clock.now)),
      );
    const hear = (error: unknown) => {
      this.note(`the pipeline fails: ${String(error)}`);
      ledger.abandon('abandonedItems(error)', this.library.abandonedItems(error));
      this.takeRefused(error);
    };
    if (program.byHand) return void pipeline$.subscribe({ error: hear });
    void shutdown
      .spawn('main', () => pipeline$)
      .then((outcome) => outcome.status === 'failed' && hear(outcome.error));
  }

  private source(): rx.Observable<Value> {
    const { library, ledger, clock, shutdown } = this;
    const { source, byHand } = this.program;
    const { kind, count, ms, ending } = source;
    const gate = rx.takeUntil<Value>(shutdown.requested$);
    const onTicks = (send: () => void, end: () => void) => {
      for (let sent = 0; sent < count; sent++) clock.after(sent * ms, send);
      if (ending !== 'stays open') clock.after(count * ms, end);
    };

    if (kind === 'subject') {
      const subject = new rx.Subject<Value>();
      onTicks(
        () => subject.observed && subject.next(ledger.read()),
        () => (ending && subject.observed ? subject.error(this.failure()) : subject.complete()),
      );
      return subject.pipe(gate);
    }
    if (kind === 'queue') {
      // With no gate and no spawn, only the option ties a queue to its Shutdown.
      const given = { ...source, shutdown: source.shutdown ?? byHand };
      const queue = new library.WorkQueue<Value>(this.options(given, 'source'));
      const offer = () => {
        const item = ledger.read();
        if (queue.offer(item) !== 'accepted') ledger.handBack('offer', item, true);
      };
      onTicks(offer, () => queue.close());
      const failsOn = ending === 'fails' ? count : undefined;
      return queue.consume(this.handler({ handler: 'promise', ms: 2 * ms, failsOn }, -1));
    }

    let left = count;
    let isClosed = false;
    const close = () => {
      isClosed = true;
      return Promise.resolve({ done: true, value: undefined } as const);
    };
    const next = (): IteratorResult<Value> => {
      if (left-- > 0) return { value: ledger.read(isClosed) };
      if (ending === 'fails') throw this.failure();
      return { done: true, value: undefined };
    };
    const nextLater = () =>
      left === 0 && ending === 'stays open'
        ? new Promise<never>(() => {})
        : this.work(ms).then(next);
    const items =
      kind === 'sync pull'
        ? { [Symbol.iterator]: () => ({ next }) }
        : { [Symbol.asyncIterator]: () => ({ next: nextLater, return: close }) };
    const options = present({
      name: source.named && 'source',
      shutdown: source.shutdown && shutdown,
      onUnsent: source.onUnsent && ((item: Value) => ledger.handBack('onUnsent', item, true)),
    });
    return library.pull<Value>(items, options).pipe(gate);
  }

  private stage(stage: Stage, at: number): Link {
    const { boundedBatchMap, boundedConcatMap, boundedMergeMap } = this.library;
    const { n } = stage;
    const handler = this.handler(stage, at);
    const options = this.options(stage, `step${at}`);
    if (stage.stage === 'concat') return boundedConcatMap(handler, options);
    if (stage.stage === 'merge') return boundedMergeMap(handler, { ...options, concurrency: n });
    return boundedBatchMap(handler, { ...options, size: Math.min(n, stage.capacity ?? n) });
  }

  private options(given: Stage | Program['source'], name: string) {
    const { ledger } = this;
    return present({
      name: given.named && name,
      shutdown: given.shutdown && this.shutdown,
      capacity: given.capacity,
      onAbandon: given.onAbandon && ledger.abandon.bind(ledger, 'onAbandon'),
      onDrop: given.onDrop && ((value: Value) => ledger.handBack('onDrop', value, true)),
    });
  }

  private handler({ handler, ms, failsOn }: Pick<Stage, 'handler' | 'ms' | 'failsOn'>, at: number) {
    const { ledger } = this;
    let calls = 0;
    return (value: Value, context: HandlerContext): rx.ObservableInput<Value> => {
      const call = ++calls;
      ledger.start(`step${at}`, value);
      const finish = () => {
        if (call === failsOn) throw this.failure();
        ledger.finish(`step${at} finishes`, value);
        return ledger.derive(value, at);
      };
      if (handler === 'array') return [finish(), ledger.derive(value, at)];
      if (handler === 'promise') return this.work(ms).then(finish);
      if (handler === 'abortable promise') return this.work(ms, context.signal).then(finish);
      const early$ = rx.defer(() => rx.of(ledger.derive(value, at)));
      return rx.concat(early$, rx.defer(() => this.work(ms)).pipe(rx.map(finish)));
    };
  }

  private operator({ op, n, ms }: Operator, at: number): Link {
    const { ledger } = this;
    let seen = 0;
    const onNth = (act: (value: Value) => void) => (value: Value) => {
      if (++seen === n) act(value);
      return value;
    };
    const request = onNth(() => this.shutdown.request());
    const fail = onNth((value) => {
      const error = this.failure();
      this.thrownOn.set(error, { value, step: at, at: this.clock.now });
      this.note(`step${at} throws on`, value);
      // Past the last stage the work is done, and the result has reached the user's own code.
      if (!this.program.steps.slice(at).some(isStage)) ledger.finish('nothing is owed for', value);
      throw error;
    });
    const later = (value: Value) => this.work(ms).then(() => value);
    // Unlike a tap, a map does not look like an operator that holds items.
    const watch = (see: (value: Value) => void) => rx.map((value: Value) => (see(value), value));

    switch (op) {
      case 'map':
        return watch(() => {});
      case 'tap':
        return rx.tap(() => {});
      case 'map requests':
        return rx.map(request);
      case 'tap requests':
        return rx.tap(request);
      case 'map throws':
        return rx.map(fail);
      case 'tap throws':
        return rx.tap(fail);
      case 'concatMap':
        return rx.concatMap(later);
      case 'mergeMap':
        return rx.mergeMap(later);
      case 'delay':
        return rx.delay(ms);
      case 'observeOn':
        return rx.observeOn(rx.asyncScheduler);
      case 'bufferCount':
        return rx.bufferCount(n);
      case 'bufferTime':
        return rx.pipe(
          rx.bufferTime(10 + ms),
          rx.filter((values) => values.length > 0),
        );
      case 'filter':
        return rx.filter((value) => {
          if (++seen % n === 0) ledger.finish('filter drops', value);
          return seen % n !== 0;
        });
      case 'expand':
        return rx.mergeMap((value) => {
          const length = ledger.items.length < MOST_ITEMS ? n : 1;
          ledger.finish(`step${at} expands`, value);
          return Array.from({ length }, () => ledger.derive(value, at));
        });
      case 'debounceTime': {
        let held: Value | undefined;
        const hold = (value: Value) => {
          if (held) ledger.finish('debounceTime drops', held);
          held = value;
        };
        return rx.pipe(
          watch(hold),
          rx.debounceTime(ms),
          watch(() => (held = undefined)),
        );
      }
      case 'take':
        return rx.pipe(
          rx.take(n),
          watch((value) => {
            for (const item of itemsOf(value)) item.passed = at;
            if (++seen === n) this.cuts.push(at);
          }),
        );
      case 'catchError':
        return rx.catchError((error) => {
          this.note(`step${at} swallows ${String(error)}`);
          const thrown = this.thrownOn.get(error);
          if (thrown && !this.program.steps.slice(thrown.step, at).some(isStage))
            ledger.finish('catchError drops', thrown.value);
          return rx.EMPTY;
        });
    }
  }

  private work(ms: number, signal?: AbortSignal) {
    this.workMs += ms;
    return new Promise<void>((resolve, reject) => {
      this.clock.after(ms, resolve);
      signal?.addEventListener('abort', () => reject(signal.reason as Error));
    });
  }

  private failure() {
    this.hasFailed = true;
    return new Error('planned');
  }

  private takeRefused(error: unknown) {
    if (error instanceof this.library.QueueFullError)
      this.ledger.handBack('QueueFullError', error.item as Value, true);
  }

  private note(what: string, value: Value = []) {
    this.story?.push(
      [`${this.clock.now} ms:`, what, ...itemsOf(value).map(({ id }) => id)].join(' '),
    );
  }
}

/** The options that are given, or no object at all. */
function present<T extends object>(options: T) {
  const given = Object.entries(options).filter(([, value]) => value !== undefined);
  if (given.length === 0) return undefined;
  return Object.fromEntries(given) as { [Key in keyof T]?: NonNullable<T[Key]> };
}
