-- The table names under which something is still filed, each with the table that had the name.
SELECT table_name, relation::oid::bigint AS oid
FROM offboard.table_names n
WHERE NOT EXISTS (SELECT FROM pg_class c JOIN pg_namespace s ON s.oid = c.relnamespace
                  WHERE c.oid = n.relation AND n.table_name IN (c.relname, s.nspname || '.' || c.relname))
  AND CASE WHEN EXISTS (SELECT FROM offboard.tombstones WHERE table_name = n.table_name)
             OR EXISTS (SELECT FROM offboard.loose_parts WHERE table_name = n.table_name)
             OR EXISTS (SELECT FROM offboard.needs WHERE table_name = n.table_name COLLATE "C") THEN true
           WHEN EXISTS (SELECT FROM pg_class WHERE oid = n.relation)
           THEN EXISTS (SELECT FROM offboard.vault WHERE shape_id = ANY (ARRAY(SELECT id FROM offboard.shapes WHERE table_name = n.table_name))) END
