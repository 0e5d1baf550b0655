-- `flags` has a letter for each of the last five columns.
INSERT INTO offboard.blocked_files (id, block_id, tenant_id, store, key_hash, vault, sealed, request_id, pending, uncopied, shared, dismissed, archived)
SELECT id, block_id, tenant_id, store, key_hash, vault, sealed, nullif(request_id, 0),
       flags LIKE 't%', flags LIKE '_t%', flags LIKE '__t%', flags LIKE '___t%', flags LIKE '____t'
FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9) given (id, block_id, tenant_id, store, key_hash, vault, sealed, flags, request_id)
ON CONFLICT DO NOTHING
RETURNING json_build_array(id, block_id)
