import { NEVER, Subject, of, timer } from 'rxjs';
import { Shutdown, WorkQueue, boundedConcatMap, shield } from 'rx-drain';
import { inVirtualTime, taking } from '../../marble-tests/helpers.js';

const ignore = { error: () => {} };

describe('snapshot', () => {
  it("gives a stage's counts, sizes, senders and ages as plain JSON, without its items", () => {
    const shutdown = new Shutdown();
    let snapshot;
    inVirtualTime(({ at }) => {
      const queue = new WorkQueue<string>({
        capacity: 2,
        maxBytes: 100,
        sizeOf: (item) => item.length,
        name: 'mail',
        shutdown,
      });
      queue.consume(taking(100), { concurrency: 2 }).subscribe();
      queue.producer('retries');
      for (const frame of [0, 10, 20, 30, 40]) at(frame, () => queue.put$('secret').subscribe());
      at(45, () => queue.offer('secret'));
      at(50, () => (snapshot = shutdown.snapshot()));
    });
    const counts = { accepted: 4, completed: 0, failed: 0, dropped: 0, abandoned: 0 };
    const totals = { ...counts, queued: 2, running: 2, refused: 1 };
    expect(snapshot).toStrictEqual({
      state: 'running',
      phase: null,
      timeLeftMs: null,
      items: [],
      totals,
      stages: [
        {
          name: 'mail',
          ...totals,
          capacity: 2,
          bytes: 12,
          waiting: 1,
          producers: ['retries'],
          openPermits: 0,
          oldestQueuedMs: 30,
          runningMs: [50, 40],
        },
      ],
      open: [],
      children: [],
    });
    expect(JSON.parse(JSON.stringify(snapshot))).toEqual(snapshot);
  });

  it('follows the phase and the time left, through the clean-up window to the end', () => {
    const seen: unknown[] = [];
    inVirtualTime(({ at }) => {
      const shutdown = new Shutdown({ graceMs: 100, cleanupMs: 50 });
      shutdown.on('traffic', 'balancer', () => timer(20));
      shutdown.defer('pool', () => timer(30));
      void shutdown.spawn('poller', () => NEVER);
      NEVER.pipe(shield(shutdown, 'commit')).subscribe(ignore);
      at(10, () => shutdown.request());
      for (const frame of [15, 50, 140, 200]) {
        at(frame, () => {
          const { state, phase, timeLeftMs, open } = shutdown.snapshot();
          seen.push([state, phase, timeLeftMs, open.map(({ kind, name }) => `${kind} ${name}`)]);
        });
      }
    });
    expect(seen).toEqual([
      ['draining', 'traffic', 95, ['hook balancer', 'task poller', 'shield commit']],
      ['draining', 'consumers', 60, ['task poller', 'shield commit']],
      ['aborting', 'resources', 20, ['resource pool']],
      ['stopped', null, null, []],
    ]);
  });

  it('names descendants by their path, and keeps only the totals of what has ended', () => {
    const shutdown = new Shutdown();
    const tenant = shutdown.child('tenant');
    const job = tenant.child('job');
    const source = new Subject<number>();
    source
      .pipe(boundedConcatMap((n) => of(n), { capacity: 1, name: 'save', shutdown: job }))
      .subscribe();
    source.next(1);
    expect(shutdown.snapshot()).toMatchObject({
      totals: { completed: 1 },
      stages: [{ name: 'tenant/job/save', completed: 1, oldestQueuedMs: null, runningMs: [] }],
      children: [
        { name: 'tenant', state: 'running' },
        { name: 'tenant/job', state: 'running' },
      ],
    });
    source.complete();
    tenant.request();
    expect(shutdown.snapshot()).toMatchObject({
      totals: { completed: 1 },
      stages: [],
      children: [],
    });
  });

  it('is a copy', () => {
    const shutdown = new Shutdown();
    const queue = new WorkQueue({ capacity: 1, shutdown });
    const before = shutdown.snapshot();
    queue.offer(1);
    shutdown.snapshot().totals.accepted = 99;
    expect([before.totals.accepted, before.stages[0]?.accepted]).toEqual([0, 0]);
    expect(shutdown.snapshot().totals.accepted).toBe(1);
  });
});
