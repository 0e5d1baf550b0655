-- Added to the clinic's schema, with every key made to cascade: a table for each way in which a row gets its fate.

-- Staff who work for more than one clinic.
CREATE TABLE memberships (
    id        bigint PRIMARY KEY,
    clinic_id uuid NOT NULL REFERENCES clinics ON DELETE CASCADE,
    user_id   bigint NOT NULL REFERENCES users ON DELETE CASCADE
);
-- A pet with one of these is claimed.
CREATE TABLE fosterings (id bigint PRIMARY KEY, pet_id bigint NOT NULL REFERENCES pets ON DELETE CASCADE);
-- Follows its appointment, or its report.
CREATE TABLE doses (
    id             bigint PRIMARY KEY,
    appointment_id bigint REFERENCES appointments ON DELETE CASCADE,
    report_id      bigint REFERENCES reports ON DELETE CASCADE
);
-- Follows its appointment, unless it is a neighbour's.
CREATE TABLE reminders (
    id             bigint PRIMARY KEY,
    clinic_id      uuid NOT NULL REFERENCES clinics ON DELETE CASCADE,
    appointment_id bigint NOT NULL REFERENCES appointments ON DELETE CASCADE
);
-- Has its tenant through its service.
CREATE TABLE fees (id bigint PRIMARY KEY, service_id bigint NOT NULL REFERENCES services ON DELETE CASCADE);
-- Names a pet without a foreign key.
CREATE TABLE notes (id bigint PRIMARY KEY, clinic_id uuid NOT NULL REFERENCES clinics ON DELETE CASCADE, about bigint);
-- Shared between attachments.
CREATE TABLE scans (id bigint PRIMARY KEY, scan_key text);
ALTER TABLE attachments ADD scan_id bigint REFERENCES scans ON DELETE CASCADE;

CREATE INDEX ON memberships (clinic_id);
CREATE INDEX ON memberships (user_id);
CREATE INDEX ON fosterings (pet_id);
CREATE INDEX ON doses (appointment_id);
CREATE INDEX ON doses (report_id);
CREATE INDEX ON reminders (clinic_id);
CREATE INDEX ON reminders (appointment_id);
CREATE INDEX ON fees (service_id);
CREATE INDEX ON notes (clinic_id);
CREATE INDEX ON notes (about);
CREATE INDEX ON attachments (scan_id);

INSERT INTO clinics (id, slug, trade_name, tax_id) VALUES ('10000000-0000-0000-0000-000000000003', 'east', 'East Clinic', 'TAX-3');
INSERT INTO users (id, clinic_id, role, email, password_hash, full_name)
VALUES (31, '10000000-0000-0000-0000-000000000003', 'vet', 'user31@example.com', 'hash-31', 'Vet 4'),
       (32, '10000000-0000-0000-0000-000000000003', 'client', 'user32@example.com', 'hash-32', 'Client 3');

CREATE FUNCTION north() RETURNS uuid IMMUTABLE RETURN uuid '10000000-0000-0000-0000-000000000001';
CREATE FUNCTION south() RETURNS uuid IMMUTABLE RETURN uuid '10000000-0000-0000-0000-000000000002';
CREATE FUNCTION east() RETURNS uuid IMMUTABLE RETURN uuid '10000000-0000-0000-0000-000000000003';
