-- The values that a row of table $1 may have begun with, in the columns that can hold a state.
SELECT json_build_array(attname, value)
FROM pg_attribute a
JOIN pg_type t ON t.oid = atttypid
LEFT JOIN pg_attrdef d ON adrelid = attrelid AND adnum = attnum,
pg_get_expr(adbin, adrelid) AS given,
unnest(CASE
    WHEN typcategory = 'B' THEN ARRAY['false', 'true']
    -- As `closed_at`.
    WHEN typcategory = 'D' AND given IS NULL AND NOT attnotnull THEN ARRAY['NULL']
    WHEN typcategory = 'E' AND given IS NULL THEN ARRAY(
        SELECT quote_literal(enumlabel) FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder LIMIT 1)
    WHEN typcategory = 'S' AND given IS NULL THEN ARRAY(
        SELECT substring(pg_get_constraintdef(k.oid) FROM '= (?:ANY \(+ARRAY\[)?\(?(''[^'']+'')::') FROM pg_constraint k
        WHERE contype = 'c' AND (conrelid = attrelid AND conkey = ARRAY[attnum] OR contypid = atttypid))
    -- A constant, perhaps with a cast.
    WHEN typcategory IN ('E', 'S', 'N') AND given ~ '^[''0-9]' THEN ARRAY[given]
END) AS value
WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped AND value IS NOT NULL
ORDER BY attnum
