import { STEP_ROWS } from '../../lease/table.js';
import { CHANNEL, byIndex, live, lock } from './terms.js';

/** Lists, requeues and deletes dead letters. */
export function deadLettersSql(s: string): string {
  return `
CREATE OR REPLACE FUNCTION ${s}.list_dead(_version integer, _queue text, _limit bigint, _offset bigint)
RETURNS TABLE (
  id text, key text, attempts integer, body text, reason text, error text, dead_ms bigint
) ${byIndex(s)} AS $$
#variable_conflict use_column
BEGIN
  PERFORM expect_version(_version);
  RETURN QUERY SELECT id COLLATE "default", key COLLATE "default", attempts, body,
    dead_reason, dead_error::text, floor(extract(epoch FROM dead_at) * 1000)::bigint
  FROM items WHERE queue = _queue AND state = 'dead' ORDER BY seq LIMIT _limit OFFSET _offset;
END $$;

-- Requeues or deletes the dead letter _id, or else those past _after. Returns their places.
CREATE OR REPLACE FUNCTION ${s}.change_dead(
  _version integer, _queue text, _notify boolean, _requeue boolean, _id text, _after bigint
) RETURNS SETOF bigint ${byIndex(s)} AS $$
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
