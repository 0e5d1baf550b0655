-- Of a request: it failed or was rejected within a week, and no other has taken its place.
-- One that is cancelled with rows split had failed half way, and been retried.
(state IN ('failed', 'rejected') OR state = 'cancelled' AND split_at IS NOT NULL) AND finished_at > now() - interval '7 days'
-- What a duplicate asks for is done, or under way.
AND NOT (state = 'rejected' AND coalesce(error, '') ~ '^the (tenant|person) (has|is) already ')
AND NOT EXISTS (
    SELECT FROM offboard.decommission_requests later
    WHERE lower(later.tenant_key) = lower(coalesce(decommission_requests.tenant_key, decommission_requests.tenant_id))
      AND later.id > decommission_requests.id AND later.state NOT IN ('rejected', 'cancelled'))
-- The names lead to it where the id was wrong, or is a person's, who gets a new one each time.
AND NOT EXISTS (
    SELECT FROM offboard.decommission_requests later
    WHERE later.tenant_name = decommission_requests.tenant_name AND later.display_name = decommission_requests.display_name
      AND (decommission_requests.state = 'rejected' OR decommission_requests.confirm_column IS NOT NULL)
      AND later.id > decommission_requests.id AND later.tenant_key IS NOT NULL AND later.state NOT IN ('rejected', 'cancelled'))
