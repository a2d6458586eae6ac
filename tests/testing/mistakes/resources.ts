import { finalize } from 'rxjs';
import { boundedConcatMap } from 'rx-drain';
import { gatedOrders, type Mistake } from './mistake';
import type { World } from './world';

/** Collects orders, and writes them four at a time, as many a client library does. */
function bulkWriter(world: World) {
  const pending: number[] = [];
  const flush = () => world.saveAll(pending.splice(0));
  const write = async (id: number) => {
    await world.sleep(3);
    if (pending.push(id) === 4) await flush();
  };
  return { write, flush };
}

/** Mistakes in what is flushed and closed, and when. */
export const resources: Record<string, Mistake> = {
  'the database is closed at the request': {
    hint: /Failed by the stop[^]*database is closed[^]*shutdown\.defer/,
    program: (world, isMended) => (shutdown) => {
      if (isMended) shutdown.defer('database', world.close);
      else shutdown.requested$.subscribe(world.close);
      return gatedOrders(world, shutdown).pipe(boundedConcatMap(world.save));
    },
  },

  'a hook closes the database, and a deadLetter hides it': {
    hint: /Failed by the stop[^]*database is closed[^]*shutdown\.defer/,
    program: (world, isMended) => (shutdown) => {
      if (isMended) shutdown.defer('database', world.close);
      else shutdown.on('consumers', 'database', world.close);
      return gatedOrders(world, shutdown).pipe(boundedConcatMap(world.save, { deadLetter() {} }));
    },
  },

  'a bulk writer is never flushed': {
    hint: /Lost[^]*"write" completed[^]*flush[^]*shutdown\.defer/,
    program: (world, isMended) => (shutdown) => {
      const { write, flush } = bulkWriter(world);
      if (isMended) shutdown.defer('writer', flush);
      return gatedOrders(world, shutdown).pipe(boundedConcatMap(write));
    },
  },

  'a bulk writer is flushed before the drain': {
    hint: /Lost[^]*"write" completed[^]*flush[^]*shutdown\.defer/,
    program: (world, isMended) => (shutdown) => {
      const { write, flush } = bulkWriter(world);
      if (isMended) shutdown.defer('writer', flush);
      else shutdown.on('producers', 'writer', flush);
      return gatedOrders(world, shutdown).pipe(boundedConcatMap(write));
    },
  },

  'a bulk writer is flushed in finalize': {
    hint: /Lost[^]*after the shutdown had ended[^]*finalize/,
    program: (world, isMended) => (shutdown) => {
      const { write, flush } = bulkWriter(world);
      const written$ = gatedOrders(world, shutdown).pipe(boundedConcatMap(write));
      if (!isMended) return written$.pipe(finalize(flush));
      shutdown.defer('writer', flush);
      return written$;
    },
  },

  'a deferred flush does not return its promise': {
    hint: /Lost[^]*after the shutdown had ended[^]*"writer"[^]*[Rr]eturn/,
    program: (world, isMended) => (shutdown) => {
      const { write, flush } = bulkWriter(world);
      shutdown.defer('writer', isMended ? flush : () => void flush());
      return gatedOrders(world, shutdown).pipe(boundedConcatMap(write));
    },
  },

  'resources are deferred in the order in which they should close': {
    hint: /Lost[^]*"writer" failed[^]*reverse order/,
    program: (world, isMended) => (shutdown) => {
      const { write, flush } = bulkWriter(world);
      if (isMended) shutdown.defer('database', world.close);
      shutdown.defer('writer', flush);
      if (!isMended) shutdown.defer('database', world.close);
      return gatedOrders(world, shutdown).pipe(boundedConcatMap(write));
    },
  },

  'a heartbeat is never cleared': {
    hint: /Leaked: an interval[^]*Clear it/,
    harm: 'none',
    program: (world, isMended) => (shutdown) => {
      const heartbeat = setInterval(() => {}, 500);
      if (isMended) shutdown.defer('heartbeat', () => clearInterval(heartbeat));
      return gatedOrders(world, shutdown).pipe(boundedConcatMap(world.save));
    },
  },
};
