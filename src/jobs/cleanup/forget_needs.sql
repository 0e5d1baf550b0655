-- A need's key may be personal data, so it goes with its last block. Testing the first block on
-- its own lets one join settle nearly every row.
DELETE FROM offboard.needs n
WHERE NOT EXISTS (SELECT FROM offboard.blocks b WHERE b.id = n.block_ids[1])
  AND (cardinality(n.block_ids) = 1 OR NOT EXISTS (SELECT FROM offboard.blocks b WHERE b.id = ANY (n.block_ids)))
