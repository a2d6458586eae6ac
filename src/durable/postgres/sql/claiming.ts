import { STEP_ROWS } from '../../lease/table.js';
import { CHANNEL, after, byIndex, live, lock, ready, timed } from './terms.js';

/** A consumer's round: it settles, passes the keys' turns on, and claims. */
export function claimingSql(s: string): string {
  return `
-- Returns how many notes it took.
CREATE OR REPLACE FUNCTION ${s}.pass_turns(_queue text) RETURNS integer ${byIndex(s)} AS $$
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
    LOOP
      -- The first row in this order has the key's turn already, or is next.
      SELECT id, seq, blocked INTO _first FROM items WHERE queue = _queue AND key = _key
        AND ${live}
      ORDER BY blocked, seq LIMIT 1;
      EXIT WHEN _first.blocked IS NOT TRUE;
      -- It may have been deleted by hand meanwhile, which leaves no note.
      UPDATE items SET blocked = false WHERE id = _first.id AND queue = _queue AND seq = _first.seq;
      EXIT WHEN FOUND;
    END LOOP;
  END LOOP;
  RETURN coalesce(cardinality(_keys), 0);
END $$;

-- Returns the claimed rows, and then one with no id, whose body is the rest of the answer.
CREATE OR REPLACE FUNCTION ${s}.exchange(
  _version integer, _queue text, _notify boolean, _lease_ms integer, _limit integer, _bytes integer,
  _done_ids text[], _done_leases bigint[], _freed_ids text[], _freed_leases bigint[], _others json
) RETURNS TABLE (
  id text, key text, body text, lease bigint, claims integer, crashes integer, attempts integer
) ${byIndex(s)} AS $$
#variable_conflict use_column
DECLARE
  _lost bigint[] := '{}';
  _done bigint[];
  _other record;
  _freed boolean := cardinality(_freed_ids) > 0;
  _notes integer;
  _claimed integer := 0;
  _next_ms float8;
  _places tid[] := '{}';
  -- A cursor locks only the rows that are fetched, and octet_length reads no body.
  _candidates CURSOR FOR SELECT ctid AS place, octet_length(body) AS bytes FROM items
    WHERE queue = _queue AND ${ready} ORDER BY seq LIMIT _limit FOR UPDATE SKIP LOCKED;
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
  IF _freed THEN
    -- There may be any number. IS TRUE makes a hash of the leases, where ANY would search them all.
    UPDATE items SET state = 'ready', lease = NULL, due_at = NULL
    WHERE id = ANY (_freed_ids) AND queue = _queue
      AND (lease IN (SELECT unnest(_freed_leases))) IS TRUE;
  END IF;
  FOR _other IN SELECT * FROM json_to_recordset(_others)
    AS (kind text, id text, lease bigint, ms float8, attempts integer, reason text, error text)
  LOOP
    IF _other.kind = 'renew' THEN
      UPDATE items SET due_at = ${after('_lease_ms')}
      WHERE id = _other.id AND queue = _queue AND lease = _other.lease;
    ELSIF _other.kind = 'bury' THEN
      UPDATE items SET state = 'dead', lease = NULL, due_at = NULL, attempts = _other.attempts,
        dead_at = clock_timestamp(), dead_reason = _other.reason, dead_error = _other.error::json
      WHERE id = _other.id AND queue = _queue AND lease = _other.lease;
    ELSE
      UPDATE items SET state = 'ready', lease = NULL, due_at = ${after('_other.ms')},
        attempts = _other.attempts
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
    FOR _candidate IN _candidates LOOP
      _places := _places || _candidate.place;
      _bytes := _bytes - _candidate.bytes;
      EXIT WHEN _bytes <= 0;
    END LOOP;
    RETURN QUERY WITH claimed AS (
      UPDATE items SET state = 'claimed', claims = claims + 1, lease = nextval('leases'),
        due_at = (SELECT ${after('_lease_ms')})
      WHERE ctid = ANY (_places) RETURNING seq, id, key, body, lease, claims, crashes, attempts
    ) SELECT id COLLATE "default", key COLLATE "default", body, lease, claims, crashes, attempts
    FROM claimed ORDER BY seq;
    GET DIAGNOSTICS _claimed = ROW_COUNT;
  END IF;
  IF _notes = ${STEP_ROWS} OR _bytes <= 0 THEN
    _next_ms := 0;
  ELSIF _claimed < _limit THEN
    -- At least a moment: a row that is due may be locked by another worker.
    SELECT greatest(5, ceil(extract(epoch FROM due_at - clock_timestamp()) * 1000)) INTO _next_ms
    FROM items WHERE queue = _queue AND ${timed} ORDER BY due_at LIMIT 1;
  END IF;
  IF _notify AND (_freed OR _notes > 0 AND (_claimed = _limit OR _bytes <= 0)) THEN
    PERFORM pg_notify('${CHANNEL}', _queue);
  END IF;
  body := json_build_object('lost', _lost::text[], 'nextInMs', _next_ms);
  RETURN NEXT;
END $$;
`;
}
