-- Every setting that a result depends on, since a server, a database or a role may have changed it.
-- All LOCAL: neither the pool nor PgBouncer resets a session. `lc_monetary` is left to the database, whose `money`
-- values mean nothing without it.

-- The vault stores text forms, which must read back the same in any later session.
SET LOCAL TimeZone = 'UTC';
SET LOCAL DateStyle = 'ISO, YMD';
SET LOCAL IntervalStyle = 'postgres';
SET LOCAL extra_float_digits = 3;
SET LOCAL bytea_output = 'hex';
SET LOCAL array_nulls = on;
SET LOCAL xmloption = content;

-- What SQL means, and which rows it finds. A row hidden by row-level security becomes an error.
SET LOCAL standard_conforming_strings = on;
SET LOCAL transform_null_equals = off;
SET LOCAL quote_all_identifiers = off;
SET LOCAL gin_fuzzy_search_limit = 0;
SET LOCAL row_security = off;

-- A limit meant for web requests would fail a large split on every try. Savepoints need errors to be survivable.
SET LOCAL statement_timeout = 0;
SET LOCAL idle_in_transaction_session_timeout = 0;
SET LOCAL exit_on_error = off;

SET LOCAL jit = off;
SET LOCAL work_mem = '64MB';

DO $$ BEGIN
    -- A role named `offboard` has its schema first on the path, where the policy's SQL and the application's triggers
    -- would find its `blocks` or its `audit_log` instead of their own.
    -- The rest of the path stays as it is written, since a SECURITY DEFINER function reads it as its owner.
    IF 'offboard' = ANY (current_schemas(false)) THEN
        PERFORM set_config('search_path', coalesce(string_agg(CASE
            WHEN lower(item) = 'offboard' OR item = '"offboard"' THEN NULL
            WHEN item = '"$user"' AND current_user = 'offboard' THEN (
                SELECT string_agg(quote_ident(nspname), ', ') FROM pg_namespace JOIN pg_roles owner ON rolname = nspname
                WHERE nspname <> 'offboard' AND (SELECT true FROM pg_proc WHERE proowner = owner.oid AND prosecdef LIMIT 1))
            ELSE item END, ', ' ORDER BY place), ''), true)
        FROM regexp_matches(current_setting('search_path'), '(?:"[^"]*")+|[^, ]+', 'g') WITH ORDINALITY found (items, place), unnest(items) item;
    END IF;
    -- A file leaves its key on the strength of a commit, which must then survive a crash and a failover.
    IF current_setting('synchronous_commit') <> 'remote_apply' THEN
        SET LOCAL synchronous_commit = on;
    END IF;
    IF current_setting('server_version_num')::int >= 170000 THEN
        SET LOCAL transaction_timeout = 0;
    END IF;
    -- There a text may hold any bytes, which the server would refuse to send or to take as UTF-8.
    IF getdatabaseencoding() = 'SQL_ASCII' THEN
        SET LOCAL client_encoding = 'SQL_ASCII';
    END IF;
    -- Foreign keys and triggers would be off. A role that may not change this is refused.
    IF current_setting('session_replication_role') = 'replica' THEN
        SET LOCAL session_replication_role = origin;
    END IF;
    -- Keeps the work tables in memory. The size is fixed once a session has used a temporary table, which behind a
    -- pooler another client may have done.
    BEGIN
        SET LOCAL temp_buffers = '128MB';
    EXCEPTION WHEN invalid_parameter_value THEN NULL;
    END;
    -- Stops the statement of a killed daemon. Servers on some systems refuse the setting.
    BEGIN
        SET LOCAL client_connection_check_interval = '1s';
    EXCEPTION WHEN invalid_parameter_value THEN NULL;
    END;
END $$;
