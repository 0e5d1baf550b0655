-- Remembers every row before the split, so that what became of it is observed and not assumed.

CREATE TEMP VIEW visible (table_name, id, label, clinic_id, content) AS
          SELECT 'clinics', id::text, trade_name, id, t::text FROM clinics t
UNION ALL SELECT 'users', id::text, full_name, clinic_id, t::text FROM users t
UNION ALL SELECT 'pets', id::text, name, clinic_id, t::text FROM pets t
UNION ALL SELECT 'reports', id::text, body, clinic_id, t::text FROM reports t
UNION ALL SELECT 'services', id::text, name, clinic_id, t::text FROM services t
UNION ALL SELECT 'invoices', id::text, 'Invoice ' || id, clinic_id, t::text FROM invoices t
UNION ALL SELECT 'appointments', id::text, 'Appointment ' || id, clinic_id, t::text FROM appointments t
UNION ALL SELECT 'sessions', t.id::text, 'Session ' || t.id, u.clinic_id, t::text
          FROM sessions t JOIN users u ON u.id = t.user_id
UNION ALL SELECT 'attachments', t.id::text, 'Attachment ' || t.id, r.clinic_id, t::text
          FROM attachments t JOIN reports r ON r.id = t.report_id;

CREATE TEMP TABLE was AS SELECT v.*, c.slug AS clinic FROM visible v JOIN clinics c ON c.id = v.clinic_id;

-- In these tables the id is the first column.
CREATE TEMP VIEW blocked AS
SELECT b.id AS block_id, b.expires_at, was.table_name, was.id, was.label
FROM offboard.blocks b
JOIN offboard.vault v ON v.block_id = b.id
JOIN offboard.shapes s ON s.id = v.shape_id
JOIN was ON was.table_name = s.table_name AND was.id = v.fields[1];

CREATE TEMP VIEW neighbour AS
SELECT count(*) AS rows, count(visible.id) AS unchanged
FROM was LEFT JOIN visible USING (table_name, id, content) WHERE was.clinic = 'south';
