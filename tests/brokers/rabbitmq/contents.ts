import { connect } from 'amqplib';
import { RabbitQueue } from 'rx-drain/rabbitmq';
import { takeItems } from '../../durable/backend';
import { until } from '../../durable/helpers';
import { buryAll, holdAndStop, itemsOf } from './helpers';

const MIB = 2 ** 20;

export function contents(world, server) {
  const send = (options) =>
    world.client.onChannel((channel) => {
      channel.sendToQueue(world.name, Buffer.from('"theirs"'), options);
      return channel.waitForConfirms();
    });
  const firstLetter = () => world.client.onChannel((channel) => channel.get(`${world.name}.dead`));

  it('fails a put that is too large, and no other, and keeps their order', async () => {
    const queue = world.queue();
    const sizes = [1, MIB, 17 * MIB, 2, MIB, 17 * MIB, 3];
    const puts = await Promise.allSettled(sizes.map((size) => queue.put('x'.repeat(size))));
    const tooLarge = expect.stringMatching(/^ItemTooLargeError: .* 16777216 bytes/);
    expect(puts.map(({ reason }) => reason && String(reason))).toEqual(
      sizes.map((size) => (size > MIB ? tooLarge : undefined)),
    );
    const seen = itemsOf(await takeItems(queue, 5));
    expect(seen.map(({ length }) => length)).toEqual([1, MIB, 2, MIB, 3]);
    expect(await world.stored()).toBe(0);
  });

  it("releases and buries an item that the broker's new limit forbids it to copy", async () => {
    const setLimit = (bytes) =>
      server.ctl(
        'eval',
        `application:set_env(rabbit, max_message_size, ${bytes}), ` +
          `persistent_term:put(max_message_size, ${bytes}).`,
      );
    const queue = world.queue();
    await queue.put('x'.repeat(2 * MIB), { id: 'large' });
    await queue.put('small', { id: 'small' });
    world.defer(() => setLimit(16 * MIB));
    await setLimit(MIB);
    for (let stop = 0; stop < 2; stop++) await holdAndStop(world, 2);
    expect(await buryAll(world, 2)).toMatchObject([{ reason: 'failed' }, { reason: 'failed' }]);
    await until(async () => (await world.queue().stats()).dead === 2);

    await expect(world.queue().requeueDeadLetters()).rejects.toThrow('max_message_size');
    expect(await takeItems(world.queue(), 1)).toMatchObject([{ id: 'small' }]);
    expect(await world.deadIds()).toEqual(['large']);
  });

  it('releases and buries a message whose headers amqplib cannot write again', async () => {
    await takeItems(await world.fill([0]), 1);
    const sound = {
      list: [1.5, null, { deep: true }],
      at: { '!': 'timestamp', value: 1_700_000_000 },
      price: { '!': 'decimal', value: { places: 2, digits: 1_999 } },
    };
    const table = { '!': 'object', value: { '!': 'important' } };
    const huge = { '!': 'double', value: -1e300 };
    await send({ correlationId: 'c-1', headers: { table, huge, ...sound } });
    await world.fill([1]);
    for (let stop = 0; stop < 2; stop++) await holdAndStop(world, 2);
    expect(await buryAll(world, 2)).toHaveLength(2);
    const { properties } = await firstLetter();
    expect(properties.correlationId).toBe('c-1');
    expect(properties.headers).toMatchObject({ ...sound, 'x-rx-drain-dropped': 2 });
  });

  it('buries a message whose headers leave no room in the frame for the error', async () => {
    await takeItems(await world.fill([0]), 1);
    const connection = await connect(`${server.url}?frameMax=8192`);
    connection.on('error', () => {});
    world.defer(() => connection.close().catch(() => {}));
    const narrow = {
      queue: (options) => new RabbitQueue(connection, { name: world.name, ...options }),
    };
    const trace = 'x'.repeat(3_900);
    const producer = await connection.createConfirmChannel();
    producer.sendToQueue(world.name, Buffer.from('1'), { headers: { a: trace, b: trace, c: 1 } });
    await producer.waitForConfirms();
    const [letter] = await buryAll(narrow, 1, {}, new Error('€'.repeat(2_000)));
    expect((await producer.get(`${world.name}.dead`)).properties.headers).toMatchObject({
      a: trace,
      c: 1,
      'x-rx-drain-dropped': 1,
      'x-rx-drain-error': letter.error,
      'x-rx-drain-attempts': 1,
    });
  });
}
