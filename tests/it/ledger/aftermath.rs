//! What a replay cannot repeat as it was.

use super::replay::{OF_TWO, set_aside, with_a_lost_split};
use crate::support::backup::{ONE, THREE};
use crate::support::{Tenant, World};

const FOUR: &str = "INSERT INTO org VALUES (4, 'four', 'Four')";
const RESTORE: [&str; 8] = ["blocks", "restore", "bill", "1", "--to", "4", "--reason", "asked"];

#[test]
fn a_file_that_a_lost_restore_put_back_is_blocked_again_and_not_swept() {
    let w = World::papers();
    w.edit_policy("system = '0'", "system = '0'\ncontainers = ['t/{id}']");
    w.sql("UPDATE bill SET pdf = 't/1/bill' WHERE id = 1");
    w.put_file("t/1/bill");
    w.split(ONE);
    let backup = w.dump();
    w.sql(FOUR);
    w.run(&RESTORE).ok();
    w.load(&backup);
    w.run(&["replay", "--yes"]).exits(1);
    // So that the file is past its grace.
    w.sql("UPDATE offboard.departed_tenants SET departed_at = now()");
    w.run(&["cleanup"]);
    assert_eq!(
        (w.files(), w.vault_files()),
        (["b/1", "b/2", "m/2"].map(String::from).to_vec(), vec!["t/1/bill".to_owned()])
    );

    w.sql(FOUR);
    w.replay();
    assert_eq!((w.ids("bill WHERE org_id = 4"), w.read("store/t/1/bill")), (vec![1], "t/1/bill".to_owned()));
}

#[test]
fn a_tenant_that_has_been_given_a_lost_ones_key_is_neither_disabled_nor_given_its_block() {
    let w = World::papers();
    w.split(ONE);
    let backup = w.dump();
    w.sql(FOUR);
    w.run(&RESTORE).ok();
    w.run(&["disable", "4"]).ok();
    w.load(&backup);
    w.sql("INSERT INTO org VALUES (4, 'stranger', 'Stranger')");
    w.run(&["replay", "--yes"]).exits(1).says("tenant 4 had another name");
    w.run_once();
    assert_eq!((w.ids("org WHERE off AND id = 4"), w.ids("bill")), (vec![], vec![2]));

    w.sql("UPDATE org SET slug = 'four' WHERE id = 4");
    w.replay();
    assert_eq!((w.ids("org WHERE off AND id = 4"), w.ids("bill WHERE org_id = 4")), (vec![4], vec![1]));
}

#[test]
fn the_application_cannot_cancel_a_repeated_departure() {
    let (w, _) = with_a_lost_split();
    w.run(&["replay", "--yes"]).ok();
    w.sql(
        "DO $$ BEGIN PERFORM offboard.cancel_request(2); RAISE 'it was cancelled';
         EXCEPTION WHEN object_not_in_prerequisite_state THEN NULL; END $$",
    );
    w.run_once();
    assert_eq!(w.state(2), "done");
}

#[test]
fn a_repeated_departure_that_cannot_be_undone_can_be_cancelled() {
    let w = World::papers();
    w.configure("worker.undo = '7 days'");
    let backup = w.dump();
    w.split(ONE);
    w.run(&["finalise", "1"]).ok();
    w.load(&backup);
    w.run(&["replay", "--yes"]).ok();
    w.run(&["cancel", "1"]).ok();
    w.run_once();
    assert_eq!((w.state(1), w.ids("memo")), ("cancelled".to_owned(), vec![1, 2]));
}

#[test]
fn what_a_lost_split_set_aside_goes_once_its_tenant_has_left_for_good_by_another_request() {
    let (w, _) = with_a_lost_split();
    w.sql("UPDATE org SET title = 'Renamed' WHERE id = 1");
    w.replay().says("request it again");
    let before = set_aside(&w).0;
    w.request(Tenant("1", "one", "Renamed"));
    w.run_once();
    w.run(&["approve", "--yes"]).ok().says("missing-files");
    w.run_once();
    w.cleanup();
    assert_eq!((w.state(3), set_aside(&w).0), ("done".to_owned(), before));
    w.run(&["finalise", "3"]).ok();
    assert_eq!(set_aside(&w).0, OF_TWO);
    w.run(&["audit", "--verify"]).ok();
}

#[test]
fn what_a_lost_split_set_aside_outlasts_another_tenants_departure() {
    let (w, _) = with_a_lost_split();
    w.sql("UPDATE org SET title = 'Renamed' WHERE id = 1");
    w.replay().says("request it again");
    let before = set_aside(&w);
    w.split(THREE);
    w.run(&["finalise", "3"]).ok();
    w.cleanup();
    assert_eq!(set_aside(&w), before);
    assert!(before.0.contains("m/1"));
}

#[test]
fn a_replayed_undo_outwaits_its_window() {
    let w = World::papers();
    w.configure("worker.undo = '7 days'");
    w.split(ONE);
    let backup = w.dump();
    w.run(&["undo", "1", "--reason", "a mistake"]).ok();
    w.load(&backup);
    w.sql("UPDATE org SET slug = 'one' WHERE id = 3");
    w.run(&["replay", "--yes"]).exits(1).says("conflicts");
    w.sql("UPDATE offboard.decommission_requests SET finished_at = now() - interval '30 days'");
    w.run_once();
    w.sql("UPDATE org SET slug = 'three' WHERE id = 3");
    w.replay();
    assert_eq!((w.state(1), w.ids("memo")), ("undone".to_owned(), vec![1, 2]));
}
