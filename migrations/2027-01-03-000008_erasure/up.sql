-- A person leaves as a tenant does, under a key of the form person:RANDOM. Their request has that in `tenant_id`,
-- their table in `tenant_name`, and their row's key in `display_name`.
CREATE FUNCTION offboard.is_person(leaver text) RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN leaver ~ '^person:[0-9a-f]{32}$';

ALTER TABLE offboard.decommission_requests
    -- The column that confirms who they are, and a hash of its value, which is dropped once they are anonymised.
    ADD confirm_column text,
    ADD confirm_hash   text,
    -- The system tenant's key, since a legal hold on it covers its customers.
    ADD customer_of    text;
CREATE INDEX ON offboard.decommission_requests (display_name) WHERE confirm_column IS NOT NULL AND state IN ('pending', 'running', 'finishing');
CREATE INDEX ON offboard.decommission_requests (customer_of) WHERE customer_of IS NOT NULL;
CREATE INDEX ON offboard.decommission_requests (display_name) WHERE state = 'rejected' AND replayed_at IS NOT NULL;

CREATE FUNCTION offboard.confirmation(leaver text, value text) RETURNS text LANGUAGE sql STABLE
RETURN encode(sha256(convert_to(leaver || value, 'UTF8')), 'hex');

CREATE OR REPLACE VIEW offboard.held_tenants AS
WITH held AS (SELECT DISTINCT tenant_id FROM offboard.legal_holds WHERE tenant_id IS NOT NULL AND lifted_at IS NULL)
TABLE held
UNION
SELECT r.tenant_id FROM held JOIN offboard.decommission_requests r ON r.customer_of = held.tenant_id;

CREATE VIEW offboard.erasure_requests AS
SELECT id, tenant_name AS table_name, display_name AS key, confirm_column, NULL::text AS confirm_value, reason, requested_by,
       not_before, api_key, state, error, receipt, created_at, finished_at
FROM offboard.decommission_requests WHERE confirm_column IS NOT NULL;

CREATE FUNCTION offboard.request_erasure() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- An erasure that a replay could not repeat has left its blocked files under names that come from its key.
    leaver text := coalesce(
        (SELECT tenant_id FROM offboard.decommission_requests lost
         WHERE state = 'rejected' AND replayed_at IS NOT NULL AND confirm_column IS NOT NULL
           AND tenant_name = NEW.table_name AND display_name = NEW.key
           AND NOT EXISTS (SELECT FROM offboard.decommission_requests
                           WHERE tenant_id = lost.tenant_id AND state NOT IN ('rejected', 'cancelled'))
         ORDER BY id DESC LIMIT 1),
        'person:' || replace(gen_random_uuid()::text, '-', ''));
BEGIN
    IF num_nulls(NEW.table_name, NEW.key, NEW.confirm_column, NEW.confirm_value) > 0 OR length(NEW.confirm_column) > 63 THEN
        RAISE EXCEPTION 'an erasure needs table_name, key, confirm_value and the name of a column in confirm_column'
            USING ERRCODE = 'not_null_violation';
    END IF;
    INSERT INTO offboard.decommission_requests
        (tenant_id, tenant_name, display_name, confirm_column, confirm_hash, reason, requested_by, not_before, api_key)
    VALUES (leaver, NEW.table_name, NEW.key, NEW.confirm_column, offboard.confirmation(leaver, NEW.confirm_value),
            NEW.reason, NEW.requested_by, NEW.not_before, NEW.api_key)
    RETURNING id, state, created_at INTO NEW.id, NEW.state, NEW.created_at;
    RETURN NEW;
END $$;
REVOKE EXECUTE ON FUNCTION offboard.request_erasure() FROM PUBLIC;

CREATE TRIGGER request INSTEAD OF INSERT ON offboard.erasure_requests FOR EACH ROW EXECUTE FUNCTION offboard.request_erasure();
