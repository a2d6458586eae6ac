import { NEVER } from 'rxjs';
import { Shutdown } from 'rx-drain';
import { takeItems } from '../backend';
import { outcomeOf, range, until } from '../helpers';
import { can } from '../targets';

export function deadLetters(world, backend) {
  const failOn = (bad) => (item) => {
    if (item === bad) throw new RangeError(`not ${bad}`);
    return [item];
  };

  it('sets aside an item that is out of attempts, and goes on', async () => {
    await world.fill(range(3));
    const letters = [];
    const queue = world.queue({ onDeadLetter: (letter) => letters.push(letter) });
    const handler = jest.fn(failOn(1));
    const deadLetter = jest.fn();
    const options = { retry: { attempts: 3, delayMs: 1 }, deadLetter };
    const outcome = outcomeOf(queue.consume(handler, options));
    await until(() => handler.mock.calls.length === 5);
    await queue.close();
    expect(await outcome).toEqual({ results: [0, 2] });
    expect(deadLetter.mock.calls).toEqual([[1, new RangeError('not 1')]]);
    expect(letters).toEqual([
      { id: 'item-1', body: '1', reason: 'failed', error: 'RangeError: not 1', attempts: 3 },
    ]);
    expect(await world.deadIds()).toEqual(['item-1']);
    expect(await world.stored()).toBe(0);
  });

  it('gives a dead letter its key and its attempts', async () => {
    const letters = [];
    const queue = world.queue({ onDeadLetter: (letter) => letters.push(letter) });
    const key = can(world.target, 'key') ? { key: 'ada' } : {};
    await queue.put(1, key);
    const retry = { attempts: 2, delayMs: 1, requeue: can(world.target, 'delay') };
    const outcome = outcomeOf(queue.consume(failOn(1), { retry }));
    await until(() => letters.length > 0);
    if (can(world.target, 'list')) letters.push(...(await queue.deadLetters()));
    await Promise.all([queue.close(), outcome]);
    for (const letter of letters) expect(letter).toMatchObject({ ...key, attempts: 2 });
  });

  it('logs each dead letter that no callback hears of, and the report is not ok', async () => {
    const queue = await world.fill(range(20));
    const logger = { info: jest.fn(), warn: jest.fn(), error: jest.fn() };
    const shutdown = new Shutdown({ logger });
    const handler = jest.fn((item) => Promise.reject(new Error(`no account ${item}`)));
    shutdown.spawn('charge', () => queue.consume(handler, { retry: { attempts: 1 } }));
    await until(() => shutdown.snapshot().items[0].failed === 20);
    shutdown.request();
    const report = await shutdown.done;
    expect(report).toMatchObject({ ok: false, items: [{ failed: 20 }] });
    expect(report.problems).toMatchObject([
      { name: `${world.name}/dead letters`, error: { message: 'no account 0' } },
    ]);
    const logged = logger.warn.mock.calls.map(([{ warning }]) => warning).join('\n');
    for (const item of range(20)) {
      expect(logged).toMatch(new RegExp(`"item-${item}".* dead letter.*no account ${item}`));
    }
  });

  it('keeps the dead letter when deadLetter throws, and puts the rest back', async () => {
    const queue = await world.fill(range(3));
    const fault = new Error('no mail today');
    const deadLetter = () => Promise.reject(fault);
    const handler = (item) => (item === 0 ? failOn(0)(item) : NEVER);
    const options = { deadLetter, retry: { attempts: 1 } };
    expect(await outcomeOf(queue.consume(handler, options))).toEqual({ error: fault });
    await queue.close();
    expect(await world.deadIds()).toEqual(['item-0']);
    await until(async () => (await world.ready()) === 2);
  });

  it('sets aside what cannot be decoded, counts it as failed, and goes on', async () => {
    await world.fill([1]);
    await world.client.putRaw(world.name, 'torn', '{"cut": ');
    await world.fill(['text', 2]);
    const shutdown = new Shutdown();
    const letters = [];
    const queue = world.queue({
      shutdown,
      decode: (json) => json.toFixed(1),
      onDeadLetter: (letter) => letters.push(letter),
    });
    expect((await takeItems(queue, 2)).map(({ item }) => item)).toEqual(['1.0', '2.0']);
    // A clone cannot be torn, so in a page that body is only one more text for `decode` to refuse.
    const torn = backend.isInPage ? {} : { body: '{"cut": ', error: expect.stringMatching(/JSON/) };
    expect(letters).toMatchObject([
      { id: 'torn', reason: 'undecodable', ...torn },
      { id: 'item-text', reason: 'undecodable', error: expect.stringMatching(/^TypeError/) },
    ]);
    expect((await world.deadIds()).sort()).toEqual(['item-text', 'torn']);
    shutdown.request();
    expect((await shutdown.done).totals).toMatchObject({ accepted: 4, completed: 2, failed: 2 });
  });

  it('needs no deadLetter, takes any error, and reports an onDeadLetter that throws', async () => {
    await world.fill([0]);
    const shutdown = new Shutdown();
    const onDeadLetter = () => {
      shutdown.request();
      throw new Error('no pager');
    };
    const handler = () => Promise.reject(new Error(`\0\n${'🙂'.repeat(1e5)}`));
    const outcome = outcomeOf(
      world.queue({ shutdown, onDeadLetter }).consume(handler, { retry: { attempts: 1 } }),
    );
    const { problems } = await shutdown.done;
    expect(await outcome).toEqual({ results: [] });
    expect(problems).toMatchObject([{ kind: 'callback', name: `${world.name}/onDeadLetter` }]);
    expect(await world.deadIds()).toEqual(['item-0']);
  });
}
