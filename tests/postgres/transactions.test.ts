import { takeItems } from '../durable/backend';
import { gate, outcomeOf, range, sorted, until } from '../durable/helpers';
import { failure, query, usePostgres } from './backend';
import { usePools } from './world';

const itemsOf = (seen) => seen.map(({ item }) => item);

describe.each([
  ['PostgreSQL', false],
  ['PgBouncer', true],
])("a put in the user's transaction, on %s", (_, isPooled) => {
  const { servers } = usePostgres({ isPooled });
  const world = usePools(servers);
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

  it('is refused when the queue is full or its id is taken, and the transaction goes on', async () => {
    const queue = world.queue({ ...options, capacity: 1 });
    const { client, end } = await world.begin();
    await queue.put(1, { transaction: client, id: 'a' });
    await queue.put(1, { transaction: client, id: 'a' });
    await expect(queue.put('another', { transaction: client, id: 'a' })).rejects.toMatchObject({
      code: 'DUPLICATE_ID',
    });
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

  it('takes a function that runs its statement, and names one that fails', async () => {
    const queue = world.queue(options);
    const { client, end } = await world.begin();
    const run = (text, values) => client.query(text, values);
    await queue.put(1, { transaction: run });
    await queue.put(2, { transaction: async (...statement) => (await run(...statement)).rows });
    await expect(queue.put(3, { transaction: async () => {} })).rejects.toThrow("statement's rows");
    const cause = new Error('The transaction is over');
    const transaction = () => Promise.reject(new Error('Failed with the values 4', { cause }));
    await expect(queue.put(4, { transaction })).rejects.toMatchObject({ reason: 'other', cause });
    expect(await queue.stats()).toMatchObject({ ready: 0 });
    await end('COMMIT');
    expect(itemsOf(await takeItems(queue, 2))).toEqual([1, 2]);
  });

  it('sends no NOTIFY of its own, which would make commits take turns', async () => {
    const queue = world.queue();
    const { client } = await world.begin();
    await queue.put(1, { transaction: client });
    // The server refuses to prepare a transaction that has notified.
    await client.query("PREPARE TRANSACTION 'a'");
    await client.query("COMMIT PREPARED 'a'");
    expect(await queue.stats()).toMatchObject({ ready: 1 });
  });

  it("throws a serialization failure as the driver's own error", async () => {
    const queue = world.queue(options);
    await queue.ready();
    const { client } = await world.begin('ISOLATION LEVEL SERIALIZABLE');
    await client.query('SELECT');
    await queue.put(1, { id: 'a' });
    await expect(queue.put(1, { transaction: client, id: 'a' })).rejects.toMatchObject({
      code: '40001',
    });
  });

  it('rarely aborts serializable transactions for a capacity, and still keeps it', async () => {
    const queue = world.queue({ ...options, capacity: 1_000 });
    await queue.ready();
    const codes = [];
    const place = async () => {
      const { client, end } = await world.begin('ISOLATION LEVEL SERIALIZABLE');
      const put = queue.put(1, { transaction: client }).then(() => end('COMMIT'));
      await put.catch(({ code }) => (codes.push(code), end('ROLLBACK')));
    };
    await Promise.all(range(6).map(() => range(50).reduce((last) => last.then(place), place())));
    expect(codes.length).toBeLessThan(30);
    expect(codes).toEqual(codes.map(() => '40001'));

    const room = 1_000 - (await queue.stats()).ready;
    await Promise.all(range(room - 20).map((item) => queue.put(item)));
    for (let count = 0; count < 25; count++) await place();
    expect(await queue.stats()).toMatchObject({ ready: 1_000 });
  });

  it('leaves no statement on the server when puts time out behind a lock', async () => {
    const pool = world.newPool({ max: 2 });
    const queues = range(12).map(() => world.queue({ ...options, timeoutMs: 300 }, pool));
    for (const queue of queues)
      await until(() =>
        queue.ready().then(
          () => true,
          () => false,
        ),
      );
    const { client, end } = await world.begin();
    await client.query(`LOCK ${world.schema}.items`);
    const errors = await Promise.all(queues.map((queue) => queue.put(1).catch((error) => error)));
    expect(errors).toContainEqual(failure('locked'));
    expect(errors.join()).not.toMatch('putSync');
    const waiting = 'SELECT FROM pg_locks WHERE NOT granted';
    await until(async () => (await query(servers.postgres.url, waiting)).rowCount === 0, 5_000);
    await end('COMMIT');
    expect(await world.queue(options).stats()).toMatchObject({ ready: 0 });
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
