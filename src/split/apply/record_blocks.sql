-- A block of a table without a key is named by its number, and one without a date counts from now.
WITH ob_n AS (
    SELECT id, is_new, object_table, coalesce(object_key, '#' || id) AS object_key, tenants, needed, rule, size, awaits_object,
           CASE WHEN retain IS NULL THEN dated_at ELSE now() END AS dated_at,
           CASE WHEN retain IS NULL THEN expires_at
                ELSE (SELECT max(offboard.expiry(now(), r, y)) FROM unnest(retain, year_end) u(r, y)) END AS expires_at
    FROM ({rows}) ob_b
), ob_created AS (
    INSERT INTO offboard.blocks AS b (id, object_table, object_key, tenants, needed, rule, dated_at, expires_at, size, awaits_object)
    SELECT id, object_table, object_key, tenants, needed, rule, dated_at, expires_at, size, awaits_object FROM ob_n WHERE is_new
    RETURNING {cover}, 0 AS number
), ob_joined AS (
    -- A block can gain both its object and late rows at once.
    UPDATE offboard.blocks b
    SET tenants = ARRAY(SELECT unnest(b.tenants) UNION SELECT unnest(list::text[]) FROM unnest(n.tenants) list),
        needed = b.needed AND n.needed, dated_at = greatest(b.dated_at, n.dated_at), expires_at = greatest(b.expires_at, n.expires_at),
        size = b.size + n.size, awaits_object = b.awaits_object AND n.awaits_object
    FROM (SELECT id, array_agg(tenants::text) AS tenants, bool_and(needed) AS needed, max(dated_at) AS dated_at, max(expires_at) AS expires_at, sum(size) AS size,
                 bool_and(awaits_object) AS awaits_object
          FROM ob_n WHERE NOT is_new GROUP BY id) n
    WHERE b.id = n.id
    RETURNING {cover}, {next} AS number
)
TABLE ob_created UNION ALL TABLE ob_joined
