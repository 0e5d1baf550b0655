//! A journal's rows still hold what they refer to of those who left before.

use super::{age, restorable, undo, undoable};
use crate::shapes::shape::{ACME, BETA, GAMMA, rule, with_orgs};
use crate::support::World;
use crate::support::clinic::NORTH;

/// Acme has left for good. A visit of Beta's holds one of its rooms, with its house, and its two people.
fn after_acme(rows_per_chunk: u32) -> World {
    let w = undoable(with_orgs(
        "CREATE TABLE users (id int PRIMARY KEY, org_id int REFERENCES orgs, email text);
         CREATE TABLE houses (id int PRIMARY KEY, org_id int);
         CREATE TABLE rooms (id int PRIMARY KEY, org_id int, house_id int REFERENCES houses);
         CREATE TABLE visits (id int PRIMARY KEY, org_id int, room_id int REFERENCES rooms, host_id int REFERENCES users, guests int[]);
         INSERT INTO users VALUES (1, 1, 'a@x.example'), (2, 1, 'b@x.example'), (3, 3, 'c@x.example');
         INSERT INTO houses VALUES (1, 1), (3, 3); INSERT INTO rooms VALUES (1, 1, 1), (2, 1, 1), (3, 3, 3);
         INSERT INTO visits VALUES (1, 2, 1, 1, '{2}'), (2, 2, 1, 1, NULL), (3, 3, 3, 3, '{3}')",
        &[
            rule("users", "staff", ""),
            rule("houses", "owned", ""),
            rule("rooms", "owned", ""),
            rule("visits", "owned", "crosses = ['host_id', 'guests']"),
            "[[reference]]\nfrom = 'visits(guests)'\nto = 'users(id)'\n".to_owned(),
        ]
        .concat(),
    ));
    w.configure(&format!("worker.rows_per_transaction = {rows_per_chunk}"));
    w.split(ACME);
    w.run(&["finalise", "1"]).ok();
    w
}

fn survivors(w: &World) -> [Vec<i64>; 4] {
    ["users", "houses", "rooms", "visits"].map(|table| w.ids(table))
}

fn undo_beta_after_a_cleanup(w: &World, meanwhile: impl FnOnce()) {
    let before = restorable(w);
    w.split(BETA);
    meanwhile();
    w.cleanup();
    assert_eq!(survivors(w), [vec![1, 2, 3], vec![1, 3], vec![1, 3], vec![3]]);
    w.run(&["verify", "1"]).ok();
    undo(w, 2).ok();
    restorable(w).assert_same(&before);
}

#[test]
fn a_cleanup_in_between_does_not_stand_in_the_way_of_an_undo() {
    for rows_per_chunk in [20_000, 1] {
        undo_beta_after_a_cleanup(&after_acme(rows_per_chunk), || ());
    }
}

#[test]
fn nor_does_one_after_the_links_were_renamed() {
    let w = after_acme(20_000);
    undo_beta_after_a_cleanup(&w, || {
        w.sql("ALTER TABLE visits RENAME CONSTRAINT visits_room_id_fkey TO room; ALTER TABLE visits RENAME CONSTRAINT visits_host_id_fkey TO host");
    });
}

#[test]
fn a_third_leaver_lets_go_of_nothing_that_anothers_journal_holds() {
    let w = after_acme(20_000);
    w.split(BETA);
    w.split(GAMMA);
    w.run(&["finalise", "3"]).ok();
    w.cleanup();
    assert_eq!(survivors(&w), [vec![1, 2], vec![1], vec![1], vec![]]);
    undo(&w, 2).ok();
    assert_eq!(w.ids("visits"), [1, 2]);
}

#[test]
fn they_go_once_the_window_has_closed() {
    let w = after_acme(20_000);
    w.split(BETA);
    age(&w, "7 days");
    w.cleanup();
    assert_eq!((survivors(&w), w.count("offboard.pins")), ([[3]; 4].map(Vec::from), 0));
}

#[test]
fn a_late_row_that_the_journal_does_not_refer_to_goes_meanwhile() {
    let w = after_acme(20_000);
    w.split(BETA);
    w.sql("INSERT INTO rooms VALUES (4, 1, 1)");
    w.cleanup();
    assert_eq!(w.ids("rooms"), [1, 3]);
}

#[test]
fn nor_does_a_cleanup_stand_in_the_way_of_undoing_an_erasure() {
    let w = undoable(World::clinic());
    w.split(NORTH);
    w.run(&["finalise", "1"]).ok();
    w.cleanup();
    let before = restorable(&w);
    w.run(&["person", "erase", "users", "15", "--confirm", "email=user15@example.com", "--reason", "a ticket"]).ok();
    w.run_once();
    w.cleanup();
    undo(&w, 2).ok();
    restorable(&w).assert_same(&before);
}
