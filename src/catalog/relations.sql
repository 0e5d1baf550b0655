-- One JSON object per table and materialized view of the application, in the byte order of their names.
WITH RECURSIVE
-- Every relation, partitions included, with the root that it counts for.
member AS MATERIALIZED (
    SELECT c.oid, coalesce(pg_partition_root(c.oid)::oid, c.oid) AS root, c.relkind, c.relname, n.nspname,
           CASE WHEN n.nspname = 'public' THEN c.relname::text ELSE n.nspname || '.' || c.relname END AS name
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind IN ('r', 'p', 'f', 'm')
      AND n.nspname NOT IN ('offboard', 'information_schema', '_timescaledb_internal') AND n.nspname NOT LIKE 'pg\_%'
      AND c.oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_extension'::regclass AND deptype = 'e')
),
-- The CHECKs and index expressions that may give something other than NULL for a NULL, by their parse trees.
null_minding AS MATERIALIZED (
    SELECT oid FROM (SELECT oid, conbin::text FROM pg_constraint WHERE contype = 'c'
                     UNION ALL SELECT indexrelid, indexprs::text FROM pg_index WHERE indexprs IS NOT NULL) parsed(oid, tree)
    WHERE tree ~ '[{](NULLTEST|BOOLEANTEST|DISTINCTEXPR|COALESCEEXPR|CASE|CASEEXPR|MINMAXEXPR|JSONISPREDICATE) '
       OR EXISTS (SELECT FROM regexp_matches(tree, ':(?:op)?funcid (\d+)', 'g') called
                  WHERE NOT (SELECT proisstrict FROM pg_proc WHERE oid = called[1]::oid))
),
-- A CHECK on one column that is NULL for a NULL passes.
checks AS MATERIALIZED (
    SELECT k.conrelid, k.contypid, k.conkey, cardinality(k.conkey) > 1 OR k.oid IN (SELECT oid FROM null_minding) AS minds_null
    FROM pg_constraint k WHERE k.contype = 'c'
),
domain_step(oid, layer, base, typmod, not_null) AS (
    SELECT oid, oid, typbasetype, typtypmod, typnotnull FROM pg_type WHERE typtype = 'd'
    UNION ALL
    SELECT s.oid, t.oid, t.typbasetype, t.typtypmod, t.typnotnull FROM domain_step s JOIN pg_type t ON t.oid = s.base AND t.typtype = 'd'
),
domains AS (
    SELECT s.oid, max(s.base) FILTER (WHERE b.typtype <> 'd') AS base, max(s.typmod) AS typmod, bool_or(s.not_null) AS not_null,
           bool_or(k.contypid IS NOT NULL) AS checked, bool_or(k.minds_null) AS minds_null
    FROM domain_step s JOIN pg_type b ON b.oid = s.base LEFT JOIN checks k ON k.contypid = s.layer
    GROUP BY s.oid
),
column_checks AS (
    SELECT m.root, a.attname, bool_or(k.minds_null) AS minds_null
    FROM checks k JOIN member m ON m.oid = k.conrelid JOIN pg_attribute a ON a.attrelid = k.conrelid AND a.attnum = ANY (k.conkey)
    GROUP BY m.root, a.attname
),
columns AS MATERIALIZED (
    SELECT m.root, json_agg(json_build_object(
        'name', a.attname,
        'number', a.attnum,
        'declared_type', format_type(a.atttypid, a.atttypmod),
        'base_type', format_type(b.oid, -1),
        'family', CASE
            WHEN b.typname = 'citext' THEN 'citext'
            WHEN b.typcategory = 'S' THEN 'text'
            WHEN b.typcategory = 'A' THEN 'array'
            WHEN b.typcategory = 'E' THEN 'enum'
            WHEN b.typnamespace <> 'pg_catalog'::regnamespace THEN 'other'
            WHEN b.typname IN ('int2', 'int4', 'int8') THEN 'integer'
            WHEN b.typname IN ('timestamp', 'timestamptz') THEN 'timestamp'
            WHEN b.typname IN ('json', 'jsonb') THEN 'json'
            WHEN b.typname IN ('uuid', 'date') THEN b.typname
            WHEN b.typname = 'bool' THEN 'boolean'
            WHEN b.typname = 'bytea' THEN 'bytes'
            ELSE 'other' END,
        'max_length', CASE WHEN b.typname IN ('varchar', 'bpchar') THEN nullif(greatest(a.atttypmod, d.typmod), -1) - 4 END,
        'collation', CASE WHEN a.attcollation NOT IN (0, 100) THEN
            (SELECT json_build_object('name', format('%s.%I', collnamespace::regnamespace, collname), 'is_deterministic', collisdeterministic)
             FROM pg_collation WHERE oid = a.attcollation) END,
        'not_null', (a.attnotnull AND (m.oid, ARRAY[a.attnum]) NOT IN (SELECT conrelid, conkey FROM pg_constraint WHERE contype = 'n' AND NOT convalidated AND conkey IS NOT NULL))
                    OR coalesce(d.not_null, false),
        'required', a.attnotnull OR coalesce(d.not_null, false),
        'generated', a.attgenerated <> '',
        'made_from', CASE WHEN a.attgenerated = '' THEN '{}' ELSE ARRAY(
            SELECT s.attname FROM pg_attrdef e JOIN pg_attribute s ON s.attrelid = e.adrelid AND s.attnum > 0
            WHERE (e.adrelid, e.adnum) = (a.attrelid, a.attnum) AND strpos(e.adbin::text, ':varattno ' || s.attnum || ' ') > 0) END,
        'has_default', a.atthasdef OR a.attidentity <> '',
        -- Without its table, the expression is read without a lock.
        'default_sql', CASE WHEN a.attgenerated = '' AND (a.atthasdef OR d.oid IS NOT NULL)
                             AND (b.typcategory IN ('S', 'A') OR b.typname IN ('json', 'jsonb')) THEN
            substring(pg_get_expr(coalesce(
                (SELECT adbin FROM pg_attrdef WHERE adrelid = a.attrelid AND adnum = a.attnum),
                (SELECT typdefaultbin FROM pg_type WHERE oid = a.atttypid)), 0)
            FROM $x$^(?!\(*'(?:|\{}|\[])'::)(?:'(?:[^']|'')*'|::[\w .]+(?:\(\d+\))?|ARRAY|[][(), ])+$$x$) END,
        'checked', k.root IS NOT NULL OR coalesce(d.checked, false),
        'null_checked', coalesce(k.minds_null, false) OR coalesce(d.minds_null, false)
    ) ORDER BY a.attnum) AS list
    FROM member m
    JOIN pg_attribute a ON a.attrelid = m.oid AND a.attnum > 0 AND NOT a.attisdropped
    LEFT JOIN domains d ON d.oid = a.atttypid
    JOIN pg_type b ON b.oid = coalesce(d.base, a.atttypid)
    LEFT JOIN column_checks k ON k.root = m.root AND k.attname = a.attname
    WHERE m.oid = m.root
    GROUP BY m.root
),
index_shapes AS (
    SELECT m.root, c.relname, i.indisprimary, i.indisunique, m.oid = m.root AS on_root,
           -- Read by name, since PostgreSQL 14 has no such column.
           (i.indisunique AND NOT i.indisprimary AND (to_jsonb(i) ->> 'indnullsnotdistinct')::boolean) IS TRUE
               OR i.indexrelid IN (SELECT oid FROM null_minding) AS minds_null,
           pg_get_expr(i.indpred, i.indrelid) AS predicate,
           pg_get_expr(i.indexprs, i.indrelid) AS expressions,
           ARRAY(SELECT (SELECT attname FROM pg_attribute WHERE attrelid = i.indrelid AND attnum = i.indkey[n])
                 FROM generate_series(0, i.indnkeyatts - 1) n ORDER BY n) AS columns,
           ARRAY(SELECT attname FROM pg_attribute
                 WHERE attrelid = i.indrelid AND attnum > 0
                   AND (attnum = ANY (i.indkey[0 : i.indnkeyatts - 1]) OR i.indexprs::text LIKE '%:varattno ' || attnum || ' %')
                 ORDER BY attname) AS uses
    FROM pg_index i JOIN member m ON m.oid = i.indrelid JOIN pg_class c ON c.oid = i.indexrelid
    WHERE i.indisvalid AND NOT c.relispartition
),
indexes AS MATERIALIZED (
    SELECT root, json_agg(shape ORDER BY name) AS list
    FROM (SELECT root, min(relname::text COLLATE "C") AS name, json_build_object(
              'name', min(relname::text COLLATE "C"), 'columns', columns, 'expressions', expressions, 'uses', uses, 'primary', indisprimary,
              'unique', indisunique, 'minds_null', minds_null, 'predicate', predicate, 'on_root', on_root) AS shape
          FROM index_shapes
          GROUP BY root, columns, expressions, uses, indisprimary, indisunique, minds_null, predicate, on_root) alike
    GROUP BY root
),
key_shapes AS (
    SELECT child.root, k.conname, parent_root.name AS parent, k.confdeltype, k.confupdtype, k.convalidated,
           EXISTS (SELECT FROM pg_index WHERE indexrelid = k.conindid AND indisexclusion) AS is_temporal,
           ARRAY(SELECT attname FROM pg_attribute
                 WHERE k.confdeltype IN ('n', 'd') AND attrelid = k.conrelid
                   AND to_jsonb(k) -> 'confdelsetcols' @> to_jsonb(attnum) ORDER BY attnum) AS nulled,
           child.oid = child.root AND (k.convalidated OR coalesce((to_jsonb(k) ->> 'conenforced')::boolean, true))
               AND NOT EXISTS (SELECT FROM pg_trigger t WHERE t.tgconstraint = k.oid AND t.tgenabled IN ('D', 'R')) AS enforced,
           ARRAY(SELECT attname FROM unnest(k.conkey) WITH ORDINALITY u(attnum, n)
                 JOIN pg_attribute a ON a.attrelid = k.conrelid AND a.attnum = u.attnum ORDER BY n) AS columns,
           ARRAY(SELECT attname FROM unnest(k.confkey) WITH ORDINALITY u(attnum, n)
                 JOIN pg_attribute a ON a.attrelid = k.confrelid AND a.attnum = u.attnum ORDER BY n) AS targets
    FROM pg_constraint k
    JOIN member child ON child.oid = k.conrelid
    JOIN member parent ON parent.oid = k.confrelid
    JOIN member parent_root ON parent_root.oid = parent.root
    WHERE k.contype = 'f' AND k.conparentid = 0
),
-- Copies of one key count as one. If they disagree, the result is an action that neither refuses nor detaches.
foreign_keys AS MATERIALIZED (
    SELECT root, json_agg(shape ORDER BY name) AS list
    FROM (SELECT root, min(conname::text COLLATE "C") AS name, json_build_object(
              'name', min(conname::text COLLATE "C"), 'columns', columns, 'parent', parent, 'targets', targets, 'enforced', bool_or(enforced),
              'validated', bool_and(convalidated), 'is_temporal', bool_or(is_temporal), 'nulled', min(nulled),
              'on_delete', CASE WHEN count(DISTINCT replace(confdeltype::text, 'r', 'a')) = 1 THEN min(confdeltype::text) ELSE 'c' END,
              'on_update', CASE WHEN count(DISTINCT replace(confupdtype::text, 'r', 'a')) = 1 THEN min(confupdtype::text) ELSE 'c' END) AS shape
          FROM key_shapes GROUP BY root, columns, parent, targets) alike
    GROUP BY root
),
ancestry AS MATERIALIZED (
    SELECT inhrelid, json_agg(parent.name ORDER BY inhseqno) AS parents
    FROM pg_inherits JOIN member parent ON parent.oid = inhparent AND parent.relkind <> 'p' GROUP BY inhrelid
),
foreign_partitions AS MATERIALIZED (
    SELECT root, min(name COLLATE "C") AS name FROM member WHERE relkind = 'f' AND oid <> root GROUP BY root
),
-- By trigger function, the names after an UPDATE in it and in those that it calls.
updates AS MATERIALIZED (
    WITH RECURSIVE called (first, id) AS (
        SELECT tgfoid, tgfoid FROM pg_trigger WHERE NOT tgisinternal
        UNION
        SELECT first, q.oid FROM called JOIN pg_proc p ON p.oid = id, regexp_matches(p.prosrc, '(\w+)"?\s*\(', 'g') call, pg_proc q
        WHERE q.proname IN (call[1]::name, lower(call[1])::name) AND q.pronamespace <> 'pg_catalog'::regnamespace)
    SELECT DISTINCT first, name[1]
    FROM called JOIN pg_proc p ON p.oid = id,
         regexp_matches(p.prosrc, '\mUPDATE\s+(?:ONLY\s+)?(?:"?\w+"?\.)?"?(\w+|[%''])', 'gi') name
),
-- In tgtype, 8 is DELETE and 16 is UPDATE. A function that builds its UPDATE takes the table from its arguments.
triggers AS MATERIALIZED (
    SELECT m.root, json_agg(DISTINCT t.tgname) FILTER (WHERE t.tgtype & 8 <> 0) AS on_delete,
           json_agg(DISTINCT t.tgname) AS names, bool_or(t.tgdeferrable) AS is_deferred,
           json_agg(DISTINCT lower(updated)) FILTER (WHERE updated <> '') AS updated
    FROM pg_trigger t JOIN member m ON m.oid = t.tgrelid
    LEFT JOIN updates u ON u.first = t.tgfoid
    LEFT JOIN regexp_split_to_table(CASE WHEN u.name ~ '\w' THEN u.name WHEN u.name <> '' THEN encode(t.tgargs, 'escape') END, '\\000|\.') updated ON true
    WHERE NOT t.tgisinternal AND t.tgtype & 24 <> 0 AND t.tgenabled IN ('O', 'A')
    GROUP BY m.root
),
-- A partition's rules do not apply to a statement on its root. In ev_type, 1 is SELECT.
rewrites AS MATERIALIZED (
    SELECT ev_class, json_agg(json_build_object('name', rulename, 'event', ev_type) ORDER BY rulename) AS list
    FROM pg_rewrite WHERE ev_type <> '1' AND ev_enabled IN ('O', 'A') GROUP BY ev_class
)
SELECT json_build_object(
    'oid', m.oid::bigint, 'name', m.name, 'schema', m.nspname, 'bare_name', m.relname, 'kind', m.relkind,
    'inherits', coalesce(a.parents, '[]'), 'foreign_partition', p.name,
    'columns', coalesce(c.list, '[]'), 'indexes', coalesce(i.list, '[]'),
    'foreign_keys', coalesce(f.list, '[]'), 'delete_triggers', coalesce(t.on_delete, '[]'),
    'updated_by_triggers', coalesce(t.updated, '[]'),
    'triggers', coalesce(t.names, '[]'), 'has_deferred_triggers', t.is_deferred IS TRUE, 'rewrites', coalesce(r.list, '[]'))::text AS json
FROM member m
LEFT JOIN columns c ON c.root = m.oid
LEFT JOIN indexes i ON i.root = m.oid
LEFT JOIN foreign_keys f ON f.root = m.oid
LEFT JOIN triggers t ON t.root = m.oid
LEFT JOIN rewrites r ON r.ev_class = m.oid
LEFT JOIN ancestry a ON a.inhrelid = m.oid
LEFT JOIN foreign_partitions p ON p.root = m.oid
WHERE m.oid = m.root
ORDER BY m.name COLLATE "C"
