-- Rows from 100 up, drawn from {seed}, in which the three clinics treat each other's pets and share files.

CREATE FUNCTION pg_temp.draw(what text, id bigint, choices int) RETURNS int
RETURN ('x' || left(md5('{seed}' || what || id), 7))::bit(28)::int % choices;
-- North has half of everything.
CREATE TEMP TABLE lots (lot, clinic, vet, client, service) AS
VALUES (0, north(), 11, 15, 1), (1, north(), 12, 15, 2), (2, south(), 21, 22, 3), (3, east(), 31, 32, NULL);

INSERT INTO pets (id, clinic_id, owner_id, name, photo_key, created_at)
SELECT id, clinic, CASE WHEN pg_temp.draw('owned', id, 4) = 0 THEN client END, 'Pet ' || id,
       'photos/' || pg_temp.draw('photo', id, 20), '2001-01-01'
FROM generate_series(100, 123) id JOIN lots ON lot = pg_temp.draw('pet', id, 4);

INSERT INTO appointments
SELECT id, clinic, 100 + pg_temp.draw('patient', id, 24), vet, '2001-01-01'
FROM generate_series(100, 111) id JOIN lots ON lot = pg_temp.draw('appointment', id, 4);

-- Half of the reports are so old that their blocks lapse at once.
INSERT INTO reports (id, clinic_id, pet_id, author_id, appointment_id, service_id, written_at, body)
SELECT id, clinic, 100 + pg_temp.draw('subject', id, 24), vet, nullif(greatest(99, 88 + pg_temp.draw('visit', id, 24)), 99), service,
       (ARRAY['2002-01-01', '2902-01-01'])[1 + pg_temp.draw('age', id, 2)]::date, 'Report ' || id
FROM generate_series(100, 129) id JOIN lots ON lot = pg_temp.draw('report', id, 4);

INSERT INTO scans SELECT id, 'scans/' || id FROM generate_series(100, 107) id;
INSERT INTO attachments
SELECT id, 100 + pg_temp.draw('attached', id, 30), 'attachments/' || pg_temp.draw('file', id, 12), 100 + id % 8
FROM generate_series(100, 115) id;
INSERT INTO doses SELECT id, 100 + pg_temp.draw('dose', id, 12) FROM generate_series(100, 111) id;
INSERT INTO reminders
SELECT id, clinic, 100 + pg_temp.draw('reminded', id, 12) FROM generate_series(100, 103) id JOIN lots ON lot = id % 4;
INSERT INTO notes
SELECT id, clinic, 100 + pg_temp.draw('noted', id, 24) FROM generate_series(100, 103) id JOIN lots ON lot = id % 4;
INSERT INTO fees SELECT id, 1 + id % 3 FROM generate_series(100, 105) id;
INSERT INTO fosterings VALUES (100, 100 + pg_temp.draw('fostered', 100, 24));
INSERT INTO memberships VALUES (100, north(), 31), (101, east(), 12);
ANALYZE;
