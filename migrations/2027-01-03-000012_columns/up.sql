-- The name, kind and place of each column of the key that the table's tombstones, entries and needs are filed under.
ALTER TABLE offboard.table_names ADD key jsonb;

-- The column that `disabled_before` came from, and what it meant there. NULL, from 0.1.0, stands for the policy's.
ALTER TABLE offboard.decommission_requests ADD disabled_from jsonb;
