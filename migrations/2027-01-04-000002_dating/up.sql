-- The blocks so far count as dated under the accepted policy: by table, each rule's `where` and `date`.
UPDATE offboard.shapes SET shape = shape || jsonb_build_object('dating', dating)
FROM (SELECT jsonb_object_agg(name, rules) AS dating
      FROM (SELECT name, jsonb_agg(jsonb_build_array(rule -> 'where', rule -> 'date') ORDER BY place) AS rules
            FROM offboard.accepted_policy, jsonb_each(policy -> 'tables') t (name, its),
                 jsonb_array_elements(its -> 'rules') WITH ORDINALITY r (rule, place)
            GROUP BY name HAVING bool_or(rule ->> 'role' IN ('object', 'record'))) by_table) accepted
WHERE dating IS NOT NULL;

-- When its blocks were last dated again, after an edit.
ALTER TABLE offboard.shapes ADD redated_at timestamptz;
