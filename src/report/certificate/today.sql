-- What is kept of the tenant of request $1, and what has happened since its split.
WITH request AS (SELECT id, tenant_key AS tenant, created_at, replayed_at FROM offboard.decommission_requests WHERE id = $1),
-- An entry that a replay took in tells of a history that the database has lost, and that it has lived again since.
since AS (
    SELECT a.* FROM offboard.audit_log a, request r
    WHERE at >= created_at AND a.id NOT IN (SELECT unnest(entries) FROM offboard.ledger_pages WHERE is_replayed)
      AND CASE action WHEN 'blocks.purged' THEN detail -> 'blocks_by_tenant' ? tenant
                      WHEN 'block.restored' THEN detail -> 'from' ? tenant
                      WHEN 'files.deleted' THEN subject = 'tenant ' || tenant
                      WHEN 'files.copies_deleted' THEN subject = 'tenant ' || tenant
                      WHEN 'hook.confirmed' THEN subject = 'request ' || r.id END
)
SELECT
    ARRAY(SELECT to_json(kept) FROM (
        SELECT object_table AS table, rule, needed, b.id IN (SELECT id FROM offboard.held_blocks) AS is_held,
               expires_at <= now() AS is_lapsed, tenants && ARRAY(SELECT tenant_id FROM offboard.undo_windows) AS awaits_undo,
               count(*) AS blocks, sum(size) AS rows,
               min(expires_at) AS first_expiry, max(expires_at) AS last_expiry, max(dated_at) AS last_date
        FROM offboard.blocks b WHERE tenant = ANY (tenants) OR b.id IN (SELECT block_id FROM offboard.blocks_naming WHERE person = tenant)
        GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY 3, 1, 2, 4, 5, 6) kept) AS kept,
    (SELECT coalesce(json_object_agg(table_name, count), '{}') FROM (
        SELECT table_name, count(*) FROM offboard.tombstones WHERE tenant_id = tenant AND revived_at IS NULL GROUP BY 1) t) AS anonymised,
    (SELECT count(changed_at) FROM offboard.tombstones WHERE tenant_id = tenant AND revived_at IS NULL) AS written_since,
    ARRAY(SELECT expires_at FROM offboard.exports_about WHERE leaver = tenant AND written_at IS NOT NULL ORDER BY 1) AS exports_kept_until,
    EXISTS (SELECT FROM offboard.outbox WHERE tenant_id = tenant AND task <> 'hook') AS has_work_left,
    (SELECT count(*) > 1 FROM offboard.decommission_requests WHERE tenant_key = tenant AND split_at IS NOT NULL AND state <> 'undone')
        OR NOT EXISTS (SELECT FROM offboard.departed_tenants WHERE tenant_id = tenant) AS is_key_reused,
    replayed_at IS NOT NULL AS is_repeated,
    (SELECT json_build_object('blocks', coalesce(sum((detail -> 'blocks_by_tenant' ->> tenant)::bigint), 0), 'last_at', max(at))
     FROM since WHERE action = 'blocks.purged') AS purged,
    (SELECT json_build_object('blocks', coalesce(sum(jsonb_array_length(detail -> 'blocks')), 0), 'last_at', max(at))
     FROM since WHERE action = 'block.restored') AS restored,
    (SELECT json_build_object('files', coalesce(sum((detail ->> 'files')::bigint), 0), 'last_at', max(at))
     FROM since WHERE action = 'files.deleted') AS deleted_since,
    (SELECT max(at) FROM since WHERE action = 'files.copies_deleted') AS copies_deleted_at,
    ARRAY(SELECT json_build_object('service', detail ->> 'hook', 'when', detail ->> 'when', 'at', max(at))
          FROM since WHERE action = 'hook.confirmed' AND detail ->> 'when' <> 'undone'
          GROUP BY detail ->> 'hook', detail ->> 'when' ORDER BY max(at)) AS confirmed,
    ARRAY(SELECT target FROM offboard.outbox WHERE request_id = request.id AND data ->> 'when' = 'final' ORDER BY 1) AS unconfirmed,
    (SELECT json_build_object('searched_at', searched_at, 'traces', traces, 'allowed', allowed, 'unread', unread)
     FROM offboard.searches WHERE request_id = request.id) AS search
FROM request
