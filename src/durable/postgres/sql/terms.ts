// What the parts of the schema share. `s` is always the schema's quoted name.
export const VERSION = 2;
/** Its notifications carry a queue's name. */
export const CHANNEL = 'rx_drain';

/** The conditions of the partial indexes. A statement must repeat one to use its index. */
export const ready = "state = 'ready' AND NOT blocked AND due_at IS NULL";
export const timed = 'due_at IS NOT NULL AND NOT blocked';
export const live = "key IS NOT NULL AND state <> 'dead'";

/** The bodies find their tables through the path, so that no name is ever part of one. */
export function plpgsql(s: string): string {
  return `LANGUAGE plpgsql SET search_path = ${s}, pg_temp`;
}

export function byIndex(s: string): string {
  return `${plpgsql(s)}
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan`;
}

export function after(ms: string): string {
  return `clock_timestamp() + ${ms} * interval '1 millisecond'`;
}

/** Advisory locks belong to the database, so the schema is part of each. */
export function lock(purpose: string): string {
  const space = `hashtext(current_schema() || ' ${purpose}')`;
  return `PERFORM pg_advisory_xact_lock(${space}, hashtext(_queue))`;
}
