import { StoreError } from '../errors.js';
import { queuesOf, type Topology } from './topology.js';

const ACCESS_REFUSED = 403;
const PRECONDITION_FAILED = 406;

/** A failure that no wait, and no new channel, would mend. */
export class LastingError extends StoreError {}

/** The broker gives a reply code when it objects. Every other failure is the connection's. */
export function storeError(topology: Topology, cause: unknown): StoreError {
  if (cause instanceof StoreError) return cause;
  const { name } = topology;
  const code = (cause as { code?: unknown } | undefined)?.code;
  if (code === PRECONDITION_FAILED && consumerTimeoutOf(cause) === undefined) {
    return new LastingError(name, 'incompatible', cause);
  }
  if (code === ACCESS_REFUSED) {
    const advice =
      'Give the user write permission on amq.default, and configure and read permission on ' +
      queuesOf(topology).join(', ');
    return new LastingError(name, 'other', new Error(advice, { cause }));
  }
  return new StoreError(name, typeof code === 'number' ? 'other' : 'disconnected', cause);
}

/** A connection that recovers waits for the broker, and refuses a channel only if that is cut short. */
export function channelError({ name }: Topology, cause: unknown): StoreError {
  const isCutShort = /Channel (ended|closed)|Connection closing/.test(String(cause));
  return new (isCutShort ? StoreError : LastingError)(name, 'disconnected', cause);
}

/** The broker's `consumer_timeout` in milliseconds, which it tells only when a claim has passed it. */
export function consumerTimeoutOf(error: unknown): number | undefined {
  const [, ms] = /timed out\. Timeout value used: (\d+) ms/.exec(String(error)) ?? [];
  return ms === undefined ? undefined : Number(ms);
}
