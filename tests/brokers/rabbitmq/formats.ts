import { until } from '../../durable/helpers';
import { expectWhole, readRecorded } from '../../durable/recorded';

export function formats(world) {
  /** Only the broker can mark a message as redelivered, so such a one is taken and not settled. */
  const load = (dump) =>
    world.client.onChannel(async (channel) => {
      for (const [queue, { options, messages }] of Object.entries(dump)) {
        await channel.assertQueue(queue, options);
        for (const { body, properties } of messages) {
          delete properties.headers['x-delivery-count'];
          channel.sendToQueue(queue, Buffer.from(body), properties);
        }
        await channel.waitForConfirms();
        if (messages[0].redelivered) await until(() => channel.get(queue));
      }
    });

  it.each(['b0a6d25/rabbitmq-1.json', '337b0ac/rabbitmq-2.json'])(
    'opens %s whole',
    async (name) => {
      const dump = JSON.parse(readRecorded(name).replaceAll('"orders', `"${world.name}`));
      await load(dump);
      for (const [queue, { messages }] of Object.entries(dump)) {
        await until(async () => (await world.client.ready(queue)) === messages.length);
      }
      await expectWhole(world.queue({ capacity: 10 }), { rabbit: true });
    },
  );
}
