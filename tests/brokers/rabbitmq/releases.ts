import { Shutdown } from 'rx-drain';
import { NEVER } from 'rxjs';
import { takeItems } from '../../durable/backend';
import { outcomeOf, range, until } from '../../durable/helpers';
import { itemsOf, spyOnChannels } from './helpers';

export function releases(world) {
  /** Holds `count` items until a deadline, and gives the report once the broker has them back. */
  async function holdToDeadline(count, cleanupMs) {
    const shutdown = new Shutdown({ graceMs: 0, cleanupMs });
    const queue = world.queue({ shutdown });
    const outcome = outcomeOf(queue.consume(() => NEVER, { capacity: count - 1 }));
    await until(() => shutdown.snapshot().totals.accepted === count);
    shutdown.request();
    const report = await shutdown.done;
    await Promise.all([outcome, queue.close()]);
    await until(async () => (await world.ready()) >= count);
    return report;
  }

  it('doubles few of 200 large items in two stops at the deadline, and reports those', async () => {
    const queue = world.queue();
    for (const item of range(200)) await queue.put('x'.repeat(2 ** 20), { id: `${item}` });
    await holdToDeadline(200, 400);
    const { problems } = await holdToDeadline(200, 400);
    const reported = problems.flatMap(({ error }) => error?.ids ?? []);
    expect(reported.length).toBeLessThanOrEqual(4);

    const ids = [];
    const rest = world.queue();
    const outcome = outcomeOf(rest.consume((_, { id }) => void ids.push(id), { capacity: 16 }));
    await until(async () => new Set(ids).size === 200 && (await world.ready()) === 0);
    await Promise.all([rest.close(), outcome]);
    const doubled = ids.filter((id, index) => ids.indexOf(id) < index);
    expect(reported).toEqual(expect.arrayContaining(doubled));
  }, 120_000);

  it('returns a large window at the deadline in few frames, and in its order', async () => {
    const queue = world.queue();
    await Promise.all(range(1_000).map((item) => queue.put(item)));
    const nack = await spyOnChannels(world, 'nack');
    expect(await holdToDeadline(1_000, 60_000)).toMatchObject({ problems: [] });
    expect(nack.mock.calls.length).toBeLessThan(50);
    expect(itemsOf(await takeItems(queue, 1_000, { capacity: 500 }))).toEqual(range(1_000));
  });

  it("refuses consume's key, whose order a second stop would break", () => {
    expect(() => world.queue().consume(() => {}, { key: String })).toThrow(
      /key is not supported: RabbitMQ/,
    );
  });
}
