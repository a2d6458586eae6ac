import { causesOf } from '../../support/printable.js';
import { StoreError } from '../errors.js';

/** The server or the pool was silent for too long. Only ever seen as the `cause` of a `StoreError`. */
export class SilenceError extends Error {}

/** Only ever seen as the `cause` of a `StoreError`. */
export class SchemaError extends Error {}

/** The primary has committed a put, but no replica has. Only ever seen as a `cause`. */
export class UnreplicatedError extends Error {}

type Reason = StoreError['reason'];

/** By SQLSTATE. `RXD01` is the schema's own, for another version. */
const REASONS: [RegExp, Reason][] = [
  [/^08|^57P0[1235]|^53300/, 'disconnected'],
  [/^53/, 'full'],
  [/^25006/, 'read-only'],
  [/^55P03|^40|^57014/, 'locked'],
  [/^XX00[12]/, 'corrupt'],
  [/^RXD01|^3F000|^42(883|P01|P07|723)/, 'incompatible'],
];

/** Faults of the settings, for which `pg` has no code, and PgBouncer that of a lost connection. */
const BAD_SETTINGS = /SASL|support SSL|certificate|Invalid URL|authentication failed|no such (d|u)/;

const ADVICE: Partial<Record<Reason, string>> = {
  disconnected: 'cannot be reached',
  locked: 'gave up a statement that was slow, or that another transaction held up',
  'read-only': 'is read-only. Connect to the primary server',
  corrupt: 'is corrupt. Restore a backup',
};

/**
 * Drizzle gives the driver's error as a cause, and TypeORM and Prisma under names of their own. The
 * error around it may quote the item.
 */
export function driverErrorOf(error: unknown): unknown {
  const { driverError, meta } = Object(error);
  const causes = causesOf(driverError ?? meta?.driverAdapterError ?? error);
  return causes.find((cause) => sqlStateOf(cause) !== undefined) ?? causes.at(-1);
}

/** The server's own errors have a severity. Node's have a code too, such as `EPIPE`. */
export function sqlStateOf(error: unknown): string | undefined {
  const { severity, code, originalCode } = Object(error) as Record<string, string | undefined>;
  return originalCode ?? (severity === undefined ? undefined : code);
}

export function reasonOf(error: unknown): Reason {
  if (error instanceof SchemaError) return 'incompatible';
  if (error instanceof UnreplicatedError) return 'unconfirmed';
  const state = sqlStateOf(error) ?? '08';
  const reason = REASONS.find(([pattern]) => pattern.test(state))?.[1] ?? 'other';
  // A socket's error quotes the server's address, which may hold any word.
  if (reason !== 'disconnected' || Object(error).syscall) return reason;
  return BAD_SETTINGS.test(String(error)) ? 'other' : reason;
}

export function storeError(queue: string, error: unknown, reason = reasonOf(error)): StoreError {
  return new StoreError(queue, reason, error, ADVICE[reason]);
}
