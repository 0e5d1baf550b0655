-- Requests are the evidence, so they are kept for good and have no key to the tenant.
CREATE TABLE offboard.decommission_requests (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id       text NOT NULL,
    tenant_name     text NOT NULL,
    display_name    text NOT NULL,
    reason          text,
    requested_by    text,
    not_before      timestamptz CHECK (not_before BETWEEN '0001-01-01Z' AND '9999-12-31Z'),
    state           text NOT NULL DEFAULT 'pending'
        CHECK (state IN ('pending', 'running', 'finishing', 'done', 'rejected', 'failed', 'cancelled')),
    error           text,
    receipt         jsonb,
    created_at      timestamptz NOT NULL DEFAULT now(),
    started_at      timestamptz,
    split_at        timestamptz,
    swept_at        timestamptz,
    finished_at     timestamptz,
    -- The id as the tenant table spells it, once verified.
    tenant_key      text,
    braked_at       timestamptz,
    approved_at     timestamptz,
    -- The disabled column's text before the request started, to put back if it fails.
    disabled_before text,
    -- The name of the API key that made the request.
    api_key         text,
    batches_done    integer NOT NULL DEFAULT 0,
    batches_total   integer NOT NULL DEFAULT 0,
    -- A request is kept for good, and shown whole.
    CONSTRAINT each_text_is_at_most_10000_characters CHECK (
        greatest(length(tenant_id), length(tenant_name), length(display_name), length(reason), length(requested_by)) <= 10000)
);
CREATE INDEX ON offboard.decommission_requests (state, id);
CREATE INDEX ON offboard.decommission_requests (tenant_key);

-- What a large split still has to remove: row versions, by batch and table.
CREATE TABLE offboard.batches (
    request_id bigint NOT NULL REFERENCES offboard.decommission_requests,
    number     integer NOT NULL,
    table_name text NOT NULL,
    rows       jsonb NOT NULL
);
CREATE INDEX ON offboard.batches (request_id, number);

CREATE TABLE offboard.departed_tenants (
    tenant_id   text PRIMARY KEY,
    request_id  bigint NOT NULL REFERENCES offboard.decommission_requests,
    departed_at timestamptz NOT NULL DEFAULT now()
);

-- Anonymised rows that wait for their last reference to go.
CREATE TABLE offboard.tombstones (
    id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind          text NOT NULL CHECK (kind IN ('tenant', 'staff')),
    tenant_id     text NOT NULL,
    table_name    text NOT NULL,
    key           text[] NOT NULL,
    -- The values that anonymising wrote. A row that differs from them is in use again.
    marks         jsonb NOT NULL,
    -- The signature columns that are not wiped yet.
    signature     text[] NOT NULL DEFAULT '{}',
    anonymised_at timestamptz NOT NULL DEFAULT now(),
    revived_at    timestamptz,
    kept_by       text,
    kept_since    timestamptz,
    UNIQUE (table_name, key)
);
CREATE INDEX ON offboard.tombstones (tenant_id);

-- Parts that could not go with their owners, and that nothing else would lead back to.
CREATE TABLE offboard.loose_parts (
    tenant_id  text NOT NULL,
    table_name text NOT NULL,
    key        text[] NOT NULL,
    wiped      boolean NOT NULL DEFAULT false,
    PRIMARY KEY (table_name, key)
);
CREATE INDEX ON offboard.loose_parts (tenant_id);

-- What was settled about a departed tenant's rows before the split changed what the policy's SQL reads.
CREATE TABLE offboard.verdicts (
    table_name text NOT NULL,
    key        text[] NOT NULL,
    tenant_id  text NOT NULL,
    -- The `where` of the rule that took the row.
    rule       text,
    dated_at   timestamptz,
    is_claimed boolean NOT NULL DEFAULT false,
    -- It was to go, so it stays the tenant's when the row that says whose it is moves.
    is_held    boolean NOT NULL DEFAULT false,
    PRIMARY KEY (table_name, key)
);
CREATE INDEX ON offboard.verdicts (tenant_id);

-- For the xmin of a visible row: only the reader's own transaction, or a savepoint in it, can still be in progress.
CREATE FUNCTION offboard.is_own(writer xid) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    own bigint := pg_current_xact_id()::text::bigint;
BEGIN
    RETURN pg_xact_status((own + ((writer::text::bigint - own) & 4294967295))::text::xid8) = 'in progress';
EXCEPTION WHEN invalid_parameter_value THEN
    -- A frozen row keeps its number, which may lie in the future once the counter has wrapped.
    RETURN false;
END $$;

CREATE TYPE offboard.fate AS ENUM ('move', 'block', 'delete', 'anonymise', 'tombstone', 'held', 'kept');

-- The vault's tables have no foreign keys between them: a check per row would double the cost of a split.
CREATE SEQUENCE offboard.block_ids;
CREATE TABLE offboard.blocks (
    id           bigint PRIMARY KEY,
    object_table text NOT NULL,
    object_key   text COLLATE "C" NOT NULL,
    -- Every tenant that has rows in the block.
    tenants      text[] NOT NULL,
    -- True for a row that is kept only because other blocks need it.
    needed       boolean NOT NULL,
    -- The `where` of the rule whose `retain` applies.
    rule         text NOT NULL,
    -- The latest date in the block, from which its retention counts.
    dated_at     timestamptz NOT NULL,
    expires_at   timestamptz NOT NULL,
    blocked_at   timestamptz NOT NULL DEFAULT now(),
    -- How many rows it has in the vault.
    size         bigint NOT NULL,
    UNIQUE (object_key, object_table)
);

-- Which table each stored name stood for. A regclass follows a rename, and survives a dump.
CREATE TABLE offboard.table_names (
    table_name text PRIMARY KEY,
    relation   regclass NOT NULL
);

-- A table's columns and references as they were when its rows were blocked.
CREATE TABLE offboard.shapes (
    id         integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    table_name text NOT NULL,
    shape      jsonb NOT NULL
);

CREATE TABLE offboard.vault (
    block_id bigint NOT NULL,
    shape_id integer NOT NULL,
    -- Each column's text form, in the shape's order. Secret columns are NULL.
    fields   text[] NOT NULL
);
CREATE INDEX ON offboard.vault (block_id);

-- The rows that blocked rows refer to. A need lasts while any of its blocks exists.
CREATE TABLE offboard.needs (
    table_name text COLLATE "C" NOT NULL,
    -- Empty for the table's key; otherwise the referenced columns, joined by commas.
    columns    text COLLATE "C" NOT NULL,
    key        text COLLATE "C" NOT NULL,
    -- True when the reference is a `signed_by` column.
    signs      boolean NOT NULL,
    block_ids  bigint[] NOT NULL,
    -- The block that the needed row is in, if it is blocked too.
    held_in    bigint
);
-- Compressing a long list of ids takes more time than writing it.
ALTER TABLE offboard.needs ALTER block_ids SET STORAGE EXTERNAL;
CREATE INDEX ON offboard.needs (table_name, key);
CREATE INDEX ON offboard.needs (held_in) WHERE held_in IS NOT NULL;

-- A `date` is stored as the last microsecond of its day: that keeps it in its own year, and
-- its retention starts one microsecond later.
CREATE FUNCTION offboard.expiry(dated_at timestamptz, retain interval, year_end boolean)
RETURNS timestamptz LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN least(
    CASE
        WHEN year_end THEN date_trunc('year', dated_at AT TIME ZONE 'UTC') + interval '1 year'
        WHEN (dated_at AT TIME ZONE 'UTC')::time = time '23:59:59.999999'
            THEN (dated_at AT TIME ZONE 'UTC') + interval '1 microsecond'
        ELSE dated_at AT TIME ZONE 'UTC'
    END + retain,
    timestamp '9999-12-31') AT TIME ZONE 'UTC';

CREATE TABLE offboard.legal_holds (
    id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    block_id  bigint,
    tenant_id text,
    reason    text NOT NULL,
    added_by  text NOT NULL,
    added_at  timestamptz NOT NULL DEFAULT now(),
    lifted_at timestamptz,
    -- The block's name, by which the hold also covers an object that is restored and then blocked again.
    object_table text,
    object_key   text COLLATE "C",
    CHECK ((block_id IS NULL) <> (tenant_id IS NULL))
);

CREATE VIEW offboard.held_tenants AS
SELECT DISTINCT tenant_id FROM offboard.legal_holds WHERE tenant_id IS NOT NULL AND lifted_at IS NULL;

-- Blocks under a legal hold, their own or a tenant's, and the blocks that those need.
CREATE VIEW offboard.held_blocks AS
WITH RECURSIVE held(id) AS (
    SELECT block_id FROM offboard.legal_holds WHERE block_id IS NOT NULL AND lifted_at IS NULL
    UNION
    SELECT b.id FROM offboard.legal_holds h JOIN offboard.blocks b USING (object_key, object_table) WHERE h.lifted_at IS NULL
    UNION
    SELECT id FROM offboard.blocks
    WHERE EXISTS (SELECT FROM offboard.held_tenants) AND tenants && ARRAY(SELECT tenant_id FROM offboard.held_tenants)
    UNION
    SELECT edge.held_in
    FROM held
    JOIN (SELECT unnest(n.block_ids) AS needer, n.held_in
          FROM offboard.needs n JOIN offboard.blocks b ON b.id = n.held_in AND b.needed) edge ON edge.needer = held.id
)
SELECT id FROM held;

-- The policy under which the departed tenants' data is cleaned up. One row.
CREATE TABLE offboard.accepted_policy (
    only_row    boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    policy      jsonb NOT NULL,
    accepted_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE offboard.cleanups (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    started_at  timestamptz NOT NULL,
    finished_at timestamptz NOT NULL DEFAULT now(),
    -- `stopped` did nothing and is still due; `incomplete` ran, but some of its work failed.
    outcome     text NOT NULL CHECK (outcome IN ('done', 'incomplete', 'stopped')),
    error       text,
    report      jsonb
);

-- Materialized views that may still show rows that have gone.
CREATE TABLE offboard.stale_views (name text PRIMARY KEY);

CREATE TABLE offboard.audit_log (
    id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    at      timestamptz NOT NULL DEFAULT clock_timestamp(),
    actor   text NOT NULL,
    action  text NOT NULL,
    subject text NOT NULL,
    reason  text,
    detail  jsonb
);

CREATE FUNCTION offboard.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'offboard.% is append-only', TG_TABLE_NAME USING ERRCODE = 'insufficient_privilege';
END $$;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON offboard.audit_log
FOR EACH STATEMENT EXECUTE FUNCTION offboard.refuse_change();

-- The application inserts requests itself and may not write to the log, so a trigger does.
CREATE FUNCTION offboard.audit_request() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO offboard.audit_log (actor, action, subject, reason, detail)
    VALUES (coalesce('key ' || NEW.api_key, NEW.requested_by, session_user), 'request.created', 'request ' || NEW.id, NEW.reason,
            jsonb_build_object('tenant_id', NEW.tenant_id, 'database_role', session_user));
    RETURN NULL;
END $$;
REVOKE EXECUTE ON FUNCTION offboard.audit_request() FROM PUBLIC;

CREATE TRIGGER audit AFTER INSERT ON offboard.decommission_requests
FOR EACH ROW EXECUTE FUNCTION offboard.audit_request();
