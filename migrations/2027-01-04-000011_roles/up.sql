-- By these an entry finds its rule again once the `where` is reworded.
ALTER TABLE offboard.entries ADD rule_role text, ADD rule_index integer;
