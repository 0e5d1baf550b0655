-- The id of request $1's newest archive, and whether it is out of date or in another store than $2. That is NULL if an
-- operator dismissed it, or if the split is a repeat.
SELECT json_build_array(e.id, CASE WHEN written_at IS NOT NULL AND replayed_at IS NULL THEN
           store <> $2 OR written_at < now() - interval '1 day'
           OR EXISTS (SELECT FROM offboard.legal_holds h WHERE h.tenant_id = e.tenant_id AND h.lifted_at > e.written_at)
       WHEN written_at IS NULL AND store <> $2 THEN true END)
FROM offboard.exports e JOIN offboard.decommission_requests r ON r.id = request_id
WHERE request_id = $1 ORDER BY e.id DESC LIMIT 1
