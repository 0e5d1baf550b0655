-- The files $3 in store $2 belong to blocked rows and were missing, but have turned up. Queues their copies for request $1.
WITH found AS (
    UPDATE offboard.blocked_files SET uncopied = false WHERE uncopied AND store = $2 AND key = ANY ($3) RETURNING *
)
INSERT INTO offboard.outbox (task, request_id, tenant_id, target, vault, keys, copies, blocks)
SELECT 'copy', $1, tenant_id, store, vault, array_agg(key), array_agg(copy::text), array_agg(block_id)
FROM found GROUP BY tenant_id, store, vault
