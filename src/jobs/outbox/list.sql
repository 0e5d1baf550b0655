-- Up to $3 items, each with up to $4 keys: those of request $1 if it is given, and only the stuck ones if $2 is 1.
SELECT * FROM (
    SELECT id, task, request_id, tenant_id, target, cardinality(keys) AS files, keys[:$4::integer] AS keys, attempts,
           CASE WHEN task NOT IN ('before_hook', 'export', 'restore', 'block_prefix', 'copy', 'original')
                     AND tenant_id IN (SELECT tenant_id FROM offboard.held_tenants)
                THEN 'it waits while the tenant is under a legal hold' ELSE error END AS error,
           due_at, created_at
    FROM offboard.outbox WHERE $1 IS NULL OR request_id = $1
) item
WHERE $2 = 0 OR error IS NOT NULL
ORDER BY id LIMIT $3
