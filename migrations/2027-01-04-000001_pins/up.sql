-- The rows of earlier leavers that the rows in this one's journal refer to. The cleanup leaves them while its split can
-- be undone.
CREATE TABLE offboard.pins (
    table_name text COLLATE "C" NOT NULL,
    key        text[] NOT NULL,
    tenant_id  text NOT NULL,
    link       text NOT NULL,
    PRIMARY KEY (tenant_id, table_name, key)
);

-- The blocks that refer to an erased person, whoever's they are.
CREATE VIEW offboard.blocks_naming AS
SELECT t.tenant_id AS person, unnest(n.block_ids) AS block_id
FROM offboard.tombstones t JOIN offboard.needs n ON (n.table_name, n.columns, ARRAY[n.key]) = (t.table_name, '', t.key)
WHERE t.revived_at IS NULL AND offboard.is_person(t.tenant_id);

-- The archives that may have a leaver's rows: a tenant's own, and for a person any that was written before they left.
CREATE VIEW offboard.exports_about AS
SELECT e.tenant_id AS leaver, e.* FROM offboard.exports e
UNION ALL
SELECT d.tenant_id, e.* FROM offboard.departed_tenants d JOIN offboard.exports e ON e.written_at < d.departed_at
WHERE offboard.is_person(d.tenant_id) AND e.tenant_id <> d.tenant_id;
