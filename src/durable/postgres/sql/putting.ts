import { CHANNEL, after, byIndex, live, lock, ready, timed } from './terms.js';

/** `put`, and `stats`, by which it finds the room. */
export function puttingSql(s: string): string {
  return `
CREATE FUNCTION ${s}.stats(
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

-- Returns the positions, from 1, of the items for which there was no room.
CREATE FUNCTION ${s}.put(
  _version integer, _queue text, _notify boolean, _capacity bigint, _exact boolean, _items json
) RETURNS SETOF integer ${byIndex(s)} AS $$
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
`;
}
