-- The partitions of the table $1 that the current role may not read by name. `pg_partition_tree` would lock them.
SELECT format('%s.%I', relnamespace::regnamespace, relname) AS name,
       CASE WHEN NOT has_schema_privilege(relnamespace, 'USAGE') THEN relnamespace::regnamespace::text END AS closed_schema
FROM pg_class
WHERE relispartition AND relkind = 'r' AND pg_partition_root(oid) = $1::oid
  AND NOT (has_table_privilege(oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE'))
ORDER BY 1
