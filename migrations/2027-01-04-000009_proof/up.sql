-- What a repeated departure's blocks must outlast, until its last chunk: src/vault/purge/expiries.rs has the form.
ALTER TABLE offboard.decommission_requests ADD earlier_terms jsonb;

-- Stands for a block in the ledger, which outlives its key.
CREATE FUNCTION offboard.block_digest(object_table text, object_key text) RETURNS text LANGUAGE sql STABLE
RETURN left(encode(sha256(convert_to(object_table || ' ' || object_key, 'UTF8')), 'hex'), 16);

-- In how many rows and files a search found a trace that the policy allows.
ALTER TABLE offboard.searches ADD allowed bigint NOT NULL DEFAULT 0;
