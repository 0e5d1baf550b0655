-- Leaves each name once, but for the files that only blocked rows name.
CREATE TEMP TABLE ob_gathered ON COMMIT DROP AS
SELECT min(tenant_id) AS tenant_id, store, key, is_prefix, bool_or(is_blocked) AS is_blocked
FROM pg_temp.ob_taken
GROUP BY store, key, is_prefix HAVING NOT bool_and(is_blocked) OR is_prefix OR key = ''
