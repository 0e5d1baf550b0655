//! Composite keys, no keys, and partitions.

use super::shape::{ACME, Shape, rule};

#[test]
fn a_composite_primary_key_names_a_block_and_a_tombstone() {
    let s = Shape::new(
        "CREATE TABLE clerks (code text, org_id int REFERENCES orgs, name text, PRIMARY KEY (org_id, code));
         CREATE TABLE bills (number text, org_id int, clerk text, PRIMARY KEY (org_id, number),
             FOREIGN KEY (org_id, clerk) REFERENCES clerks);
         CREATE TABLE lines (line int, org_id int, number text, PRIMARY KEY (org_id, number, line),
             FOREIGN KEY (org_id, number) REFERENCES bills);
         INSERT INTO clerks VALUES ('a', 1, 'Clerk 1'), ('b', 1, 'Clerk 2'), ('a', 2, 'Clerk 3');
         INSERT INTO bills VALUES ('x,1', 1, 'a'), ('x,1', 2, 'a');
         INSERT INTO lines VALUES (1, 1, 'x,1'), (2, 1, 'x,1'), (1, 2, 'x,1')",
        &[
            rule("clerks", "staff", ""),
            rule("bills", "object", "retain = '1 year'"),
            rule("lines", "follows", "parent = 'number'"),
        ]
        .concat(),
    );
    s.leave(ACME);
    assert_eq!(s.rows("SELECT * FROM clerks ORDER BY org_id"), ["a|1|NULL", "a|2|Clerk 3"]);
    assert_eq!(s.rows("SELECT * FROM lines"), ["1|2|x,1"]);
    assert_eq!(
        s.vault(),
        [r#"bills (1,"x,1"): bills x,1"#, r#"bills (1,"x,1"): lines 1"#, r#"bills (1,"x,1"): lines 2"#]
    );
    s.a_century_later();
    assert_eq!(s.rows("SELECT * FROM clerks"), ["a|2|Clerk 3"]);
}

#[test]
fn identical_rows_without_a_key_are_each_moved_blocked_or_deleted() {
    let s = Shape::new(
        "CREATE TABLE tags (id int PRIMARY KEY, org_id int);
         CREATE TABLE pets (id int PRIMARY KEY, org_id int, adopted boolean);
         CREATE TABLE weights (pet_id int REFERENCES pets, org_id int, tag_id int REFERENCES tags);
         CREATE TABLE visits (id int, pet_id int REFERENCES pets, org_id int);
         CREATE TABLE events (id int, org_id int, tag_id int REFERENCES tags);
         INSERT INTO tags VALUES (1, 1), (2, 1);
         INSERT INTO pets VALUES (1, 1, true), (2, 1, false), (3, 2, false);
         INSERT INTO weights VALUES (1, 1, 1), (1, 1, 1), (2, 1, 1), (2, 1, 1), (3, 2, 2);
         INSERT INTO visits VALUES (1, NULL, 1), (1, NULL, 1), (2, 1, 1), (3, NULL, 2);
         INSERT INTO events VALUES (1, 1, 1), (1, 1, 1), (2, 2, NULL)",
        &[
            rule("tags", "owned", ""),
            rule("pets", "object", "claimed = 'adopted'; retain = '1 year'"),
            rule("weights", "follows", "parent = 'pet_id'; detach = ['tag_id']"),
            rule("visits", "record", "object = 'pet_id'"),
            rule("events", "owned", ""),
        ]
        .concat(),
    );
    s.leave(ACME);
    assert_eq!(s.rows("SELECT * FROM weights ORDER BY 1"), ["1|0|NULL", "1|0|NULL", "3|2|NULL"]);
    assert_eq!([s.ids("visits"), s.ids("events"), s.ids("tags")], [vec![2, 3], vec![2], vec![]]);
    let vault =
        ["pets 2: pets 2", "pets 2: weights 2", "pets 2: weights 2", "visits #: visits 1", "visits #: visits 1"];
    assert_eq!(s.vault(), vault);
}

#[test]
fn rows_at_the_same_place_in_other_partitions_stay() {
    let s = Shape::new(
        "CREATE TABLE events (id int, org_id int, year int) PARTITION BY LIST (year);
         CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1);
         CREATE TABLE events_2 PARTITION OF events FOR VALUES IN (2) PARTITION BY RANGE (id);
         CREATE TABLE events_2_all PARTITION OF events_2 DEFAULT;
         INSERT INTO events VALUES (1, 1, 1), (2, 2, 1), (3, 2, 2), (4, 1, 2)",
        &rule("events", "owned", ""),
    );
    s.leave(ACME);
    assert_eq!(s.ids("events"), [2, 3]);
}

#[test]
fn a_foreign_key_on_one_partition_counts_for_all() {
    let s = Shape::new(
        "CREATE TABLE rentals (id int PRIMARY KEY, org_id int);
         CREATE TABLE payments (id int, year int, org_id int, rental_id int, PRIMARY KEY (id, year)) PARTITION BY LIST (year);
         CREATE TABLE payments_1 PARTITION OF payments FOR VALUES IN (1);
         CREATE TABLE payments_2 PARTITION OF payments FOR VALUES IN (2);
         ALTER TABLE payments_1 ADD FOREIGN KEY (rental_id) REFERENCES rentals ON DELETE CASCADE;
         INSERT INTO rentals VALUES (1, 1), (2, 1), (3, 1), (4, 2);
         INSERT INTO payments VALUES (1, 1, 1, 1), (2, 2, 1, 1), (3, 2, 2, 2), (4, 1, 2, 3), (5, 2, 1, 99), (6, 2, 2, 4)",
        &[rule("rentals", "owned", ""), rule("payments", "follows", "parent = 'rental_id'")].concat(),
    );
    s.leave(ACME);
    assert_eq!([s.ids("rentals"), s.ids("payments")], [vec![2, 3, 4], vec![3, 4, 6]]);
}

#[test]
fn a_row_moves_to_the_system_tenants_partition() {
    let s = Shape::new(
        "CREATE TABLE people (id int, org_id int REFERENCES orgs, PRIMARY KEY (id, org_id)) PARTITION BY LIST (org_id);
         CREATE TABLE people_0 PARTITION OF people FOR VALUES IN (0);
         CREATE TABLE people_rest PARTITION OF people DEFAULT;
         CREATE TABLE notes (id int, org_id int, person_id int, FOREIGN KEY (person_id, org_id) REFERENCES people);
         INSERT INTO people VALUES (1, 1), (2, 2);
         INSERT INTO notes VALUES (1, 1, 1), (2, 1, 1), (3, 2, 2)",
        &[rule("people", "customer", ""), rule("notes", "owned", "")].concat(),
    );
    s.leave(ACME);
    assert_eq!([s.ids("people_0"), s.ids("people_rest"), s.ids("notes")], [[1], [2], [3]]);
}

#[test]
fn a_table_that_inherits_has_its_own_rule() {
    let s = Shape::new(
        "CREATE TABLE logs (id int PRIMARY KEY, org_id int);
         CREATE TABLE audits () INHERITS (logs);
         INSERT INTO logs VALUES (1, 1), (2, 2);
         INSERT INTO audits VALUES (1, 2), (2, 1)",
        &[rule("logs", "owned", ""), rule("audits", "object", "retain = '1 year'")].concat(),
    );
    s.leave(ACME);
    assert_eq!([s.ids("ONLY logs"), s.ids("audits")], [[2], [1]]);
    assert_eq!(s.vault(), ["audits #: audits 2"]);
}
