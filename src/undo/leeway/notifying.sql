-- Whether a trigger on table $1, for one of the events $2 in `tgtype`, may send a notification. PostgreSQL does not
-- show the pending ones, so this goes by the text of functions, and follows the functions and tables that they name.
WITH RECURSIVE functions AS MATERIALIZED (
    SELECT p.oid, proname, pg_get_functiondef(p.oid) AS source FROM pg_proc p
    WHERE prokind IN ('f', 'p') AND pronamespace <> 'pg_catalog'::regnamespace
),
triggers AS MATERIALIZED (
    SELECT coalesce(pg_partition_root(tgrelid)::oid, tgrelid) AS root, tgtype, tgfoid FROM pg_trigger
    WHERE NOT tgisinternal AND tgenabled IN ('O', 'A')
),
names AS MATERIALIZED (
    SELECT lower(proname) AS name, oid FROM functions
    UNION SELECT lower(relname), tgfoid FROM triggers JOIN pg_class c ON c.oid = root
),
reached (oid) AS (
    SELECT tgfoid FROM triggers WHERE root = $1::oid AND tgtype & $2 > 0
    UNION SELECT n.oid FROM reached JOIN functions USING (oid),
        regexp_split_to_table(lower(substring(source FROM '\n LANGUAGE .*')), '\W+') AS word JOIN names n ON name = word
)
SELECT EXISTS (SELECT FROM reached JOIN functions USING (oid) WHERE source ~* '\m(pg_)?notify\M|triggered_change_notification')
