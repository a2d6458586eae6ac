import { BullQueue } from 'rx-drain/bullmq';
import { IndexedDbQueue } from 'rx-drain/indexeddb';
import { PostgresQueue } from 'rx-drain/postgres';
import { RabbitQueue } from 'rx-drain/rabbitmq';
import { useFile } from './sqlite-world';

describe('an unknown option of a durable queue', () => {
  const file = useFile('libsql');
  const name = 'orders';

  // The options are checked before the client is used.
  it.each([
    ['SqliteQueue', (options) => file.queue(options)],
    ['PostgresQueue', (options) => new PostgresQueue({ totalCount: 0 }, options)],
    ['RabbitQueue', (options) => new RabbitQueue({ createConfirmChannel() {} }, options)],
    ['BullQueue', (options) => new BullQueue({ path: `${file.folder}/redis.sock` }, options)],
    ['IndexedDbQueue', (options) => new IndexedDbQueue(options)],
  ])('is refused by %s, with the nearest name', (owner, make) => {
    expect(() => make({ name, capasity: 1 })).toThrow(
      new TypeError(`${owner} has no option "capasity". Did you mean capacity?`),
    );
  });

  it('is refused though another store has it', () => {
    expect(() => file.queue({ schema: 'jobs' })).toThrow('SqliteQueue has no option "schema"');
  });

  it('is refused by the methods, which store nothing', async () => {
    const queue = file.queue();
    await expect(queue.put(1, { delay: 5 })).rejects.toThrow('Did you mean delayMs?');
    expect(() => queue.putSync(1, { runat: new Date() })).toThrow('Did you mean runAt?');
    await expect(queue.deadLetters({ limt: 1 })).rejects.toThrow('Did you mean limit?');
    await expect(new IndexedDbQueue({ name }).list({ ofset: 1 })).rejects.toThrow('mean offset?');
    expect(await queue.stats()).toMatchObject({ ready: 0, delayed: 0 });
  });
});
