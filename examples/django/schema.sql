-- A platform for schools in the style of Django: deferred foreign keys, a generic relation and a FileField.

CREATE TABLE django_content_type (id serial PRIMARY KEY, app_label varchar(100) NOT NULL, model varchar(100) NOT NULL);
CREATE TABLE django_migrations (id bigserial PRIMARY KEY, app varchar(255) NOT NULL, name varchar(255) NOT NULL);
CREATE TABLE django_session (session_key varchar(40) PRIMARY KEY, session_data text NOT NULL);

CREATE TABLE schools_school (
    id        bigserial PRIMARY KEY,
    slug      varchar(50) NOT NULL UNIQUE,
    name      varchar(200) NOT NULL,
    is_active boolean NOT NULL
);

CREATE TABLE auth_user (
    id          serial PRIMARY KEY,
    username    varchar(150) NOT NULL UNIQUE,
    password    varchar(128) NOT NULL,
    is_active   boolean NOT NULL,
    date_joined timestamptz NOT NULL
);

CREATE TABLE schools_membership (
    id        bigserial PRIMARY KEY,
    school_id bigint NOT NULL REFERENCES schools_school DEFERRABLE INITIALLY DEFERRED,
    user_id   integer NOT NULL REFERENCES auth_user DEFERRABLE INITIALLY DEFERRED,
    UNIQUE (school_id, user_id)
);

CREATE TABLE schools_student (
    id        bigserial PRIMARY KEY,
    school_id bigint NOT NULL REFERENCES schools_school DEFERRABLE INITIALLY DEFERRED,
    number    varchar(30) NOT NULL,
    UNIQUE (school_id, number)
);

CREATE TABLE schools_course (
    id        bigserial PRIMARY KEY,
    school_id bigint NOT NULL REFERENCES schools_school DEFERRABLE INITIALLY DEFERRED,
    syllabus  varchar(100) NOT NULL
);

CREATE TABLE notes_note (
    id              bigserial PRIMARY KEY,
    content_type_id integer NOT NULL REFERENCES django_content_type DEFERRABLE INITIALLY DEFERRED,
    object_id       bigint NOT NULL,
    body            text NOT NULL
);

CREATE INDEX ON schools_membership (user_id);
CREATE INDEX ON schools_course (school_id);
CREATE INDEX ON schools_course (syllabus);
CREATE INDEX ON notes_note (content_type_id, object_id);

INSERT INTO django_content_type VALUES (1, 'schools', 'student'), (2, 'schools', 'course');

-- The system tenant takes in the students of schools that have left.
INSERT INTO schools_school VALUES (0, 'system', 'Without a school', true);
