//! A `date` or a `where` that is mended after a split.

use crate::support::clinic::{NORTH, SOUTH};
use crate::support::{Tenant, World};

const SCHEMA: &str = "
    CREATE TABLE orgs (id int PRIMARY KEY, name text);
    CREATE TABLE animals (id int PRIMARY KEY, org_id int REFERENCES orgs, kind text, born date, seen date);
    CREATE TABLE visits (id int PRIMARY KEY, org_id int REFERENCES orgs, animal_id int REFERENCES animals, on_day text);
    CREATE TABLE prizes (id int PRIMARY KEY, animal_id int REFERENCES animals);
    INSERT INTO orgs VALUES (1, 'one'), (2, 'two');
    INSERT INTO animals VALUES (1, 1, 'horse', '2000-01-31', '2000-01-31'), (2, 1, 'cat', '2000-01-31', '2100-06-30'),
        (3, 1, 'cat', '2000-01-31', '1990-01-31'), (4, 1, 'horse', '2000-01-31', '2000-01-31'), (9, 2, 'cat', NULL, NULL);
    INSERT INTO visits VALUES (1, 1, 1, '2001-01-31'), (3, 1, 3, '2110-03-31'), (4, 1, 4, '2001-01-31'), (9, 2, 9, NULL);
    INSERT INTO prizes VALUES (1, 4);";

const POLICY: &str = "
    [tenant]
    table = 'orgs'
    column = 'org_id'
    name = 'name'
    display_name = 'name'
    [[rule]]
    table = 'visits'
    role = 'record'
    object = 'animal_id'
    [[rule]]
    table = 'prizes'
    role = 'shared'
    reason = 'a public register'
    [[rule]] # animals
    table = 'animals'
    role = 'object'
    date = 'born'
    retain = '5 years'";

const HORSES: &str = "[[rule]]\ntable = 'animals'\nwhere = \"kind = 'horse'\"\nrole = 'object'\ndate = 'born'";

/// All four blocks have lapsed. The prize holds animal 4, so its block has only its visit.
fn after_the_split() -> World {
    let w = World::new(SCHEMA, POLICY);
    w.configure("worker.rows_per_transaction = 2");
    w.split(Tenant("1", "one", "one"));
    assert_eq!(expiries(&w), ["1 2005-02-01", "2 2005-02-01", "3 2005-02-01", "4 2005-02-01"]);
    w
}

fn expiries(w: &World) -> Vec<String> {
    w.rows("SELECT object_key || ' ' || (expires_at AT TIME ZONE 'UTC')::date FROM offboard.blocks ORDER BY 1")
}

fn mend(w: &World, from: &str, to: &str) {
    w.edit_policy(from, to);
    w.run(&["approve", "--yes"]).ok();
}

#[test]
fn a_later_date_of_an_object_keeps_its_block() {
    let w = after_the_split();
    mend(&w, "date = 'born'", "date = 'seen'");
    w.run(&["verify", "1"]).says("until 2105-07-01");
    assert_eq!(w.run_json(&["plan"])["purged"]["blocks"], 3);
    w.cleanup();
    assert_eq!(expiries(&w), ["2 2105-07-01"]);
    assert_eq!((w.ids("animals"), w.ids("visits")), (vec![4, 9], vec![9]));

    // It is read once.
    w.lapse_all();
    w.cleanup();
    assert_eq!(expiries(&w), [""; 0]);
}

#[test]
fn a_date_that_a_record_had_lacked_keeps_its_block() {
    let w = after_the_split();
    mend(&w, "object = 'animal_id'", "object = 'animal_id'\ndate = 'on_day::date'");
    w.cleanup();
    assert_eq!(expiries(&w), ["3 2115-04-01"]);
}

#[test]
fn a_date_may_read_the_other_rows_of_its_block() {
    let w = after_the_split();
    mend(&w, "date = 'born'", "date = '(SELECT max(on_day::date) FROM visits WHERE animal_id = animals.id)'");
    w.cleanup();
    assert_eq!(expiries(&w), ["3 2115-04-01"]);
}

#[test]
fn a_new_rule_with_a_longer_retention_takes_its_blocks_even_of_a_held_object() {
    let w = after_the_split();
    mend(&w, "[[rule]] # animals", &format!("{HORSES}\nretain = '100 years'\n[[rule]]"));
    w.cleanup();
    assert_eq!(expiries(&w), ["1 2100-02-01", "4 2100-02-01"]);

    w.edit_policy("100 years", "101 years");
    w.cleanup();
    assert_eq!(expiries(&w), ["1 2101-02-01", "4 2101-02-01"]);
}

#[test]
fn an_earlier_date_a_shorter_rule_and_the_clock_move_no_expiry() {
    let w = after_the_split();
    w.edit_policy("5 years", "100 years");
    w.cleanup();
    w.edit_policy("date = 'born'", "date = 'CASE WHEN id = 2 THEN now() ELSE least(born, seen) END'");
    mend(&w, "[[rule]] # animals", &format!("{HORSES}\nretain = '1 year'\n[[rule]]"));
    w.cleanup();
    assert_eq!(expiries(&w), ["1 2100-02-01", "2 2100-02-01", "3 2100-02-01", "4 2100-02-01"]);

    w.edit_policy("100 years", "101 years");
    w.cleanup();
    assert_eq!(expiries(&w), ["1 2101-02-01", "2 2101-02-01", "3 2101-02-01", "4 2101-02-01"]);
}

#[test]
fn a_date_that_fails_on_blocked_rows_keeps_their_blocks_until_it_is_mended() {
    let w = after_the_split();
    w.sql("UPDATE animals SET kind = NULL");
    mend(&w, "date = 'born'", "date = 'kind::date'");
    w.run(&["cleanup"]).exits(1).says("the `date` or `where` of animals fails on its blocked rows").never_says("horse");
    assert_eq!(expiries(&w), ["1 2005-02-01", "2 2005-02-01", "3 2005-02-01"]);

    mend(&w, "kind::date", "seen");
    w.cleanup();
    assert_eq!(expiries(&w), ["2 2105-07-01"]);
}

#[test]
fn a_damaged_block_waits_alone_and_is_dated_once_it_is_put_back() {
    let w = after_the_split();
    w.configure("worker.rows_per_transaction = 100");
    w.sql(
        "CREATE TEMP TABLE whole AS TABLE offboard.vault;
         UPDATE offboard.vault SET sealed = sealed || 'x' FROM offboard.blocks b WHERE b.id = block_id AND object_key = '2'",
    );
    mend(&w, "date = 'born'", "date = 'CASE id WHEN 3 THEN born + 40000 ELSE seen END'");
    assert_eq!(w.run_json(&["plan"])["purged"]["blocks"], 2);
    w.run(&["cleanup"]).exits(1).says("cannot open block animals 2");
    assert_eq!((expiries(&w), w.ids("animals")), (vec!["2 2005-02-01".to_owned(), "3 2114-08-08".into()], vec![4, 9]));

    w.sql("UPDATE offboard.vault v SET sealed = whole.sealed FROM whole WHERE whole.block_id = v.block_id");
    w.cleanup();
    assert_eq!(expiries(&w), ["2 2105-07-01", "3 2114-08-08"]);
}

#[test]
fn only_those_blocks_wait_and_the_reports_go_on() {
    let w = after_the_split();
    w.sql("UPDATE visits SET on_day = NULL");
    mend(&w, "object = 'animal_id'", "object = 'animal_id'\ndate = '(on_day || $$ at teatime$$)::date'");
    w.run(&["verify", "1"]).ok();
    assert_eq!(w.run_json(&["plan"])["purged"]["blocks"], 1);
    w.run(&["cleanup"]).exits(1).says("of visits fails");
    assert_eq!(expiries(&w), ["1 2005-02-01", "3 2005-02-01", "4 2005-02-01"]);
}

#[test]
fn a_value_that_a_migration_has_made_unreadable_leaves_its_block_its_date() {
    let w = after_the_split();
    w.sql("ALTER TABLE animals ALTER born TYPE bigint USING extract(epoch FROM born)");
    mend(&w, "date = 'born'", "date = 'greatest(to_timestamp(born), seen)'");
    w.cleanup();
    assert_eq!(expiries(&w), ["2 2105-06-30"]);
}

#[test]
fn an_undo_does_not_take_a_later_date_from_a_shared_block() {
    let w = crate::undo::undoable(World::clinic());
    [NORTH, SOUTH].into_iter().for_each(|tenant| _ = w.split(tenant));
    mend(&w, r#"date = "written_at""#, r#"date = "written_at + interval '100 years'""#);
    w.cleanup();
    crate::undo::undo(&w, 2).ok();
    w.cleanup();
    assert_eq!(w.count("offboard.blocks WHERE object_key = '5' AND expires_at > now() + interval '50 years'"), 1);
}
