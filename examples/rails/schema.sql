-- A Rails application with ActiveStorage. Only some of its associations have a foreign key.

CREATE TABLE accounts (
    id         bigserial PRIMARY KEY,
    subdomain  varchar NOT NULL UNIQUE,
    name       varchar NOT NULL,
    created_at timestamp NOT NULL DEFAULT now()
);

CREATE TABLE users (
    id              bigserial PRIMARY KEY,
    account_id      bigint NOT NULL REFERENCES accounts,
    email_address   varchar NOT NULL UNIQUE,
    password_digest varchar NOT NULL
);

CREATE TABLE sessions (id bigserial PRIMARY KEY, user_id bigint NOT NULL REFERENCES users, user_agent varchar);

CREATE TABLE projects (id bigserial PRIMARY KEY, account_id bigint NOT NULL, name varchar NOT NULL);

CREATE TABLE invoices (id bigserial PRIMARY KEY, account_id bigint NOT NULL REFERENCES accounts, issued_on date NOT NULL);

CREATE TABLE active_storage_blobs (id bigserial PRIMARY KEY, key varchar NOT NULL UNIQUE, filename varchar NOT NULL);

CREATE TABLE active_storage_attachments (
    id          bigserial PRIMARY KEY,
    name        varchar NOT NULL,
    record_type varchar NOT NULL,
    record_id   bigint NOT NULL,
    blob_id     bigint NOT NULL REFERENCES active_storage_blobs,
    UNIQUE (record_type, record_id, name, blob_id)
);

CREATE TABLE active_storage_variant_records (
    id               bigserial PRIMARY KEY,
    blob_id          bigint NOT NULL REFERENCES active_storage_blobs,
    variation_digest varchar NOT NULL,
    UNIQUE (blob_id, variation_digest)
);

CREATE TABLE schema_migrations (version varchar PRIMARY KEY);
CREATE TABLE ar_internal_metadata (key varchar PRIMARY KEY, value varchar);

CREATE INDEX ON users (account_id);
CREATE INDEX ON sessions (user_id);
CREATE INDEX ON projects (account_id);
CREATE INDEX ON invoices (account_id);
CREATE INDEX ON active_storage_attachments (blob_id);
