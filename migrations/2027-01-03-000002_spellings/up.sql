-- The keys of deleted and blocked rows, one row for each pack, until `cleanup.remember` has passed.
CREATE TABLE offboard.removed_keys (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant_id  text NOT NULL,
    table_name text NOT NULL,
    -- Integers and uuids are kept as they are. Any other key may be an address or a token, and is hashed.
    form       text NOT NULL CHECK (form IN ('integer', 'uuid', 'hash')),
    -- An array in its text form.
    keys       text NOT NULL,
    -- For blocked rows, the same of their blocks' ids.
    blocks     text,
    removed_at timestamptz NOT NULL DEFAULT now()
);
-- Compressing them would cost a split more than writing them does.
ALTER TABLE offboard.removed_keys ALTER keys SET STORAGE EXTERNAL, ALTER blocks SET STORAGE EXTERNAL;
CREATE INDEX ON offboard.removed_keys (table_name, tenant_id);

-- A function, since the planner would take a bare `unnest` for a few rows, and loop over a million.
CREATE FUNCTION offboard.removed(tables text[], wanted text, tenants text[])
RETURNS TABLE (ob_key text, ob_block bigint, ob_tenant text) LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 200 AS $$
BEGIN
    RETURN QUERY SELECT unnest(keys::text[]), unnest(blocks::bigint[]), tenant_id FROM offboard.removed_keys
                 WHERE table_name = ANY (tables) AND form = wanted AND tenant_id = ANY (tenants);
END $$;

-- What the columns that name a tenant's containers held before they were wiped, for as long as the keys.
CREATE TABLE offboard.container_values (
    tenant_id text PRIMARY KEY,
    by_column jsonb NOT NULL,
    kept_at   timestamptz NOT NULL DEFAULT now()
);

-- NULL for what is not JSON. `jsonb` refuses a NUL and half a surrogate pair, which `json` and text can hold, so in such
-- a document those escapes are spelt as text that `as_written` turns back.
CREATE FUNCTION offboard.as_json(document text) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE STRICT AS $$
BEGIN
    RETURN document::jsonb;
EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
    BEGIN
        RETURN regexp_replace(document, E'(?<!\\\\)((?:\\\\\\\\)*)\\\\u(?=0000|[dD][89a-fA-F])', E'\\1\\\\u001aoffboard', 'g')::jsonb;
    EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
        RETURN NULL;
    END;
END $$;

CREATE FUNCTION offboard.as_written(document jsonb) RETURNS text LANGUAGE sql IMMUTABLE STRICT
RETURN replace(document::text, E'\\u001aoffboard', E'\\u');
