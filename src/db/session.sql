-- All LOCAL: neither the pool nor PgBouncer resets a session.

-- The vault stores text forms, which must read back the same in any later session.
SET LOCAL TimeZone = 'UTC';
SET LOCAL DateStyle = 'ISO, YMD';
SET LOCAL IntervalStyle = 'postgres';
SET LOCAL extra_float_digits = 3;
SET LOCAL bytea_output = 'hex';

-- A row hidden by row-level security becomes an error instead of an empty success.
SET LOCAL row_security = off;

-- A limit meant for web requests would fail a large split on every try.
SET LOCAL statement_timeout = 0;

SET LOCAL jit = off;
SET LOCAL work_mem = '64MB';

-- Keeps the work tables in memory. The size is fixed once a session has used a temporary table, which behind a
-- pooler another client may have done.
DO $$ BEGIN
    SET LOCAL temp_buffers = '128MB';
EXCEPTION WHEN invalid_parameter_value THEN NULL;
END $$;

-- Stops the statement of a killed daemon. Servers on some systems refuse the setting.
DO $$ BEGIN
    SET LOCAL client_connection_check_interval = '1s';
EXCEPTION WHEN invalid_parameter_value THEN NULL;
END $$;
