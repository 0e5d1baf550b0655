-- The role that offboard runs as. Run this in the application's database, as a superuser, or as the owner of the
-- database and its tables if that role has CREATEROLE:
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
-- Giving a schema away takes membership of its new owner. That is not kept, since it could change the vault.
SELECT to_regnamespace('offboard') IS NULL AS is_new,
       NOT pg_has_role(:'role', CASE WHEN :SERVER_VERSION_NUM >= 160000 THEN 'SET' ELSE 'MEMBER' END) AS must_join \gset
\if :is_new
    \if :must_join
        GRANT :"role" TO CURRENT_USER;
    \endif
    CREATE SCHEMA offboard AUTHORIZATION :"role";
    \if :must_join
        REVOKE :"role" FROM CURRENT_USER;
    \endif
\endif

-- Any table may refer to a row that is about to go, so all of them are read.
GRANT USAGE ON SCHEMA :"schema" TO :"role";
GRANT SELECT ON ALL TABLES IN SCHEMA :"schema" TO :"role";

-- The application's triggers run as this role, and draw the keys of the rows that they insert.
GRANT USAGE ON ALL SEQUENCES IN SCHEMA :"schema" TO :"role";

\if :{?changed}
    GRANT UPDATE, DELETE ON :changed TO :"role";

    -- Only `offboard undo` and `offboard blocks restore` insert.
    GRANT INSERT ON :changed TO :"role";
\endif

COMMIT;
