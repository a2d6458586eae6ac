/* Real timers and promises: a fake clock would run every timer in the test's own context. */
import { AsyncLocalStorage } from 'node:async_hooks';
import {
  BehaviorSubject,
  Subject,
  concatMap,
  defer,
  lastValueFrom,
  merge,
  take,
  throwError,
  timer,
} from 'rxjs';
import { WorkQueue, boundedBatchMap, boundedBuffer, boundedMergeMap, type Job } from 'rx-drain';
import { sleep } from '../../marble-tests/helpers';
import { useStillClock } from '../engine/still-clock.js';

useStillClock();

const storage = new AsyncLocalStorage<string>();
const capture = () => AsyncLocalStorage.snapshot();
const TENANTS = ['a', 'b', 'c', 'd', 'e', 'f'];

/** Something that a stranger drives, such as a shared connection. */
const ticks$ = new Subject<void>();
let ticker;
beforeAll(() => storage.run('stranger', () => (ticker = setInterval(() => ticks$.next(), 1))));
afterAll(() => clearInterval(ticker));

/** Each calls `look` wherever its own code runs. */
const handlers = {
  'a plain function': (look) => void look(),
  'an async function': async (look) => (look(), await sleep(1), look()),
  'a timer': (look) => defer(() => (look(), timer(1))),
  'a shared Subject': (look) => defer(() => (look(), ticks$.pipe(take(1)))),
  'an async generator': async function* (look) {
    yield look();
    await sleep(1);
    yield look();
  },
};

const retry = { attempts: 2, delayMs: 1 };
const policies = {
  'no policy': {},
  concurrency: { concurrency: 3, ordered: true },
  key: { concurrency: 2, key: (item) => item < 'd' },
  retry: { retry },
  requeue: { retry: { ...retry, requeue: true } },
  breaker: { retry: { ...retry, requeue: true }, breaker: { failures: 2, openMs: 1 } },
  rate: { rate: { limit: 2, perMs: 2 } },
};

/** Fails each item's first attempt if it will be retried, and notes every context that it sees. */
function witness(work, policy) {
  const seen = new Set<string>();
  const tried = new Set();
  const handler = (item) => {
    const look = () => seen.add(`${item} in ${storage.getStore()}`);
    if (!policy.retry || tried.has(item)) return work(look);
    tried.add(item);
    look();
    return ticks$.pipe(concatMap(() => throwError(() => 'failure')));
  };
  return { handler, seen: () => [...seen].sort() };
}

const all = (context?) => TENANTS.map((item) => `${item} in ${context ?? item}`);

const senders = {
  put: (queue, item) => queue.put(item),
  offer: async (queue, item) => {
    while (queue.offer(item) === 'full') await sleep(1);
  },
  submit: (queue, item) => queue.submit(item),
  submit$: (queue, item) => lastValueFrom(queue.submit$(item), { defaultValue: 0 }),
  permit: async (queue, item) => (await queue.reserve()).put(item),
};

const cases = Object.keys(handlers).flatMap((work) =>
  Object.keys(policies).map((policy) => [work, policy]),
);

describe.each([
  ["its consumer's context", {}, all('consumer')],
  ["its sender's context with capture", { capture }, all()],
])('a handler runs in %s', (_, options, expected) => {
  test.each(cases)('in a queue: %s, with %s', async (work, policy) => {
    for (const send of Object.values(senders)) {
      const { handler, seen } = witness(handlers[work], policies[policy]);
      const queue = new WorkQueue({ capacity: 2, ...options });
      const done = storage.run('consumer', () =>
        lastValueFrom(queue.consume(handler, policies[policy]), { defaultValue: 0 }),
      );
      await Promise.all(TENANTS.map((item) => storage.run(item, () => send(queue, item))));
      queue.close();
      await done;
      expect(seen()).toEqual(expected);
    }
  });

  test.each(['paused$', 'concurrency$', 'resume', 'cancel'])(
    'when %s lets it start',
    async (cause) => {
      const paused$ = new BehaviorSubject(cause === 'paused$');
      const concurrency$ = new BehaviorSubject(1);
      const queue = new WorkQueue({ capacity: 9, ...options });
      const { handler, seen } = witness(handlers['a plain function'], {});
      const blocking = (item) => (item === 'blocker' ? new Subject() : handler(item));
      storage.run('consumer', () => queue.consume(blocking, { paused$, concurrency$ }).subscribe());
      if (cause === 'resume') queue.pause();
      const blocker =
        ['concurrency$', 'cancel'].includes(cause) && queue.submit$('blocker').subscribe();
      for (const item of TENANTS) storage.run(item, () => queue.offer(item));
      expect(seen()).toEqual([]);
      storage.run('stranger', () => {
        if (cause === 'cancel' && blocker) blocker.unsubscribe();
        else if (cause === 'concurrency$') concurrency$.next(2);
        else if (cause === 'paused$') paused$.next(false);
        else queue.resume();
      });
      while (queue.stats().queued > 0) await sleep(1);
      expect(seen()).toEqual(expected);
    },
  );
});

describe('behind a Subject, a handler runs in the context of the subscription', () => {
  async function through(operator) {
    const items$ = new Subject();
    const done = storage.run('consumer', () =>
      lastValueFrom(items$.pipe(operator), { defaultValue: 0 }),
    );
    for (const item of TENANTS) storage.run(item, () => items$.next(item));
    storage.run('stranger', () => items$.complete());
    await done;
  }

  test.each(cases)('%s, with %s', async (work, policy) => {
    const { handler, seen } = witness(handlers[work], policies[policy]);
    await through(boundedMergeMap(handler, { capacity: 9, concurrency: 1, ...policies[policy] }));
    expect(seen()).toEqual(all('consumer'));
  });

  test.each(Object.keys(handlers))('%s, in batches', async (work) => {
    const { handler, seen } = witness(handlers[work], {});
    await through(boundedBatchMap(handler, { capacity: 9, size: 4 }));
    expect(seen()).toEqual(['a,b,c,d in consumer', 'e,f in consumer']);
  });

  test.each(Object.keys(handlers))('%s, in a job', async (work) => {
    const { handler, seen } = witness(handlers[work], {});
    await through((items$) =>
      items$.pipe(
        boundedBuffer({ capacity: 9 }),
        concatMap((job: Job<string>) => job.run(handler)),
      ),
    );
    expect(seen()).toEqual(all('consumer'));
  });
});

test.each(Object.keys(handlers))('each of several consumers keeps its own: %s', async (work) => {
  const queue = new WorkQueue({ capacity: 2 });
  const seen = new Set();
  const consumer = (name) =>
    defer(() => {
      const look = () => seen.add(`${name} in ${storage.getStore()}`);
      const results$ = new Subject();
      const handler = () => handlers[work](look);
      storage.run(name, () => queue.consume(handler, { key: String }).subscribe(results$));
      return results$;
    });
  const done = lastValueFrom(merge(consumer('one'), consumer('two')), { defaultValue: 0 });
  await Promise.all(TENANTS.map((item) => storage.run(item, () => queue.submit(item))));
  queue.close();
  await done;
  expect([...seen].sort()).toEqual(['one in one', 'two in two']);
});

test('a consumer that was subscribed in no context runs in none', async () => {
  const queue = new WorkQueue({ capacity: 1 });
  queue.consume(async () => storage.getStore()).subscribe();
  expect(await storage.run('a', () => queue.submit('a'))).toBeUndefined();
});

test('the code after an awaited submit is in the context of its sender', async () => {
  const queue = new WorkQueue({ capacity: 1 });
  storage.run('consumer', () => queue.consume(() => sleep(1)).subscribe());
  const send = (item) =>
    storage.run(item, async () => (await queue.submit(item), storage.getStore()));
  expect(await Promise.all(TENANTS.map(send))).toEqual(TENANTS);
});

test("with capture, an item that replaces another runs in its own sender's context", () => {
  const queue = new WorkQueue({ capacity: 1, latestBy: () => 1, capture });
  for (const item of TENANTS) storage.run(item, () => queue.offer(item));
  const seen = [];
  queue.consume((item) => void seen.push(item, storage.getStore())).subscribe();
  expect(seen).toEqual(['f', 'f']);
});

test.each([
  ['consumer', {}],
  ['a', { capture }],
])("onRetry and deadLetter follow an async handler's context: %s", async (context, options) => {
  const seen = [];
  const look = () => seen.push(storage.getStore());
  const queue = new WorkQueue({ capacity: 9, ...options });
  const handler = () => Promise.reject(new Error('failure'));
  const policy = { retry, onRetry: look, deadLetter: look };
  storage.run('consumer', () => queue.consume(handler, policy).subscribe());
  await expect(storage.run('a', () => queue.submit('a'))).rejects.toThrow('failure');
  expect(seen).toEqual([context, context]);
});
