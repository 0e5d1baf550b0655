-- A `where` may read what has gone since, so a block takes its object's rule only if that keeps it as long.
-- A date that reads the clock must not start the count again.
UPDATE offboard.blocks
SET dated_at = greatest(dated_at, latest), rule = CASE WHEN {takes_rule} THEN {rule} ELSE rule END
FROM (SELECT id, max(nullif(ob_value, now())) AS latest FROM ({dates}) ob_e WHERE id = ANY ($1) GROUP BY id) found
WHERE blocks.id = found.id AND (latest > dated_at OR rule <> {rule} AND {takes_rule})
