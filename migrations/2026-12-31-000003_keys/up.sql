-- A revoked key keeps its row, so that a name in a request or the audit log only ever means one key.
CREATE TABLE offboard.api_keys (
    name       text PRIMARY KEY,
    -- SHA-256, in hex. A key is 256 random bits, so a slow hash would add nothing.
    hash       text NOT NULL UNIQUE,
    read_only  boolean NOT NULL,
    created_by text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    revoked_at timestamptz
);
