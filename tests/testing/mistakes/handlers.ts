import { concatMap, defer, from, takeUntil, tap } from 'rxjs';
import { boundedBatchMap, boundedConcatMap, boundedMergeMap } from 'rx-drain';
import { gatedOrders, type Mistake } from './mistake';

/** Mistakes in the work on an item, and in the time that it takes. */
export const handlers: Record<string, Mistake> = {
  'a handler does not await its write': {
    hint: /Lost[^]*after the shutdown had ended[^]*handler of "store"[^]*[Aa]wait/,
    program: (world, isMended) => (shutdown) => {
      const store = async (id: number) => {
        const saved = world.save(await world.parse(id));
        if (isMended) await saved;
      };
      return gatedOrders(world, shutdown).pipe(boundedConcatMap(store));
    },
  },

  'a batch is written in forEach': {
    hint: /Lost[^]*after the shutdown had ended[^]*handler of "store"[^]*[Aa]wait/,
    program: (world, isMended) => (shutdown) => {
      const store = async (ids: number[]) => {
        if (isMended) await Promise.all(ids.map(world.save));
        else ids.forEach(async (id) => await world.save(id));
      };
      return gatedOrders(world, shutdown, { ms: 4 }).pipe(boundedBatchMap(store, { size: 4 }));
    },
  },

  'a handler subscribes to its Observable': {
    hint: /Lost[^]*handler of "store"[^]*return/,
    program: (world, isMended) => (shutdown) => {
      const store = (id: number) => {
        const saved$ = defer(() => world.save(id));
        return isMended ? saved$ : saved$.subscribe();
      };
      return gatedOrders(world, shutdown, { ms: 4 }).pipe(boundedConcatMap(store));
    },
  },

  'the write is in a tap': {
    hint: /Lost[^]*after the shutdown had ended[^]*tap or a subscribe/,
    program: (world, isMended) => (shutdown) =>
      gatedOrders(world, shutdown).pipe(
        boundedConcatMap(world.parse),
        isMended ? boundedConcatMap(world.save) : tap(world.save),
      ),
  },

  'a plain loop is started, and neither awaited nor spawned': {
    hint: /Lost[^]*after the shutdown had ended[^]*spawn/,
    program: (world, isMended) => async (shutdown) => {
      const loop = (async () => {
        for await (const id of world.orders()) {
          await world.save(id);
          if (shutdown.requestedSignal.aborted) return;
        }
      })();
      if (isMended) await loop;
      return shutdown.requested$;
    },
  },

  'a write is given requestedSignal': {
    hint: /"store"[^]*requestedSignal[^]*handler's own signal/,
    program: (world, isMended) => (shutdown) => {
      const store = (id: number, { signal }) =>
        world.saveWith(id, { signal: isMended ? signal : shutdown.requestedSignal });
      return gatedOrders(world, shutdown).pipe(boundedConcatMap(store));
    },
  },

  'a handler skips its work once the stop has begun': {
    hint: /Lost[^]*"store" completed[^]*returns early/,
    program: (world, isMended) => (shutdown) => {
      const store = async (id: number) => {
        if (!isMended && shutdown.state !== 'running') return;
        await world.save(id);
      };
      return gatedOrders(world, shutdown).pipe(boundedConcatMap(store));
    },
  },

  'a retry repeats a write that had succeeded': {
    hint: /Doubled[^]*"store" tried[^]*again/,
    harm: 'doubled',
    program: (world, isMended) => (shutdown) => {
      const retry = { attempts: 2, delayMs: 1 };
      const notify = async (id: number, { attempt }) => {
        if (id === 0 && attempt === 1) throw new Error('The mail server is busy.');
      };
      const store = (id: number, context) => world.save(id).then(() => notify(id, context));
      const save = (id: number) => world.save(id).then(() => id);
      const orders$ = gatedOrders(world, shutdown);
      return isMended
        ? orders$.pipe(boundedConcatMap(save), boundedConcatMap(notify, { retry }))
        : orders$.pipe(boundedConcatMap(store, { retry }));
    },
  },

  'the buffer holds more than the grace period can drain': {
    hint: /Not drained[^]*"store" still had \d+ waiting[^]*capacity/,
    signalAtMs: 70,
    program: (world, isMended) => (shutdown) => {
      const store = (id: number) => world.saveWith(id, { ms: 50 });
      return gatedOrders(world, shutdown, { count: 60, ms: 1 }).pipe(
        boundedConcatMap(store, { capacity: isMended ? 1 : 1_000 }),
      );
    },
  },

  'a retry waits longer than the grace period': {
    hint: /Not drained[^]*"store" was waiting to retry[^]*maxDelayMs/,
    program: (world, isMended) => (shutdown) => {
      const store = async (id: number, { attempt }) => {
        if (id === 1 && attempt === 1) throw new Error('Deadlock.');
        await world.save(id);
      };
      const retry = { attempts: 3, delayMs: isMended ? 20 : 60_000 };
      return gatedOrders(world, shutdown).pipe(boundedConcatMap(store, { retry }));
    },
  },

  'a call that hangs has no timeout': {
    hint: /Not drained[^]*handler of "store" had run[^]*timeoutMs/,
    handsBack: true,
    program: (world, isMended) => (shutdown) => {
      const store = (id: number) => from(id === 1 ? new Promise(() => {}) : world.save(id));
      const timeoutMs = isMended ? 200 : undefined;
      return gatedOrders(world, shutdown, { count: 4, ms: 8 }).pipe(
        boundedMergeMap(store, { concurrency: 2, timeoutMs, deadLetter: world.putBack }),
      );
    },
  },

  'a backlog builds up in a stock concatMap': {
    hint: /Lost[^]*stock operator[^]*after parse[^]*boundedConcatMap/,
    signalAtMs: 140,
    program: (world, isMended) => (shutdown) => {
      const store = (id: number) => world.saveWith(id, { ms: 70 });
      return gatedOrders(world, shutdown, { count: 45, ms: 1 }).pipe(
        boundedConcatMap(world.parse, { capacity: 1 }),
        isMended ? boundedConcatMap(store, { capacity: 1 }) : concatMap(store),
      );
    },
  },

  'onAbandon does not wait for its items to be put back': {
    hint: /Lost[^]*came back only after the shutdown had ended[^]*onAbandon/,
    handsBack: true,
    signalAtMs: 20,
    program: (world, isMended) => (shutdown) => {
      const onAbandon = (items) => {
        const putBack = items.map(({ item }) => world.sleep(20).then(() => world.putBack(item)));
        return isMended ? Promise.all(putBack) : undefined;
      };
      return world.orders$.pipe(
        takeUntil(shutdown.requested$),
        boundedConcatMap(world.save, { drain: 'running', onAbandon }),
      );
    },
  },
};
