-- Rows without a key that are alike share one entry.
INSERT INTO offboard.entries AS ob_e (table_name, key, tenant_id, rule, rule_role, rule_index, dated_at, is_claimed, is_theirs, is_wiped, results, basis)
SELECT DISTINCT ON (2) {table}, {key}, {tenant}, {rule}, {date}, {flags}, jsonb_object({names}, ARRAY[{results}]::text[]), ob_basis
FROM ({rows}) ob_w
ON CONFLICT (table_name, key, tenant_id) DO UPDATE
SET rule = excluded.rule, rule_role = excluded.rule_role, rule_index = excluded.rule_index,
    dated_at = greatest(ob_e.dated_at, excluded.dated_at), is_claimed = excluded.is_claimed,
    is_theirs = ob_e.is_theirs OR excluded.is_theirs, is_wiped = ob_e.is_wiped OR excluded.is_wiped, basis = excluded.basis,
    results = CASE WHEN ob_e.basis IS NOT DISTINCT FROM excluded.basis THEN ob_e.results ELSE '{{}}' END || excluded.results
