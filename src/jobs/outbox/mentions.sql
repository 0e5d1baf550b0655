-- $1 is the tenant, $2 its container with a closing slash, $3 the same as a pattern, and $4 the declared columns.
-- ob_text has the values that mention the container, or that could be a key relative to it. `rest` is set for the
-- tenant's own rows, and is what is left of the value without the keys that the policy knows of.
WITH ob_text (place, block_id, value, rest) AS MATERIALIZED (
{texts}
), ob_named AS (
    -- Any tenant's row counts if it names one of the very files.
    SELECT place, block_id, stray.key
    FROM ob_text, LATERAL (
        SELECT substr(value, strpos(value, $2)) WHERE strpos(value, $2) > 0
        UNION SELECT $2 || value WHERE rest IS NOT NULL AND value <> ALL ($1)
        UNION SELECT (regexp_matches(value, $3 || '[^"]+', 'g'))[1]
        UNION SELECT (regexp_matches(value, $3 || '[^][[:space:]"''?#,(){{}}<>]+', 'g'))[1]
    ) mentioned (key)
    JOIN pg_temp.ob_strays stray ON stray.key = mentioned.key COLLATE "default"
), ob_suspect AS (
    SELECT place, block_id FROM ob_named
    UNION ALL
    SELECT place, block_id FROM ob_text WHERE rest ~ ('(^|[^[:alnum:]_-])' || $3)
)
