-- The schemas with the `=` of types that have none on the path. One ALTER ROLE would undo another, so each adds them all.
WITH hidden AS (
    SELECT min(oprnamespace) AS namespace, format_type(oprleft, -1) AS type
    FROM pg_operator WHERE oprname = '=' AND oprleft = oprright AND oid >= 16384
    GROUP BY oprleft HAVING NOT bool_or(pg_operator_is_visible(oid)) AND format_type(oprleft, -1) = ANY ($1)
)
SELECT namespace::regnamespace::text AS schema, array_agg(type) AS types,
       CASE WHEN NOT has_schema_privilege(namespace, 'USAGE')
            THEN format('GRANT USAGE ON SCHEMA %s TO %I; ', namespace::regnamespace, current_user) ELSE '' END
       || format('ALTER ROLE %I IN DATABASE %I SET search_path = %s;', session_user, current_database(),
                 concat_ws(', ', nullif(nullif(current_setting('search_path'), ''), '""'),
                           (SELECT string_agg(DISTINCT namespace::regnamespace::text, ', ') FROM hidden))) AS remedy
FROM hidden GROUP BY namespace ORDER BY 1
