import { inspect } from 'node:util';
import { NEVER, of } from 'rxjs';
import * as drain from 'rx-drain';

const { Shutdown, WorkQueue, boundedBatchMap, boundedBuffer, boundedConcatMap, boundedMergeMap } =
  drain;
const noop = () => {};
const stage = (options) => () => boundedMergeMap(noop, { capacity: 4, concurrency: 1, ...options });
const batches = (options) => () => boundedBatchMap(noop, { capacity: 4, size: 2, ...options });
const queue = (options = {}) => new WorkQueue({ capacity: 4, ...options });
const retry = (options) => stage({ retry: { attempts: 2, ...options } });
const whole = 'must be a whole number of at least';
const ms = (least) => `must be whole milliseconds from ${least} to 2147483647`;
const phases = 'must be one of traffic, requests, producers, consumers, resources';

test.each(
  [
    [stage({ capacity: 0 }), `capacity ${whole} 1; got 0.`],
    [stage({ capacity: 1.5 }), `capacity ${whole} 1; got 1.5.`],
    [stage({ capacity: Infinity }), `capacity ${whole} 1; got Infinity.`],
    [stage({ concurrency: NaN }), `concurrency ${whole} 1; got NaN.`],
    [stage({ maxBytes: -1, sizeOf: noop }), `maxBytes ${whole} 1; got -1.`],
    [
      stage({ overflow: 'block' }),
      'overflow must be one of error, drop-newest, drop-oldest; got "block".',
    ],
    [stage({ timeoutMs: 0 }), `timeoutMs ${ms(1)}; got 0.`],
    [stage({ timeoutMs: 2 ** 31 }), `timeoutMs ${ms(1)}; got 2147483648.`],
    [stage({ rate: { limit: 0, perMs: 1 } }), `rate.limit ${whole} 1; got 0.`],
    [stage({ rate: { limit: 1, perMs: 0.5 } }), `rate.perMs ${ms(1)}; got 0.5.`],
    [retry({ attempts: 0 }), `retry.attempts ${whole} 1; got 0.`],
    [retry({ delayMs: -1 }), `retry.delayMs ${ms(0)}; got -1.`],
    [retry({ delayMs: 9, maxDelayMs: 8 }), `retry.maxDelayMs ${ms(9)}; got 8.`],
    [retry({ jitter: 1.1 }), 'retry.jitter must be a number from 0 to 1; got 1.1.'],
    [retry({ jitter: -0.1 }), 'retry.jitter must be a number from 0 to 1; got -0.1.'],
    [batches({ size: 0 }), `size ${whole} 1; got 0.`],
    [batches({ size: 5 }), 'size must be at most the capacity, 4; got 5.'],
    [batches({ lingerMs: -1 }), `lingerMs ${ms(0)}; got -1.`],
    [() => drain.drainTimeout(NEVER, -1), `limitMs ${ms(0)}; got -1.`],
    [() => queue({ maxWaiting: -1 }), `maxWaiting ${whole} 0; got -1.`],
    [() => queue().put$(1, { timeoutMs: -1 }), `timeoutMs ${ms(0)}; got -1.`],
    [
      () => queue({ priority: () => NaN }).offer(1),
      "priority's result must be a finite number; got NaN.",
    ],
    [
      () => queue({ maxBytes: 1, sizeOf: () => -1 }).offer(1),
      `sizeOf's result ${whole} 0; got -1.`,
    ],
    [() => new Shutdown({ graceMs: Infinity }), `graceMs ${ms(0)}; got Infinity.`],
    [() => new Shutdown().child('c', { cleanupMs: -1 }), `cleanupMs ${ms(0)}; got -1.`],
    [
      () => new Shutdown({ phaseLimitsMs: { requests: -1 } }),
      `phaseLimitsMs.requests ${ms(0)}; got -1.`,
    ],
    [
      () => new Shutdown({ phaseLimitsMs: { http: 1 } }),
      `A key of phaseLimitsMs ${phases}; got "http".`,
    ],
    [() => new Shutdown().phase$('http'), `phase ${phases}; got "http".`],
    [() => new Shutdown().spawn('t', noop, { phase: 'http' }), `phase ${phases}; got "http".`],
  ].map(([make, message]) => [message, make]),
)('RangeError: %s', (message, make) => {
  expect(make).toThrow(new RangeError(message));
  expect(make).toThrow(RangeError);
});

test.each(
  [
    [() => new WorkQueue(null), 'The options of WorkQueue must be an object; got null.'],
    [() => new Shutdown(5), 'The options of Shutdown must be an object; got 5.'],
    [
      () => boundedConcatMap({}, { capacity: 1 }),
      'handler must be a function; got a value of type object.',
    ],
    [
      () =>
        of(1)
          .pipe(boundedBuffer({ capacity: 1 }))
          .forEach((job) => job.run(1)),
      'handler must be a function; got 1.',
    ],
    [stage({ capacity: '4' }), `capacity ${whole} 1; got "4".`],
    [stage({ name: 1 }), 'name must be a string; got 1.'],
    [stage({ onAbandon: [] }), 'onAbandon must be a function; got a value of type object.'],
    [stage({ key: 'id' }), 'key must be a function; got a string.'],
    [stage({ ordered: 1 }), 'ordered must be a boolean; got 1.'],
    [stage({ retry: 3 }), 'retry must be an object; got 3.'],
    [stage({ shutdown: NEVER }), 'shutdown must be a Shutdown; got a value of type object.'],
    [stage({ demand: true }), 'demand must be a Demand; got true.'],
    [stage({ maxBytes: 1 }), 'maxBytes and sizeOf go together; got only one.'],
    [stage({ sizeOf: noop }), 'maxBytes and sizeOf go together; got only one.'],
    [retry({ jitter: true }), 'retry.jitter must be a number from 0 to 1; got true.'],
    [retry({ when: true }), 'retry.when must be a function; got true.'],
    [batches({ key: noop }), 'key does not combine with batches, which mix keys.'],
    [
      () => boundedConcatMap(noop, { capacity: 1, concurrency: 2 }),
      'concurrency and key are options of boundedMergeMap.',
    ],
    [
      () => boundedBuffer({ capacity: 1, ordered: true }),
      'key and ordered are options of boundedMergeMap.',
    ],
    [
      () => drain.pull(NEVER),
      'source is an Observable, which cannot be pulled. Pipe it straight into a stage.',
    ],
    [() => drain.pull([], { onUnsent: 1 }), 'onUnsent must be a function; got 1.'],
    [() => drain.withDemand(), 'factory must be a function; got undefined.'],
    [() => drain.shield(new Shutdown()), 'name must be a string; got undefined.'],
    [() => queue({ priority: 1 }), 'priority must be a function; got 1.'],
    [
      () => queue({ capture: noop }).offer(1),
      "capture's result must be a function; got undefined.",
    ],
    [
      () => queue({ priority: noop }).consume(noop, { key: noop }),
      'priority does not combine with key or ordered.',
    ],
    [
      () => queue({ priority: noop }).consumeBatches(noop, { size: 1, ordered: true }),
      'priority does not combine with key or ordered.',
    ],
    [
      () => queue({ priority: noop, overflow: 'drop-oldest' }),
      "priority does not combine with overflow: 'drop-oldest', which could drop the most urgent item.",
    ],
    [
      () => queue({ capture: noop }).consumeBatches(noop, { size: 1 }),
      'capture does not combine with batches, which mix contexts.',
    ],
    ...['concurrency', 'ordered', 'key', 'retry', 'timeoutMs', 'rate', 'deadLetter'].map(
      (option) => [
        () => queue({ [option]: 1 }),
        `${option} is an option of consume(), not of the queue.`,
      ],
    ),
    [() => queue().put(1, { signal: null }), 'signal must be an AbortSignal; got null.'],
    [() => queue().take({ signal: 1 }), 'signal must be an AbortSignal; got 1.'],
    [
      () => queue().take({ timeoutMs: 1 }),
      'take has no timeoutMs. Pass signal: AbortSignal.timeout(ms).',
    ],
    [() => queue().producer(), 'name must be a string; got undefined.'],
    [() => queue().close({ afterProducers: 1 }), 'afterProducers must be a boolean; got 1.'],
    [() => new Shutdown({ phaseLimitsMs: 1 }), 'phaseLimitsMs must be an object; got 1.'],
    [() => new Shutdown().spawn(noop), 'name must be a string; got a value of type function.'],
    [
      () => new Shutdown().spawn('t', NEVER),
      'work must be a function; got a value of type object.',
    ],
    [() => new Shutdown().spawn('t', noop, { main: 1 }), 'main must be a boolean; got 1.'],
    [() => new Shutdown().on('traffic', 'h'), 'hook must be a function; got undefined.'],
    [() => new Shutdown().defer('db'), 'close must be a function; got undefined.'],
    [() => new Shutdown().child(), 'name must be a string; got undefined.'],
  ].map(([make, message]) => [message, make]),
)('TypeError: %s', async (message, make) => {
  await expect(async () => make()).rejects.toMatchObject({ name: 'TypeError', message });
});

test('the limits themselves are allowed', () => {
  const makers = [
    retry({ jitter: 1, delayMs: 0 }),
    stage({ timeoutMs: 2 ** 31 - 1 }),
    batches({ size: 4, lingerMs: 0 }),
  ];
  for (const make of makers) expect(make()).toBeInstanceOf(Function);
  expect(new Shutdown({ graceMs: 0, phaseLimitsMs: { traffic: undefined } }).state).toBe('running');
});

test.each([
  [new drain.DrainTimeoutError(5), 'DrainTimeoutError', 'DRAIN_TIMEOUT', /within 5 ms\. Allow/],
  [new drain.DrainAbortedError('why'), 'DrainAbortedError', 'DRAIN_ABORTED', /aborted: why\. Take/],
  [
    new drain.HandlerTimeoutError('q', 5),
    'HandlerTimeoutError',
    'HANDLER_TIMEOUT',
    /"q" took over 5 ms\. Raise/,
  ],
  [
    new drain.QueueFullError('q', 'secret', 'Wait.'),
    'QueueFullError',
    'QUEUE_FULL',
    /"q" is full\. Wait/,
  ],
  [
    new drain.QueueClosedError('q', 'secret'),
    'QueueClosedError',
    'QUEUE_CLOSED',
    /"q" is closed\. To send/,
  ],
  [
    new drain.ItemTooLargeError('"q" holds 8 bytes; an item has 9.', 'secret'),
    'ItemTooLargeError',
    'ITEM_TOO_LARGE',
    /"q" holds 8 bytes; an item has 9/,
  ],
])('%s has a code and advice, and does not print its item', (error, name, code, message) => {
  expect(error).toMatchObject({ name, code, message: expect.stringMatching(message) });
  expect(inspect(error) + JSON.stringify(error)).not.toContain('secret');
});
