import { connect } from 'amqplib';
import { RabbitQueue } from 'rx-drain/rabbitmq';
import { NEVER } from 'rxjs';
import { takeItems, useBackend } from '../durable/backend';
import { conformance } from '../durable/conformance';
import { crashRun } from '../durable/crash';
import { gate, outcomeOf, range, until } from '../durable/helpers';
import { failure, useRabbit } from './backends';
import { administration } from './rabbitmq/administration';
import { contents } from './rabbitmq/contents';
import { formats } from './rabbitmq/formats';
import { service } from './rabbitmq/helpers';
import { limits } from './rabbitmq/limits';
import { outages } from './rabbitmq/outages';
import { releases } from './rabbitmq/releases';

const { backend, server } = useRabbit();

describe('RabbitQueue', () => conformance(backend));

describe('RabbitQueue', () => {
  const world = useBackend(backend);
  for (const part of [limits, contents, administration, releases, outages, formats]) {
    describe(part.name, () => part(world, server));
  }
});

describe('RabbitQueue and its broker', () => {
  const world = useBackend(backend);
  const peek = (name) => world.client.onChannel((channel) => channel.get(name));
  /** A queue whose first channel is this one. */
  function queueOn(channel, connection = world.client.connection) {
    const createConfirmChannel = jest.fn(() => connection.createConfirmChannel());
    createConfirmChannel.mockResolvedValueOnce(channel);
    return new RabbitQueue({ createConfirmChannel }, { name: world.name });
  }

  it('sends persistent JSON messages that carry the id', async () => {
    await world.fill(['é']);
    const { content, properties } = await peek(world.name);
    expect(content.toString()).toBe('"é"');
    expect(properties).toMatchObject({
      deliveryMode: 2,
      messageId: 'item-é',
      contentType: 'application/json',
    });
  });

  it("takes others' messages, and keeps the exact bytes of one that is not UTF-8", async () => {
    const queue = await world.fill([0]);
    const latin1 = Buffer.from('"é"', 'latin1');
    await world.client.onChannel((channel) => {
      channel.sendToQueue(world.name, latin1, { headers: { from: 'shop' }, expiration: 600_000 });
      channel.sendToQueue(world.name, Buffer.from('\ufeff{"bom": true}\r\n'));
      return channel.waitForConfirms();
    });
    expect(await takeItems(queue, 2)).toMatchObject([
      { item: 0 },
      { item: { bom: true }, id: expect.stringMatching(/^[\da-f-]{36}$/) },
    ]);
    const { content, properties } = await peek(`${world.name}.dead`);
    expect(content.equals(latin1)).toBe(true);
    expect(properties.expiration).toBeUndefined();
    expect(properties.headers).toMatchObject({
      from: 'shop',
      'x-rx-drain-reason': 'undecodable',
      'x-rx-drain-attempts': 0,
    });
  });

  it('works at once on a new queue that several of its channels declare', async () => {
    for (const round of range(10)) {
      const name = `${world.name}-${round}`;
      const queues = range(4).map(() => world.queue({ name }));
      const seen = takeItems(world.queue({ name }), 4);
      await Promise.all([seen, ...queues.map((queue) => queue.put(round))]);
      await world.client.remove(name);
    }
  });

  it('works at once on a new queue that several connections declare', async () => {
    const lines = await Promise.all(range(4).map(() => world.line()));
    for (const round of range(10)) {
      const name = `${world.name}-${round}`;
      const [consumer, ...producers] = lines.map(({ client }) => world.queue({ name }, client));
      await Promise.all([...producers.map((queue) => queue.put(round)), takeItems(consumer, 3)]);
      await Promise.all(producers.map((queue) => queue.close()));
      await world.client.remove(name);
    }
  });

  it('sends no acknowledgement that could start a delivery behind its cancel', async () => {
    await world.fill([0]);
    const events = [];
    async function createConfirmChannel() {
      const channel = await world.client.connection.createConfirmChannel();
      const [ack, cancel] = [channel.ack.bind(channel), channel.cancel.bind(channel)];
      channel.ack = (...args) => (events.push('ack'), ack(...args));
      channel.cancel = (tag) => cancel(tag).then(() => events.push('cancelled'));
      return channel;
    }
    await takeItems(new RabbitQueue({ createConfirmChannel }, { name: world.name }), 1);
    expect(events).toEqual(['cancelled', 'ack']);
  });

  it('acknowledges no unfinished item with the finished ones around it', async () => {
    const queue = await world.fill(range(30));
    const handler = jest.fn((item) => (item % 10 === 5 ? NEVER : []));
    const subscription = queue.consume(handler, { concurrency: 30 }).subscribe();
    await until(() => handler.mock.calls.length === 30);
    subscription.unsubscribe();
    await queue.close();
    const seen = await takeItems(await world.fill(['last']), 4);
    expect(new Set(seen.map(({ item }) => item))).toEqual(new Set([5, 15, 25, 'last']));
  });

  it('loses none of a burst of acknowledgements at the stop', async () => {
    for (let round = 0; round < 5; round++) {
      const queue = world.queue();
      await Promise.all(range(1_000).map((item) => queue.put(item)));
      const { open, opened } = gate();
      let running = 0;
      const handler = () => (++running === 1_000 && (queue.close(), open()), opened);
      await queue.consume(handler, { concurrency: 1_000 }).forEach(() => {});
      expect(await takeItems(await world.fill(['last']), 1)).toMatchObject([{ item: 'last' }]);
    }
  });

  it('fails for good on a lost connection that has no recovery', async () => {
    const line = await world.line();
    const connection = (await connect(line.url)).on('error', () => {});
    const queue = new RabbitQueue(connection, { name: world.name });
    await queue.put(0);
    line.freeze();
    const unconfirmed = queue.put(1);
    line.cut();
    await expect(unconfirmed).rejects.toEqual(failure('disconnected'));
    await expect(queue.put(2)).rejects.toEqual(failure('disconnected'));
    expect(await outcomeOf(queue.consume(() => {}))).toEqual({ error: failure('disconnected') });
    await queue.close();
  });

  describe('when the connection is lost, with an amqplib that then leaves requests unanswered', () => {
    async function frozenQueue() {
      const line = await world.line();
      const connection = (await connect(line.url)).on('error', () => {});
      const channel = await connection.createConfirmChannel();
      const queue = queueOn(channel, connection);
      await queue.put(0);
      line.freeze();
      return { line, channel, queue };
    }

    it('ends a close that is under way', async () => {
      const { line, channel, queue } = await frozenQueue();
      const close = jest.spyOn(channel, 'close');
      const closed = queue.close();
      await until(() => close.mock.calls.length === 1);
      line.cut();
      await expect(closed).resolves.toBeUndefined();
    });

    it('fails the puts on both sides of one that was confirmed out of order', async () => {
      const { line, channel, queue } = await frozenQueue();
      const send = jest.spyOn(channel, 'sendToQueue');
      const puts = Promise.allSettled([1, 2, 3].map((item) => queue.put(item)));
      await until(() => send.mock.calls.length === 3);
      // A broker cannot be made to choose this order.
      channel.emit('ack', { deliveryTag: 3, multiple: false });
      line.cut();
      const lost = { status: 'rejected', reason: failure('disconnected') };
      expect(await puts).toEqual([lost, { status: 'fulfilled', value: undefined }, lost]);
    });
  });

  // The broker does this now and then, when our close crosses one of its own.
  it('gives up a cancelled channel though its last request and its close get no answer', async () => {
    await world.fill([0]);
    const line = await world.line();
    const channel = await line.client.connection.createConfirmChannel();
    const check = jest.spyOn(channel, 'checkQueue').mockReturnValue(gate().opened);
    const close = channel.close.bind(channel);
    channel.close = () => (line.freeze(), close());
    const queue = queueOn(channel);
    const { shutdown, warnings, storeError } = service();
    shutdown.spawn('work', () => queue.consume(() => {}));
    await until(() => check.mock.calls.length === 1);
    await world.client.remove(world.name);
    await until(() => warnings.length > 0 && !storeError());
    shutdown.request();
    expect((await shutdown.done).ok).toBe(true);
  });

  it('ends a close that gets no answer', async () => {
    const line = await world.line();
    const queue = world.queue({}, line.client);
    await queue.put(0);
    line.freeze();
    await expect(queue.close()).resolves.toBeUndefined();
  });

  it('fails a returned put only once no frame of its channel can overtake a retry', async () => {
    const channel = await world.client.connection.createConfirmChannel();
    const closed = jest.fn();
    channel.on('close', closed);
    const queue = queueOn(channel);
    await queue.put(0);
    await world.client.remove(world.name);
    await expect(queue.put(1)).rejects.toThrow('The queue has been deleted');
    expect(closed).toHaveBeenCalled();
  });

  it('acknowledges no put to a deleted queue, and then declares it again', async () => {
    const queue = await world.fill([0]);
    await world.client.remove(world.name);
    await expect(queue.put(1)).rejects.toThrow('The queue has been deleted');
    await queue.put(2);
    expect(await takeItems(queue, 1)).toMatchObject([{ item: 2 }]);
  });

  it('logs that the broker has cancelled it, and consumes from a new queue', async () => {
    const { shutdown, warnings } = service();
    await world.fill([0]);
    // On a connection of its own, which the broker may close over a request that meets the deletion.
    const queue = world.queue({}, (await world.line()).client);
    const handler = jest.fn();
    shutdown.spawn('work', () => queue.consume(handler));
    await until(() => handler.mock.calls.length === 1);
    await world.client.onChannel((channel) => channel.deleteQueue(world.name));
    await until(() => warnings.length > 0);
    await world.fill([1]);
    await until(() => handler.mock.calls.length === 2);
    shutdown.request();
    expect((await shutdown.done).ok).toBe(true);
  });

  it('names the difference if the queue exists with other settings', async () => {
    await world.client.onChannel((channel) => channel.assertQueue(world.name));
    const error = await world
      .queue()
      .put(0)
      .catch((error) => error);
    expect(error).toEqual(failure('incompatible'));
    expect(error.message).toMatch('inequivalent arg');
    expect(() => new RabbitQueue(server.url, { name: 'x' })).toThrow('connection must be');
  });

  it('loses no acknowledged item in 10 kills and a restart of the broker', async () => {
    const { target, name } = world;
    const restartBroker = server.restart;
    const figures = await crashRun({ target, name, kills: 10, seed: 20_252, restartBroker });
    console.log(figures);
    expect(figures).toMatchObject({ lost: 0, deadLetters: 0 });
    expect(figures.acknowledged).toBeGreaterThan(0);
  }, 400_000);
});
