-- Records the archive $3 of request $1 and tenant $2 as written. The backup may be from while it was still to be.
WITH spent AS (
    DELETE FROM offboard.outbox WHERE request_id = $1 AND task = 'export'
    AND $3 ->> 'key' = (SELECT key FROM offboard.exports WHERE request_id = $1 ORDER BY id DESC LIMIT 1)
)
INSERT INTO offboard.exports (key, sealed, request_id, tenant_id, store, written_at, expires_at)
VALUES ($3 ->> 'key', ($3 ->> 'sealed')::bytea, $1, $2, $3 #>> '{export,store}', now(), ($3 #>> '{export,expires_at}')::timestamptz)
ON CONFLICT (key) DO UPDATE SET written_at = excluded.written_at, expires_at = excluded.expires_at
