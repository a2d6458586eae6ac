import { StoreError } from '../errors.js';

/** The server was silent for too long. Only ever seen as the `cause` of a `StoreError`. */
export class SilenceError extends Error {}

/** Only ever seen as the `cause` of a `StoreError`. */
export class SchemaError extends Error {}

/** By SQLSTATE. `RXD01` is the schema's own, for another version. */
const REASONS: [RegExp, StoreError['reason']][] = [
  [/^08|^57P0[1235]|^53300/, 'disconnected'],
  [/^53100/, 'full'],
  [/^25006/, 'read-only'],
  [/^55P03|^40/, 'locked'],
  [/^XX00[12]/, 'corrupt'],
  [/^RXD01|^3F000|^42(883|P01|P07|723)/, 'incompatible'],
];

/** The server's own errors have a severity. Node's have a code too, such as `EPIPE`. */
export function sqlStateOf(error: unknown): string | undefined {
  const { severity, code } = Object(error) as { severity?: string; code?: string };
  return severity === undefined ? undefined : code;
}

export function storeError(queue: string, error: unknown): StoreError {
  const state = sqlStateOf(error);
  if (error instanceof SchemaError) return new StoreError(queue, 'incompatible', error);
  if (state === undefined) return new StoreError(queue, 'disconnected', error);
  const reason = REASONS.find(([pattern]) => pattern.test(state))?.[1] ?? 'other';
  return new StoreError(queue, reason, error);
}
