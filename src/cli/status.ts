import { noItems } from '../engine/ack-source.js';
import { noCounts } from '../engine/ledger.js';
import type { ShutdownSnapshot } from '../shutdown/snapshot.js';

/** What `statusHandler` serves. A service that serves a bare snapshot has no event-loop delay. */
export interface Status extends ShutdownSnapshot {
  eventLoopDelayMs?: number | null;
}

/** A status, with the time at which it was read. */
export interface Sample {
  status: Status;
  atMs: number;
}

export interface ReadFailure {
  why: string;
  /** Nothing listens at the address, as opposed to something that is slow or wrong. */
  isRefused?: boolean;
}

const TIMEOUT_MS = 3_000;
/** Room for some 50,000 stages. */
const MAX_MIB = 16;
const NOT_A_STATUS = 'the answer is not a status from statusHandler';

export async function readStatus(url: URL): Promise<Sample | ReadFailure> {
  try {
    const response = await fetch(url, {
      signal: AbortSignal.timeout(TIMEOUT_MS),
      redirect: 'manual',
      // An idle connection would be one more thing for the service's drain to wait for.
      headers: { connection: 'close' },
    });
    if (!response.ok) {
      await response.body?.cancel();
      return { why: `the answer is HTTP ${response.status}` };
    }
    const status: unknown = await new Response(response.body?.pipeThrough(limited())).json();
    return isStatus(status) ? { status, atMs: performance.now() } : { why: NOT_A_STATUS };
  } catch (error) {
    const { name, message, cause } = error as Error & { cause?: NodeJS.ErrnoException };
    if (name === 'SyntaxError') return { why: NOT_A_STATUS };
    if (name === 'TimeoutError') return { why: `no answer came in ${TIMEOUT_MS / 1000} s` };
    if (cause?.code === 'ECONNREFUSED') return { why: 'nothing listens there', isRefused: true };
    return { why: cause?.message || cause?.code || message };
  }
}

function limited(): TransformStream<Uint8Array, Uint8Array> {
  let bytes = 0;
  return new TransformStream({
    transform(chunk, output) {
      bytes += chunk.length;
      if (bytes > MAX_MIB * 2 ** 20) throw new Error(`the answer is over ${MAX_MIB} MiB`);
      output.enqueue(chunk);
    },
  });
}

type Test = (value: unknown) => boolean;

const text: Test = (value) => typeof value === 'string';
const number: Test = Number.isFinite;
const maybe =
  (test: Test): Test =>
  (value) =>
    value === null || value === undefined || test(value);
const list =
  (test: Test): Test =>
  (value) =>
    Array.isArray(value) && value.every(test);
const record =
  (fields: Record<string, Test>): Test =>
  (value) =>
    Object.entries(fields).every(([key, test]) => test((value as Record<string, unknown>)?.[key]));

const numbers = (zeros: object): Record<string, Test> =>
  Object.fromEntries(Object.keys(zeros).map((key) => [key, number]));
const counts = numbers(noCounts());

/** Checks the fields that `top` shows. Others may come and go between versions. */
const isStatus = record({
  state: text,
  phase: maybe(text),
  timeLeftMs: maybe(number),
  eventLoopDelayMs: maybe(number),
  totals: record(counts),
  items: maybe(list(record({ ...numbers(noItems()), name: text }))),
  warnings: maybe(list(record({ code: text, message: text, count: number, child: maybe(text) }))),
  open: list(record({ kind: text, name: text, phase: text })),
  stages: list(
    record({
      ...counts,
      name: text,
      capacity: number,
      waiting: number,
      producers: list(text),
      openPermits: number,
      oldestQueuedMs: maybe(number),
      runningMs: list(number),
      concurrency: maybe(number),
      rates: maybe(list(record({ limit: number, perMs: number }))),
      waitingFor: maybe(list(text)),
      backingOff: maybe(number),
      storeError: maybe(text),
      stored: maybe(
        record({
          ready: number,
          delayed: number,
          claimed: maybe(number),
          dead: number,
          ageMs: number,
        }),
      ),
    }),
  ),
}) as (value: unknown) => value is Status;
