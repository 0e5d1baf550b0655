//! After a move, each reference leads to the row that it led to, and never to a stranger's with the same number.

use super::shape::{ACME, Shape, fails_whole, reference, rule, with_orgs};
use crate::support::World;

const RENUMBER: &str = "move = { no = 'no + org_id * 1000' }";
const OWNERS: &str = "SELECT pets.id, name FROM pets JOIN people USING (org_id, no) ORDER BY 1";

/// Every tenant has a customer number 1, and all but the system tenant's have a pet.
fn numbered(on_update: &str, pets: &str) -> World {
    with_orgs(
        &format!(
            "CREATE TABLE people (org_id int REFERENCES orgs, no int, name text, PRIMARY KEY (org_id, no));
             CREATE TABLE pets (id int PRIMARY KEY, org_id int, no int, FOREIGN KEY (org_id, no) REFERENCES people {on_update});
             INSERT INTO people VALUES (0, 1, 'Stranger'), (1, 1, 'Ann'), (2, 1, 'Bob');
             INSERT INTO pets VALUES (1, 1, 1), (2, 2, 1)"
        ),
        &(rule("people", "customer", RENUMBER) + pets),
    )
}

#[test]
fn rows_that_move_with_a_renumbered_row_must_be_renumbered_alike() {
    for (on_update, role, keys) in
        [("ON UPDATE CASCADE", "follows", "parent = 'no'"), ("", "object", "owner = 'no'; retain = '1y'")]
    {
        let w = numbered(on_update, &rule("pets", role, keys));
        w.run(&["check", "--schema-only"]).exits(1).says("error[cannot-move]").says("move = { no = ");
        w.edit_policy(&format!("'{role}'"), &format!("'{role}'\nmove = {{ no = 'no + 0' }}"));
        assert!(fails_whole(&w, ACME).contains("would no longer match"));
        w.edit_policy("'no + 0'", "'no + org_id * 1000'");
        w.split(ACME);
        assert_eq!(w.rows(OWNERS), ["1|Ann", "2|Bob"]);
    }
}

#[test]
fn renumbered_followers_can_go_to_a_successor() {
    let w = numbered("", &rule("pets", "follows", &format!("parent = 'no'; {RENUMBER}")));
    w.sql(
        "INSERT INTO offboard.decommission_requests (tenant_id, tenant_name, display_name, successor_id, successor_name)
         VALUES ('1', 'acme', 'acme', '2', 'beta')",
    );
    w.run_once();
    assert_eq!(w.rows("TABLE pets ORDER BY id"), ["1|2|1001", "2|2|1"], "{}", w.error(1));
    assert_eq!(w.rows(OWNERS), ["1|Ann", "2|Bob"]);
}

#[test]
fn detaching_does_not_excuse_a_row_that_moves_with_its_renumbered_parent() {
    let w = numbered("", &rule("pets", "customer", "detach = 'no'"));
    assert!(fails_whole(&w, ACME).contains("would no longer match"));
}

#[test]
fn a_new_code_reaches_followers_only_by_a_cascade_and_never_a_neighbours_row() {
    let w = with_orgs(
        "CREATE TABLE people (id int PRIMARY KEY, org_id int, code text UNIQUE);
         CREATE TABLE cards (id int PRIMARY KEY, org_id int, code text);
         INSERT INTO people VALUES (1, 1, 'a'), (2, 2, 'b'); INSERT INTO cards VALUES (1, 1, 'a'), (2, 2, 'b'), (3, 2, 'a')",
        &[
            rule("people", "customer", "move = { code = 'org_id || code' }"),
            rule("cards", "follows", "parent = 'code'"),
            reference("cards(code)", "people(code)"),
        ]
        .concat(),
    );
    w.run(&["check", "--schema-only"]).exits(1).says("error[cannot-move]");
    w.sql("ALTER TABLE cards ADD FOREIGN KEY (code) REFERENCES people (code) ON UPDATE CASCADE");
    assert!(fails_whole(&w, ACME).contains("a row of `cards` stays"));
    w.sql("DELETE FROM cards WHERE id = 3");
    w.split(ACME);
    assert_eq!(w.rows("TABLE cards ORDER BY id"), ["1|0|1a", "2|2|b"]);
}

/// Every tenant has a plan number 1.
fn on_plans(people: &str) -> World {
    with_orgs(
        "CREATE TABLE plans (org_id int REFERENCES orgs, no int, PRIMARY KEY (org_id, no));
         CREATE TABLE people (id int PRIMARY KEY, org_id int REFERENCES orgs, plan_no int, FOREIGN KEY (org_id, plan_no) REFERENCES plans);
         INSERT INTO plans VALUES (0, 1), (0, 7), (1, 1), (2, 1); INSERT INTO people VALUES (1, 1, 1), (2, 2, 1)",
        &(rule("plans", "owned", "") + &rule("people", "customer", people)),
    )
}

#[test]
fn a_row_that_moves_cannot_hold_by_a_key_that_includes_its_tenant() {
    let w = on_plans("");
    w.run(&["check", "--schema-only"]).exits(1).says("add detach = [\"plan_no\"]").never_says("holds = ");
    w.edit_policy("'customer'", "'customer'\nholds = 'plan_no'");
    w.run(&["plan", "1"]).exits(1).says("would move without the row of `plans`");
    assert!(fails_whole(&w, ACME).contains("would move without the row of `plans`"));

    let s = Shape::of(|| on_plans("move = { plan_no = '7' }"));
    s.split(ACME);
    assert_eq!(s.rows("TABLE people ORDER BY id"), ["1|0|7", "2|2|1"]);
}

#[test]
fn nor_by_one_that_is_set_after_deciding() {
    let w = on_plans("holds = 'plan_no'");
    w.sql("UPDATE people SET plan_no = NULL WHERE id = 1");
    let mut watch = w.watch(ACME);
    let stop = watch.decided();
    watch.finish_after(stop, "UPDATE people SET plan_no = 1 WHERE id = 1");
    assert!(w.error(1).contains("would move without the row of `plans`"), "{}", w.error(1));
    assert_eq!(w.rows("TABLE people ORDER BY id"), ["1|1|1", "2|2|1"]);
    assert_eq!(w.count("plans WHERE org_id = 1 AND no = 1"), 1);
}
