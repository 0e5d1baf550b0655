-- The steps that can be taken now. A purge waits for no departure that is stopped, since the cleanup follows it up.
WITH awaited (request, tenant, is_stopped, is_undo, at) AS (
    SELECT id, coalesce(tenant_key, tenant_id), error IS NOT NULL, state = 'undoing', created_at FROM offboard.decommission_requests
    WHERE state = 'undoing' OR state IN ('pending', 'running', 'finishing') AND replayed_at IS NOT NULL
    UNION ALL
    SELECT NULL, coalesce(step ->> 'tenant', step -> 'story' -> 'about' ->> 'tenant_key'), error IS NOT NULL, step ->> 'do' = 'undo',
           coalesce(step ->> 'at', step -> 'story' -> 'about' ->> 'created_at')::timestamptz
    FROM offboard.replays WHERE step ->> 'do' IN ('undo', 'queue')
)
SELECT * FROM offboard.replays own WHERE error IS NULL AND NOT CASE step ->> 'do'
    WHEN 'queue' THEN (
{request_waits})
    -- Or it would take back a block that had gone to another tenant by then.
    WHEN 'undo' THEN EXISTS (
        SELECT FROM offboard.replays restore WHERE restore.step -> 'was' -> 'from' ? (own.step ->> 'tenant')
        AND (restore.step ->> 'at')::timestamptz < (own.step ->> 'at')::timestamptz)
        -- An earlier undo may have taken its rows out of a block that they share.
        OR EXISTS (SELECT FROM awaited WHERE is_undo AND NOT is_stopped AND at < (step ->> 'at')::timestamptz)
    ELSE EXISTS (SELECT FROM awaited WHERE CASE step ->> 'do'
        WHEN 'switch' THEN is_undo AND tenant = step ->> 'tenant'
        WHEN 'finalise' THEN request = (step ->> 'request')::bigint
        -- Anyone's departure can block the rows of a tenant that had left before.
        WHEN 'restore' THEN at < (step ->> 'at')::timestamptz
            AND (NOT is_stopped OR step -> 'was' -> 'from' ? tenant OR is_undo AND tenant = step -> 'was' ->> 'to')
        WHEN 'purge' THEN NOT is_stopped
    END)
END
ORDER BY id
