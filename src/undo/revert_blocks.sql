-- Makes each block that the step joined what it was before. Selects the ids of the new ones and of those, and how many
-- there are in all.
-- One that another split has added to since the conflicts were listed is left whole.
WITH noted AS ({lines}),
was AS (SELECT noted.*, b.object_table, b.object_key FROM noted JOIN offboard.blocks b USING (id) WHERE b.size = coalesce(noted.size, 0) + gained),
packs AS (DELETE FROM offboard.vault v USING was WHERE v.block_id = was.id AND v.number >= was.packs::integer),
needs AS (
    UPDATE offboard.needs n SET held_in = NULL FROM was
    WHERE n.held_in = was.id AND was.awaits_object::boolean AND n.table_name = was.object_table AND n.key = was.object_key
),
reverted AS (
    UPDATE offboard.blocks b
    SET size = was.size, tenants = was.tenants::text[], needed = was.needed::boolean, dated_at = was.dated_at::timestamptz,
        expires_at = was.expires_at::timestamptz, awaits_object = was.awaits_object::boolean
    FROM was WHERE b.id = was.id AND was.size IS NOT NULL
)
SELECT json_build_array(ARRAY(SELECT id FROM was WHERE size IS NULL), ARRAY(SELECT id FROM was WHERE size IS NOT NULL),
                        (SELECT count(*) FROM noted))::text AS json
