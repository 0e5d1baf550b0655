-- What became of North Clinic's rows. Attachments go unmentioned: they share their report's fate.
WITH north AS (
    SELECT was.*, visible.clinic_id AS clinic_now,
           visible.id IS NULL AND (table_name, id) NOT IN (SELECT table_name, id FROM blocked) AS is_deleted
    FROM was LEFT JOIN visible USING (table_name, id) WHERE was.clinic = 'north'
),
remaining AS (SELECT * FROM north WHERE clinic_now = clinic_id),
lines (place, fate, what, detail) AS (
    SELECT 1, 'Moved', label, 'to the system tenant' || CASE
               WHEN table_name = 'pets' THEN ', with its owner'
               WHEN EXISTS (SELECT FROM sessions WHERE user_id::text = n.id) THEN ', still logged in' ELSE '' END
    FROM north n WHERE clinic_now <> clinic_id AND table_name IN ('users', 'pets')

    UNION ALL
    SELECT 2, 'Stayed', format('%s, on %s', label, p.name), format('signed by %s, licence %s', u.full_name, u.licence_no)
    FROM remaining n JOIN reports r ON r.id::text = n.id JOIN pets p ON p.id = r.pet_id JOIN users u ON u.id = r.author_id
    WHERE table_name = 'reports'

    UNION ALL
    SELECT 3, 'Stayed', label, format('no owner, but %s wrote %s', c.trade_name, r.body)
    FROM remaining n JOIN reports r ON r.pet_id::text = n.id JOIN clinics c ON c.id = r.clinic_id
    WHERE table_name = 'pets'

    UNION ALL
    SELECT 4, 'Stayed', label, format('a service that %s refers to', r.body)
    FROM remaining n JOIN reports r ON r.service_id::text = n.id WHERE table_name = 'services'

    UNION ALL
    SELECT 5, 'Blocked', string_agg(label, ', ' ORDER BY label),
           CASE WHEN expires_at > now() THEN 'unseen, and kept until ' || expires_at::date ELSE 'unseen, and already past its date' END
    FROM blocked WHERE table_name <> 'attachments' GROUP BY block_id, expires_at

    UNION ALL
    SELECT 6, 'Anonymised', string_agg(label, ', ' ORDER BY label),
           CASE WHEN signs THEN 'no login; name and licence kept to sign' ELSE 'no login, no name' END
    FROM (SELECT label, u.full_name = label AS signs FROM remaining n JOIN users u ON u.id::text = n.id
          WHERE table_name = 'users' AND NOT u.active) staff
    GROUP BY signs

    UNION ALL
    SELECT 7, 'Anonymised', c.trade_name, 'trade name kept, as the reports'' author'
    FROM remaining n JOIN clinics c ON c.id::text = n.id WHERE c.slug <> n.clinic

    UNION ALL
    SELECT 8, 'Deleted', string_agg(what, ', ' ORDER BY what), CASE WHEN is_staff THEN 'the staff''s logins; an account nothing names'
                                                               ELSE 'the clinic''s own data' END
    FROM (SELECT CASE count(*) WHEN 1 THEN min(label) ELSE count(*) || ' ' || table_name END AS what,
                 table_name IN ('users', 'sessions') AS is_staff
          FROM north WHERE is_deleted GROUP BY table_name) deleted
    GROUP BY is_staff
)
SELECT fate, what, detail FROM lines ORDER BY place, what
