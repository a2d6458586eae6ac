import { BehaviorSubject, NEVER, of, throwError } from 'rxjs';
import { RateLimit, Shutdown, WorkQueue, boundedConcatMap, withAck } from 'rx-drain';
import { view } from '../../src/cli/view.js';
import { inVirtualTime } from '../../marble-tests/helpers.js';

const ignore = { error: () => {} };
const fail = () => throwError(() => new Error('down'));

function service(options = {}) {
  const shutdown = new Shutdown(options);
  const queue = new WorkQueue<number>({ capacity: 10, name: 'mail', shutdown });
  const stage = () => shutdown.snapshot().stages[0];
  const screen = () => view({ status: shutdown.snapshot(), atMs: 0 }, undefined).map((l) => l.text);
  return { shutdown, queue, stage, screen };
}

describe('the snapshot and top', () => {
  it('show the items that are unacknowledged', () => {
    const { queue, screen } = service();
    queue.consume((item) => (item === 1 ? [] : NEVER)).subscribe();
    queue.feed(of(1, 2, 3).pipe(withAck({ ack() {}, nack() {} }))).subscribe();
    expect(screen()).toContain('  3 messages: 1 done, 2 unacknowledged');
  });

  it('follow the limits as they change, over all consumers', () => {
    const { queue, stage, screen } = service();
    const concurrency$ = new BehaviorSubject(4);
    const rate$ = new BehaviorSubject({ limit: 10, perMs: 1_000 });
    queue.consume(() => NEVER, { concurrency$, rate$ }).subscribe();
    expect(stage()).toMatchObject({ concurrency: 4, rates: [{ limit: 10, perMs: 1_000 }] });
    concurrency$.next(2);
    rate$.next({ limit: 5, perMs: 250 });
    queue.consume(() => NEVER, { concurrency: 3 }).subscribe();
    stage()!.rates![0]!.limit = 99;
    expect(stage()).toMatchObject({ concurrency: 5, rates: [{ limit: 5, perMs: 250 }] });
    expect(screen().slice(-2)).toEqual(['Limits:', '  mail: concurrency 5, rate 5 per 250 ms']);
  });

  it('say that a stage waits for a rate, or for a hold on it', () => {
    const seen: unknown[] = [];
    inVirtualTime(({ at }) => {
      const { queue, stage, screen } = service();
      const tokens = new RateLimit({ limit: 5, perMs: 50, cost: (n: number) => n });
      queue.consume(() => [], { rate: [tokens, { limit: 9, perMs: 50 }] }).subscribe();
      for (const n of [4, 4]) queue.offer(n);
      at(10, () => seen.push(stage()?.waitingFor, screen().at(-1)));
      at(20, () => tokens.hold(50));
      at(60, () => seen.push(stage()?.waitingFor));
      at(80, () => seen.push(stage()?.waitingFor));
    });
    const rates = 'rate 5 in cost per 50 ms (shared), rate 9 per 50 ms';
    const line = `  mail: concurrency 1, ${rates}, waiting for its rate`;
    expect(seen).toEqual([['rate'], line, ['hold'], undefined]);
  });

  it("say that a stage waits for a group's limit, or for the next stage", () =>
    inVirtualTime(() => {
      const { shutdown, screen } = service();
      const queue = new WorkQueue({ name: 'jobs', group: (n: number) => n > 9, shutdown });
      const handler = (n) => (n > 9 ? NEVER : [n]);
      const next = boundedConcatMap(() => NEVER, { capacity: 1 });
      queue.consume(handler, { concurrency: 4, groupConcurrency: 1 }).pipe(next).subscribe();
      for (const n of [10, 11]) queue.offer(n);
      expect(screen().at(-1)).toBe("  jobs: concurrency 4, waiting for a group's limit");
      for (const n of [1, 2, 3]) queue.offer(n);
      expect(screen().at(-1)).toContain('waiting for the next stage');
    }));

  it('give no concurrency for take, which has no limit', () => {
    const { queue, stage, screen } = service();
    void queue.take();
    expect(stage()).not.toHaveProperty('concurrency');
    expect(screen()).not.toContain('Limits:');
  });

  it.each([false, true])('count the items that back off (requeue: %s)', (requeue) => {
    const seen: unknown[] = [];
    inVirtualTime(({ at }) => {
      const { queue, stage, screen } = service();
      const retry = { attempts: 2, delayMs: 50, requeue };
      queue.consumeBatches(fail, { size: 3, retry, deadLetter() {} }).subscribe();
      queue.pause();
      for (const n of [1, 2, 3]) queue.offer(n);
      queue.resume();
      at(10, () => seen.push(stage()?.backingOff, screen().at(-1)));
      at(60, () => seen.push(stage()?.backingOff));
    });
    expect(seen).toEqual([3, '  mail: concurrency 1, 3 backing off', undefined]);
  });

  it('show a pause of either kind while it lasts', () => {
    const { queue, stage, screen } = service();
    queue.pause();
    expect([stage()?.paused, screen().at(-1)]).toEqual([true, '  mail: paused']);
    queue.resume();
    const paused$ = new BehaviorSubject(true);
    queue.consume(() => NEVER, { paused$ }).subscribe();
    expect(stage()?.paused).toBe(true);
    paused$.next(false);
    expect(stage()).not.toHaveProperty('paused');
  });

  it('show an open breaker until a trial succeeds', () => {
    const seen: unknown[] = [];
    inVirtualTime(({ at }) => {
      const { queue, stage, screen } = service();
      const breaker = { failures: 2, openMs: 50 };
      queue.consume((n) => (n < 3 ? fail() : [n]), { breaker, deadLetter() {} }).subscribe();
      for (const n of [1, 2, 3]) queue.offer(n);
      at(10, () => seen.push(stage()?.breakerOpen, screen().at(-1)));
      at(60, () => seen.push(stage()?.breakerOpen));
    });
    expect(seen).toEqual([true, '  mail: concurrency 1, breaker open', undefined]);
  });
});

it('the log says that a pause holds the drain, and takes no abort for a pause', () => {
  const warn = jest.fn();
  inVirtualTime(() => {
    const { shutdown, queue } = service({ logger: { info() {}, warn } });
    const other = new WorkQueue({ capacity: 1, name: 'other', shutdown });
    queue.consume(() => NEVER, { paused$: new BehaviorSubject(true) }).subscribe(ignore);
    queue.offer(1);
    other.offer(1);
    shutdown.request();
  });
  expect(warn.mock.calls[0][0].waitingOn).toEqual([
    'stage mail: 1 queued, 0 running, paused',
    'stage other: 1 queued, 0 running',
  ]);
});
