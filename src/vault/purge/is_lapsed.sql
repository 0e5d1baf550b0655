expires_at <= now() AND id NOT IN (SELECT id FROM offboard.held_blocks) AND NOT ({waits})
-- A lapsed block that waits may yet come back or live longer, so what it needs waits too, whoever's that is.
AND NOT (needed AND id IN (
    WITH RECURSIVE waiting(id) AS (
        SELECT id FROM offboard.blocks WHERE expires_at <= now() AND ({waits})
        UNION
        SELECT edge.held_in
        FROM waiting
        JOIN (SELECT unnest(block_ids) AS needer, held_in FROM offboard.needs WHERE held_in IS NOT NULL) edge
          ON edge.needer = waiting.id)
    SELECT id FROM waiting))
