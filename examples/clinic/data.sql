-- A small world for schema.sql, in which North Clinic is about to leave and South Clinic stays.
-- Dates are relative to today. Every *_key column names a file in the store.

INSERT INTO clinics (id, slug, trade_name, tax_id, email) VALUES
    ('10000000-0000-0000-0000-000000000001', 'north', 'North Clinic', 'TAX-1', 'desk@north.example'),
    ('10000000-0000-0000-0000-000000000002', 'south', 'South Clinic', 'TAX-2', 'desk@south.example');

INSERT INTO breeds VALUES (1, 'Beagle'), (2, 'Siamese');

INSERT INTO users (id, clinic_id, role, email, password_hash, full_name, licence_no, phone, avatar_key)
SELECT u.id, c.id, role, 'user' || u.id || '@example.com', 'hash-' || u.id, full_name, licence_no, '555-01' || u.id, avatar_key
FROM (VALUES
    (11, 'north', 'vet',       'Vet 1',       'L-11', 'avatars/11.png'),  -- signed reports that stay visible
    (12, 'north', 'vet',       'Vet 2',       'L-12', NULL),              -- signed only reports that are blocked
    (13, 'north', 'reception', 'Reception 1', NULL,   NULL),              -- registered a pet that stays
    (14, 'north', 'reception', 'Reception 2', NULL,   NULL),              -- nothing refers to this one
    (15, 'north', 'client',    'Client 1',    NULL,   'avatars/15.png'),
    (21, 'south', 'vet',       'Vet 3',       'L-21', 'avatars/21.png'),
    (22, 'south', 'client',    'Client 2',    NULL,   NULL)
) u (id, clinic, role, full_name, licence_no, avatar_key) JOIN clinics c ON c.slug = clinic;

INSERT INTO sessions SELECT id, id, 'token-' || id FROM users WHERE id IN (11, 13, 15, 21, 22);

INSERT INTO pets (id, clinic_id, owner_id, registered_by, breed_id, name, photo_key, created_at)
SELECT p.id, c.id, owner_id, registered_by, breed_id, 'Pet ' || p.id,
       'clinics/' || c.id || '/pets/' || p.id || '.jpg', current_date - interval '8 years'
FROM (VALUES
    (1, 'north', 15,   13,   1),     -- has an owner
    (2, 'south', 22,   21,   2),     -- once North's, and South's today
    (3, 'north', NULL, NULL, 1),     -- no owner; last seen a year ago
    (4, 'north', NULL, NULL, NULL),  -- no owner; last seen three years ago
    (5, 'north', NULL, NULL, 2),     -- no owner, but South has written about it
    (6, 'south', NULL, 21,   NULL),  -- no owner, and nothing to do with North
    (7, 'north', NULL, NULL, NULL)   -- no owner; last seen six years ago, so its time is up
) p (id, clinic, owner_id, registered_by, breed_id) JOIN clinics c ON c.slug = clinic;

INSERT INTO services
SELECT s.id, c.id, name
FROM (VALUES (1, 'north', 'Check-up'), (2, 'north', 'Grooming'), (3, 'south', 'Check-up')) s (id, clinic, name)
JOIN clinics c ON c.slug = clinic;

INSERT INTO appointments
SELECT a.id, c.id, pet_id, vet_id, current_date + starts_in::interval, 'Notes ' || a.id
FROM (VALUES
    (1, 'north', 1, 11, '-2 years'),
    (2, 'north', 3, 12, '7 days'),
    (3, 'south', 2, 21, '7 days')
) a (id, clinic, pet_id, vet_id, starts_in) JOIN clinics c ON c.slug = clinic;

-- The first digit of a report's id is its pet.
INSERT INTO reports (id, clinic_id, pet_id, author_id, appointment_id, service_id, amends_id, written_at, body)
SELECT r.id, c.id, r.id / 10, author_id, appointment_id, service_id, amends_id, current_date - age::interval, 'Report ' || r.id
FROM (VALUES
    (11, 'north', 11, 1,    1,    NULL, '2 years'),
    (21, 'north', 11, NULL, NULL, NULL, '4 years'),
    (22, 'south', 21, NULL, 3,    NULL, '1 year'),
    (31, 'north', 12, NULL, NULL, NULL, '2 years'),
    (32, 'north', 12, NULL, NULL, 31,   '1 year'),
    (41, 'north', 12, NULL, NULL, NULL, '3 years'),
    (51, 'north', 11, NULL, NULL, NULL, '4 years'),
    (52, 'south', 21, NULL, NULL, NULL, '2 years'),
    (61, 'south', 21, NULL, NULL, NULL, '7 years'),
    (71, 'north', 12, NULL, NULL, NULL, '6 years')
) r (id, clinic, author_id, appointment_id, service_id, amends_id, age) JOIN clinics c ON c.slug = clinic;

INSERT INTO attachments
SELECT id, id, 'clinics/' || clinic_id || '/reports/' || id || '.pdf' FROM reports WHERE id IN (11, 21, 31, 41, 51, 52, 71);

INSERT INTO invoices
SELECT i.id, c.id, client_id, current_date - interval '2 years', total, 'clinics/' || c.id || '/invoices/' || i.id || '.pdf'
FROM (VALUES (1, 'north', 15, 42.50), (2, 'south', 22, 30.00)) i (id, clinic, client_id, total)
JOIN clinics c ON c.slug = clinic;
