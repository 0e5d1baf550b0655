-- The first $1 entries that are on no page, each with what a replay needs to know of its subject.
SELECT a.*, CASE
    WHEN a.subject ~ '^request [0-9]{1,18}$' THEN (
        SELECT to_jsonb(asked) FROM (
            SELECT id, tenant_id, tenant_name, display_name, reason, requested_by, api_key, not_before, created_at, tenant_key,
                   successor_id, successor_name, confirm_column, confirm_hash, database_role, suspended_at, split_at,
                   -- A backup is seldom older, so a block with an earlier date gets it again from the restored rows.
                   CASE a.action WHEN 'request.done' THEN (
                       SELECT jsonb_object_agg(offboard.digest(object_table, object_key), ceil(extract(epoch FROM dated_at)))
                       FROM (SELECT * FROM offboard.blocks
                             WHERE dated_at > r.split_at - interval '100 days' AND dated_at <> blocked_at AND r.tenant_key = ANY (tenants)
                             ORDER BY dated_at DESC LIMIT 10000) recent) END AS dates
            FROM offboard.decommission_requests r WHERE id = substring(a.subject, '^request ([0-9]{1,18})$')::bigint) asked)
    WHEN a.action IN ('hold.added', 'hold.lifted') THEN (
        SELECT to_jsonb(h) || jsonb_build_object('tenants', b.tenants)
        FROM offboard.legal_holds h LEFT JOIN offboard.blocks b ON b.id = h.block_id WHERE h.id = (a.detail ->> 'hold')::bigint)
END AS about
FROM offboard.audit_log a WHERE a.id = ANY (ARRAY(SELECT entry FROM offboard.ledger_queue ORDER BY entry LIMIT $1))
ORDER BY a.id
