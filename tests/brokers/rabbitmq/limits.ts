import { connect } from 'amqplib';
import { RabbitQueue } from 'rx-drain/rabbitmq';
import { takeItems } from '../../durable/backend';
import { outcomeOf, range, until } from '../../durable/helpers';
import { buryAll, fillUp, holdAndStop, itemsOf, lookAt } from './helpers';

export function limits(world, server) {
  /** The two queues as version 1 of the format has them. */
  const declareVersion1 = (more = {}) =>
    world.client.onChannel(async (channel) => {
      const dead = `${world.name}.dead`;
      const quorum = { 'x-queue-type': 'quorum' };
      const burial = { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': dead };
      await channel.assertQueue(dead, { arguments: quorum });
      await channel.assertQueue(world.name, { arguments: { ...quorum, ...burial, ...more } });
    });

  async function expectNoDeliveryLimit() {
    await world.fill([0]);
    await lookAt(world, world.name, 25);
    expect(await buryAll(world, 1, { maxCrashes: 50 })).toMatchObject([{ reason: 'failed' }]);
    await lookAt(world, `${world.name}.dead`, 25);
    await until(async () => (await world.deadIds()).length === 1, 5_000);
  }

  it('keeps an item and a dead letter that are each returned 25 times', expectNoDeliveryLimit);

  it('protects the queues of version 1 as well, under the policy in the docs', async () => {
    await declareVersion1();
    const policy = [`^${world.name}(\\.dead)?$`, '{"delivery-limit": 2147483647}'];
    await server.ctl('set_policy', world.name, ...policy, '--apply-to', 'queues');
    await expectNoDeliveryLimit();
  });

  it('refuses another capacity for a queue of version 1', async () => {
    await declareVersion1({ 'x-max-length': 9, 'x-overflow': 'reject-publish' });
    await expect(world.queue({ capacity: 8 }).put(0)).rejects.toThrow('x-max-length');
  });

  it("fails a put in the end that the broker's own policy refuses", async () => {
    const queue = await world.fill(range(2));
    const policy = [`^${world.name}$`, '{"max-length": 1, "overflow": "reject-publish"}'];
    await server.ctl('set_policy', world.name, ...policy, '--apply-to', 'queues');
    let refusal;
    await until(() => queue.put(2).then(undefined, (error) => (refusal = error)));
    expect(refusal.message).toMatch('The broker refused the message');
  });

  it('names the permissions that its user lacks, and needs no others', async () => {
    const allow = (ends) => {
      const queues = `^${world.name}(${ends})?$`;
      return server.ctl('set_permissions', world.name, queues, '^amq\\.default$', queues);
    };
    await server.ctl('add_user', world.name, 'test');
    await allow('\\.dead');
    const connection = await connect(server.url.replace('//', `//${world.name}:test@`));
    world.defer(() => connection.close());
    const queue = new RabbitQueue(connection, { name: world.name, capacity: 9 });
    const error = await queue.put(0).catch((error) => error);
    expect(error).toMatchObject({ code: 'STORE_FAILED' });
    expect(error.message).toMatch(/configure and read permission on .*\.overflow.*ACCESS_REFUSED/);

    await allow('\\.dead|\\.overflow');
    await queue.put(1);
    expect(itemsOf(await takeItems(queue, 1))).toEqual([1]);
  });

  it('counts no stop as a crash while the queue is full', async () => {
    const options = { capacity: 1, maxCrashes: 3 };
    await world.queue(options).put('healthy');
    const stopOnHealthy = async () => {
      const queue = world.queue({ ...options, onDeadLetter: ({ reason }) => (outcome = reason) });
      let outcome;
      const handler = (item) =>
        item === 'filler' ? [] : ((outcome = 'ran'), new Promise(() => {}));
      const subscription = queue.consume(handler, { capacity: 0 }).subscribe();
      await until(() => outcome);
      expect(outcome).toBe('ran');
      await fillUp(queue);
      subscription.unsubscribe();
      await queue.close();
    };
    for (let stop = 0; stop < 7; stop++) await stopOnHealthy();
    expect(await world.deadIds()).toEqual([]);
  });

  it('keeps every item that goes back to a full queue, once, and counts it as ready', async () => {
    const options = { capacity: 3 };
    const producer = world.queue(options);
    for (const item of range(3)) await producer.put(item);
    await holdAndStop(world, 3, options);
    let fillers;
    await holdAndStop(world, 3, options, async (queue) => {
      await fillUp(queue);
      fillers = await world.ready();
    });
    await until(async () => (await producer.stats()).ready === fillers + 3);
    const items = itemsOf(await takeItems(world.queue(options), fillers + 3));
    expect(items.filter((item) => item !== 'filler').sort()).toEqual(range(3));
    expect(await producer.stats()).toMatchObject({ ready: 0, dead: 0 });
  });

  it('counts returns by x-acquired-count, where RabbitMQ 4.3 has them', async () => {
    await world.fill([0]);
    await lookAt(world, world.name, 5);
    // After consumer timeouts, RabbitMQ 4.3 sends the count under this name alone.
    const rename = (message) => {
      const { headers } = message.properties;
      headers['x-acquired-count'] = headers['x-delivery-count'];
      delete headers['x-delivery-count'];
      return message;
    };
    async function createConfirmChannel() {
      const channel = await world.client.connection.createConfirmChannel();
      const consume = channel.consume.bind(channel);
      channel.consume = (name, receive, options) =>
        consume(name, (message) => receive(rename(message)), options);
      return channel;
    }
    const options = { name: world.name, maxCrashes: 3, onDeadLetter: () => queue.close() };
    const queue = new RabbitQueue({ createConfirmChannel }, options);
    expect(await outcomeOf(queue.consume(() => (queue.close(), ['ran'])))).toEqual({ results: [] });
    const letter = await world.client.onChannel((channel) => channel.get(`${world.name}.dead`));
    expect(letter.properties.headers['x-rx-drain-reason']).toBe('crashed');
  });
}
