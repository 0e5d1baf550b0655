//! Cycles and self-references, none of them deferrable.

use super::shape::{ACME, Shape, rule};

const PAIRS: &str = "
    CREATE TABLE docs (id int PRIMARY KEY, org_id int REFERENCES orgs, current_id int NOT NULL);
    CREATE TABLE drafts (id int PRIMARY KEY, org_id int, doc_id int NOT NULL REFERENCES docs ON DELETE RESTRICT);
    INSERT INTO docs VALUES (1, 1, 1), (2, 1, 3), (3, 2, 4);
    INSERT INTO drafts VALUES (1, 1, 1), (2, 1, 1), (3, 1, 2), (4, 2, 3);
    ALTER TABLE docs ADD FOREIGN KEY (current_id) REFERENCES drafts ON DELETE RESTRICT;";

#[test]
fn two_tables_that_require_each_other_are_deleted_but_for_a_pair_that_is_held() {
    let s = Shape::new(
        &format!("{PAIRS} INSERT INTO drafts VALUES (5, 2, 2)"),
        &[rule("docs", "owned", ""), rule("drafts", "owned", "")].concat(),
    );
    s.leave(ACME);
    assert_eq!([s.ids("docs"), s.ids("drafts")], [vec![2, 3], vec![3, 4, 5]]);
}

#[test]
fn an_object_that_points_at_its_own_record_is_blocked_with_it() {
    let s = Shape::new(
        PAIRS,
        &[rule("docs", "object", "retain = '1 year'"), rule("drafts", "record", "object = 'doc_id'")].concat(),
    );
    s.leave(ACME);
    assert_eq!([s.ids("docs"), s.ids("drafts")], [[3], [4]]);
    assert_eq!(
        s.vault(),
        ["docs 1: docs 1", "docs 1: drafts 1", "docs 1: drafts 2", "docs 2: docs 2", "docs 2: drafts 3"]
    );
    s.a_century_later();
    assert_eq!(s.ids("orgs"), [0, 2, 3]);
}

#[test]
fn rows_that_refer_to_themselves_or_in_a_ring_are_deleted() {
    let s = Shape::new(
        "CREATE TABLE nodes (id int PRIMARY KEY, org_id int, next int NOT NULL REFERENCES nodes);
         INSERT INTO nodes VALUES (1, 1, 1), (2, 1, 3), (3, 1, 4), (4, 1, 2), (5, 1, 6), (6, 2, 5), (7, 1, 6)",
        &rule("nodes", "owned", ""),
    );
    s.leave(ACME);
    assert_eq!(s.ids("nodes"), [5, 6]);
}

#[test]
fn a_tenant_goes_with_the_owner_and_the_settings_that_it_requires() {
    let s = Shape::new(
        "CREATE TABLE users (id int PRIMARY KEY, org_id int NOT NULL REFERENCES orgs, boss_id int NOT NULL REFERENCES users, name text);
         CREATE TABLE settings (id int PRIMARY KEY, org_id int NOT NULL REFERENCES orgs);
         INSERT INTO users VALUES (1, 1, 3, 'User 1'), (2, 2, 2, 'User 2'), (3, 1, 1, 'User 3');
         INSERT INTO settings VALUES (1, 1), (2, 2), (3, 1);
         ALTER TABLE orgs ADD owner_id int NOT NULL DEFAULT 2 REFERENCES users,
                          ADD settings_id int NOT NULL DEFAULT 2 REFERENCES settings, ADD parent_id int REFERENCES orgs;
         UPDATE orgs SET owner_id = 1, settings_id = 1, parent_id = 1 WHERE id = 1",
        &[rule("users", "staff", ""), rule("settings", "owned", "")].concat(),
    );
    s.leave(ACME);
    assert_eq!([s.ids("orgs"), s.ids("users"), s.ids("settings")], [vec![0, 2, 3], vec![2], vec![2]]);
}

#[test]
fn what_only_a_tombstone_held_goes_with_it() {
    let s = Shape::new(
        "CREATE TABLE teams (id int PRIMARY KEY, org_id int REFERENCES orgs);
         CREATE TABLE users (id int PRIMARY KEY, team_id int NOT NULL REFERENCES teams, name text);
         INSERT INTO teams VALUES (1, 1), (2, 2);
         INSERT INTO users VALUES (1, 1, 'User 1'), (2, 2, 'User 2')",
        &[rule("teams", "owned", ""), rule("users", "staff", "tenant = 'team_id'")].concat(),
    );
    s.leave(ACME);
    assert_eq!([s.ids("orgs"), s.ids("users"), s.ids("teams")], [vec![0, 2, 3], vec![2], vec![2]]);
}

#[test]
fn a_live_subsidiary_keeps_its_parents_tombstone() {
    let s = Shape::new(
        "ALTER TABLE orgs ADD parent_id int REFERENCES orgs ON DELETE CASCADE;
         UPDATE orgs SET parent_id = 1 WHERE id = 2;
         CREATE TABLE notes (id int PRIMARY KEY, org_id int);
         INSERT INTO notes VALUES (1, 1), (2, 2), (3, 1)",
        &rule("notes", "owned", ""),
    );
    s.leave(ACME);
    assert_eq!(s.rows("SELECT * FROM orgs WHERE id IN (1, 2) ORDER BY id"), ["1|NULL|NULL", "2|beta|1"]);
    assert_eq!(s.ids("notes"), [2]);
}

#[test]
fn a_needed_row_takes_the_parent_that_it_follows_into_the_vault() {
    let s = Shape::new(
        "CREATE TABLE plans (id int PRIMARY KEY, org_id int, default_price int);
         CREATE TABLE prices (id int PRIMARY KEY, plan_id int REFERENCES plans);
         CREATE TABLE bills (id int PRIMARY KEY, org_id int, price_id int REFERENCES prices, at timestamptz);
         INSERT INTO plans VALUES (1, 1, 1), (2, 1, 3), (3, 2, 4);
         INSERT INTO prices VALUES (1, 1), (2, 1), (3, 2), (4, 3);
         INSERT INTO bills VALUES (1, 1, 1, '2090-01-01Z'), (2, 1, 2, '2091-01-01Z');
         ALTER TABLE plans ADD FOREIGN KEY (default_price) REFERENCES prices",
        &[
            rule("plans", "owned", ""),
            rule("prices", "follows", "parent = 'plan_id'"),
            rule("bills", "object", "date = 'at'; retain = '1 year'"),
        ]
        .concat(),
    );
    s.leave(ACME);
    assert_eq!([s.ids("plans"), s.ids("prices")], [[3], [4]]);
    assert_eq!(s.vault()[2..], ["plans 1: plans 1", "plans 1: prices 1", "plans 1: prices 2"]);
    assert_eq!(s.expiries()[2..], ["plans 1|2092-01-01 00:00:00"]);
}
