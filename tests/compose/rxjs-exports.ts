/*
 * Everything that RxJS exports and has not deprecated, by what becomes of it between `pull` and a
 * stage. Each entry is the way in which people use it, with `items$` as the `pull`.
 */
import * as rx from 'rxjs';

export const COUNT = 10_000;

type Use = (items$: rx.Observable<number>) => rx.Observable<unknown>;

const later = (item) => rx.timer(1).pipe(rx.map(() => item));
const ticks$ = rx.interval(5);
const isLast = (item) => item === COUNT - 1;
const failure$ = rx.throwError(() => new Error('lost'));
const failsOnce = (items$, tries = 0) => rx.defer(() => (tries++ === 0 ? failure$ : items$));
const inner = (items$) => later(items$);
const windows = (operator) => rx.pipe(operator, rx.mergeAll<rx.Observable<number>>());

/** The stage sets the speed. */
const passing: Record<string, Use> = {
  catchError: (items$) => failure$.pipe(rx.catchError(() => items$)),
  concat: (items$) => rx.concat(later(-1), items$),
  concatAll: (items$) => inner(items$).pipe(rx.concatAll()),
  concatWith: (items$) => later(-1).pipe(rx.concatWith(items$)),
  defaultIfEmpty: rx.defaultIfEmpty(-1),
  defer: (items$) => rx.defer(() => items$),
  dematerialize: rx.pipe(rx.materialize(), rx.dematerialize()),
  endWith: rx.endWith(-1),
  exhaustAll: (items$) => inner(items$).pipe(rx.exhaustAll()),
  expand: rx.expand((n: number) => (n < 0 ? [] : [-1])),
  finalize: rx.finalize(rx.noop),
  from: (items$) => rx.from(items$),
  iif: (items$) => rx.iif(() => true, items$, rx.EMPTY),
  map: rx.map((item) => item + 1),
  materialize: rx.materialize(),
  merge: (items$) => rx.merge(items$, later(-1)),
  mergeAll: (items$) => rx.of(items$, items$).pipe(rx.mergeAll(1)),
  mergeWith: rx.mergeWith(later(-1)),
  onErrorResumeNext: (items$) => rx.onErrorResumeNext(later(-1), failure$, items$),
  onErrorResumeNextWith: (items$) => failure$.pipe(rx.onErrorResumeNextWith(items$)),
  pairwise: rx.pairwise(),
  race: (items$) => rx.race(items$, rx.NEVER),
  raceWith: rx.raceWith(rx.NEVER),
  repeat: rx.repeat({ count: 2, delay: 1 }),
  retry: (items$) => failsOnce(items$).pipe(rx.retry({ delay: 1 })),
  scan: rx.scan((sum, item) => sum + item, 0),
  share: rx.share(),
  shareReplay: rx.shareReplay(1),
  startWith: rx.startWith(-1),
  subscribeOn: rx.subscribeOn(rx.asyncScheduler),
  switchAll: (items$) => inner(items$).pipe(rx.switchAll()),
  tap: rx.tap(rx.noop),
  throwIfEmpty: rx.throwIfEmpty(),
  timeInterval: rx.timeInterval(),
  timeout: (items$) => rx.NEVER.pipe(rx.timeout({ first: 1, with: () => items$ })),
  timestamp: rx.timestamp(),
  using: (items$) => rx.using(rx.noop, () => items$),
  window: windows(rx.window(ticks$)),
  windowCount: windows(rx.windowCount(10)),
  windowTime: windows(rx.windowTime(5)),
  windowToggle: windows(rx.windowToggle(rx.of(0), () => rx.NEVER)),
  windowWhen: windows(rx.windowWhen(() => ticks$)),
  withLatestFrom: rx.withLatestFrom(rx.of('token')),
  bufferCount: rx.bufferCount(50),
  skipLast: rx.skipLast(10),
};

/** It drops or folds items by design, so the source runs freely while nothing comes out. */
const dropping: Record<string, Use> = {
  audit: rx.audit(() => ticks$),
  auditTime: rx.auditTime(5),
  combineLatest: (items$) => rx.combineLatest([items$, later('token')]),
  combineLatestAll: (items$) => rx.of(items$, later('token')).pipe(rx.combineLatestAll()),
  combineLatestWith: rx.combineLatestWith(later('token')),
  count: rx.count(),
  debounce: rx.debounce(() => ticks$),
  debounceTime: rx.debounceTime(5),
  distinct: rx.distinct((item) => item >> 1),
  distinctUntilChanged: rx.distinctUntilChanged((a, b) => a >> 1 === b >> 1),
  distinctUntilKeyChanged: rx.pipe(
    rx.map((item) => ({ id: item >> 1 })),
    rx.distinctUntilKeyChanged('id'),
  ),
  elementAt: rx.elementAt(COUNT - 1),
  every: rx.every((item) => item >= 0),
  exhaustMap: rx.exhaustMap(later),
  filter: rx.filter((item) => item > COUNT / 2),
  find: rx.find(isLast),
  findIndex: rx.findIndex(isLast),
  first: rx.first(isLast),
  forkJoin: (items$) => rx.forkJoin([items$, later('token')]),
  ignoreElements: rx.ignoreElements(),
  isEmpty: rx.isEmpty(),
  last: rx.last(),
  max: rx.max(),
  min: rx.min(),
  partition: (items$) => rx.merge(...rx.partition(items$, (item) => item % 2 === 0)),
  reduce: rx.reduce((sum, item) => sum + item, 0),
  sample: rx.sample(ticks$),
  sampleTime: rx.sampleTime(5),
  single: rx.single(isLast),
  skip: rx.skip(COUNT / 2),
  skipUntil: rx.skipUntil(ticks$),
  skipWhile: rx.skipWhile((item) => item < COUNT / 2),
  switchMap: rx.switchMap(later),
  switchScan: rx.switchScan((_, item) => later(item), 0),
  take: rx.take(COUNT / 2),
  takeLast: rx.takeLast(3),
  takeUntil: rx.takeUntil(rx.timer(100)),
  takeWhile: rx.takeWhile((item) => item < COUNT / 2),
  throttle: rx.throttle(() => ticks$),
  throttleTime: rx.throttleTime(5),
};

/** It keeps items where no stage can see them. */
const warned: Record<string, Use> = {
  buffer: rx.buffer(ticks$),
  bufferTime: rx.bufferTime(5),
  bufferToggle: rx.bufferToggle(rx.timer(0, 5), () => ticks$),
  bufferWhen: rx.bufferWhen(() => ticks$),
  concatMap: rx.concatMap(later),
  delay: rx.delay(5),
  delayWhen: rx.delayWhen(() => ticks$),
  mergeMap: rx.mergeMap(later, 4),
  mergeScan: rx.mergeScan((_, item) => later(item), 0, 1),
  observeOn: rx.observeOn(rx.asyncScheduler),
  zip: (items$) => rx.zip(items$, ticks$),
  zipAll: (items$) => rx.of(items$, ticks$).pipe(rx.zipAll()),
  zipWith: rx.zipWith(ticks$),
};

/** It keeps items and emits nothing until the end, and so looks like `every`. A stated limit. */
const unseen: Record<string, Use> = {
  sequenceEqual: rx.sequenceEqual(ticks$),
  toArray: rx.toArray(),
};

/** Each gets the stage, since it has one inside it, and comes with the advice that it must get. */
const refused: Record<string, [(items$, stage) => rx.Observable<unknown>, RegExp]> = {
  connect: [
    (items$, stage) =>
      items$.pipe(rx.connect((shared$) => rx.merge(stage(shared$), stage(shared$)))),
    /broadcast/,
  ],
  connectable: [
    (items$, stage) => {
      const shared$ = rx.connectable(items$);
      return rx.merge(stage(shared$), rx.timer(1).pipe(rx.tap(() => shared$.connect())));
    },
    /broadcast/,
  ],
  groupBy: [
    (items$, stage) => items$.pipe(rx.groupBy(isLast), rx.mergeMap(stage)),
    /groupBy with key/,
  ],
};

export const classes = { passing, dropping, warned, refused, unseen };

/** These take no Observable, so they cannot stand after `pull`. */
export const others =
  `animationFrames bindCallback bindNodeCallback fromEvent fromEventPattern generate
  interval of range scheduled throwError timer firstValueFrom lastValueFrom identity isObservable noop
  pipe`.split(/\s+/);

export const deprecated =
  `combineAll concatMapTo empty exhaust flatMap mapTo mergeMapTo multicast never
  pairs pluck publish publishBehavior publishLast publishReplay refCount repeatWhen retryWhen
  switchMapTo timeoutWith`.split(/\s+/);
