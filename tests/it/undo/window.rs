//! How long the journal lasts, and who is told of it.

use super::{age, undo, undoable};
use crate::support::World;
use crate::support::backup::ONE;
use crate::support::clinic::{NORTH, SOUTH};

fn copies(w: &World) -> usize {
    w.all_files().iter().filter(|key| key.starts_with("offboard-undo/") && !key.ends_with(".keys")).count()
}

#[track_caller]
fn assert_refused(w: &World, request: i64, words: &str) {
    let before = w.snapshot();
    undo(w, request).exits(1).says(words);
    w.snapshot().assert_same(&before);
}

#[test]
fn the_journal_is_sealed_is_reported_and_goes_when_its_window_closes() {
    let w = undoable(World::clinic());
    w.split(NORTH);
    assert!(!["hash-11", "Grooming", "user14@", "avatars/11"].iter().any(|text| w.snapshot().contains(text)));
    let until = w.value("SELECT to_char((finished_at + interval '7 days') AT TIME ZONE 'UTC', 'YYYY-MM-DD') FROM offboard.decommission_requests");
    for command in [&["status"][..], &["status", "1"], &["verify", NORTH.0]] {
        w.run(command).ok().says("undo").says(&until);
    }
    let api = w.api();
    assert!(api.get("/api/requests/1").json()["undoUntil"].as_str().unwrap().starts_with(&until));
    drop(api);

    age(&w, "6 days 23:50");
    w.cleanup();
    assert_eq!((copies(&w), w.blocks().contains(&"pets 7".to_owned())), (1, true));

    age(&w, "7 days");
    assert_refused(&w, 1, "window closed");
    w.cleanup();
    assert_eq!((copies(&w), w.count("offboard.journal"), w.blocks().contains(&"pets 7".to_owned())), (0, 0, false));
    w.run(&["verify", NORTH.0]).ok().never_says("undo");
    assert_refused(&w, 1, "window closed");
}

#[test]
fn finalising_destroys_the_journal_at_once_but_not_under_a_hold() {
    let w = undoable(World::clinic());
    w.split(NORTH);
    w.run(&["hold", "add", "--tenant", NORTH.0, "--reason", "a case"]).ok();
    w.run(&["finalise", "1"]).exits(1).says("legal hold");
    age(&w, "8 days");
    w.cleanup();
    assert!(copies(&w) == 1 && w.count("offboard.journal") > 0);
    w.run(&["status", "1"]).says("kept while a legal hold covers it").never_says("kept until");

    age(&w, "1 day");
    w.run(&["hold", "lift", "--tenant", NORTH.0, "--reason", "closed"]).ok();
    w.run(&["finalise", "1"]).ok();
    assert_eq!((copies(&w), w.count("offboard.journal")), (0, 0));
    w.run(&["finalise", "1"]).exits(1).says("final since");
    assert_refused(&w, 1, "no longer be undone");
}

#[test]
fn a_damaged_journal_holds_up_no_other_tenant() {
    let w = undoable(World::clinic());
    w.split(NORTH);
    age(&w, "8 days");
    w.sql("UPDATE offboard.journal SET sealed = sealed || 'x'::bytea");
    let request = w.request(SOUTH);
    w.run(&["run", "--once"]);
    assert_eq!(w.state(request), "done");
}

#[test]
fn with_no_window_nothing_is_journaled_or_copied() {
    let w = World::clinic();
    w.split(NORTH);
    assert_eq!((copies(&w), w.count("offboard.journal")), (0, 0));
    assert_refused(&undoable(w), 1, "no journal");
}

#[test]
fn a_request_that_never_split_or_is_undone_already_is_refused() {
    let w = undoable(World::clinic());
    w.split(NORTH);
    undo(&w, 1).ok();
    assert_refused(&w, 1, "undone already");
    w.request(SOUTH);
    assert_refused(&w, 2, "offboard cancel 2");
    w.run(&["finalise", "2"]).exits(1).says("pending");
    w.run(&["cancel", "2"]).ok();
    assert_refused(&w, 2, "cancelled");
    assert_refused(&w, 3, "no request 3");
}

#[test]
fn an_undo_and_a_finalising_that_a_restored_backup_has_missed_are_replayed() {
    let w = undoable(World::papers());
    let before = super::restorable(&w);
    w.split(ONE);
    let backup = w.dump();
    undo(&w, 1).ok();
    w.load(&backup);
    w.replay().says("Undo request 1");
    w.run_once();
    assert_eq!(w.state(1), "undone");
    super::restorable(&w).assert_same(&before);

    w.split(ONE);
    let backup = w.dump();
    w.run(&["finalise", "2"]).ok();
    w.load(&backup);
    w.replay().says("Finalise request 2");
    assert_eq!(w.count("offboard.journal"), 0);
}
