-- Moves expiries out to what the retentions $1 give: those of tenant $2's blocks, or with NULL of all.
UPDATE offboard.blocks SET expires_at = due.expires_at
FROM (SELECT b.id, max(offboard.expiry(b.dated_at, r.retain, r.year_end)) AS expires_at
      FROM offboard.blocks b
      JOIN jsonb_to_recordset($1) r ("table" text, other_rules text[], retain interval, year_end boolean)
        ON r.table = b.object_table AND b.rule <> ALL (r.other_rules)
      WHERE NOT b.needed AND ($2 IS NULL OR $2 = ANY (b.tenants)) AND b.expires_at < offboard.expiry(b.dated_at, r.retain, r.year_end)
      GROUP BY b.id) due
WHERE blocks.id = due.id
