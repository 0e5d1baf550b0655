-- A key can be used again, so several blocks may have one name. Only one whose object is still visible can be joined.
ALTER TABLE offboard.blocks
    ADD awaits_object boolean NOT NULL DEFAULT false,
    DROP CONSTRAINT blocks_object_key_object_table_key;
ALTER TABLE offboard.blocks ALTER awaits_object DROP DEFAULT;

-- Each name that a table has had, with each of the others.
CREATE VIEW offboard.same_tables AS
SELECT a.table_name, b.table_name AS other_name FROM offboard.table_names a JOIN offboard.table_names b USING (relation);

CREATE TEMP TABLE pg_temp.ob_heads ON COMMIT DROP AS
WITH keyed AS MATERIALIZED (
    SELECT id, shape ->> 'role' = 'object' AS is_object,
           table_name || ARRAY(SELECT other_name FROM offboard.same_tables t WHERE t.table_name = s.table_name) AS names,
           ARRAY(SELECT c.place::int
                 FROM jsonb_array_elements_text(shape -> 'key') WITH ORDINALITY k(name, part)
                 JOIN jsonb_array_elements(shape -> 'columns') WITH ORDINALITY c(info, place) ON c.info ->> 'name' = k.name
                 ORDER BY k.part) AS places
    FROM offboard.shapes s
)
SELECT b.id, count(*) AS heads
FROM offboard.blocks b JOIN offboard.vault v ON v.block_id = b.id JOIN keyed s ON s.id = v.shape_id
WHERE b.object_table = ANY (s.names) AND (
    s.is_object OR cardinality(s.places) = 0
    -- Compared without the marks in which a row's text wraps its parts.
    OR translate(b.object_key, '()"\', '') = translate(array_to_string(ARRAY(SELECT v.fields[p] FROM unnest(s.places) p), ','), '()"\', ''))
GROUP BY b.id;

UPDATE offboard.blocks b SET awaits_object = true WHERE NOT needed AND NOT EXISTS (SELECT FROM pg_temp.ob_heads h WHERE h.id = b.id);
-- Their rows are visible.
UPDATE offboard.needs SET held_in = NULL WHERE held_in IN (SELECT id FROM offboard.blocks WHERE awaits_object);

-- 0.1.0 put two objects with one key in one block. Nothing says whose each record, file and date is, so it stays whole.
INSERT INTO offboard.audit_log (actor, action, subject, reason, detail)
SELECT 'offboard', 'block.merged', 'block ' || object_table || ' ' || object_key,
       'it holds several objects that had the same key, and cannot be parted', jsonb_build_object('block', id, 'objects', heads)
FROM offboard.blocks JOIN pg_temp.ob_heads USING (id) WHERE heads > 1 AND object_key NOT LIKE '#%';

CREATE UNIQUE INDEX ON offboard.blocks (object_key, object_table) WHERE awaits_object;
CREATE INDEX ON offboard.blocks (object_key, object_table);

-- The block that each hold in force is on. A restore moves `block_id` past every block there is, so that the hold
-- passes to the next block of that name, which is the restored object's, and to no other.
CREATE VIEW offboard.block_holds AS
SELECT h.id AS hold_id, coalesce(
    (SELECT min(b.id) FROM offboard.blocks b
     WHERE b.object_key = h.object_key AND b.id >= h.block_id AND (b.object_table = h.object_table
         OR b.object_table IN (SELECT other_name FROM offboard.same_tables WHERE table_name = h.object_table))),
    h.block_id) AS block_id
FROM offboard.legal_holds h WHERE h.block_id IS NOT NULL AND h.lifted_at IS NULL;

CREATE OR REPLACE VIEW offboard.held_blocks AS
WITH RECURSIVE held(id) AS (
    SELECT block_id FROM offboard.block_holds
    UNION
    SELECT id FROM offboard.blocks
    WHERE EXISTS (SELECT FROM offboard.held_tenants) AND tenants && ARRAY(SELECT tenant_id FROM offboard.held_tenants)
    UNION
    SELECT edge.held_in
    FROM held
    JOIN (SELECT unnest(n.block_ids) AS needer, n.held_in
          FROM offboard.needs n JOIN offboard.blocks b ON b.id = n.held_in) edge ON edge.needer = held.id
)
SELECT id FROM held;

-- Since when the row has differed from its marks. It is left alone until it is wiped again or declared live.
ALTER TABLE offboard.tombstones ADD changed_at timestamptz;

-- Runs `statements` for each of `ids`, which they take as a list in $1, and undoes them if one fails or the last finds
-- a row. An error that is caught here stays out of the server's log.
CREATE FUNCTION offboard.try_each(ids bigint[], statements text[])
RETURNS TABLE (id bigint, is_refused boolean, foreign_key text) LANGUAGE plpgsql AS $$
DECLARE
    command text;
    remaining bigint;
BEGIN
    FOREACH id IN ARRAY ids LOOP
        is_refused := false;
        foreign_key := NULL;
        BEGIN
            FOREACH command IN ARRAY statements LOOP
                EXECUTE command USING ARRAY[id];
            END LOOP;
            GET DIAGNOSTICS remaining = ROW_COUNT;
            IF remaining > 0 THEN
                RAISE EXCEPTION 'a trigger swallowed the delete';
            END IF;
        EXCEPTION
            WHEN foreign_key_violation OR restrict_violation THEN
                is_refused := true;
                GET STACKED DIAGNOSTICS foreign_key = CONSTRAINT_NAME;
            -- These pass, or are faults of offboard's own.
            WHEN connection_exception OR transaction_rollback OR lock_not_available OR insufficient_resources
                OR operator_intervention OR read_only_sql_transaction OR syntax_error_or_access_rule_violation THEN
                RAISE;
            WHEN OTHERS THEN
                is_refused := true;
        END;
        RETURN NEXT;
    END LOOP;
END $$;

-- A hash of the wiped columns, by which the cleanup sees a write to one that is no mark. NULL until it is first taken.
-- 0.1.0 did not look, so its tombstones start with one that does not match.
ALTER TABLE offboard.tombstones ADD fingerprint bigint DEFAULT 0;
ALTER TABLE offboard.tombstones ALTER fingerprint DROP DEFAULT;

-- The large objects that blocked rows name.
CREATE TABLE offboard.large_objects (
    block_id bigint NOT NULL,
    object   oid NOT NULL,
    bytes    bigint NOT NULL,
    -- The statements that give it back its owner and its grants, with %1$s for its oid.
    rights   text NOT NULL,
    PRIMARY KEY (block_id, object)
);
CREATE TABLE offboard.large_object_pieces (
    block_id bigint NOT NULL,
    object   oid NOT NULL,
    start    bigint NOT NULL,
    data     bytea NOT NULL,
    PRIMARY KEY (block_id, object, start)
);
-- Those whose rows have gone. Each unlinking takes a lock, so one transaction can do only so many.
CREATE TABLE offboard.released_large_objects (object oid PRIMARY KEY);
-- 0.1.0 left its blocks' large objects where they were. The row goes once the cleanup has fetched them.
CREATE TABLE offboard.large_object_backlog (last_block_id bigint PRIMARY KEY);
INSERT INTO offboard.large_object_backlog SELECT max(id) FROM offboard.blocks HAVING count(*) > 0;

CREATE FUNCTION offboard.large_object_size(object oid) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    for_reading CONSTANT integer := x'40000'::integer;
    from_end CONSTANT integer := 2;
    handle integer := lo_open(object, for_reading);
    bytes bigint := lo_lseek64(handle, 0, from_end);
BEGIN
    PERFORM lo_close(handle);
    RETURN bytes;
END $$;
