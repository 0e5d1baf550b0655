-- The store, whether its parts were prefixes, and their number, of each dismissed deletion for tenant $1 that nothing
-- else has a record of. 0.1 did not note an item's sort, and had a task for each.
SELECT json_build_array(detail ->> 'target', detail ->> 'task' IN ('list', 'delete_prefix'), detail -> 'files')
FROM offboard.departed_tenants d
JOIN offboard.audit_log entry ON entry.subject = 'tenant ' || d.tenant_id AND entry.at > d.departed_at
WHERE d.tenant_id = $1 AND action = 'outbox.dismissed'
  AND coalesce(detail ->> 'sort', detail ->> 'task') IN ('rows', 'lapsed', 'own', 'delete', 'delete_prefix', 'purge')
