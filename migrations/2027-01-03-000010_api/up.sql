-- What a key may do besides reading. One that 0.1 made keeps what it had, and gains nothing.
ALTER TABLE offboard.api_keys ADD powers text[] NOT NULL DEFAULT '{}';
UPDATE offboard.api_keys SET powers = '{request}' WHERE NOT read_only;
ALTER TABLE offboard.api_keys DROP read_only;

ALTER TABLE offboard.decommission_requests
    -- The login that inserted it.
    ADD database_role text,
    -- The login that has called `cancel_request`. No row is split from then on, and the daemon cancels it.
    ADD withdrawn_by  text;
ALTER TABLE offboard.decommission_requests ALTER database_role SET DEFAULT session_user;
UPDATE offboard.decommission_requests r SET database_role = a.detail ->> 'database_role'
FROM offboard.audit_log a WHERE a.action = 'request.created' AND a.subject = 'request ' || r.id;
CREATE INDEX ON offboard.decommission_requests (id) WHERE withdrawn_by IS NOT NULL;

-- Enabling the tenant again takes the policy, so the rest is the daemon's.
CREATE FUNCTION offboard.cancel_request(request bigint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    found_state text;
BEGIN
    IF NOT EXISTS (SELECT FROM offboard.decommission_requests WHERE id = request AND database_role = session_user) THEN
        RAISE EXCEPTION 'the role % has queued no request %', session_user, request
            USING ERRCODE = 'insufficient_privilege', HINT = 'An operator can cancel any request, with `offboard cancel`.';
    END IF;
    -- The work lock of src/db/locks.rs, so that this is wholly before or wholly after the first chunk.
    PERFORM pg_advisory_xact_lock(x'6f666662'::integer, 1);
    SELECT state INTO found_state FROM offboard.decommission_requests WHERE id = request FOR NO KEY UPDATE;
    IF found_state IN ('pending', 'running') THEN
        IF (SELECT replayed_at IS NOT NULL FROM offboard.decommission_requests WHERE id = request) THEN
            RAISE EXCEPTION 'request % repeats a split that a restored backup has lost', request
                USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'An operator can undo it once it is done.';
        END IF;
        UPDATE offboard.decommission_requests SET withdrawn_by = session_user WHERE id = request;
    ELSIF found_state <> 'cancelled' THEN
        RAISE EXCEPTION 'request % is %, and only one that has split no row can be cancelled', request, found_state
            USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
END $$;
REVOKE EXECUTE ON FUNCTION offboard.cancel_request(bigint) FROM PUBLIC;
