//! What stays true through a restored backup: dates, finality, and what the reports say.

use super::hold;
use crate::support::World;
use crate::support::backup::ONE;
use crate::support::clinic::NORTH;

fn expiries(w: &World) -> Vec<String> {
    w.rows("SELECT object_key, expires_at::date FROM offboard.blocks ORDER BY 1")
}

#[test]
fn a_repeated_split_keeps_a_date_that_the_backup_lacks() {
    let w = World::papers();
    let backup = w.dump();
    w.sql("UPDATE bill SET issued = current_date - 3 WHERE id = 3");
    w.split(ONE);
    w.cleanup();
    let (blocks, files) = (expiries(&w), w.vault_files());
    assert_eq!(files, ["b/1", "b/3"]);
    for _ in 0..2 {
        w.load(&backup);
        w.replay();
        w.cleanup();
        assert_eq!((&expiries(&w), &w.vault_files(), w.ids("bill")), (&blocks, &files, vec![2]));
    }
}

#[test]
fn and_a_retention_that_has_been_shortened_since() {
    let w = World::papers();
    w.sql("UPDATE bill SET issued = current_date - 1000 WHERE id = 3");
    let backup = w.dump();
    w.split(ONE);
    w.edit_policy("6 years", "2 years");
    w.run(&["approve", "--yes"]).ok();
    w.cleanup();
    let blocks = expiries(&w);
    w.load(&backup);
    w.replay();
    w.cleanup();
    assert_eq!((expiries(&w), w.vault_files()), (blocks, vec!["b/1".to_owned(), "b/3".to_owned()]));
    w.run(&["certificate", "1", "--to", "proof"]).ok();
    assert!(w.read("proof/certificate.html").contains("Why: a retention period."));
}

#[test]
fn a_window_that_was_closed_does_not_outlast_a_later_hold() {
    let w = World::papers();
    w.configure("worker.undo = '7 days'");
    w.split(ONE);
    let backup = w.dump();
    w.run(&["finalise", "1"]).ok();
    hold(&w, &["--tenant", "1"]);
    w.load(&backup);
    w.run(&["replay", "--yes"]).ok();
    w.run_once();
    assert_ne!(w.count("offboard.journal"), 0);

    w.run(&["hold", "lift", "--tenant", "1", "--reason", "settled"]).ok();
    w.run_once();
    w.run(&["undo", "1", "--reason", "late", "--skip-conflicts"]).exits(1).says("can no longer be undone");
    assert_eq!((w.count("offboard.journal"), w.ids("memo")), (0, vec![2]));
}

#[test]
fn no_report_that_the_lost_entries_would_change_is_given() {
    let w = World::papers();
    w.split(ONE);
    let backup = w.dump();
    hold(&w, &["bill", "1"]);
    w.load(&backup);
    let reports: [&[&str]; 4] = [&["verify", "1"], &["status", "--leavers"], &["hold", "list"], &["blocks", "check"]];
    reports.iter().for_each(|report| drop(w.run(report).exits(1).says("offboard replay")));
    w.replay();
    reports.iter().for_each(|report| drop(w.run(report).ok()));
}

#[test]
fn the_leavers_still_have_an_undone_departure_and_mark_a_repeated_one() {
    let w = World::papers();
    w.configure("worker.undo = '7 days'");
    let before_the_request = w.dump();
    w.request(ONE);
    let while_it_was_pending = w.dump();
    w.run_once();
    w.run(&["undo", "1", "--reason", "a mistake"]).ok();
    w.split(ONE);
    let leavers = || w.run_json(&["status", "--leavers"]);
    let first = leavers();
    assert_eq!((first[0]["state"].as_str(), first[1]["repeated_at"].as_str()), (Some("undone"), None));
    for backup in [while_it_was_pending, before_the_request] {
        w.load(&backup);
        w.replay();
        let again = leavers();
        assert_eq!((&again[0], again[1]["state"].as_str()), (&first[0], Some("done")));
        assert!(again[1]["repeated_at"].is_string() && again[2].is_null(), "{again}");
    }
}

/// North has left since the backup, and then its customer 15 was erased.
fn erased_after_their_tenant() -> (World, std::path::PathBuf) {
    let w = World::clinic();
    w.configure("worker.undo = '7 days'");
    let backup = w.dump();
    w.split(NORTH);
    w.run(&["person", "erase", "users", "15", "--confirm", "email=user15@example.com", "--reason", "asked"]).ok();
    w.run_once();
    (w, backup)
}

#[test]
fn an_erasure_that_waits_for_a_held_departure_is_a_problem() {
    let (w, backup) = erased_after_their_tenant();
    hold(&w, &["--tenant", NORTH.0]);
    w.load(&backup);
    w.run(&["replay", "--yes"]).ok();
    w.run_once();
    assert!(w.problems().contains("A legal hold keeps back 2 requests"), "{}", w.problems());

    w.run(&["hold", "lift", "--tenant", NORTH.0, "--reason", "settled"]).ok();
    w.run_once();
    assert_eq!((w.state(2).as_str(), w.count("users WHERE email = 'user15@example.com'")), ("done", 0));
}

#[test]
fn one_whose_tenant_came_back_says_how_to_erase_them_again() {
    let (w, backup) = erased_after_their_tenant();
    w.run(&["undo", "1", "--reason", "a mistake", "--skip-conflicts"]).ok();
    w.load(&backup);
    w.run(&["replay", "--yes"]).ok();
    w.run_once();
    assert!(w.problems().contains("a restored backup has brought them back"), "{}", w.problems());

    let system = crate::support::clinic::SYSTEM.0;
    w.sql(&format!("UPDATE users SET clinic_id = '{system}' WHERE id = 15; UPDATE pets SET clinic_id = '{system}' WHERE owner_id = 15"));
    w.run(&["person", "erase", "users", "15", "--confirm", "email=user15@example.com", "--reason", "again"]).ok();
    w.run_once();
    assert_eq!((w.state(3).as_str(), w.count("users WHERE email = 'user15@example.com'")), ("done", 0));
}
