-- The keys under which something is filed. `check` also runs before `migrate` has added the column.
SELECT table_name, to_jsonb(n) -> 'key' AS columns FROM offboard.table_names n
WHERE jsonb_typeof(to_jsonb(n) -> 'key') = 'array' AND (
    (SELECT true FROM offboard.tombstones WHERE table_name = n.table_name ORDER BY key LIMIT 1)
    OR (SELECT true FROM offboard.entries WHERE table_name = n.table_name ORDER BY key LIMIT 1)
    OR (SELECT true FROM offboard.needs WHERE table_name = n.table_name COLLATE "C" AND held_in IS NULL ORDER BY key LIMIT 1))
ORDER BY table_name
