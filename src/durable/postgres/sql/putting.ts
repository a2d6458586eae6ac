import { CHANNEL, after, byIndex, live, lock, plpgsql, ready, timed } from './terms.js';

/** The items of a put that have no answer yet. */
const pending = `ROWS FROM (json_array_elements(_items), unnest(_lines), unnest(_seqs))
        WITH ORDINALITY given (item, line, seq, n) WHERE n <> ALL (_done)`;

/** What a producer calls, and `stats`, by which `put` finds the room. */
export function puttingSql(s: string): string {
  return `
CREATE OR REPLACE FUNCTION ${s}.stats(
  _version integer, _queue text,
  OUT ready bigint, OUT delayed bigint, OUT claimed bigint, OUT dead bigint
) ${byIndex(s)} AS $$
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

-- _bodies has a line for each of _items, so that no body is escaped or parsed.
-- _count is 'exact' to lock out other puts, 'plain' not to, and 'avoid' if the caller knows of room.
-- Returns the positions, from 1, of the items for which there was no room, and of those whose id
-- has another body, with that body. Then comes a row with no position, for the rest of the answer.
CREATE OR REPLACE FUNCTION ${s}.put(
  _version integer, _queue text, _notify boolean, _capacity bigint, _count text,
  _items json, _bodies text
) RETURNS TABLE (place integer, existing text, room bigint, xid bigint) ${byIndex(s)} AS $$
DECLARE
  _lines text[] := string_to_array(_bodies, chr(10));
  _seqs bigint[] := ARRAY(SELECT nextval('places') FROM generate_series(1, cardinality(_lines)));
  _done integer[] := '{}';
  _room bigint;
  _taken record;
BEGIN
  PERFORM expect_version(_version);
  -- Serializable transactions that each count what the others put would abort each other.
  IF _capacity IS NOT NULL
    AND (_count <> 'avoid' OR current_setting('transaction_isolation') <> 'serializable')
  THEN
    IF _count = 'exact' THEN ${lock('room')}; END IF;
    SELECT _capacity - ready - delayed - claimed INTO _room FROM stats(_version, _queue);
    -- An id that is stored, or repeated, takes no room.
    SELECT coalesce(array_agg(n), '{}') INTO _done FROM (
      SELECT n, dense_rank() OVER (ORDER BY first) AS rank FROM (
        SELECT n, min(n) OVER (PARTITION BY item->>0) AS first
        FROM json_array_elements(_items) WITH ORDINALITY given (item, n)
        WHERE (SELECT true FROM items WHERE id = item->>0 AND queue = _queue) IS NULL
      ) fresh
    ) ranked WHERE rank > _room;
    RETURN QUERY SELECT unnest(_done), NULL::text, NULL::bigint, NULL::bigint;
  END IF;
  WHILE cardinality(_done) < cardinality(_lines) LOOP
    WITH stored AS (
      -- In the order of the ids, so that two puts of the same ones cannot wait for each other.
      INSERT INTO items (seq, queue, id, body, key, blocked, due_at)
      SELECT seq, _queue, item->>0, line, item->>1, item->>1 IS NOT NULL,
        CASE WHEN due_at > clock_timestamp() THEN due_at END
      FROM (
        SELECT *,
          coalesce(${after('(item->>2)::float8')}, to_timestamp((item->>3)::float8 / 1000)) AS due_at
        FROM ${pending}
      ) placed ORDER BY (item->>0) COLLATE "C", seq
      ON CONFLICT DO NOTHING RETURNING key, seq
    ), noted AS (
      INSERT INTO key_checks (queue, key)
      SELECT _queue, key FROM stored WHERE key IS NOT NULL GROUP BY key ORDER BY min(seq)
    ) SELECT _done || array_agg(width_bucket(seq, _seqs)) INTO _done FROM stored;
    EXIT WHEN cardinality(_done) = cardinality(_lines);
    FOR _taken IN SELECT n::integer, line,
      (SELECT body FROM items WHERE id = item->>0 AND queue = _queue) FROM ${pending}
    LOOP
      -- It has been acknowledged since it was in the way, so the next pass stores this one.
      CONTINUE WHEN _taken.body IS NULL;
      _done := _done || _taken.n;
      CONTINUE WHEN _taken.body = _taken.line;
      RETURN QUERY SELECT _taken.n, _taken.body, NULL::bigint, NULL::bigint;
    END LOOP;
  END LOOP;
  IF _notify THEN PERFORM pg_notify('${CHANNEL}', _queue); END IF;
  room := _room;
  xid := txid_current_if_assigned();
  RETURN NEXT;
END $$;

-- Notifies if any of the transactions has committed. Returns those that are still open.
CREATE OR REPLACE FUNCTION ${s}.announce(_version integer, _queue text, _xids bigint[])
RETURNS SETOF bigint ${plpgsql(s)} AS $$
DECLARE
  _xid bigint;
BEGIN
  PERFORM expect_version(_version);
  FOREACH _xid IN ARRAY _xids LOOP
    CASE txid_status(_xid)
      WHEN 'in progress' THEN RETURN NEXT _xid;
      WHEN 'committed' THEN PERFORM pg_notify('${CHANNEL}', _queue);
      ELSE NULL;
    END CASE;
  END LOOP;
END $$;

-- Returns the id, if it deleted that item.
CREATE OR REPLACE FUNCTION ${s}.remove(_version integer, _queue text, _notify boolean, _id text)
RETURNS SETOF text ${byIndex(s)} AS $$
DECLARE
  _key text;
BEGIN
  PERFORM expect_version(_version);
  DELETE FROM items WHERE id = _id AND queue = _queue AND state = 'ready' RETURNING key INTO _key;
  IF FOUND THEN RETURN NEXT _id; END IF;
  IF _notify AND _key IS NOT NULL THEN PERFORM pg_notify('${CHANNEL}', _queue); END IF;
END $$;
`;
}
