/* An order service and an editor, at the sizes at which each of these tasks is met. */
import { AsyncLocalStorage } from 'node:async_hooks';
import { BehaviorSubject, Subject } from 'rxjs';
import { WorkQueue, boundedMergeMap, pull } from 'rx-drain';
import { follow, record, sleep, taking, useFakeClock } from '../../marble-tests/helpers';

const { tick } = useFakeClock();
const range = (count) => Array.from({ length: count }, (_, index) => index);
const sorted = (numbers) => numbers.toSorted((a, b) => a - b);

test('each of 100 requests awaits its own result, or its own error', async () => {
  const orders = new WorkQueue<number, string>({ capacity: 5 });
  const save = async (id) => {
    await sleep(1 + (id % 7));
    if (id % 10 === 0) throw new Error(`bad ${id}`);
    return `saved ${id}`;
  };
  record(orders.consume(save, { concurrency: 4, deadLetter: () => {} }));
  const answers = Promise.all(range(100).map((id) => orders.submit(id).catch((e) => e.message)));
  await tick(1_000);
  expect(await answers).toEqual(range(100).map((id) => `${id % 10 ? 'saved' : 'bad'} ${id}`));
});

test('a cancelled upload gives up its place, and does not count as completed', async () => {
  const uploads = new WorkQueue({ capacity: 1 });
  const { values } = record(uploads.consume(taking(10)));
  const controller = new AbortController();
  uploads.offer('a');
  follow(uploads.submit('b', { signal: controller.signal }));
  expect(uploads.offer('c')).toBe('full');
  controller.abort();
  expect(uploads.offer('c')).toBe('accepted');
  await tick(20);
  expect([values, uploads.stats()]).toMatchObject([['a', 'c'], { completed: 2, dropped: 1 }]);
});

test("typing in one document never drops another document's last edit", async () => {
  const byId = ({ id }) => id;
  const saves = new WorkQueue({ capacity: 2, latestBy: byId, overflow: 'drop-oldest' });
  const { values } = record(saves.consume(taking(100), { key: byId }));
  saves.offer({ id: 'letter', version: 0 });
  saves.offer({ id: 'notes', version: 1 });
  for (const version of range(50)) saves.offer({ id: 'letter', version: version + 1 });
  await tick(300);
  expect(values.map(({ id, version }) => `${id} ${version}`)).toEqual([
    'letter 0',
    'notes 1',
    'letter 50',
  ]);
});

test('lowering the concurrency from 8 to 2 abandons none of 40 items', async () => {
  const concurrency$ = new BehaviorSubject(8);
  const queue = new WorkQueue({ capacity: 40 });
  const { values } = record(queue.consume(taking(10), { concurrency$ }));
  for (const id of range(40)) queue.offer(id);
  concurrency$.next(2);
  expect(queue.stats().running).toBe(8);
  await tick(10);
  expect(queue.stats().running).toBe(2);
  await tick(160);
  expect([values, queue.stats().abandoned]).toEqual([range(40), 0]);
});

describe('retries', () => {
  /** @param refusal - The error for an attempt, if it fails. */
  function client(count, refusal, policy) {
    const begin = Date.now();
    const [attempts, buried] = [[], []];
    const call = async (id, { attempt }) => {
      const error = refusal(id, attempt, Date.now() - begin);
      attempts.push(Date.now() - begin);
      await sleep(10);
      if (error) throw error;
      return id;
    };
    const deadLetter = (id) => buried.push(id);
    const stage = boundedMergeMap(call, { capacity: 16, concurrency: 4, deadLetter, ...policy });
    return { attempts, buried, result: record(pull(range(count)).pipe(stage)) };
  }

  test('obey Retry-After', async () => {
    const retry = { attempts: 2, delay: (error) => error.retryAfter * 1_000 };
    const { attempts } = client(1, (_, attempt) => attempt === 1 && { retryAfter: 120 }, { retry });
    await tick(200_000);
    expect(attempts).toEqual([0, 120_010]);
  });

  test('of four items keep none of 50 healthy ones waiting', async () => {
    const retry = { attempts: 2, delayMs: 10_000, requeue: true };
    const { result } = client(54, (id, attempt) => id < 4 && attempt === 1, { retry });
    await tick(500);
    expect(result.values).toEqual(range(54).slice(4));
    await tick(10_000);
    expect([sorted(result.values), result.end]).toEqual([range(54), 'complete']);
  });

  test('are held by paused$', async () => {
    const paused$ = new Subject();
    const { attempts } = client(1, (_, attempt) => attempt === 1, {
      retry: { attempts: 2 },
      paused$,
    });
    paused$.next(true);
    await tick(5_000);
    paused$.next(false);
    await tick(10);
    expect(attempts).toEqual([0, 5_000]);
  });

  const outage = (id, _, time) => id === 77 || (time >= 100 && time < 10_100);
  const breaker = { failures: 5, openMs: 1_000 };

  test('alone bury good items in a ten-second outage', async () => {
    const { buried } = client(200, outage, { retry: { attempts: 5 } });
    await tick(60_000);
    expect(buried.length).toBeGreaterThan(20);
  });

  test.each([false, true])(
    'with a breaker bury only the poison item (requeue %s)',
    async (requeue) => {
      const { buried, result } = client(200, outage, { retry: { attempts: 5, requeue }, breaker });
      await tick(60_000);
      expect([buried, result.end]).toEqual([[77], 'complete']);
      expect(sorted(result.values)).toEqual(range(200).filter((id) => id !== 77));
    },
  );
});

test("none of 100 handlers runs in another request's context", async () => {
  const tenant = new AsyncLocalStorage();
  const queue = new WorkQueue({ capacity: 100 });
  const { values } = record(queue.consume(async () => tenant.getStore(), { concurrency: 2 }));
  for (const id of range(100)) tenant.run(id, () => queue.offer(id));
  await tick(100);
  expect(values).toEqual(Array(100).fill(undefined));
});
