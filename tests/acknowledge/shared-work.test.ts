// Items that have several parts, and work that several items share.
import * as rx from 'rxjs';
import {
  Shutdown,
  WorkQueue,
  boundedBatchMap,
  boundedConcatMap,
  boundedMergeMap,
  pull,
} from 'rx-drain';
import { follow, forever, record, sleep, taking, throwing } from '../../marble-tests/helpers';
import { range } from '../compose/helpers';
import { useStops } from '../defaults/helpers';
import { answering } from './helpers';

const { tick, stop } = useStops();
const boom = new Error('boom');
const failAfter = (ms, error) => sleep(ms).then(throwing(error));

describe('an item whose parts end in different ways', () => {
  async function answerOf(parts) {
    const answers = [];
    const { from } = answering({ nack: (_, reason, outcome) => answers.push([outcome, reason]) });
    const result = record(
      from('a').pipe(
        boundedConcatMap(() => parts),
        boundedMergeMap((part: () => unknown) => part()),
      ),
    );
    await tick(10);
    result.unsubscribe();
    return answers;
  }

  test('has failed, though another part is handed back later', async () => {
    expect(await answerOf([() => failAfter(1, boom), () => rx.NEVER])).toEqual([['failed', boom]]);
  });

  test('has the first of two errors', async () => {
    const parts = [() => failAfter(2, new Error('later')), () => failAfter(1, boom)];
    expect(await answerOf(parts)).toEqual([['failed', boom]]);
  });

  test('goes back, though another part is done later', async () => {
    const shutdown = new Shutdown();
    const { answers, from } = answering();
    const parts = boundedConcatMap(() => [1, 2]);
    record(from('a').pipe(parts, boundedConcatMap(taking(5), { shutdown, drain: 'running' })));
    await stop(shutdown);
    expect(answers).toEqual(['a!']);
  });
});

describe('the results of a batch of submitted items', () => {
  function start(...others) {
    const queue = new WorkQueue({ capacity: 9 });
    const controllers = [new AbortController(), new AbortController()];
    const answers = controllers.map(({ signal }, item) => follow(queue.submit(item, { signal })));
    others.forEach((item) => queue.offer(item));
    const signals = [];
    const write = (_item, { signal }) => (signals.push(signal), rx.NEVER);
    const shutdown = new Shutdown();
    const last = boundedConcatMap(write, { name: 'write', shutdown });
    record(queue.consumeBatches(() => ['first', 'second']).pipe(last));
    const counts = () => shutdown.snapshot().stages.find(({ name }) => name === 'write');
    return { controllers, answers, signals, counts };
  }

  test('are worked on until all of those are cancelled', async () => {
    const { controllers, answers, signals, counts } = start();
    await tick(1);
    controllers[0].abort();
    await tick(1);
    expect(answers.map(({ state }) => state)).toEqual(['rejected', 'pending']);
    expect(counts()).toMatchObject({ running: 1, queued: 1 });
    controllers[1].abort(boom);
    await tick(1);
    expect(signals.map(({ reason }) => reason)).toEqual([boom]);
    expect(counts()).toMatchObject({ running: 0, queued: 0, dropped: 2 });
  });

  test('go on if the batch also held an item that was only offered', async () => {
    const { controllers, counts } = start('offered');
    await tick(1);
    controllers.forEach((controller) => controller.abort());
    await tick(1);
    expect(counts()).toMatchObject({ running: 1, queued: 1, dropped: 0 });
  });

  test('do not linger in a later batch, if one of the items is waited for', async () => {
    const queue = new WorkQueue();
    queue.offer('offered');
    const answer = follow(queue.submit('submitted'));
    record(queue.consumeBatches(() => ['result']).pipe(boundedBatchMap(taking(1))));
    await tick(5);
    expect(answer.state).toBe('resolved');
  });

  test('end the stream when they fail, if nobody answers for one of the items', async () => {
    const queue = new WorkQueue();
    queue.offer('offered');
    const answer = follow(queue.submit('submitted'));
    const result = record(queue.consumeBatches(() => [1]).pipe(boundedConcatMap(throwing(boom))));
    await tick(5);
    expect([answer.value, result.end]).toEqual([boom, boom]);
  });
});

test('a cancellation reaches the parts that are left of very many', async () => {
  const [queue, controller, shutdown] = [new WorkQueue(), new AbortController(), new Shutdown()];
  const write = (part) => (part % 50 === 0 ? rx.NEVER : undefined);
  record(queue.consume(() => range(200)).pipe(boundedMergeMap(write, { shutdown })));
  follow(queue.submit('a', { signal: controller.signal }));
  await tick(5);
  controller.abort();
  expect(shutdown.snapshot().stages[0]).toMatchObject({ completed: 196, dropped: 4, running: 0 });
});

test('a checkpoint is called once for the items that end in one batch', async () => {
  const checkpoints = [];
  const onCheckpoint = (item) => void checkpoints.push(item);
  const batches = (size) => boundedBatchMap(taking(1), { size });
  const first = boundedConcatMap((item) => [item], { onCheckpoint });
  record(pull(range(12)).pipe(first, batches(2), batches(3)));
  await tick(20);
  expect(checkpoints).toEqual([5, 11]);
});

describe('a checkpoint after another', () => {
  function start(source$, last) {
    const checkpoints = { first: [], second: [] };
    const noting = (name) =>
      boundedConcatMap((item) => [item], { onCheckpoint: (item) => checkpoints[name].push(item) });
    return { checkpoints, result: record(source$.pipe(noting('first'), noting('second'), last)) };
  }
  const failing = boundedConcatMap((item) => (item === 'b' ? failAfter(1, boom) : sleep(1)));

  test('passes a failed item that nack has taken', async () => {
    const { checkpoints } = start(answering().from('abc'), failing);
    await tick(10);
    expect([checkpoints.first.at(-1), checkpoints.second.at(-1)]).toEqual(['c', 'c']);
  });

  test('stays before a failed item that nobody has taken', async () => {
    const { checkpoints } = start(pull('abc'), failing);
    await tick(10);
    expect(checkpoints).toEqual({ first: ['a'], second: ['a'] });
  });

  test('stays before an item whose dead letter has failed', async () => {
    const last = boundedConcatMap((item) => (item === 'b' ? failAfter(1, boom) : sleep(1)), {
      deadLetter: throwing(new Error('The dead letters are away.')),
    });
    const { checkpoints } = start(answering().from('abc'), last);
    await tick(10);
    expect(checkpoints).toEqual({ first: ['a'], second: ['a'] });
  });
});

describe('a stop that waits for answers', () => {
  test('fails the stream at the deadline, once, though two sources hang', async () => {
    const shutdown = new Shutdown({ graceMs: 20 });
    const { from } = answering({ ack: forever });
    const result = record(
      rx.merge(from('a'), from('b')).pipe(boundedConcatMap(taking(1), { shutdown })),
    );
    await tick(5);
    expect(result.end).toBeUndefined();
    await stop(shutdown);
    expect(result.end.code).toBe('DRAIN_TIMEOUT');
  });

  test('names no answer as open if all were given, though the source is still there', async () => {
    const shutdown = new Shutdown({ graceMs: 20 });
    const { answers, operator } = answering();
    const source$ = rx.concat(rx.of('a'), rx.NEVER);
    shutdown.spawn('messages', () => source$.pipe(operator));
    const { problems } = await stop(shutdown);
    expect([answers, problems.map(({ kind }) => kind)]).toEqual([['a'], ['task']]);
  });
});

describe('an item that fails because of the stop', () => {
  async function run(sourceOf) {
    const shutdown = new Shutdown();
    const closed = new WorkQueue({ name: 'mail' });
    closed.close();
    const send = (item) => sleep(5).then(() => closed.put(item));
    record(sourceOf(boundedConcatMap(send, { shutdown })));
    return stop(shutdown);
  }

  test('leaves the report ok if a broker will deliver it again', async () => {
    const { reasons, from } = answering();
    const report = await run((stage) => from('a').pipe(stage));
    expect(report).toMatchObject({ ok: true, warnings: [{ code: 'QUEUE_CLOSED' }] });
    expect(reasons).toMatchObject([{ message: expect.stringContaining('the stop made it fail') }]);
  });

  test('does not if it was submitted, and its sender hears the error', async () => {
    const queue = new WorkQueue();
    const answer = follow(queue.submit('a'));
    const report = await run((stage) => queue.consume((item) => [item]).pipe(stage));
    expect([report.ok, answer.value.code]).toEqual([false, 'QUEUE_CLOSED']);
  });

  test('does not if only a checkpoint follows it', async () => {
    const first = boundedConcatMap((item) => [item], { onCheckpoint: () => {} });
    expect((await run((stage) => pull('a').pipe(first, stage))).ok).toBe(false);
  });
});
