(SELECT CASE WHEN strpos(ob_path, '%') = 0 THEN ob_path ELSE (
     SELECT CASE WHEN encode(ob_bytes, 'hex') ~ '{utf8}' THEN convert_from(ob_bytes, 'UTF8') COLLATE "C" ELSE ob_path END
     FROM (SELECT string_agg(coalesce(decode(ob_part[1], 'hex'), convert_to(ob_part[2], 'UTF8')), '' ORDER BY ob_n)
           FROM regexp_matches(ob_path, '%([0-9A-Fa-f]{{2}})|([^%]+|%)', 'g') WITH ORDINALITY ob_piece (ob_part, ob_n)) ob_decoded (ob_bytes)
 ) END FROM {path} ob_path) COLLATE "default"
