-- The first blocks after $2 with rows of the shape $1, until they hold $3 rows.
SELECT id
FROM (SELECT id, sum(size) OVER (ORDER BY id) - size AS earlier
      FROM (SELECT id, size FROM offboard.blocks b
            WHERE id > $2 AND NOT needed AND EXISTS (SELECT FROM offboard.vault WHERE block_id = b.id AND $1 = ANY (shapes))
            ORDER BY id LIMIT $3) next) counted
WHERE earlier < $3 ORDER BY id
