import { setTimeout as sleep } from 'node:timers/promises';
import { Shutdown, acknowledge, boundedBatchMap, boundedConcatMap } from 'rx-drain';
import {
  NEVER,
  bufferTime,
  concatMap,
  count,
  distinct,
  lastValueFrom,
  merge,
  mergeMap,
  partition,
  pipe,
  retry,
  startWith,
  switchMap,
  toArray,
} from 'rxjs';
import { takeItems } from '../backend';
import { gate, outcomeOf, range, sorted, until } from '../helpers';
import { can } from '../targets';

const HOUR = 3_600_000;
const same = (item) => item;

export function acknowledgement(world) {
  async function fill(items, options = {}) {
    const queue = world.queue(options);
    await Promise.all(items.map((item) => queue.put(item, { id: `item-${item}` })));
    return queue;
  }
  const quickRetry = (attempts) => ({
    retry: { attempts, delayMs: 1, requeue: can(world.target, 'delay') },
  });
  /** Consumes what is left, up to a marker. RabbitMQ's counts would miss what is still claimed. */
  async function expectLeft(items) {
    const seen = await takeItems(await world.fill(['end']), items.length + 1);
    expect(seen.map(({ item }) => item).sort()).toEqual([...items, 'end'].sort());
    expect(await world.stored()).toBe(0);
  }
  /** Saves batches, but for those that `fails` picks. */
  function table(fails = (_rows, _call) => false) {
    const saved = [];
    let calls = 0;
    const save = async (rows) => {
      if (fails(rows, ++calls)) throw new Error('The write failed.');
      saved.push(...rows);
    };
    return { saved, save };
  }

  it('keeps a checkpoint behind an item until its retry is written', async () => {
    const queue = await world.fill(range(3));
    const events = [];
    const write = async (item) => {
      if (!events.includes('failed')) throw new Error(`Event ${events.push('failed')}.`);
      events.push(item);
    };
    const onCheckpoint = () => events.push('checkpoint');
    const options = { onCheckpoint, retry: { attempts: 2, delayMs: 20 } };
    const outcome = outcomeOf(queue.consume(same, options).pipe(boundedConcatMap(write)));
    await until(() => events.includes('checkpoint'));
    expect(events.indexOf(0)).toBeLessThan(events.indexOf('checkpoint'));
    expect(events).toContain(0);
    await queue.close();
    await outcome;
  });

  it('does not stall behind a batch that never stops lingering', async () => {
    const queue = await fill(range(60));
    const { saved, save } = table((_, call) => call === 1);
    const options = { size: 10, lingerMs: Infinity, ...quickRetry(3) };
    const outcome = outcomeOf(queue.consumeBatches(save, options));
    await until(() => saved.length > 50);
    await queue.close();
    expect(await outcome).toHaveProperty('results');
  });

  it('keeps an item stored until a later stage has saved it', async () => {
    const queue = await fill(range(6));
    const saved = [];
    const save = jest.fn((rows) => (saved.length > 0 ? NEVER : void saved.push(...rows)));
    const subscription = queue
      .consume(same)
      .pipe(boundedBatchMap(save, { size: 3, lingerMs: HOUR, onAbandon() {} }))
      .subscribe();
    await until(() => save.mock.calls.length === 2);
    subscription.unsubscribe();
    await queue.close();
    await expectLeft(range(6).filter((item) => !saved.includes(item)));
  });

  it.each([
    ['alone', pipe()],
    ['before an RxJS retry', retry({ delay: 1 })],
  ])('loses nothing to one failed save, %s', async (_, last) => {
    const queue = await fill(range(30));
    const { saved, save } = table((_, call) => call === 2);
    const saving = boundedBatchMap(save, { size: 5, lingerMs: 20 });
    const outcome = outcomeOf(queue.consume(same, quickRetry(2)).pipe(saving, last));
    await until(() => saved.length === 30);
    await queue.close();
    expect(await outcome).toHaveProperty('results');
    expect(sorted(saved)).toEqual(range(30));
    await expectLeft([]);
  });

  it.each([
    ['bufferTime before a stage', () => pipe(bufferTime(HOUR), boundedConcatMap(same))],
    ['a stock concatMap', () => concatMap(() => NEVER)],
    [
      'a switchMap that starts with a value',
      () =>
        pipe(
          switchMap((item) => NEVER.pipe(startWith(item))),
          boundedConcatMap(same),
        ),
    ],
  ])('refuses %s, and keeps every item', async (_, operator) => {
    const queue = await fill(range(12));
    const outcome = await outcomeOf(queue.consume(same).pipe(operator()));
    expect(outcome).toMatchObject({ error: { code: 'UNTRACKED_ITEM' } });
    await queue.close();
    await expectLeft(range(12));
  });

  it('refuses partition, and keeps every item', async () => {
    const queue = await fill(range(12));
    const halves = partition(queue.consume(same), (item: number) => item % 2 === 0);
    const { error } = (await outcomeOf(merge(...halves))) as { error: Error };
    expect(error.message).toContain('broadcast');
    await queue.close();
    await expectLeft(range(12));
  });

  it('acknowledges a document that has no chunks', async () => {
    const queue = await fill([2, 0, 3]);
    const { saved, save } = table();
    const outcome = outcomeOf(
      queue
        .consume((length) => ({ chunks: range(length) }))
        .pipe(
          mergeMap(({ chunks }) => chunks),
          boundedBatchMap(save, { size: 5, lingerMs: HOUR }),
        ),
    );
    await until(() => saved.length === 5);
    await Promise.all([queue.close(), outcome]);
    await expectLeft([]);
  });

  it.each([
    ['count', count, 3],
    ['toArray', toArray, [0, 1, 2]],
  ])('lets %s collect the last results', async (_, collect, result) => {
    const queue = await world.fill(range(3));
    const handler = (item) => (item === 2 && queue.close(), item);
    expect(await lastValueFrom(queue.consume(handler).pipe(collect()))).toEqual(result);
    await expectLeft([]);
  });

  it('does not delete an unwritten item whose retry is filtered by distinct', async () => {
    const onDeadLetter = jest.fn();
    const queue = await fill([0], { onDeadLetter });
    const { saved, save } = table((_, call) => call === 1);
    const outcome = outcomeOf(
      queue.consume(same, quickRetry(3)).pipe(distinct(), boundedBatchMap(save, { size: 1 })),
    );
    await until(() => onDeadLetter.mock.calls.length === 1);
    await Promise.all([queue.close(), outcome]);
    expect(saved).toEqual([]);
    expect(await world.deadIds()).toEqual(['item-0']);
  });

  // With a linger of a second in each of the 100 rounds, `until` would give up.
  it('does not linger for a batch while stored keys wait on it', async () => {
    if (!can(world.target, 'key')) return;
    const queue = world.queue();
    await Promise.all(range(1_000).map((item) => queue.put(item, { key: `${item % 10}` })));
    const { saved, save } = table();
    const outcome = outcomeOf(queue.consumeBatches(save));
    await until(() => saved.length === 1_000);
    await Promise.all([queue.close(), outcome]);
    const byKey = (items) => range(10).map((key) => items.filter((item) => item % 10 === key));
    expect(byKey(saved)).toEqual(byKey(range(1_000)));
  }, 60_000);

  it.each([
    [
      'consumeBatches',
      (queue, save, batch, retry) => queue.consumeBatches(save, { ...batch, ...retry }),
    ],
    [
      'a later stage',
      (queue, save, batch, retry) => queue.consume(same, retry).pipe(boundedBatchMap(save, batch)),
    ],
  ])('makes one dead letter of one bad row among 20, in %s', async (_, consume) => {
    const onDeadLetter = jest.fn();
    const queue = await fill(range(20), { onDeadLetter });
    const { saved, save } = table((rows) => rows.includes(7));
    const outcome = outcomeOf(consume(queue, save, { size: 20, lingerMs: HOUR }, quickRetry(2)));
    await until(() => saved.length + onDeadLetter.mock.calls.length === 20);
    await Promise.all([queue.close(), outcome]);
    expect(sorted(saved)).toEqual(range(20).filter((item) => item !== 7));
    expect(await world.deadIds()).toEqual(['item-7']);
  });

  it('fills a batch of 500 behind the default window', async () => {
    const queue = await fill(range(500));
    const save = jest.fn();
    const saving = boundedBatchMap(save, { size: 500, lingerMs: HOUR });
    const outcome = outcomeOf(queue.consume(same).pipe(saving));
    await until(() => save.mock.calls.length === 1);
    await Promise.all([queue.close(), outcome]);
    expect(sorted(save.mock.calls[0][0])).toEqual(range(500));
    await expectLeft([]);
  }, 60_000);

  it('settles an item at acknowledge, whatever follows', async () => {
    const queue = await fill(range(3));
    const handler = jest.fn(same);
    const subscription = queue
      .consume(handler)
      .pipe(
        acknowledge(),
        concatMap(() => NEVER),
      )
      .subscribe();
    await until(() => handler.mock.calls.length === 3);
    await queue.close();
    subscription.unsubscribe();
    await expectLeft([]);
  });

  it('renews the lease of an item in a later stage, also during the drain', async () => {
    const leaseMs = 1_000;
    const queue = await fill([0], { leaseMs });
    const { open, opened } = gate();
    const save = jest.fn(() => opened);
    const outcome = outcomeOf(queue.consume(same).pipe(boundedConcatMap(save)));
    await until(() => save.mock.calls.length === 1);
    const closed = queue.close();
    const rival = world.queue({ leaseMs });
    const stolen = outcomeOf(rival.consume(same));
    await sleep(2.5 * leaseMs);
    open();
    await Promise.all([closed, rival.close()]);
    expect(await stolen).toEqual({ results: [] });
    expect(await outcome).toHaveProperty('results');
    await expectLeft([]);
  });

  it('aborts the running part of an item whose claim is lost, and starts no other', async () => {
    await world.fill([0]);
    const line = await world.line();
    const stale = world.queue({ leaseMs: 1_000 }, line.client);
    const calls = [];
    const save = (part, { signal }) => (calls.push({ part, signal }), NEVER);
    const split = (_, { redelivered }) => (redelivered ? NEVER : ['a', 'b']);
    const subscription = stale
      .consume(split, { capacity: 0 })
      .pipe(boundedConcatMap(save))
      .subscribe({ error() {} });
    await until(() => calls.length === 1);
    await line.loseClaims(world.name);
    const heir = takeItems(world.queue({ leaseMs: 1_000 }), 1);
    await until(() => calls[0].signal.aborted);
    subscription.unsubscribe();
    await stale.close();
    expect(await heir).toMatchObject([{ item: 0, redelivered: true }]);
    expect(calls.map(({ part }) => part)).toEqual(['a']);
  });

  it('fails a drain whose store is gone while an item is in a later stage', async () => {
    await world.fill([0]);
    const line = await world.line();
    const shutdown = new Shutdown({ graceMs: 2_000, cleanupMs: 200 });
    const queue = world.queue({ leaseMs: 600, shutdown }, line.client);
    const save = jest.fn(() => NEVER);
    const onCheckpoint = jest.fn();
    const outcome = outcomeOf(
      queue.consume(same, { onCheckpoint }).pipe(boundedConcatMap(save, { shutdown })),
    );
    await until(() => save.mock.calls.length === 1);
    shutdown.request();
    await line.cut();
    expect(await outcome).toHaveProperty('error');
    expect((await shutdown.done).ok).toBe(false);
    expect(onCheckpoint).not.toHaveBeenCalled();
  });

  it('reports whole items, beside the parts that each stage counts', async () => {
    const shutdown = new Shutdown({ graceMs: 0 });
    const onDeadLetter = jest.fn();
    await world.fill(['good', 'bad', 'fine', 'stuck']);
    const queue = world.queue({ shutdown, onDeadLetter });
    const save = jest.fn((part) => {
      if (part === 'bad 2') throw new Error('The write failed.');
      return part === 'stuck 2' ? NEVER : undefined;
    });
    const split = (item) => [`${item} 1`, `${item} 2`];
    const parts$ = queue.consume(split, { retry: { attempts: 1 } });
    shutdown.spawn('save', () => parts$.pipe(boundedConcatMap(save)));
    await until(() => save.mock.calls.length === 8 && onDeadLetter.mock.calls.length === 1);
    const counts = { name: world.name, accepted: 4, done: 2, failed: 1, retried: 0 };
    expect(shutdown.snapshot().items).toEqual([{ ...counts, handedBack: 0, unacknowledged: 1 }]);
    shutdown.request();
    expect((await shutdown.done).items).toEqual([{ ...counts, handedBack: 1, unacknowledged: 0 }]);
    await expectLeft(['stuck']);
  });
}
