-- The id of request $1's newest archive, and whether it is out of date. Nothing if an operator dismissed it, or
-- if the split is a repeat.
SELECT json_build_array(id, written_at < now() - interval '1 day' OR EXISTS (
           SELECT FROM offboard.legal_holds h WHERE h.tenant_id = e.tenant_id AND h.lifted_at > e.written_at))
FROM (SELECT * FROM offboard.exports WHERE request_id = $1 ORDER BY id DESC LIMIT 1) e
WHERE written_at IS NOT NULL AND (SELECT replayed_at FROM offboard.decommission_requests WHERE id = $1) IS NULL
