ALTER TABLE offboard.decommission_requests
    -- The `before` hooks that this try has queued. One that has been delivered is no longer in the outbox.
    ADD before_hooks    text[],
    -- Its undo was ordered with `--skip-conflicts`.
    ADD skips_conflicts boolean;
