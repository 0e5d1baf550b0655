-- What a repeated departure's blocks must outlast, until its last chunk: src/vault/purge/expiries.rs has the form.
ALTER TABLE offboard.decommission_requests ADD earlier_terms jsonb;

-- Stands for a name in a table or a store, where a record outlives that name.
CREATE FUNCTION offboard.digest(place text, name text) RETURNS text LANGUAGE sql STABLE
RETURN left(encode(sha256(convert_to(place || ' ' || name, 'UTF8')), 'hex'), 16);

-- The digests of its containers that another tenant has been seen to have. Those are never its own again.
ALTER TABLE offboard.departed_tenants ADD lost_containers text[] NOT NULL DEFAULT '{}';

-- In how many rows and files a search found a trace that the policy allows.
ALTER TABLE offboard.searches ADD allowed bigint NOT NULL DEFAULT 0;
