/*
 * The format in the database, which later releases must go on reading. A change to it needs a new
 * version, a migration, and a fixture of its own.
 *
 * Invariants:
 * - Each step is one call of a function, so a client that hangs holds no lock, and the plans are
 *   kept without prepared statements, which a transaction pooler would lose.
 * - `due_at` is when a delayed row becomes due, or a claimed row's lease ends. Otherwise it is null.
 * - A put takes no lock on a key, as it may be part of a long transaction. It stores its row as
 *   blocked, and leaves a note in `key_checks`. So does whatever ends a key's turn. Only `pass_turns`
 *   unblocks a row, under the queue's lock, and after it has taken the note. A note commits with
 *   its change, so no change goes unseen.
 * - That needs a new snapshot for each statement: all but `put` must run at READ COMMITTED.
 * - Whoever holds the queue's lock waits for no row that a worker has locked before asking for it.
 * - No index begins with `seq`, and only partial ones with `queue`. With the planner's other methods
 *   off, each statement has one plan, whatever the statistics say of a table that empties and fills.
 */
import { checkLabel } from '../encoding.js';
import { STEP_ROWS } from '../lease/table.js';

export const VERSION = 1;
export const DEFAULT_SCHEMA = 'rx_drain';
/** Its notifications carry a queue's name. */
export const CHANNEL = 'rx_drain';

/** Checks a schema's name, and quotes it. */
export function identifierOf(schema: string): string {
  checkLabel('schema', schema, 63);
  return `"${schema.replaceAll('"', '""')}"`;
}

/**
 * The SQL that creates the queues' schema, for your own migration tool. Run it once, in a
 * transaction, and give the queues `migrate: false`.
 */
export function postgresSchemaSql(schema: string = DEFAULT_SCHEMA): string {
  return `CREATE SCHEMA IF NOT EXISTS ${identifierOf(schema)};\n${contentsSql(schema)}`;
}

export function contentsSql(schema: string): string {
  const s = identifierOf(schema);
  // The bodies find their tables through the path, so that no name is ever part of one.
  const plpgsql = `LANGUAGE plpgsql SET search_path = ${s}, pg_temp`;
  const byIndex = `${plpgsql}
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan`;
  // A queue's rows are short-lived, and a claim steps over the index entries of those not vacuumed.
  const vacuumOften = `WITH (autovacuum_vacuum_scale_factor = 0.01, vacuum_index_cleanup = on)`;
  const ready = "state = 'ready' AND NOT blocked AND due_at IS NULL";
  const timed = 'due_at IS NOT NULL AND NOT blocked';
  const live = "key IS NOT NULL AND state <> 'dead'";
  const after = (ms: string): string => `clock_timestamp() + ${ms} * interval '1 millisecond'`;
  const lock = (purpose: string): string =>
    `PERFORM pg_advisory_xact_lock(hashtext('rx_drain ${purpose}'), hashtext(_queue))`;

  return `
CREATE FUNCTION ${s}.format_version() RETURNS integer LANGUAGE sql STABLE AS 'SELECT ${VERSION}';

CREATE SEQUENCE ${s}.places;
CREATE SEQUENCE ${s}.leases CACHE 100;

CREATE TABLE ${s}.items (
  seq bigint NOT NULL,
  put_at timestamptz NOT NULL DEFAULT clock_timestamp(),
  due_at timestamptz,
  lease bigint,
  claims integer NOT NULL DEFAULT 0,
  crashes integer NOT NULL DEFAULT 0,
  attempts integer NOT NULL DEFAULT 0,
  blocked boolean NOT NULL,
  state text COLLATE "C" NOT NULL DEFAULT 'ready',
  queue text COLLATE "C" NOT NULL,
  id text COLLATE "C" NOT NULL,
  key text COLLATE "C",
  dead_at timestamptz,
  dead_reason text,
  dead_error json,
  body text NOT NULL,
  PRIMARY KEY (id, queue)
) ${vacuumOften};
CREATE INDEX items_ready ON ${s}.items (queue, seq) WHERE ${ready};
CREATE INDEX items_timed ON ${s}.items (queue, due_at) WHERE ${timed};
CREATE INDEX items_by_key ON ${s}.items (queue, key, blocked, seq) WHERE ${live};
CREATE INDEX items_dead ON ${s}.items (queue, seq) WHERE state = 'dead';

CREATE TABLE ${s}.key_checks (
  seq bigint GENERATED ALWAYS AS IDENTITY,
  queue text COLLATE "C" NOT NULL,
  key text COLLATE "C" NOT NULL,
  PRIMARY KEY (queue, seq)
) ${vacuumOften};

CREATE FUNCTION ${s}.note_key() RETURNS trigger ${plpgsql} AS $$
BEGIN
  INSERT INTO key_checks (queue, key) VALUES (OLD.queue, OLD.key);
  RETURN NULL;
END $$;
CREATE TRIGGER turn_deleted AFTER DELETE ON ${s}.items FOR EACH ROW
WHEN (OLD.key IS NOT NULL AND NOT OLD.blocked AND OLD.state <> 'dead')
EXECUTE FUNCTION ${s}.note_key();
CREATE TRIGGER turn_changed AFTER UPDATE OF dead_at ON ${s}.items FOR EACH ROW
WHEN (OLD.key IS NOT NULL) EXECUTE FUNCTION ${s}.note_key();

CREATE FUNCTION ${s}.expect_version(_version integer) RETURNS void ${plpgsql} AS $$
BEGIN
  IF format_version() <> _version THEN
    RAISE EXCEPTION 'Its schema has version %, and this release reads version %. Upgrade rx-drain.',
      format_version(), _version USING ERRCODE = 'RXD01';
  END IF;
END $$;

CREATE FUNCTION ${s}.stats(
  _version integer, _queue text,
  OUT ready bigint, OUT delayed bigint, OUT claimed bigint, OUT dead bigint
) ${byIndex} AS $$
BEGIN
  PERFORM expect_version(_version);
  SELECT count(*) FILTER (WHERE state = 'ready' AND coalesce(due_at <= now(), true)),
    count(*) FILTER (WHERE state = 'ready' AND due_at > now()),
    count(*) FILTER (WHERE state = 'claimed'),
    count(*) FILTER (WHERE state = 'dead')
  INTO ready, delayed, claimed, dead FROM (
    SELECT 'ready' AS state, NULL::timestamptz AS due_at FROM items
      WHERE queue = _queue AND ${ready}
    UNION ALL SELECT state, due_at FROM items WHERE queue = _queue AND ${timed}
    UNION ALL SELECT 'ready', due_at FROM items WHERE queue = _queue AND ${live} AND blocked
    UNION ALL SELECT 'dead', NULL FROM items WHERE queue = _queue AND state = 'dead'
  ) counted;
END $$;

-- Returns the positions, from 1, of the items for which there was no room.
CREATE FUNCTION ${s}.put(
  _version integer, _queue text, _notify boolean, _capacity bigint, _exact boolean, _items json
) RETURNS SETOF integer ${byIndex} AS $$
DECLARE
  _room bigint;
  _refused integer[] := '{}';
BEGIN
  PERFORM expect_version(_version);
  IF _capacity IS NOT NULL THEN
    IF _exact THEN ${lock('room')}; END IF;
    SELECT _capacity - ready - delayed - claimed INTO _room FROM stats(_version, _queue);
    -- An id that is stored, or repeated, takes no room.
    SELECT coalesce(array_agg(n), '{}') INTO _refused FROM (
      SELECT n, dense_rank() OVER (ORDER BY first) AS rank FROM (
        SELECT n, min(n) OVER (PARTITION BY item->>0) AS first
        FROM json_array_elements(_items) WITH ORDINALITY given (item, n)
        WHERE (SELECT true FROM items WHERE id = item->>0 AND queue = _queue) IS NULL
      ) fresh
    ) ranked WHERE rank > _room;
  END IF;
  WITH placed AS MATERIALIZED (
    SELECT nextval('places') AS seq, item->>0 AS id, item->>1 AS body, item->>2 AS key,
      coalesce(${after('(item->>3)::float8')}, to_timestamp((item->>4)::float8 / 1000)) AS due_at
    FROM json_array_elements(_items) WITH ORDINALITY given (item, n) WHERE n <> ALL (_refused)
  ), stored AS (
    -- In the order of the ids, so that two puts of the same ones cannot wait for each other.
    INSERT INTO items (seq, queue, id, body, key, blocked, due_at)
    SELECT seq, _queue, id, body, key, key IS NOT NULL,
      CASE WHEN due_at > clock_timestamp() THEN due_at END
    FROM placed ORDER BY id COLLATE "C", seq
    ON CONFLICT DO NOTHING RETURNING key, seq
  )
  INSERT INTO key_checks (queue, key)
  SELECT _queue, key FROM stored WHERE key IS NOT NULL GROUP BY key ORDER BY min(seq);
  IF _notify THEN PERFORM pg_notify('${CHANNEL}', _queue); END IF;
  RETURN QUERY SELECT unnest(_refused);
END $$;

-- Returns how many notes it took.
CREATE FUNCTION ${s}.pass_turns(_queue text) RETURNS integer ${byIndex} AS $$
DECLARE
  _keys text[];
  _key text;
  _first record;
BEGIN
  PERFORM FROM key_checks WHERE queue = _queue LIMIT 1;
  IF NOT FOUND THEN RETURN 0; END IF;
  ${lock('keys')};
  WITH taken AS (
    DELETE FROM key_checks WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM key_checks WHERE queue = _queue ORDER BY seq LIMIT ${STEP_ROWS}
    )) RETURNING key
  ) SELECT array_agg(key) INTO _keys FROM taken;
  FOR _key IN SELECT DISTINCT unnest(_keys) LOOP
    -- The first row in this order has the key's turn already, or is next.
    SELECT id, blocked INTO _first FROM items WHERE queue = _queue AND key = _key AND ${live}
    ORDER BY blocked, seq LIMIT 1;
    IF _first.blocked THEN
      UPDATE items SET blocked = false WHERE id = _first.id AND queue = _queue;
    END IF;
  END LOOP;
  RETURN coalesce(cardinality(_keys), 0);
END $$;

-- Returns the claimed rows, and then one with no id, whose body is the rest of the answer.
CREATE FUNCTION ${s}.exchange(
  _version integer, _queue text, _notify boolean, _lease_ms integer, _limit integer,
  _done_ids text[], _done_leases bigint[], _others json
) RETURNS TABLE (
  id text, body text, lease bigint, claims integer, crashes integer, attempts integer
) ${byIndex} AS $$
#variable_conflict use_column
DECLARE
  _lost bigint[] := '{}';
  _done bigint[];
  _other record;
  _freed boolean := false;
  _notes integer;
  _claimed integer := 0;
  _next_ms float8;
BEGIN
  PERFORM expect_version(_version);
  IF cardinality(_done_ids) > 0 THEN
    WITH done AS (
      DELETE FROM items WHERE id = ANY (_done_ids) AND queue = _queue AND lease = ANY (_done_leases)
      RETURNING lease
    ) SELECT coalesce(array_agg(lease), '{}') INTO _done FROM done;
    IF cardinality(_done) < cardinality(_done_leases) THEN
      _lost := ARRAY(SELECT unnest(_done_leases) EXCEPT SELECT unnest(_done));
    END IF;
  END IF;
  FOR _other IN SELECT * FROM json_to_recordset(_others)
    AS (kind text, id text, lease bigint, ms float8, attempts integer, reason text, error text)
  LOOP
    IF _other.kind = 'renew' THEN
      UPDATE items SET due_at = ${after('_lease_ms')}
      WHERE id = _other.id AND queue = _queue AND lease = _other.lease;
    ELSIF _other.kind = 'bury' THEN
      UPDATE items SET state = 'dead', lease = NULL, due_at = NULL,
        dead_at = clock_timestamp(), dead_reason = _other.reason, dead_error = _other.error::json
      WHERE id = _other.id AND queue = _queue AND lease = _other.lease;
    ELSE
      UPDATE items SET state = 'ready', lease = NULL, due_at = ${after('_other.ms')},
        attempts = coalesce(_other.attempts, attempts)
      WHERE id = _other.id AND queue = _queue AND lease = _other.lease;
      _freed := true;
    END IF;
    IF NOT FOUND THEN _lost := _lost || _other.lease; END IF;
  END LOOP;
  _notes := pass_turns(_queue);

  IF _limit > 0 THEN
    UPDATE items SET crashes = crashes + (state = 'claimed')::integer,
      state = 'ready', lease = NULL, due_at = NULL
    WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM items WHERE queue = _queue AND ${timed} AND due_at <= statement_timestamp()
      ORDER BY due_at LIMIT ${STEP_ROWS} FOR UPDATE SKIP LOCKED
    ));
    RETURN QUERY WITH claimed AS (
      UPDATE items SET state = 'claimed', claims = claims + 1, lease = nextval('leases'),
        due_at = (SELECT ${after('_lease_ms')})
      WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM items WHERE queue = _queue AND ${ready}
        ORDER BY seq LIMIT _limit FOR UPDATE SKIP LOCKED
      )) RETURNING seq, id, body, lease, claims, crashes, attempts
    ) SELECT id COLLATE "default", body, lease, claims, crashes, attempts FROM claimed ORDER BY seq;
    GET DIAGNOSTICS _claimed = ROW_COUNT;
  END IF;
  IF _notes = ${STEP_ROWS} THEN
    _next_ms := 0;
  ELSIF _claimed < _limit THEN
    -- At least a moment: a row that is due may be locked by another worker.
    SELECT greatest(5, ceil(extract(epoch FROM due_at - clock_timestamp()) * 1000)) INTO _next_ms
    FROM items WHERE queue = _queue AND ${timed} ORDER BY due_at LIMIT 1;
  END IF;
  IF _notify AND (_freed OR _notes > 0 AND _claimed = _limit) THEN
    PERFORM pg_notify('${CHANNEL}', _queue);
  END IF;
  body := json_build_object('lost', _lost::text[], 'nextInMs', _next_ms);
  RETURN NEXT;
END $$;

CREATE FUNCTION ${s}.dead_letters(_version integer, _queue text, _limit bigint, _offset bigint)
RETURNS TABLE (id text, body text, reason text, error text, dead_ms float8) ${byIndex} AS $$
BEGIN
  PERFORM expect_version(_version);
  RETURN QUERY SELECT items.id COLLATE "default", items.body, dead_reason, dead_error::text,
    floor(extract(epoch FROM dead_at) * 1000)::float8
  FROM items WHERE queue = _queue AND state = 'dead' ORDER BY seq LIMIT _limit OFFSET _offset;
END $$;

-- Requeues or deletes the dead letter _id, or else those past _after. Returns their places.
CREATE FUNCTION ${s}.change_dead(
  _version integer, _queue text, _notify boolean, _requeue boolean, _id text, _after bigint
) RETURNS SETOF bigint ${byIndex} AS $$
DECLARE
  _ids text[] := ARRAY[_id];
  _dead record;
  _turn record;
BEGIN
  PERFORM expect_version(_version);
  ${lock('keys')};
  IF _id IS NULL THEN
    _ids := ARRAY(SELECT id FROM items WHERE queue = _queue AND state = 'dead' AND seq > _after
      ORDER BY seq LIMIT ${STEP_ROWS});
  END IF;
  FOREACH _id IN ARRAY _ids LOOP
    SELECT seq, key, state INTO _dead FROM items WHERE id = _id AND queue = _queue;
    CONTINUE WHEN _dead.state IS DISTINCT FROM 'dead';
    RETURN NEXT _dead.seq;
    IF NOT _requeue THEN
      DELETE FROM items WHERE id = _id AND queue = _queue;
      CONTINUE;
    END IF;
    -- It gets its place back from a later row of its key, unless that one is running.
    SELECT id, state INTO _turn FROM items
    WHERE queue = _queue AND key = _dead.key AND ${live} AND NOT blocked ORDER BY seq LIMIT 1;
    IF _turn.state = 'ready' THEN
      UPDATE items SET blocked = true WHERE id = _turn.id AND queue = _queue AND lease IS NULL;
    END IF;
    UPDATE items SET state = 'ready', blocked = key IS NOT NULL, crashes = 0, attempts = 0,
      dead_at = NULL, dead_reason = NULL, dead_error = NULL
    WHERE id = _id AND queue = _queue;
  END LOOP;
  IF _notify AND _requeue THEN PERFORM pg_notify('${CHANNEL}', _queue); END IF;
END $$;
`;
}
