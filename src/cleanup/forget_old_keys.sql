-- Forgets the removed keys and the containers' values that are over $1 seconds old, but not while work that needs
-- them is held up: by a legal hold, by a split that has stalled, by the failed repeat split of the tenants $2, or in
-- the outbox.
WITH waiting AS (
    SELECT tenant_id FROM offboard.held_tenants UNION SELECT tenant_id FROM offboard.splitting_requests UNION SELECT unnest($2)
), keys AS (
    DELETE FROM offboard.removed_keys
    WHERE now() - removed_at > make_interval(secs => $1) AND tenant_id NOT IN (TABLE waiting)
)
DELETE FROM offboard.container_values kept
WHERE now() - kept_at > make_interval(secs => $1) AND tenant_id NOT IN (TABLE waiting)
  AND NOT EXISTS (SELECT FROM offboard.outbox WHERE tenant_id = kept.tenant_id)
