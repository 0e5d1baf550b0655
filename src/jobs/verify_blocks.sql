SELECT object_table, count(*) AS blocks, sum(size) AS rows, min(expires_at) AS first, max(expires_at) AS last,
       id IN (SELECT id FROM offboard.held_blocks) AS is_held, expires_at <= now() AS is_lapsed
FROM offboard.blocks
WHERE $1 = ANY (tenants)
GROUP BY object_table, is_held, is_lapsed
ORDER BY object_table, is_held, is_lapsed
