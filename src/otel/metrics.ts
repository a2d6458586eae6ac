/*
 * Invariants:
 * - A meter has one `Metrics`, however many shutdowns report to it. Two callbacks that observed the
 *   same name would overwrite each other.
 * - A stage is held only until it ends. Its counts then move into its series, which stays, so a
 *   counter never falls and a level returns to zero.
 * - Counts and levels are read from the ledgers on collection. Only the histograms cost per item.
 */
import * as api from '@opentelemetry/api';
import type { Attributes, Histogram, Meter } from '@opentelemetry/api';
import type { Entry } from '../engine/entry.js';
import { noCounts, type Counts } from '../engine/ledger.js';
import type { RateView, StageView, StoredCounts } from '../engine/interfaces.js';
import type { AckSourceView } from '../engine/supervisor.js';
import {
  concurrencyOf,
  countBackingOff,
  isBreakerOpen,
  isPaused,
  waitReasonsOf,
} from '../shutdown/controls.js';
import type { ShutdownReport } from '../shutdown/report.js';
import { addCounts } from '../shutdown/tally.js';
import {
  ITEM_OUTCOME,
  ITEM_STATE,
  OTHER,
  STAGE_NAME,
  WAIT_REASON,
  verdictOf,
} from './attributes.js';

/** With five outcomes each, this stays below the SDK's own limit of 2,000 series a metric. */
const MAX_NAMES = 200;
const OUTCOMES = ['completed', 'failed', 'dropped', 'abandoned', 'refused'] as const;
const REASONS = ['rate', 'hold', 'group', 'next-stage'] as const;
const STATES = ['ready', 'delayed', 'claimed', 'dead'] as const;
/** The SDK's default buckets are for milliseconds. */
const SECONDS = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];

type Level = [name: string, unit: string, about: string, read: (stage: StageView) => number];

/** OpenTelemetry's conventions keep the names of up-down counters singular. */
const LEVELS: Level[] = [
  ['queue.usage', '{item}', 'Items that wait in the buffer.', (s) => s.counts.queued],
  ['queue.limit', '{item}', 'How many items may wait.', (s) => s.capacity],
  ['item.running', '{item}', 'Items started and not settled.', (s) => s.counts.running],
  [
    'producer.blocked',
    '{producer}',
    'Senders that wait for room.',
    (s) => s.intake?.senders?.().waiting ?? 0,
  ],
  ['concurrency.limit', '{call}', 'How many handlers may run at once.', concurrencyOf],
  ['item.backing_off', '{item}', 'Items that wait for their next attempt.', countBackingOff],
  ['stage.paused', '{stage}', 'Stages that are paused.', (s) => Number(isPaused(s))],
  ['breaker.open', '{stage}', 'Stages with an open breaker.', (s) => Number(isBreakerOpen(s))],
];

/** All the stages of one name. */
interface Series {
  attributes: Attributes;
  live: Set<StageView>;
  ended: Counts;
  /** The states of stored items that the last collection had. */
  shownStates: Set<string>;
}

class Metrics {
  readonly #series = new Map<string, Series>();
  readonly #sources = new Map<string, Set<AckSourceView>>();
  readonly #seen = new WeakSet<StageView>();
  readonly #wait: Histogram;
  readonly #work: Histogram;
  readonly #drain: Histogram;

  constructor(meter: Meter) {
    const advice = { explicitBucketBoundaries: SECONDS };
    const duration = (name: string, description: string): Histogram =>
      meter.createHistogram(`rx_drain.${name}.duration`, { description, unit: 's', advice });
    this.#wait = duration('item.wait', 'From the acceptance of an item to its start.');
    this.#work = duration('item.work', 'From the start of an item to its outcome.');
    this.#drain = duration('shutdown', 'From the request of a shutdown to its report.');

    const valueType = api.ValueType.INT;
    const observe = (
      name: string,
      options: api.MetricOptions,
      read: (stages: StageView[], attributes: Attributes, result: api.ObservableResult) => void,
    ): void =>
      meter.createObservableUpDownCounter(`rx_drain.${name}`, options).addCallback((result) => {
        for (const { attributes, live } of this.#series.values())
          read([...live], attributes, result);
      });
    for (const [name, unit, description, read] of LEVELS) {
      observe(name, { description, unit, valueType }, (stages, attributes, result) =>
        result.observe(
          stages.reduce((sum, stage) => sum + read(stage), 0),
          attributes,
        ),
      );
    }
    const rate = { description: 'How many attempts may start in a second.', unit: '{attempt}/s' };
    observe('rate.limit', rate, (stages, attributes, result) =>
      result.observe(attemptsPerSecond(stages), attributes),
    );
    const waiting = { description: 'Stages that wait, by reason.', unit: '{stage}', valueType };
    observe('stage.waiting', waiting, (stages, attributes, result) => {
      const reasons = stages.flatMap(waitReasonsOf);
      for (const reason of REASONS) {
        const { length } = reasons.filter((each) => each === reason);
        result.observe(length, { ...attributes, [WAIT_REASON]: reason });
      }
    });
    const about = 'Items that want an answer, and are under way in some stage.';
    const options = { description: about, unit: '{item}', valueType };
    meter
      .createObservableUpDownCounter('rx_drain.item.unacknowledged', options)
      .addCallback((result) => {
        for (const [name, live] of this.#sources) {
          const level = [...live].reduce((sum, { items }) => sum + items.unacknowledged, 0);
          result.observe(level, { [STAGE_NAME]: name });
        }
      });
    // A gauge, which is not added up: every consumer, in every process, sees the same store.
    const stored = { description: "Items in a durable queue's store.", unit: '{item}', valueType };
    meter.createObservableGauge('rx_drain.store.items', stored).addCallback((result) => {
      for (const { attributes, live, shownStates } of this.#series.values()) {
        // One count for each queue, however many consumers it has.
        const stores = new Map<string, StoredCounts>();
        for (const { name, intake } of live) {
          const counts = intake?.stored?.();
          if (counts) stores.set(name, counts);
        }
        for (const state of STATES) {
          const counts = [...stores.values()].flatMap((each) => each[state] ?? []);
          const sum = counts.reduce((a, b) => a + b, 0);
          // The SDK would repeat the last count for ever, so a store that has gone ends with a zero.
          const isShown = counts.length > 0 ? shownStates.add(state) : shownStates.delete(state);
          if (isShown) result.observe(sum, { ...attributes, [ITEM_STATE]: state });
        }
      }
    });
    const description = 'Items that were settled or refused, by outcome.';
    meter
      .createObservableCounter('rx_drain.stage.items', { description, unit: '{item}', valueType })
      .addCallback((result) => {
        for (const { attributes, live, ended } of this.#series.values()) {
          const counts = { ...ended };
          for (const stage of live) addCounts(counts, stage.counts);
          for (const outcome of OUTCOMES) {
            result.observe(counts[outcome], { ...attributes, [ITEM_OUTCOME]: outcome });
          }
        }
      });
  }

  add(stage: StageView, name: string): void {
    if (this.#seen.has(stage)) return;
    this.#seen.add(stage);
    const { attributes, live, ended } = this.#seriesOf(name);
    // The stage's own clock is too coarse for a histogram.
    const times = new Map<Entry<unknown>, { acceptedAt: number; startedAt?: number }>();
    live.add(stage);
    stage.watch({
      accepted: (entry) => void times.set(entry, { acceptedAt: performance.now() }),
      started: (entry) => {
        const own = times.get(entry);
        if (!own) return;
        own.startedAt = performance.now();
        this.#wait.record((own.startedAt - own.acceptedAt) / 1000, attributes);
      },
      settled: (entry) => {
        const startedAt = times.get(entry)?.startedAt;
        times.delete(entry);
        if (startedAt === undefined) return;
        this.#work.record((performance.now() - startedAt) / 1000, attributes);
      },
      refused() {
        if (!live.has(stage)) ended.refused++;
      },
      ended() {
        live.delete(stage);
        addCounts(ended, stage.counts);
      },
    });
  }

  addSource(answers: AckSourceView, wanted: string): void {
    const name = nameIn(this.#sources, wanted);
    const live = this.#sources.get(name) ?? new Set();
    this.#sources.set(name, live.add(answers));
    answers.lifetime.add(() => live.delete(answers));
  }

  recordShutdown(report: ShutdownReport): void {
    this.#drain.record(report.durationMs / 1000, verdictOf(report));
  }

  #seriesOf(wanted: string): Series {
    const name = nameIn(this.#series, wanted);
    let series = this.#series.get(name);
    if (!series) {
      series = {
        attributes: { [STAGE_NAME]: name },
        live: new Set(),
        ended: noCounts(),
        shownStates: new Set(),
      };
      this.#series.set(name, series);
    }
    return series;
  }
}

/** Each consumer is held by the lowest of its rates, and a shared one counts once. */
function attemptsPerSecond(stages: StageView[]): number {
  const speedOf = ({ options }: RateView): number => (options.limit * 1000) / options.perMs;
  const lowest = stages
    .flatMap(({ consumers }) => consumers)
    .map(({ status }) => (status.rates ?? []).filter(({ options }) => !options.cost))
    .flatMap((rates) => rates.sort((a, b) => speedOf(a) - speedOf(b))[0] ?? []);
  return [...new Set(lowest)].reduce((sum, rate) => sum + speedOf(rate), 0);
}

function nameIn(known: Map<string, unknown>, wanted: string): string {
  return known.has(wanted) || known.size < MAX_NAMES ? wanted : OTHER;
}

const byMeter = new WeakMap<Meter, Metrics>();

export function metricsOf(meter: Meter): Metrics {
  const metrics = byMeter.get(meter) ?? new Metrics(meter);
  byMeter.set(meter, metrics);
  return metrics;
}
