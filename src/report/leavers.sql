WITH kept AS (
    SELECT tenant, count(*) AS blocks, max(expires_at) AS until FROM offboard.blocks, unnest(tenants) tenant GROUP BY 1
)
SELECT id AS request, tenant_key AS tenant_id, tenant_name, display_name, state,
       to_char(created_at, iso) AS requested_at, to_char(suspended_at, iso) AS suspended_at,
       to_char(split_at, iso) AS split_at, to_char(finished_at, iso) AS finished_at,
       to_char(CASE WHEN final_at IS NULL THEN finished_at + undo_for END, iso) AS undo_until, to_char(final_at, iso) AS final_at,
       coalesce(blocks, 0) AS blocks_kept, to_char(until, iso) AS kept_until,
       coalesce(tenant_key IN (SELECT tenant_id FROM offboard.held_tenants), false) AS legal_hold,
       to_char(replayed_at, iso) AS repeated_at
FROM offboard.decommission_requests LEFT JOIN kept ON tenant = tenant_key AND state <> 'undone',
     (SELECT 'YYYY-MM-DD"T"HH24:MI:SS"Z"' AS iso) form
WHERE split_at IS NOT NULL ORDER BY id
