//! An undo of a tenant that is under a legal hold.

use super::{age, assert_nothing_is_kept, restorable, undo, undoable};
use crate::shapes::shape::{ACME, rule, with_orgs};
use crate::support::World;
use crate::support::clinic::NORTH;

const SKIP: [&str; 5] = ["undo", "1", "--reason", "a mistake", "--skip-conflicts"];

fn hold(w: &World, verb: &str, tenant: &str) {
    w.run(&["hold", verb, "--tenant", tenant, "--reason", "a case"]).ok();
}

/// Acme has left, and beta has taken the title of its note 1.
fn with_a_conflict() -> World {
    let w = undoable(with_orgs(
        "CREATE TABLE notes (id int PRIMARY KEY, org_id int, title text UNIQUE); INSERT INTO notes VALUES (1, 1, 'a'), (2, 1, 'b')",
        &rule("notes", "owned", ""),
    ));
    w.split(ACME);
    w.sql("INSERT INTO notes VALUES (3, 2, 'a')");
    w
}

#[test]
fn no_conflict_is_skipped_under_a_hold() {
    let w = with_a_conflict();
    hold(&w, "add", "1");
    let before = w.snapshot();
    w.run(&SKIP).exits(1).says("legal hold").says("mend the conflicts");
    w.snapshot().assert_same(&before);

    w.sql("UPDATE notes SET title = 'c' WHERE id = 3");
    w.run(&SKIP).ok();
    assert_eq!(w.rows("SELECT id || title FROM notes ORDER BY id"), ["1a", "2b", "3c"]);
}

#[test]
fn a_hold_that_comes_during_an_undo_keeps_what_that_would_skip() {
    let w = with_a_conflict();
    w.configure("worker.pause_when = 'SELECT true'");
    w.run(&SKIP).exits(1).says("undoing");
    hold(&w, "add", "1");
    w.unset("pause_when");
    let packs = w.ids("offboard.journal");
    w.run(&["run", "--once"]);
    w.run(&SKIP).exits(1).says("legal hold");
    assert_eq!((w.ids("offboard.journal"), w.ids("notes")), (packs, vec![3]));
    assert!(w.problems().contains("legal hold"), "{}", w.problems());

    hold(&w, "lift", "1");
    w.run_once();
    assert_eq!((w.state(1), w.ids("notes")), ("undone".into(), vec![2, 3]));
}

#[test]
fn a_journal_that_a_hold_keeps_past_its_window_can_still_be_undone() {
    let w = undoable(World::clinic());
    let before = restorable(&w);
    w.split(NORTH);
    hold(&w, "add", NORTH.0);
    age(&w, "8 days");
    w.cleanup();
    w.run(&["status", "1"]).says("can it be undone");
    undo(&w, 1).ok();
    hold(&w, "lift", NORTH.0);
    w.run_once();
    restorable(&w).assert_same(&before);
    assert_nothing_is_kept(&w);
}
