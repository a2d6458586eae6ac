import fc from 'fast-check';
import { NEVER, defer, finalize, from, of, takeUntil } from 'rxjs';
import { RateLimit, Shutdown, WorkQueue, boundedBatchMap, boundedMergeMap, pull } from 'rx-drain';
import { abandonLog, record, taking, throwing } from '../../marble-tests/helpers';
import { failing, range, startsOf } from './helpers';

/** An item such as `'a1'` is of the group `a`. */
const group = (item) => item[0];
const flood = (name, count) => range(count).map((index) => `${name}${index}`);

function queueOf(items, options = {}) {
  const queue = new WorkQueue({ group, ...options });
  for (const item of items) queue.put$(item).subscribe({ error: () => {} });
  return queue;
}

describe('turns', () => {
  test('groups alternate in an operator, and each keeps its order', () => {
    const items = [...flood('a', 4), ...flood('b', 2), 'c0'];
    const starts = startsOf(({ logged }) =>
      from(items)
        .pipe(boundedMergeMap(logged(), { group, concurrency: 1 }))
        .subscribe(),
    );
    expect(starts).toBe('a0@0 a1@1 b0@2 c0@3 a2@4 b1@5 a3@6');
  });

  test.each([
    ['in the buffer', 1_000],
    ['among the senders', 4],
  ])('one item behind 500 of each of two groups starts within a turn, %s', (_, capacity) => {
    const starts = startsOf(({ logged, at }) => {
      const queue = queueOf([...flood('a', 500), ...flood('b', 500)], { capacity });
      queue.consume(logged(taking(2))).subscribe();
      at(21, () => void queue.put('q0'));
    });
    expect(starts).toContain('a5@20 b5@22 q0@24 a6@26');
  });

  test('a group that is at its limit, and fills the buffer, keeps no other from a free worker', () => {
    const starts = startsOf(({ logged, at }) => {
      const queue = queueOf(flood('a', 9), { capacity: 2 });
      queue
        .consume(
          logged(() => NEVER),
          { concurrency: 4, groupConcurrency: 2 },
        )
        .subscribe();
      at(5, () => queue.put$('b0').subscribe());
      at(6, () => expect(queue.stats()).toMatchObject({ queued: 2, running: 3, waiting: 5 }));
    });
    expect(starts).toBe('a0@0 a1@0 b0@5');
  });

  test('priority orders the items within a group', () => {
    const starts = startsOf(({ logged }) =>
      queueOf(['a1', 'a3', 'a2', 'b0', 'b1'], { priority: (item) => Number(item[1]) })
        .consume(logged())
        .subscribe(),
    );
    expect(starts).toBe('a3@0 b1@1 a2@2 b0@3 a1@4');
  });

  test('a batch is filled in turns', () => {
    const starts = startsOf(({ logged }) => {
      const queue = queueOf([...flood('a', 5), 'b0'], { capacity: 3 });
      queue.consumeBatches(logged(), { size: 3 }).subscribe();
    });
    expect(starts).toBe('a0+b0+a1@0 a2+a3+a4@1');
  });

  test('take follows the turns, and submit gets its own result', async () => {
    const queue = queueOf(flood('a', 5), { capacity: 2 });
    const submitted = queue.submit('b0');
    const claims = [await queue.take(), await queue.take()];
    expect(claims.map(({ value }) => value)).toEqual(['a0', 'b0']);
    claims[1].done();
    await expect(submitted).resolves.toBeUndefined();
  });

  test("one group's retries alternate with another's items", () => {
    const starts = startsOf(({ logged, at }) => {
      const queue = queueOf(flood('a', 6));
      const handler = (item, { attempt }) =>
        attempt > 1 || item > 'b' ? taking(2)(item) : throwing('down')();
      const retry = { attempts: 2, delayMs: 10, requeue: true };
      queue.consume(logged(handler), { retry }).subscribe();
      at(11, () => queue.offer('b0'));
    });
    expect(starts).toContain('a0@10 b0@12 a1@14');
  });

  test("one group's retry does not wait behind all of another's", () => {
    const starts = startsOf(({ logged }) => {
      const handler = (item, { attempt }) => (attempt > 1 ? taking(1)(item) : throwing('down')());
      const retry = { attempts: 2, delayMs: 10, requeue: true };
      const queue = queueOf(flood('a', 9));
      queue.consume(logged(handler), { retry }).subscribe();
      queue.offer('b0');
    });
    expect(starts).toContain('a0@10 a1@11 b0@12 a2@13');
  });

  test.each([1, 2])(
    'parked items keep no other group out, and stay bounded (%i consumers)',
    (consumers) => {
      let queue;
      let most = 0;
      const starts = startsOf(({ logged, at }) => {
        queue = queueOf(flood('a', 50), { capacity: 2, onAbandon: () => {} });
        const retry = { attempts: 2, delayMs: 1_000, requeue: true };
        for (let n = 0; n < consumers; n++)
          record(
            queue.consume(
              logged(() => failing()),
              { retry },
            ),
          );
        queue.stats$.subscribe(({ queued, running }) => (most = Math.max(most, queued + running)));
        at(20, () => [...'bcdefg'].forEach((name) => record(queue.put$(`${name}0`))));
        at(50, () => queue.abort());
      });
      expect(starts).toContain('b0@20');
      expect(most).toBeLessThanOrEqual(2 * 2 + 2 * consumers);
    },
  );

  test("a group's first sender may wait, though a flood has used up maxWaiting", () => {
    const queue = queueOf(flood('a', 9), { capacity: 1, maxWaiting: 2 });
    const ends = ['b0', 'b1', 'c0', 'd0'].map((item) => record(queue.put$(item)).end?.code);
    expect(ends).toEqual([undefined, 'QUEUE_FULL', undefined, 'QUEUE_FULL']);
  });

  test("a sender has its turn once another group's item frees its key", () => {
    const starts = startsOf(({ logged }) => {
      const queue = queueOf([], { capacity: 2 });
      const options = { concurrency: 4, groupConcurrency: 1, key: (item) => item[1] };
      queue.consume(logged(taking(10)), options).subscribe();
      for (const item of [...flood('a', 9), 'b0']) queue.put$(item).subscribe();
    });
    expect(starts).toContain('b0@10');
  });

  test('under latestBy, a turn lets no sender pass an older one of its key', () => {
    const starts = startsOf(({ logged }) => {
      const queue = queueOf([...flood('a', 4), 'b3'], { capacity: 1, latestBy: (item) => item[1] });
      queue.consume(logged()).subscribe();
    });
    expect(starts).toMatch(/b3@\d$/);
  });

  test("latestBy and 'drop-oldest' drop what they would without groups", () => {
    const dropped = [];
    const options = { capacity: 3, overflow: 'drop-oldest', onDrop: (item) => dropped.push(item) };
    const queue = new WorkQueue({ ...options, group, latestBy: (item) => item[1] });
    for (const item of ['a1', 'a2', 'b3', 'b2', 'a4']) queue.offer(item);
    expect([dropped, queue.clear()]).toEqual([
      ['a2', 'a1'],
      ['b2', 'b3', 'a4'],
    ]);
  });
});

describe('groupConcurrency', () => {
  test('lets at most 3 of each group run at once', () => {
    const starts = startsOf(({ logged }) =>
      pull([...flood('a', 5), ...flood('b', 4)])
        .pipe(boundedMergeMap(logged(taking(5)), { group, groupConcurrency: 3 }))
        .subscribe(),
    );
    expect(starts).toBe('a0@0 a1@0 a2@0 b0@0 b1@0 b2@0 a3@5 a4@5 b3@5');
  });

  test("holds across a queue's consumers, and ends with the one that set it", () => {
    const starts = startsOf(({ logged, at }) => {
      const queue = queueOf(flood('a', 3), { onAbandon: () => {} });
      const limited = record(
        queue.consume(
          logged(() => NEVER),
          { groupConcurrency: 1 },
        ),
      );
      queue
        .consume(
          logged(() => NEVER),
          { concurrency: 2 },
        )
        .subscribe();
      at(4, limited.unsubscribe);
    });
    expect(starts).toBe('a0@0 a1@4 a2@4');
  });

  test('counts batches', () => {
    const starts = startsOf(({ logged }) =>
      pull(flood('a', 4))
        .pipe(boundedBatchMap(logged(), { group, groupConcurrency: 1, size: 2, concurrency: 2 }))
        .subscribe(),
    );
    expect(starts).toBe('a0+a1@0 a2+a3@1');
  });

  test('a drain finishes what it can, and hands back the rest, oldest first', () => {
    const onAbandon = abandonLog();
    startsOf(({ at }) => {
      const shutdown = new Shutdown({ graceMs: 6 });
      const options = { group, groupConcurrency: 1, key: (item) => item[1], shutdown, onAbandon };
      const items$ = pull(['a0', 'a1', 'b1', 'a2', 'b3']).pipe(takeUntil(shutdown.requested$));
      record(items$.pipe(boundedMergeMap(taking(5), options)));
      at(1, () => shutdown.request());
    });
    expect(onAbandon.calls).toEqual(['a1 interrupted, b1 queued, a2 queued']);
  });
});

test('an idle group leaves nothing behind', () => {
  const sets = jest.spyOn(Map.prototype, 'set');
  const queue = new WorkQueue({ group: (item) => `tenant ${item}`, capacity: 2 });
  queue.consume((item) => item, { groupConcurrency: 1, key: (item) => item % 3 }).subscribe();
  queue.pause();
  for (const item of range(50)) void queue.put(item);
  queue.resume();
  const maps = sets.mock.contexts.filter((_, call) =>
    /^tenant/.test(String(sets.mock.calls[call][0])),
  );
  sets.mockRestore();
  return queue.join().then(({ completed }) => {
    expect([completed, [...new Set(maps)].map(({ size }) => size)]).toEqual([50, [0]]);
  });
});

test('with keys, retries, rates, cancellations and several consumers, every rule holds', () => {
  const small = (max) => fc.integer({ min: 0, max });
  const item = fc.record({
    group: small(2),
    key: small(3),
    cost: small(3),
    sentAt: small(6),
    ms: small(3),
    failures: small(2),
    cancelAt: fc.option(small(12), { freq: 2 }),
  });
  const plan = fc.record({
    items: fc.array(item, { maxLength: 14 }),
    capacity: fc.integer({ min: 1, max: 4 }),
    consumers: fc.integer({ min: 1, max: 2 }),
    limit: fc.integer({ min: 1, max: 2 }),
    isKeyed: fc.boolean(),
    isRated: fc.boolean(),
    isLatest: fc.boolean(),
    requeue: fc.boolean(),
  });
  const check = ({ items, capacity, consumers, limit, isKeyed, isRated, isLatest, requeue }) => {
    const running = new Set<(typeof items)[0]>();
    const faults = [];
    const indexes = new Map();
    const starts = [];
    let queue;
    let ended = 0;
    startsOf(({ at, now }) => {
      const latestBy = isLatest ? (each) => each.ms : undefined;
      queue = new WorkQueue({ capacity, group: (each) => each.group, latestBy });
      queue.stats$.subscribe(({ queued }) => queued > capacity && faults.push('capacity'));
      const handler = (own, { attempt, index }) =>
        defer(() => {
          const others = [...running];
          if (others.filter((each) => each.group === own.group).length >= limit)
            faults.push('group');
          if (isKeyed && others.some((each) => each.key === own.key)) faults.push('key');
          if (isKeyed && !isLatest && indexes.get(own.key) > index) faults.push('order');
          indexes.set(own.key, index);
          starts.push([now(), own.cost]);
          const recent = starts.filter(([time]) => now() - time < 5);
          if (isRated && recent.reduce((sum, [, cost]) => sum + cost, 0) > 4) faults.push('rate');
          running.add(own);
          return attempt > own.failures ? taking(own.ms)(own) : failing('down', own.ms);
        }).pipe(finalize(() => running.delete(own)));
      const options = {
        concurrency: 2,
        groupConcurrency: limit,
        key: isKeyed ? (each) => each.key : undefined,
        rate: isRated
          ? new RateLimit({ limit: 4, perMs: 5, cost: (each) => each.cost })
          : undefined,
        retry: { attempts: 2, delayMs: 1, requeue },
      };
      for (let n = 0; n < consumers; n++) queue.consume(handler, options).subscribe();
      for (const each of items) {
        at(each.sentAt, () => {
          const sent = queue
            .submit$(each)
            .pipe(finalize(() => ended++))
            .subscribe({ error: () => {} });
          if (each.cancelAt !== null) at(each.cancelAt, () => sent.unsubscribe());
        });
      }
    });
    expect({ faults, ended }).toEqual({ faults: [], ended: items.length });
    expect(queue.stats()).toMatchObject({ queued: 0, running: 0, waiting: 0 });
  };
  fc.assert(fc.property(plan, check), { seed: 27, numRuns: Number(process.env.RUNS ?? 500) });
});

test.each([
  [() => boundedMergeMap(of, { groupConcurrency: 2 }), 'groupConcurrency needs the group option'],
  [() => boundedMergeMap(of, { group, groupConcurrency: 0 }), 'groupConcurrency must be'],
  [() => boundedMergeMap(of, { group, ordered: true }), 'ordered does not combine with group'],
  [() => new WorkQueue().consume(of, { groupConcurrency: 2 }), 'needs the group option'],
  [() => new WorkQueue().consume(of, { group }), 'group is an option of the queue'],
  [() => new WorkQueue({ group: 'tenant' }), 'group must be a function'],
])('bad input is refused: %#', (make, text) => expect(make).toThrow(text));

test('new groups pass parked items as freely the second time as the first', () => {
  const starts = startsOf(({ logged, at }) => {
    const queue = new WorkQueue({ capacity: 4, group });
    const handler = (items, { attempt }) =>
      items[0][0] === 'x' && attempt === 1 ? failing() : taking(1)(items);
    const retry = { attempts: 2, delayMs: 100, jitter: 0, requeue: true };
    queue
      .consumeBatches(logged(handler), { size: 4, lingerMs: 0, concurrency: 2, retry })
      .subscribe();
    for (const start of [0, 1_000]) {
      at(start, () => flood('x', 8).forEach((item) => queue.put$(item).subscribe()));
      at(start + 20, () =>
        [...(start ? 'ghijkl' : 'abcdef')].forEach((item) => queue.put$(item).subscribe()),
      );
    }
  });
  expect(starts).toContain('a@20 b@20 c+d+e@21');
  expect(starts).toContain('g@1020 h@1020 i+j+k@1021');
});
