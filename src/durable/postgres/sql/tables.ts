import { VERSION, live, plpgsql, ready, timed } from './terms.js';

/** A queue's rows are short-lived, and a claim steps over the index entries of those not vacuumed. */
const vacuumOften = 'WITH (autovacuum_vacuum_scale_factor = 0.01, vacuum_index_cleanup = on)';

/** The tables and their triggers, which are as in version 1. */
export function tablesSql(s: string): string {
  return `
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

CREATE FUNCTION ${s}.note_key() RETURNS trigger ${plpgsql(s)} AS $$
BEGIN
  INSERT INTO key_checks (queue, key) VALUES (OLD.queue, OLD.key);
  RETURN NULL;
END $$;
CREATE TRIGGER turn_deleted AFTER DELETE ON ${s}.items FOR EACH ROW
WHEN (OLD.key IS NOT NULL AND NOT OLD.blocked AND OLD.state <> 'dead')
EXECUTE FUNCTION ${s}.note_key();
CREATE TRIGGER turn_changed AFTER UPDATE OF dead_at ON ${s}.items FOR EACH ROW
WHEN (OLD.key IS NOT NULL) EXECUTE FUNCTION ${s}.note_key();
`;
}

export function versionSql(s: string): string {
  return `
CREATE OR REPLACE FUNCTION ${s}.format_version() RETURNS integer
LANGUAGE sql STABLE AS 'SELECT ${VERSION}';

-- An upgraded schema keeps the functions of version 1, whose callers go on through a deploy.
CREATE OR REPLACE FUNCTION ${s}.expect_version(_version integer) RETURNS void ${plpgsql(s)} AS $$
BEGIN
  IF format_version() <> greatest(_version, 2) THEN
    RAISE EXCEPTION 'Its schema has version %, and this release reads version %. Upgrade rx-drain.',
      format_version(), _version USING ERRCODE = 'RXD01';
  END IF;
END $$;
`;
}
