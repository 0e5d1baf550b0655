-- The request that blocked it, so that an undo can take it out of a block that stays.
ALTER TABLE offboard.blocked_files ADD request_id bigint;
ALTER TABLE offboard.blocked_prefixes ADD request_id bigint;
