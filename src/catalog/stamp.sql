-- A sum over the versions of the catalog's rows. It tells cheaply that the schema is unchanged, where reading all of it
-- would cost as much as a chunk.
WITH own AS (SELECT oid, xmin, ctid FROM pg_class WHERE oid >= 16384 AND relpersistence <> 't')
SELECT count(*) || ' ' || coalesce(sum(hashtid(ctid)::bigint # hashtext(xmin::text)), 0)
FROM (SELECT xmin, ctid FROM own
      UNION ALL SELECT a.xmin, a.ctid FROM own, LATERAL (SELECT xmin, ctid FROM pg_attribute WHERE attrelid = own.oid AND attnum > 0 OFFSET 0) a
      UNION ALL SELECT xmin, ctid FROM pg_index WHERE indrelid IN (SELECT oid FROM own)
      UNION ALL SELECT xmin, ctid FROM pg_constraint WHERE oid >= 16384
      UNION ALL SELECT xmin, ctid FROM pg_trigger
      UNION ALL SELECT xmin, ctid FROM pg_rewrite WHERE oid >= 16384 AND ev_type <> '1'
      UNION ALL SELECT xmin, ctid FROM pg_inherits
      UNION ALL SELECT xmin, ctid FROM pg_type WHERE oid >= 16384 AND typtype IN ('d', 'e')
      UNION ALL SELECT xmin, ctid FROM pg_namespace WHERE nspname NOT LIKE 'pg\_%') version
