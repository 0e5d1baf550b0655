-- 500 tables of 14 columns, in chains of five under a tenant. Each has three references, two of them without
-- an index, so that `check` also has about a thousand warnings to draw.

CREATE TABLE orgs (id bigint PRIMARY KEY, slug text NOT NULL, name text NOT NULL);
CREATE TABLE users (id bigint PRIMARY KEY, org_id bigint NOT NULL REFERENCES orgs, email text NOT NULL);

DO $$ BEGIN
    FOR n IN 0..497 LOOP
        EXECUTE format(
            'CREATE TABLE things_%s (id bigint PRIMARY KEY, %s, author_id bigint REFERENCES users,
                 editor_id bigint REFERENCES users, state text CHECK (state <> ''''), %s, created_at timestamptz NOT NULL)',
            n,
            CASE WHEN n % 5 = 0 THEN 'org_id bigint NOT NULL UNIQUE REFERENCES orgs'
                 ELSE format('above_id bigint NOT NULL UNIQUE REFERENCES things_%s', n - 1) END,
            (SELECT string_agg(format('field_%s integer', field), ', ') FROM generate_series(1, 8) field));
    END LOOP;
END $$;
