-- Whether the lost request must wait: for an undo that brings its tenant or its person back, for an earlier departure
-- that has the tenant as its successor, or, if it is an erasure, for any earlier one that is still to be queued.
SELECT EXISTS (SELECT FROM offboard.decommission_requests r
               WHERE (state = 'undoing' OR id IN (SELECT (step ->> 'request')::bigint FROM offboard.replays WHERE step ->> 'do' = 'undo'))
                 AND (r.tenant_key = lost.tenant_key OR num_nulls(r.confirm_column, lost.confirm_column) = 0
                      AND (r.tenant_name, r.display_name) = (lost.tenant_name, lost.display_name)))
    OR EXISTS (SELECT FROM offboard.decommission_requests
               WHERE state IN ('pending', 'running', 'finishing') AND replayed_at IS NOT NULL AND created_at < lost.created_at
                 AND lower(successor_id) = lower(coalesce(lost.tenant_key, lost.tenant_id)))
    OR EXISTS (SELECT FROM offboard.replays queued,
                           jsonb_populate_record(NULL::offboard.decommission_requests, queued.step -> 'story' -> 'about') earlier
               WHERE earlier.created_at < lost.created_at
                 AND (lost.confirm_column IS NOT NULL OR lower(earlier.successor_id) = lower(coalesce(lost.tenant_key, lost.tenant_id))))
FROM jsonb_populate_record(NULL::offboard.decommission_requests, {about}) lost
