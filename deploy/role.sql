-- The role that offboard runs as. Run this in the application's database, as a superuser:
--
--   psql -d app -v role=offboard -v schema=public -v changed='clinics, users, pets' -f role.sql
--
-- Each variable is optional; `role` and `schema` are shown with their defaults. `changed` lists every table of the
-- policy that is not `shared` or `view`, quoted as SQL needs. Without it the role can only read, which is enough to
-- draft a policy, and `offboard check` then prints the grants that are left. Run this again for each further schema,
-- and after a migration that adds a table. Then set a password with psql's \password.

\set ON_ERROR_STOP on
\if :{?role}
\else
    \set role offboard
\endif
\if :{?schema}
\else
    \set schema public
\endif
BEGIN;

SELECT format('CREATE ROLE %I LOGIN', :'role') WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = :'role') \gexec

-- A split keeps its working sets in temporary tables.
GRANT CONNECT, TEMPORARY ON DATABASE :"DBNAME" TO :"role";

-- Requests, the vault and the outbox. `offboard migrate` fills the schema.
CREATE SCHEMA IF NOT EXISTS offboard AUTHORIZATION :"role";

-- Any table may refer to a row that is about to go, so all of them are read.
GRANT USAGE ON SCHEMA :"schema" TO :"role";
GRANT SELECT ON ALL TABLES IN SCHEMA :"schema" TO :"role";

\if :{?changed}
    GRANT UPDATE, DELETE ON :changed TO :"role";

    -- Only `offboard blocks restore` inserts.
    GRANT INSERT ON :changed TO :"role";
\endif

COMMIT;
