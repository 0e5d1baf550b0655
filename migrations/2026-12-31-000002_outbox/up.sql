-- In the order in which work is taken. src/jobs/outbox/item.rs says what each is.
CREATE TYPE offboard.task AS ENUM (
    'before_hook', 'export', 'restore', 'after_hook', 'block_prefix', 'copy', 'delete_prefix', 'original',
    'lapsed', 'survey', 'delete', 'purge', 'sweep', 'stray', 'prune', 'close');

-- Work outside the database. A row holds many files, so that a file costs no row of its own, and goes when it is done.
CREATE TABLE offboard.outbox (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    task       offboard.task NOT NULL,
    -- NULL for the cleanup's work.
    request_id bigint REFERENCES offboard.decommission_requests,
    tenant_id  text NOT NULL,
    -- The store, or the hook.
    target     text NOT NULL,
    -- The store that has the copies.
    vault      text,
    keys       text[] NOT NULL DEFAULT '{}',
    -- Where the task has them: each key's copy, and each key's block.
    copies     text[] NOT NULL DEFAULT '{}',
    blocks     bigint[] NOT NULL DEFAULT '{}',
    -- The keys that had no file before deleting began.
    missing    text[] NOT NULL DEFAULT '{}',
    -- The keys that an undeclared column mentions, each with that column. NULL until they have been searched for.
    mentioned  jsonb,
    webhook_id uuid NOT NULL DEFAULT gen_random_uuid(),
    body       text,
    attempts   integer NOT NULL DEFAULT 0,
    error      text,
    due_at     timestamptz NOT NULL DEFAULT now(),
    created_at timestamptz NOT NULL DEFAULT now()
);
-- These live for seconds, so compressing them would only cost time.
ALTER TABLE offboard.outbox
    ALTER keys SET STORAGE EXTERNAL, ALTER copies SET STORAGE EXTERNAL, ALTER blocks SET STORAGE EXTERNAL;
CREATE INDEX ON offboard.outbox (task, id);
CREATE INDEX ON offboard.outbox (request_id);
CREATE INDEX ON offboard.outbox (tenant_id);

-- A blocked row's files. The copy is named before it is made, so that a crash cannot leave one that is not listed.
CREATE TABLE offboard.blocked_files (
    block_id  bigint NOT NULL,
    tenant_id text NOT NULL,
    store     text NOT NULL,
    key       text COLLATE "C" NOT NULL,
    vault     text NOT NULL,
    -- Its name under offboard-vault/.
    copy      uuid NOT NULL,
    -- There was no file to copy, or an operator dismissed the copy.
    uncopied  boolean NOT NULL DEFAULT false,
    -- The original was left at its key for another row.
    shared    boolean NOT NULL DEFAULT false,
    -- An operator gave up on the copy, or on deleting the original.
    dismissed boolean NOT NULL DEFAULT false
);
CREATE INDEX ON offboard.blocked_files (block_id);
CREATE INDEX ON offboard.blocked_files USING hash (key) WHERE uncopied;

-- A blocked row's prefixes. A file under one belongs to the block, whenever it turns up.
CREATE TABLE offboard.blocked_prefixes (
    block_id  bigint NOT NULL,
    tenant_id text NOT NULL,
    store     text NOT NULL,
    -- Without a closing slash.
    prefix    text NOT NULL,
    vault     text NOT NULL,
    -- Its listing was refused or dismissed. It still keeps its files from being deleted.
    dismissed boolean NOT NULL DEFAULT false
);
CREATE INDEX ON offboard.blocked_prefixes (block_id);
CREATE INDEX ON offboard.blocked_prefixes USING hash (prefix);

CREATE TABLE offboard.exports (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    key        text NOT NULL UNIQUE,
    request_id bigint NOT NULL REFERENCES offboard.decommission_requests,
    tenant_id  text NOT NULL,
    store      text NOT NULL,
    written_at timestamptz,
    expires_at timestamptz NOT NULL
);

-- The departed tenants whose sweep an operator has dismissed. Their containers are left as they are.
CREATE VIEW offboard.unswept_tenants AS
SELECT DISTINCT d.tenant_id
FROM offboard.departed_tenants d
JOIN offboard.audit_log entry ON entry.subject = 'tenant ' || d.tenant_id AND entry.at > d.departed_at
WHERE entry.action = 'outbox.dismissed' AND entry.detail ->> 'task' = 'sweep';
