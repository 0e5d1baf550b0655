-- Writes each line by itself, and returns those that fail. Their errors stay out of the server's log.
DECLARE
    ob_is_in boolean;
    ob_context text;
BEGIN
    FOREACH ob_one IN ARRAY ob_some LOOP
        BEGIN
            CASE {writes} END CASE;
            IF NOT ob_is_in THEN RAISE raise_exception; END IF;
        EXCEPTION
            WHEN transaction_rollback OR lock_not_available OR insufficient_resources THEN RAISE;
            WHEN OTHERS OR assert_failure THEN
                GET STACKED DIAGNOSTICS ob_state = RETURNED_SQLSTATE, ob_table = TABLE_NAME, ob_constraint = CONSTRAINT_NAME,
                    ob_context = PG_EXCEPTION_CONTEXT;
                ob_place = hashtext(ob_context);
                RETURN NEXT;
        END;
    END LOOP;
END
