import { takeUntil } from 'rxjs';
import { WorkQueue, boundedConcatMap } from 'rx-drain';
import type { Mistake } from './mistake';

/** Mistakes in how a queue is filled and ended. */
export const queues: Record<string, Mistake> = {
  'a queue is consumed by hand, and has no shutdown': {
    hint: /"orders" had not joined the shutdown[^]*shutdown option/,
    program: (world, isMended) => (shutdown) => {
      const queue = new WorkQueue<number>({ name: 'orders', ...(isMended && { shutdown }) });
      queue.consume(world.save).subscribe();
      world.orders$.pipe(takeUntil(shutdown.requested$)).subscribe((id) => queue.offer(id));
      return shutdown.requested$;
    },
  },

  'the answer of offer is ignored': {
    hint: /Lost[^]*"queue" was full, and refused[^]*offer/,
    program: (world, isMended) => (shutdown) => {
      const queue = new WorkQueue<number>({ capacity: 1 });
      const close = world.listen((id, confirm) => {
        if (queue.offer(id) === 'accepted' || !isMended) confirm();
      });
      shutdown.on('requests', 'server', close);
      return queue.consume(world.save);
    },
  },

  'an order is confirmed before it is in the queue': {
    hint: /Lost[^]*"queue" had closed, and refused[^]*only once/,
    program: (world, isMended) => (shutdown) => {
      const queue = new WorkQueue<number>();
      const close = world.listen(async (id, confirm) => {
        if (!isMended) confirm();
        if (queue.offer(await world.parse(id)) === 'accepted' && isMended) confirm();
      });
      shutdown.on('requests', 'server', close);
      return queue.consume(world.save);
    },
  },

  'a producer holds no handle': {
    hint: /Lost[^]*"queue" had closed, and refused[^]*producer/,
    program: (world, isMended) => (shutdown) => {
      const queue = new WorkQueue<number>({ capacity: 1 });
      const handle = isMended ? queue.producer('import') : undefined;
      void shutdown.spawn('import', async () => {
        for await (const id of world.orders()) {
          await (handle ?? queue).put(id);
          if (shutdown.requestedSignal.aborted) break;
        }
        handle?.release();
      });
      return queue.consume(world.save);
    },
  },

  'a queue is closed under its producer': {
    hint: /Lost[^]*"queue" had closed[^]*afterProducers/,
    program: (world, isMended) => (shutdown) => {
      const queue = new WorkQueue<number>({ capacity: 1 });
      const handle = queue.producer('import');
      shutdown.requested$.subscribe(() => queue.close({ afterProducers: isMended }));
      void shutdown.spawn('import', async () => {
        for await (const id of world.orders()) {
          await handle.put(id);
          if (shutdown.requestedSignal.aborted) break;
        }
        handle.release();
      });
      return queue.consume(world.save);
    },
  },

  'follow-up work is sent without the signal': {
    hint: /"forward"[^]*"saves" is closed[^]*put\(item, { signal }\)/,
    program: (world, isMended) => (shutdown) => {
      const saves = new WorkQueue<number>({ name: 'saves' });
      const forward = async (id: number, { signal }) => {
        await world.sleep(6);
        await saves.put(id, isMended ? { signal } : {});
      };
      const forwarded$ = world.orders$.pipe(
        takeUntil(shutdown.requested$),
        boundedConcatMap(forward),
      );
      return [saves.consume(world.save), forwarded$];
    },
  },

  'a queue is aborted, and not closed': {
    hint: /Cut off[^]*"queue" was aborted[^]*close\(\)/,
    program: (world, isMended) => (shutdown) => {
      const queue = new WorkQueue<number>();
      world.orders$.pipe(takeUntil(shutdown.requested$)).subscribe((id) => queue.offer(id));
      shutdown.on('producers', 'queue', () => (isMended ? queue.close() : void queue.abort()));
      return queue.consume(world.save);
    },
  },

  'a queue is cleared to make the stop quick': {
    hint: /Lost[^]*"queue" dropped[^]*cleared/,
    handsBack: true,
    program: (world, isMended) => (shutdown) => {
      const queue = new WorkQueue<number>();
      world.orders$.pipe(takeUntil(shutdown.requested$)).subscribe((id) => queue.offer(id));
      shutdown.on('requests', 'queue', () => {
        const waiting = queue.clear();
        return isMended ? Promise.all(waiting.map(world.putBack)) : undefined;
      });
      return queue.consume(world.save);
    },
  },

  'an overflow drops orders that matter': {
    hint: /Lost[^]*"save" dropped[^]*onDrop/,
    program: (world, isMended) => (shutdown) =>
      world.orders$.pipe(
        takeUntil(shutdown.requested$),
        boundedConcatMap(world.save, isMended ? {} : { capacity: 1, overflow: 'drop-oldest' }),
      ),
  },

  'a producer returns early, and keeps its handle': {
    hint: /Leaked: the producer handle 'queue\/import'[^]*finally/,
    harm: 'none',
    program: (world, isMended) => (shutdown) => {
      const queue = new WorkQueue<number>();
      const handle = queue.producer('import');
      void shutdown.spawn('import', async () => {
        for await (const id of world.orders({ ms: 4 })) {
          await handle.put(id);
          if (shutdown.requestedSignal.aborted && isMended) break;
          if (shutdown.requestedSignal.aborted) return;
        }
        handle.release();
      });
      return queue.consume(world.save);
    },
  },
};
