/* A `Shutdown`, with the oracle's record of when it had to end and what it had to report. */
import type { Abandoned, Shutdown, ShutdownReport } from 'rx-drain';
import { Deadline } from './clock.js';
import { checkCounts, checkEquation } from './counts.js';
import type { BufferPlan, ShutdownPlan } from './scenario.js';
import { StageBook } from './stage-book.js';
import { names, type Auditor, type Item, type World } from './world.js';

const SLOW_HAND_BACK_MS = 3;

/** What a shutdown closes last, and what `onAbandon` and `onCheckpoint` write to. */
export class Resource {
  isClosing = false;
  private readonly users = new Set<{ name: string }>();

  constructor(private readonly world: World) {}

  use(name: string, work: () => Promise<void> | void) {
    const user = { name };
    const leave = () => void this.users.delete(user);
    if (this.isClosing) this.world.broke('resources', `${name} is called too late`);
    this.users.add(user);
    const saving = work();
    return saving ? saving.then(leave) : leave();
  }

  close(isGraceful: boolean) {
    this.isClosing = true;
    for (const { name } of isGraceful ? this.users : []) {
      this.world.broke('resources', `A resource closed while ${name} was at work`);
    }
  }
}

export class Supervisor implements Auditor {
  readonly shutdown: Shutdown;
  report?: ShutdownReport;
  /** The stages that it must count. */
  private readonly books: StageBook[] = [];
  /** Those without `onAbandon`. */
  private readonly silent: StageBook[] = [];
  private readonly deadline: Deadline;
  private child?: Supervisor;
  /** A stage came during the stop, and may have been too late to be counted. */
  private hasLatecomer = false;
  /** A hook of the last phase may still keep the resource open. */
  private isPastConsumers = false;
  private readonly resource: Resource;

  constructor(
    private readonly world: World,
    private readonly plan: ShutdownPlan,
    private readonly parent?: Supervisor,
  ) {
    const { hooks, ...limits } = plan;
    const shutdown = parent?.shutdown.child('child', limits) ?? new world.library.Shutdown(limits);
    this.shutdown = shutdown;
    this.deadline = new Deadline(world.clock);
    this.resource = new Resource(world);
    if (parent) parent.child = this;
    world.auditors.push(this);
    for (const { phase, ms } of hooks) {
      shutdown.on(phase, 'hook', () => {
        world.inside('hook');
        return world.clock.sleep(ms);
      });
    }
    shutdown.defer('resource', () => this.resource.close(shutdown.state === 'draining' && !parent));
    shutdown.phase$('resources').subscribe(() => (this.isPastConsumers = true));
    shutdown.requested$.subscribe(() => {
      world.expectStop(Math.min(plan.graceMs, ...Object.values(plan.phaseLimitsMs ?? {})));
      this.deadline.within(plan.graceMs + plan.cleanupMs);
    });
    shutdown.done.then((report) => this.stopped(report)).catch(world.unexpected);
  }

  private get name() {
    return this.parent ? 'child' : 'shutdown';
  }

  /** A subscriber that leaves on a result, as `take` does, has asked for what comes back. */
  private get mayHaveHadEnough() {
    const { events } = this.world.scenario;
    return events?.some(({ action, inside }) => inside && /unsubscribe|leave/.test(action));
  }

  force() {
    this.world.expectStop();
    this.deadline.within(this.plan.cleanupMs);
    this.shutdown.force();
  }

  /** Opens the book of a stage under this shutdown. @returns It, and the options that write it. */
  enrol(name: string, plan: BufferPlan, findsOwner?: true) {
    const book = new StageBook(this.world, name, plan);
    book.isGivenUp = () => this.isPastConsumers;
    const shutdown = findsOwner && this.shutdown.state === 'running' ? undefined : this.shutdown;
    const options = { ...bufferOptions(book), shutdown };
    if (this.shutdown.state !== 'running') {
      this.hasLatecomer = true;
      this.world.expectStop();
      return { book, options };
    }
    this.books.push(book);
    book.resource = this.resource;
    // A checkpoint or a submitter, here or upstream, takes the items of a planned end, so the report
    // would not list them.
    const mayBeAnswered = /"checkpoint"|"submit/.test(JSON.stringify(this.world.scenario));
    const hasCheckpoint = 'checkpoint' in plan && plan.checkpoint;
    if (
      plan.handBack === 'in the report' &&
      !hasCheckpoint &&
      !(mayBeAnswered && this.mayHaveHadEnough)
    ) {
      this.silent.push(book);
      return { book, options: { ...options, onAbandon: undefined } };
    }
    const onAbandon = (items: Abandoned<Item>[]) =>
      this.resource.use(`onAbandon of ${name}`, () => options.onAbandon(items));
    return { book, options: { ...options, onAbandon } };
  }

  look() {
    const { totals, stages } = this.shutdown.snapshot();
    for (const counts of [totals, ...stages]) checkEquation(this.world, counts, 'A snapshot');
  }

  atRest() {
    if (!this.report && this.deadline.lateMs >= 0) {
      this.world.broke('deadline', `${this.name} is not done, though its time is up`);
    }
  }

  atEnd() {
    const { world, report, child } = this;
    if (!report) return world.broke('deadline', `${this.name} never ended`);
    const books = [...this.books, ...(child?.books ?? [])];
    if (!this.hasLatecomer && !child?.hasLatecomer) {
      checkCounts(world, report.totals, books, `The totals of ${this.name}`, true);
    }
    for (const book of books) {
      const stage = report.stages.find(({ name }) => name.replace('child/', '') === book.name);
      if (stage) checkCounts(world, stage, [book], `The report of ${book.name}`, true);
      const back = book.entries.filter((entry) => entry.handedBack).map(({ item }) => item);
      const listed = stage?.abandonedItems.map(({ item }) => item as Item) ?? [];
      if (new Set(listed).size < listed.length || listed.some((item) => !back.includes(item))) {
        world.broke('counts', `The report lists ${names(listed)} for ${names(back)}`);
      }
      if (report.ok && back[0] && !this.mayHaveHadEnough)
        book.broke('false success', back[0], 'came back, yet all is ok');
    }
  }

  private stopped(report: ShutdownReport) {
    const { world, deadline } = this;
    world.note(this.name, `is done, ${report.outcome}`);
    this.report = report;
    if (deadline.lateMs > 0) world.broke('deadline', `${this.name} is ${deadline.lateMs} ms late`);
    for (const { kind, state, error } of report.problems) {
      if (kind === 'callback' && state === 'failed') world.unexpected(error);
    }
    for (const { name, abandonedItems } of report.stages) {
      const isJob = ({ item }: Abandoned<unknown>) => 'run' in (item as object);
      if (abandonedItems.some(isJob)) world.broke('job', `${name} hands back a job as an item`);
    }
    for (const worker of report.ok ? this.books.flatMap(({ workers }) => workers) : []) {
      const run = worker.runs.find(({ last }) => last.isPending);
      if (run) worker.broke('false success', run, 'still runs, yet all is ok');
    }
    for (const book of this.silent) {
      const stage = report.stages.find(({ name }) => name === book.name);
      book.handedBack((stage?.abandonedItems ?? []) as Abandoned<Item>[], false);
    }
  }
}

/** Opens the book of a stage, which may have no shutdown. */
export function enrol(
  world: World,
  name: string,
  plan: BufferPlan,
  owner?: Supervisor,
  findsOwner?: true,
) {
  if (owner) return owner.enrol(name, plan, findsOwner);
  const book = new StageBook(world, name, plan);
  return { book, options: bufferOptions(book) };
}

function bufferOptions(book: StageBook) {
  const { world, name, plan } = book;
  const { capacity, overflow, maxBytes, latestBy } = plan;
  return {
    name,
    capacity,
    overflow,
    maxBytes,
    sizeOf: maxBytes ? (item: Item) => item.bytes : undefined,
    latestBy: latestBy && ((item: Item) => item[latestBy]),
    onDrop(item: Item) {
      book.dropped(item);
      world.inside('onDrop');
    },
    onAbandon(items: Abandoned<Item>[]) {
      book.handedBack(items, true);
      world.inside('onAbandon');
      return plan.handBack === 'slowly' ? world.clock.sleep(SLOW_HAND_BACK_MS) : undefined;
    },
  };
}
