import { takeItems } from '../durable/backend';
import { gate, outcomeOf, range, sorted, until } from '../durable/helpers';
import { usePostgres } from './backend';
import { usePools } from './world';

const itemsOf = (seen) => seen.map(({ item }) => item);

describe.each([
  ['PostgreSQL', false],
  ['PgBouncer', true],
])("a put in the user's transaction, on %s", (_, isPooled) => {
  const world = usePools(usePostgres({ isPooled }).servers);
  const options = isPooled ? { notify: false, pollMs: 20 } : { pollMs: 600_000 };

  it('leaves nothing after a rollback, and is delivered after a commit, not before', async () => {
    const queue = world.queue(options);
    const early = takeItems(world.queue(options), 1);
    const [first, second] = [await world.begin(), await world.begin()];
    await queue.put('rolled back', { transaction: first.client, key: 'a' });
    await queue.put('committed', { transaction: second.client, key: 'a' });
    await first.end('ROLLBACK');
    await queue.put('outside');
    expect(itemsOf(await early)).toEqual(['outside']);
    const late = takeItems(queue, 1);
    await second.end('COMMIT');
    expect(itemsOf(await late)).toEqual(['committed']);
    expect(await queue.stats()).toEqual({ ready: 0, delayed: 0, claimed: 0, dead: 0 });
  });

  it.each(['READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE'])(
    'at %s, neither holds up its key nor is forgotten when the item before it ends',
    async (level) => {
      const queue = world.queue(options);
      await queue.put('before', { key: 'a' });
      const { open, opened } = gate();
      const seen = [];
      const outcome = outcomeOf(queue.consume((item) => (seen.push(item), opened)));
      await until(() => seen.length === 1);
      const { client, end } = await world.begin(`ISOLATION LEVEL ${level}`);
      await queue.put('inside', { transaction: client, key: 'a' });
      open();
      await until(async () => (await queue.stats()).claimed === 0);
      await end('COMMIT');
      await until(() => seen.length === 2);
      await Promise.all([queue.close(), outcome]);
      expect(seen).toEqual(['before', 'inside']);
    },
  );

  it('lets transactions put the same keys in opposite orders', async () => {
    const queue = world.queue(options);
    await queue.ready();
    const both = [await world.begin(), await world.begin()];
    for (const [item, key] of ['a', 'b', 'b', 'a'].entries()) {
      await queue.put(item, { transaction: both[item % 2].client, key });
    }
    await Promise.all(both.map(({ end }) => end('COMMIT')));
    expect(itemsOf(await takeItems(queue, 4))).toEqual([0, 1, 2, 3]);
  });

  it('needs no second connection, even as the first thing that a queue does', async () => {
    const pool = world.newPool({ max: 1 });
    const early = world.queue(options, pool);
    const { client, end } = await world.begin('', pool);
    await early.put('creates the schema', { transaction: client });
    await world.queue(options, pool).put('finds it', { transaction: client });
    await end('COMMIT');
    expect(await takeItems(early, 2)).toHaveLength(2);
  });

  it('is refused when the queue is full, and the transaction goes on', async () => {
    const queue = world.queue({ ...options, capacity: 1 });
    const { client, end } = await world.begin();
    await queue.put(1, { transaction: client, id: 'a' });
    await queue.put('repeated', { transaction: client, id: 'a' });
    await expect(queue.put(2, { transaction: client })).rejects.toMatchObject({
      code: 'QUEUE_FULL',
    });
    await end('COMMIT');
    expect(itemsOf(await takeItems(queue, 1))).toEqual([1]);
  });

  it('does not slip out of a transaction that ends while the schema is set up', async () => {
    const { client, end } = await world.begin();
    const queue = world.queue(options);
    const put = queue.put(1, { transaction: client }).catch((error) => error);
    await end('ROLLBACK');
    expect((await put).message).toBe('Await the put before its transaction ends.');
    expect(await queue.stats()).toMatchObject({ ready: 0 });
  });

  it('names a transaction that is none, or that has failed', async () => {
    const queue = world.queue(options);
    await queue.ready();
    for (const transaction of [world.pool, null, {}, true]) {
      await expect(queue.put(1, { transaction })).rejects.toThrow('transaction must be the client');
    }
    const { client } = await world.begin();
    await client.query('SELECT 1 / 0').catch(() => {});
    await expect(queue.put(1, { transaction: client })).rejects.toThrow('transaction is aborted');
  });

  it('keeps every key in order among racing transactions and consumers', async () => {
    const serializable = { options: '-c default_transaction_isolation=serializable' };
    const pools = [world.pool, world.newPool(), world.newPool(isPooled ? {} : serializable)];
    const queues = pools.map((pool) => world.queue(options, pool));
    const marks = range(6).map(() => []);
    const handler = async ([key, place]) => {
      marks[key].push(place);
      await world.pool.query('SELECT');
      marks[key].push(place);
    };
    const outcomes = queues.map((queue) => outcomeOf(queue.consume(handler, { concurrency: 3 })));
    const produce = async (key) => {
      for (const place of range(60)) {
        const { client, end } = await world.begin();
        await queues[0].put([key, place], { transaction: client, key: `${key}` });
        await end(place % 3 === 2 ? 'ROLLBACK' : 'COMMIT');
      }
    };
    await queues[0].ready();
    await Promise.all(range(6).map(produce));
    await until(() => marks.flat().length >= 6 * 80);
    await Promise.all(queues.map((queue) => queue.close()));
    expect((await Promise.all(outcomes)).map(({ error }) => error)).toEqual(queues.map(() => {}));
    const committed = range(60).filter((place) => place % 3 < 2);
    expect(marks).toEqual(marks.map(() => sorted([...committed, ...committed])));
  });
});
