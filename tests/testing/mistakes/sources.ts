import { Subject, bufferCount, filter, identity, mergeMap, takeUntil } from 'rxjs';
import { Shutdown, boundedBatchMap, boundedConcatMap, drainTimeout, pull } from 'rx-drain';
import { gatedOrders, type Mistake } from './mistake';

/** Mistakes in how a pipeline hears of the stop. */
export const sources: Record<string, Mistake> = {
  'takeUntil comes last': {
    hint: /Cut off[^]*unsubscribed[^]*takeUntil directly after the source/,
    program: (world, isMended) => (shutdown) => {
      const gate = takeUntil<never>(shutdown.requested$);
      return world.orders$.pipe(
        isMended ? gate : identity,
        boundedConcatMap(world.save),
        isMended ? identity : gate,
      );
    },
  },

  'takeUntil comes between two stages': {
    hint: /Cut off[^]*"slowParse"[^]*takeUntil directly after the source/,
    program: (world, isMended) => (shutdown) => {
      const gate = takeUntil<number>(shutdown.requested$);
      const slowParse = (id: number) => world.sleep(9).then(() => id);
      return world.orders$.pipe(
        isMended ? gate : identity,
        boundedConcatMap(slowParse),
        isMended ? identity : gate,
        boundedConcatMap(world.save),
      );
    },
  },

  'bufferCount comes before the gate': {
    hint: /Lost[^]*stock operator before the gate/,
    program: (world, isMended) => (shutdown) => {
      const gate = takeUntil<never>(shutdown.requested$);
      return isMended
        ? world.orders$.pipe(gate, boundedBatchMap(world.saveAll, { size: 4 }))
        : world.orders$.pipe(bufferCount(4), gate, boundedConcatMap(world.saveAll));
    },
  },

  'a stock mergeMap looks orders up before the gate': {
    hint: /Lost[^]*between pull and save. A stock operator/,
    program: (world, isMended) => (shutdown) => {
      const gate = takeUntil<number>(shutdown.requested$);
      const orders$ = pull(() => world.orders({ ms: 5 }));
      const lookUp = (id: number) => world.sleep(12).then(() => id);
      return isMended
        ? orders$.pipe(gate, boundedConcatMap(lookUp), boundedConcatMap(world.save))
        : orders$.pipe(mergeMap(lookUp), gate, boundedConcatMap(world.save));
    },
  },

  'an endless source has no gate': {
    hint: /Not drained[^]*still open at the deadline. Put takeUntil/,
    program: (world, isMended) => (shutdown) =>
      pull(() => world.orders({ count: Infinity })).pipe(
        isMended ? takeUntil(shutdown.requested$) : identity,
        boundedConcatMap(world.save, { capacity: 2 }),
      ),
  },

  'the gate waits for forced$': {
    hint: /Not drained[^]*takeUntil\(shutdown.requested\$\)/,
    program: (world, isMended) => (shutdown) =>
      pull(() => world.orders({ count: Infinity })).pipe(
        takeUntil(isMended ? shutdown.requested$ : shutdown.forced$),
        boundedConcatMap(world.save, { capacity: 2 }),
      ),
  },

  'a long poll ignores its signal': {
    hint: /Lost[^]*never reached a stage[^]*slow read with the signal/,
    cleanupMs: 20,
    handsBack: true,
    program: (world, isMended) => (shutdown) =>
      pull((signal) => world.longPoll(isMended ? signal : undefined)).pipe(
        takeUntil(shutdown.requested$),
        boundedConcatMap(world.save),
      ),
  },

  'a filter throws away what arrives while the balancer is told': {
    hint: /Lost[^]*after the request, and a filter/,
    program: (world, isMended) => (shutdown) => {
      shutdown.on('traffic', 'balancer', () => world.sleep(10));
      return world.orders$.pipe(
        takeUntil(shutdown.phase$('producers')),
        filter(() => isMended || shutdown.state === 'running'),
        boundedConcatMap(world.save),
      );
    },
  },

  'a pipeline is subscribed by hand, behind a Subject of its own': {
    hint: /"save" had not joined the shutdown[^]*spawn/,
    program: (world, isMended) => (shutdown) => {
      const stop$ = new Subject<void>();
      const saved$ = world.orders$.pipe(takeUntil(stop$), boundedConcatMap(world.save));
      shutdown.on('producers', 'stop', () => stop$.next());
      if (isMended) return saved$;
      saved$.subscribe();
      return shutdown.requested$;
    },
  },

  'a module makes a second Shutdown': {
    hint: /"save" had joined another Shutdown[^]*child/,
    program: (world, isMended) => (shutdown) => {
      const own = isMended ? shutdown.child('orders') : new Shutdown();
      shutdown.requested$.subscribe(() => own.request());
      void own.spawn('save', () => gatedOrders(world, own).pipe(boundedConcatMap(world.save)));
      return shutdown.requested$;
    },
  },

  'the stop unsubscribes': {
    hint: /Cut off[^]*unsubscribed/,
    program: (world, isMended) => (shutdown) => {
      const subscription = world.orders$
        .pipe(takeUntil(shutdown.requested$), boundedConcatMap(world.save))
        .subscribe();
      if (!isMended) shutdown.on('consumers', 'orders', () => subscription.unsubscribe());
      return shutdown.requested$;
    },
  },

  'drainTimeout is given seconds': {
    hint: /"save"[^]*limit of 2 ms[^]*drainTimeout/,
    program: (world, isMended) => (shutdown) =>
      gatedOrders(world, shutdown).pipe(
        boundedConcatMap(world.save, { capacity: 4 }),
        drainTimeout(shutdown.requested$, isMended ? 2_000 : 2),
      ),
  },
};
