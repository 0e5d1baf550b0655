use std::fs;

use super::{hold, holds, pages, request_for_later};
use crate::support::backup::{ONE, THREE, TWO};
use crate::support::clinic::{NORTH, SOUTH};
use crate::support::{Tenant, World};

fn restore(w: &World, bill: &str, more: &[&str]) {
    w.run(&[&["blocks", "restore", "bill", bill, "--to", "2", "--reason", "asked"], more].concat()).ok();
}

#[test]
fn a_departure_is_repeated_with_its_approvals_and_finds_its_files_in_the_vault() {
    let w = World::papers();
    w.configure("worker.max_per_hour = 0");
    w.sql("ALTER TABLE memo ADD bill_id int REFERENCES bill; UPDATE memo SET bill_id = 2");
    let backup = w.dump();
    let request = w.request(ONE);
    for question in ["brake", "crosses"] {
        w.run_once();
        w.run(&["approve", "--yes"]).ok().says(question);
    }
    w.run_once();
    w.load(&backup);
    w.configure("worker.grace = '30 days'");
    w.stands_still("offboard replay");

    let before = w.snapshot();
    w.run(&["replay"]).exits(1).says("Repeat the departure of request 1");
    w.snapshot().assert_same(&before);
    w.replay();
    assert_eq!((w.state(request).as_str(), w.ids("bill"), w.ids("memo")), ("done", vec![2], vec![2]));
    w.run(&["replay"]).ok().says("has all");
    restore(&w, "1", &[]);
    assert_eq!(w.files(), ["b/1", "b/2", "m/2"]);
    assert_eq!(w.vault_files(), ["b/3", "b/4"]);
}

#[test]
fn a_cancelled_request_does_not_run_and_its_tenant_is_enabled_again() {
    let w = World::papers();
    w.configure("worker.grace = '1 day'");
    let request = w.request(ONE);
    w.run_once();
    let backup = w.dump();
    w.run(&["cancel", "1"]).ok();
    w.load(&backup);
    w.configure("worker.grace = '0s'");
    w.stands_still("offboard replay");
    w.replay().says("Cancel request 1");
    assert_eq!((w.state(request).as_str(), w.ids("memo"), w.count("org WHERE off")), ("cancelled", vec![1, 2], 0));
}

/// Request 1 has stalled at memo 40, with some of the others gone.
fn half_split() -> World {
    let w = World::papers();
    w.configure("worker.rows_per_transaction = 10\nworker.undo = '7 days'");
    w.sql(
        "INSERT INTO memo (id, org_id) SELECT n, 1 FROM generate_series(10, 50) n;
         CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$;
         CREATE TRIGGER refuse BEFORE DELETE ON memo FOR EACH ROW WHEN (OLD.id = 40) EXECUTE FUNCTION refuse()",
    );
    w.split_until_stuck(ONE, "memo");
    w
}

#[test]
fn a_split_that_was_given_up_half_way_is_not_finished() {
    let w = half_split();
    let (backup, memos) = (w.dump(), w.ids("memo"));
    w.run(&["enable", "1"]).ok();
    w.load(&backup);
    w.sql("DROP TRIGGER refuse ON memo; UPDATE offboard.decommission_requests SET stalled_at = NULL");
    w.run(&["replay", "--yes"]).ok().says("Stop request 1");
    w.run_once();
    assert_eq!((w.state(1).as_str(), w.ids("memo"), w.count("org WHERE off")), ("failed", memos, 0));
}

#[test]
fn the_undo_of_a_split_that_was_given_up_is_repeated() {
    let w = half_split();
    w.run(&["enable", "1"]).ok();
    let backup = w.dump();
    w.run(&["undo", "1", "--reason", "asked"]).ok();
    w.load(&backup);
    w.replay().says("Undo request 1");
    assert_eq!((w.state(1).as_str(), w.count("memo")), ("undone", 43));
}

#[test]
fn numbers_that_were_given_out_again_are_not_confused() {
    let w = World::papers();
    let backup = w.dump();
    let cancelled = request_for_later(&w);
    w.run(&["cancel", &cancelled]).ok();
    w.split(ONE);
    w.load(&backup);
    // The application and an operator go on before anyone has replayed.
    let newer = [w.request(THREE), w.request(Tenant("9", "nine", "Nine"))];
    w.run(&["hold", "add", "--tenant", "2", "--reason", "court"]).exits(1);
    w.replay().says("under a new number");
    let states = w.rows("SELECT tenant_id || ' ' || state FROM offboard.decommission_requests ORDER BY id");
    assert_eq!(states, ["3 done", "9 rejected", "2 cancelled", "1 done"]);
    assert_eq!((newer, holds(&w), w.ids("memo")), ([1, 2], vec!["2".to_owned()], vec![2]));
}

#[test]
fn a_departure_is_not_repeated_on_another_tenant_that_has_its_key() {
    let w = World::papers();
    let backup = w.dump();
    w.sql("INSERT INTO org VALUES (4, 'four', 'Four')");
    w.split(Tenant("4", "four", "Four"));
    w.load(&backup);
    w.sql("INSERT INTO org VALUES (4, 'newcomer', 'Newcomer'); INSERT INTO memo VALUES (4, 4, 'new', NULL)");
    w.replay().says("Do not repeat request 1");
    assert_eq!((w.state(1).as_str(), w.ids("memo"), w.count("org WHERE off")), ("rejected", vec![1, 2, 4], 0));
}

#[test]
fn holds_switches_and_api_keys_come_back_as_they_last_were() {
    let w = World::papers();
    hold(&w, &["--tenant", "0"]);
    let leaked = w.create_key(&["leaked"]);
    let backup = w.dump();
    let kept = w.create_key(&["kept"]);
    hold(&w, &["--tenant", "1"]);
    hold(&w, &["--tenant", "2"]);
    let lift = |tenant| ["hold", "lift", "--tenant", tenant, "--reason", "settled"];
    for command in [
        &lift("0")[..],
        &lift("1"),
        &["disable", "2"],
        &["disable", "3"],
        &["enable", "2"],
        &["keys", "revoke", "leaked"],
    ] {
        w.run(command).ok();
    }
    w.load(&backup);
    w.replay();
    assert_eq!((holds(&w), w.ids("org WHERE off")), (vec!["2".to_owned()], vec![3]));
    let api = w.api();
    for (key, status) in [(kept, 200), (leaked, 401)] {
        api.send(api.prepare("GET", "/api/tenant").bearer_auth(key)).is(status);
    }
}

#[test]
fn a_restored_block_is_restored_again_whether_the_backup_has_the_block_or_the_tenant() {
    let w = World::papers();
    let before_the_split = w.dump();
    w.split(ONE);
    let before_the_restore = w.dump();
    restore(&w, "3", &[]);
    for backup in [before_the_restore, before_the_split] {
        w.load(&backup);
        w.replay().says("Restore block bill 3 to tenant 2");
        assert_eq!(
            (w.ids("bill WHERE org_id = 2"), w.blocks()),
            (vec![2, 3], vec!["bill 1".to_owned(), "bill 4".into()])
        );
        assert_eq!(w.files(), ["b/2", "b/3", "m/2"]);
        assert_eq!(w.vault_files(), ["b/1", "b/4"]);
    }
}

#[test]
fn a_restore_that_cannot_be_repeated_is_a_problem_and_keeps_its_block_from_the_purge() {
    let w = World::papers();
    w.split(ONE);
    let backup = w.dump();
    restore(&w, "3", &["--set", "payer=another"]);
    w.load(&backup);
    w.run(&["replay", "--yes"]).exits(1).says("offboard blocks restore");
    assert!(w.problems().contains("Restore block bill 3"));
    w.run(&["cleanup"]);
    assert_eq!(w.blocks(), ["bill 1", "bill 3"]);
    restore(&w, "3", &["--set", "payer=another"]);
    w.cleanup();
    w.replay();
    assert_eq!(w.files(), ["b/2", "b/3", "m/2"]);
}

#[test]
fn a_block_whose_receiver_has_left_since_is_that_tenants_too_and_keeps_its_file() {
    let w = World::papers();
    let before_the_split = w.dump();
    w.split(ONE);
    let before_the_restore = w.dump();
    restore(&w, "3", &["--set", "payer=another"]);
    w.split(TWO);
    for backup in [before_the_restore, before_the_split] {
        w.load(&backup);
        w.replay().says("Keep block bill 3 for tenant 2");
        let owners = w.rows("SELECT object_key, tenants::text FROM offboard.blocks ORDER BY 1");
        assert_eq!(owners, ["1|{1}", "2|{2}", "3|{1,2}", "4|{1}"]);
        assert_eq!((w.count("bill"), w.files().len(), w.vault_files().len()), (0, 0, 4));
        w.run(&["blocks", "check"]).ok();
    }
}

#[test]
fn an_undo_is_repeated_although_the_replay_of_an_older_backup_cancelled_its_request() {
    let w = World::papers();
    w.configure("worker.undo = '7 days'");
    let request = w.request(ONE);
    let while_pending = w.dump();
    w.run_once();
    let when_done = w.dump();
    w.run(&["undo", "1", "--reason", "a mistake"]).ok();
    for backup in [while_pending, when_done] {
        w.load(&backup);
        w.replay();
        assert_eq!((w.ids("bill"), w.ids("memo")), (vec![1, 2, 3, 4], vec![1, 2]));
    }
    assert_eq!(w.state(request), "undone");
}

#[test]
fn an_archive_that_was_written_since_is_kept_in_place_of_another_and_expires() {
    for is_undone in [false, true] {
        let w = World::papers();
        w.configure("worker.undo = '7 days'\nexport.store = 'default'");
        let archives = || w.all_files().into_iter().filter(|key| key.ends_with(".zip")).collect::<Vec<_>>();
        let backup = w.dump();
        let request = w.split(ONE);
        let (first, receipt) = (archives(), w.receipt(request));
        if is_undone {
            w.run(&["undo", "1", "--reason", "a mistake"]).ok();
        }
        w.load(&backup);
        w.replay();
        assert_eq!((archives(), vec![w.archive_of(request)]), (first.clone(), first));
        assert_eq!(w.receipt(request)["files"]["export"]["sha256"], receipt["files"]["export"]["sha256"]);
        w.sql("UPDATE offboard.exports SET expires_at = now()");
        w.cleanup();
        assert_eq!(archives(), [""; 0]);
    }
}

#[test]
fn a_block_is_restored_again_to_a_receiver_whose_departure_was_undone() {
    let w = World::papers();
    w.configure("worker.undo = '7 days'");
    w.split(ONE);
    let backup = w.dump();
    restore(&w, "1", &[]);
    w.split(TWO);
    w.run(&["undo", "2", "--reason", "a mistake"]).ok();
    w.load(&backup);
    w.replay();
    assert_eq!((w.ids("bill WHERE org_id = 2"), w.blocks()), (vec![1, 2], vec!["bill 3".to_owned(), "bill 4".into()]));
    assert_eq!(w.files(), ["b/1", "b/2", "m/2"]);
}

#[test]
fn a_missed_page_that_is_altered_or_lost_is_refused_by_name() {
    let w = World::papers();
    let backup = w.dump();
    for tenant in ["1", "2", "3"] {
        hold(&w, &["--tenant", tenant]);
    }
    w.load(&backup);
    let first = pages(&w).remove(0);
    let file = format!("store/{first}");
    w.write(&file, &w.read(&file).replace("hold.added", "hold.lifted"));
    w.run(&["replay", "--yes"]).exits(1).says(&first).says("signature");
    fs::remove_file(w.path(&file)).unwrap();
    w.stands_still("offboard replay");
    w.run(&["replay", "--yes"]).exits(1).says(&first).says("--skip");
    assert!(holds(&w).is_empty());
    w.run(&["replay", "--yes", "--skip"]).ok();
    w.run_once();
    assert_eq!(holds(&w), ["2", "3"]);
    w.run(&["audit", "--verify"]).exits(1).says(&first);
}

#[test]
fn an_undone_departure_is_not_repeated_and_one_that_the_backup_has_is_undone_again() {
    let w = World::papers();
    w.configure("worker.undo = '7 days'");
    let (as_it_was, before_the_request) = (w.app_snapshot(), w.dump());
    w.split(ONE);
    let before_the_undo = w.dump();
    w.run(&["undo", "1", "--reason", "a mistake"]).ok();
    for backup in [before_the_undo, before_the_request] {
        w.load(&backup);
        // The window has lapsed by now.
        w.sql("UPDATE offboard.decommission_requests SET finished_at = finished_at - interval '8 days'");
        w.stands_still("offboard replay");
        w.replay().never_says("Repeat");
        assert_eq!(w.state(1), "undone");
        w.app_snapshot().assert_same(&as_it_was);
    }
}

#[test]
fn a_tenant_that_left_again_after_an_undo_leaves_again_and_is_final_if_it_was() {
    let w = World::papers();
    w.configure("worker.undo = '7 days'");
    let before_the_request = w.dump();
    w.split(ONE);
    let before_the_undo = w.dump();
    w.run(&["undo", "1", "--reason", "a mistake"]).ok();
    w.split(ONE);
    w.run(&["finalise", "2"]).ok();
    w.run_once();
    for backup in [before_the_undo, before_the_request] {
        w.load(&backup);
        w.replay();
        assert_eq!((w.state(1), w.state(2), w.count("offboard.undo_windows")), ("undone".into(), "done".into(), 0));
        assert_eq!((w.ids("memo"), w.files()), (vec![2], vec!["b/2".to_owned(), "m/2".into()]));
        assert_eq!((w.vault_files(), w.all_files().len()), (["b/1", "b/3", "b/4"].map(String::from).to_vec(), 5));
    }
}

#[test]
fn a_repeated_departure_can_still_be_undone_with_its_files() {
    let w = World::papers();
    w.configure("worker.undo = '7 days'");
    let (as_it_was, backup) = (w.app_snapshot(), w.dump());
    w.split(ONE);
    w.load(&backup);
    w.replay();
    w.run(&["undo", "1", "--reason", "a mistake"]).ok();
    w.app_snapshot().assert_same(&as_it_was);
}

#[test]
fn a_repeated_departure_finds_the_copies_of_what_was_under_its_prefixes() {
    let w = World::papers();
    w.edit_policy("['pdf']", "['pdf', { prefix = \"'pages/' || id\" }]");
    ["pages/1/a", "pages/1/deep/b", "pages/10/a", "pages/2/a", "pages/3/a"].iter().for_each(|key| w.put_file(key));
    let backup = w.dump();
    w.split(ONE);
    assert!(
        w.all_files()
            .iter()
            .filter(|key| key.ends_with(".about"))
            .all(|note| !w.read(&format!("store/{note}")).contains("pages/"))
    );
    w.load(&backup);
    // One is in the listing too.
    w.put_file("pages/3/a");
    w.replay();
    w.run(&["blocks", "check"]).ok();
    assert_eq!(w.count("offboard.blocked_files"), 6);
    restore(&w, "1", &[]);
    w.cleanup();
    assert_eq!(w.all_files(), ["b/1", "b/2", "m/2", "pages/1/a", "pages/1/deep/b", "pages/10/a", "pages/2/a"]);
    assert_eq!(w.read("store/pages/1/deep/b"), "pages/1/deep/b");
}

#[test]
fn a_successor_that_has_left_since_takes_over_before_it_leaves_again() {
    let w = World::papers();
    let backup = w.dump();
    for (Tenant(id, name, title), Tenant(heir, heir_name, _)) in [(ONE, TWO), (TWO, THREE)] {
        let leaver = ["request", "--id", id, "--name", name, "--display-name", title];
        w.run(&[&leaver[..], &["--successor", heir, "--successor-name", heir_name]].concat()).ok();
        w.run_once();
    }
    w.split(THREE);
    w.load(&backup);
    w.replay();
    assert_eq!([1, 2, 3].map(|request| w.state(request)), ["done"; 3]);
    assert_eq!((w.count("bill"), w.count("memo"), w.blocks().len(), w.ids("org WHERE NOT off")), (0, 0, 4, vec![0]));
}

#[test]
fn an_undo_that_is_repeated_leaves_a_block_that_another_tenant_had_received() {
    let w = World::papers();
    w.configure("worker.undo = '7 days'");
    w.split(ONE);
    let backup = w.dump();
    restore(&w, "1", &[]);
    w.run(&["undo", "1", "--reason", "a mistake", "--skip-conflicts"]).ok();
    w.load(&backup);
    w.replay();
    assert_eq!((w.ids("bill WHERE org_id = 1"), w.ids("bill WHERE org_id = 2")), (vec![3, 4], vec![1, 2]));
    assert_eq!((w.state(1), w.files().len()), ("undone".into(), 6));
}

/// ONE has left since the backup, with a file that a row named, one under a prefix, and a stray. TWO left before it.
pub fn with_a_lost_split() -> (World, Vec<String>) {
    let w = World::papers();
    w.configure("worker.undo = '7 days'");
    w.edit_policy("['scan']", "['scan', { prefix = \"'pages/' || id\" }]");
    w.edit_policy("system = '0'", "system = '0'\ncontainers = [{ store = 'default', prefix = 't/{id}' }]");
    ["pages/1/a", "pages/2/a", "t/1/stray", "t/3/stray"].iter().for_each(|key| w.put_file(key));
    w.split(TWO);
    let (files, backup) = (w.files(), w.dump());
    w.split(ONE);
    w.load(&backup);
    (w, files)
}

/// The former keys of the copies in `offboard-undo/`, and how many inventories are beside them.
pub fn set_aside(w: &World) -> (String, usize) {
    let all = w.all_files().into_iter().filter(|key| key.starts_with("offboard-undo/"));
    let (inventories, copies): (Vec<_>, Vec<_>) = all.partition(|key| key.ends_with(".keys"));
    let read = |key: &String| w.read(&format!("store/{key}"));
    let mut keys: Vec<String> = copies.iter().map(read).collect();
    keys.sort();
    (keys.join(" "), inventories.len())
}

const NEWEST: &str = "SELECT max(id) FROM offboard.decommission_requests";
const OF_BOTH: &str = "m/1 m/2 pages/1/a pages/2/a t/1/stray";
pub const OF_TWO: &str = "m/2 pages/2/a";

#[test]
fn what_a_lost_split_set_aside_goes_with_the_window_of_its_renumbered_request() {
    let (w, _) = with_a_lost_split();
    w.request(Tenant("9", "nine", "Nine"));
    w.replay().says("under a new number");
    w.run(&["blocks", "check"]).ok();
    w.cleanup();
    assert_eq!(set_aside(&w).0, OF_BOTH);
    w.run(&["finalise", &w.value(NEWEST)]).ok();
    assert_eq!((set_aside(&w).0, w.files()), (OF_TWO.to_owned(), vec!["t/3/stray".to_owned()]));
    w.run(&["finalise", "1"]).ok();
    assert_eq!(set_aside(&w), (String::new(), 0));
}

#[test]
fn what_a_lost_split_set_aside_comes_back_with_an_undo() {
    let (w, files) = with_a_lost_split();
    w.request(Tenant("9", "nine", "Nine"));
    w.replay();
    w.run(&["undo", &w.value(NEWEST), "--reason", "a mistake"]).ok();
    w.cleanup();
    assert_eq!((w.files(), set_aside(&w).0), (files.clone(), OF_TWO.to_owned()));
    assert!(files.iter().all(|key| w.read(&format!("store/{key}")) == *key));
    w.run(&["blocks", "check"]).ok();
}

#[test]
fn what_a_lost_split_set_aside_goes_at_once_if_the_repeat_has_no_window() {
    let (w, _) = with_a_lost_split();
    w.configure("worker.undo = '0s'");
    w.replay();
    assert_eq!((w.state(2), set_aside(&w).0), ("done".to_owned(), OF_TWO.to_owned()));
    w.run(&["blocks", "check"]).ok();
}

#[test]
fn what_a_lost_split_set_aside_is_kept_and_reported_if_the_repeat_is_cancelled() {
    let (w, _) = with_a_lost_split();
    w.run(&["replay", "--yes"]).ok();
    w.run(&["cancel", "2"]).exits(1).says("offboard undo 2");
    w.configure("worker.undo = '0s'");
    w.run(&["cancel", "2"]).ok();
    w.cleanup();
    assert_eq!(set_aside(&w).0, OF_BOTH);
    let stray = w.all_files().into_iter().find(|copy| w.read(&format!("store/{copy}")) == "t/1/stray").unwrap();
    w.run(&["blocks", "check"]).exits(1).says(&stray);
}

#[test]
fn a_held_tenant_whose_departure_is_repeated_is_suspended_and_loses_nothing() {
    let w = World::papers();
    w.configure("worker.undo = '7 days'");
    let backup = w.dump();
    w.split(ONE);
    hold(&w, &["--tenant", "1"]);
    hold(&w, &["--tenant", "2"]);
    let never_split = w.request(TWO);
    w.run_once();
    w.load(&backup);
    w.configure("worker.undo = '0s'");
    w.run(&["replay", "--yes"]).ok();
    w.run_once();
    assert_eq!([w.state(1), w.state(never_split)], ["pending"; 2]);
    assert_eq!((w.ids("org WHERE off"), w.ids("memo"), set_aside(&w).0), (vec![1], vec![1, 2], "m/1".to_owned()));
    w.run(&["status", "1"]).says("legal hold");
    w.run(&["hold", "lift", "--tenant", "1", "--reason", "settled"]).ok();
    w.run_once();
    assert_eq!((w.state(1), w.ids("memo"), set_aside(&w)), ("done".to_owned(), vec![2], (String::new(), 0)));
}

#[test]
fn a_restore_is_repeated_from_the_entry_that_the_first_release_wrote() {
    let w = World::papers();
    w.split(ONE);
    let backup = w.dump();
    w.sql(r#"INSERT INTO offboard.audit_log (actor, action, subject, detail) VALUES ('ops', 'block.restored', 'block bill 3', '{"to": "2"}')"#);
    w.run_once();
    w.load(&backup);
    w.replay().says("Restore block bill 3 to tenant 2");
    assert_eq!((w.ids("bill WHERE org_id = 2"), w.blocks()), (vec![2, 3], vec!["bill 1".to_owned(), "bill 4".into()]));
}

#[test]
fn an_undo_or_a_restore_is_repeated_although_its_files_have_been_deleted_or_replaced_since() {
    for is_undone in [true, false] {
        let w = World::papers();
        w.configure("worker.undo = '7 days'");
        w.split(ONE);
        let backup = w.dump();
        match is_undone {
            true => drop(w.run(&["undo", "1", "--reason", "a mistake"]).ok()),
            false => ["1", "3"].into_iter().for_each(|bill| restore(&w, bill, &[])),
        }
        w.run_once();
        ["b/1", "b/3"].into_iter().for_each(|key| fs::remove_file(w.store().join(key)).unwrap());
        w.write("store/b/3", "newer");
        w.load(&backup);
        w.replay();
        w.run_once();
        assert_eq!((w.ids("bill WHERE id < 4"), w.read("store/b/3")), (vec![1, 2, 3], "newer".to_owned()));
        assert_eq!((w.state(1) == "undone", w.outbox().len(), w.problems()), (is_undone, 0, String::new()));
    }
}

#[test]
fn a_restore_waits_for_the_erasure_that_made_its_block() {
    let w = World::clinic();
    w.split(SOUTH);
    let backup = w.dump();
    w.run(&["person", "erase", "users", "22", "--confirm", "email=user22@example.com", "--reason", "asked"]).ok();
    w.finish_past_doubts(2);
    w.run(&["blocks", "restore", "pets", "2", "--to", NORTH.0, "--reason", "a new owner"]).ok();
    let after = (w.blocks(), w.ids("reports"), w.rows("SELECT id, clinic_id FROM pets ORDER BY id"));
    w.load(&backup);
    w.replay();
    w.run_once();
    assert_eq!((w.blocks(), w.ids("reports"), w.rows("SELECT id, clinic_id FROM pets ORDER BY id")), after);
}

#[test]
fn the_undos_of_two_tenants_that_share_a_block_are_repeated_in_turn() {
    let w = World::clinic();
    w.configure("worker.undo = '7 days'");
    let before = w.app_snapshot().without(&["public.sessions"]);
    [NORTH, SOUTH].into_iter().for_each(|tenant| _ = w.split(tenant));
    let backup = w.dump();
    ["2", "1"].into_iter().for_each(|request| drop(w.run(&["undo", request, "--reason", "a mistake"]).ok()));
    w.load(&backup);
    w.replay();
    w.run_once();
    assert_eq!([w.state(1), w.state(2), w.problems()], ["undone", "undone", ""]);
    w.app_snapshot().without(&["public.sessions"]).assert_same(&before);
}

#[test]
fn a_restore_of_a_block_that_a_cleanup_made_since_is_a_problem_until_it_is_repeated() {
    let w = World::papers();
    w.split(ONE);
    w.sql("INSERT INTO bill VALUES (5, 1, 'a late payer', now(), 'b/5')");
    w.put_file("b/5");
    let backup = w.dump();
    w.cleanup();
    restore(&w, "5", &[]);
    // The second time, the ledger has the first replay's restore too.
    for _ in 0..2 {
        w.load(&backup);
        w.run(&["replay", "--yes"]).exits(1).says("Failed: Restore block bill 5").says("offboard cleanup");
        assert!(w.problems().contains("Restore block bill 5"));
        w.cleanup();
        w.lapse_all();
        w.cleanup();
        assert_eq!(w.blocks(), ["bill 5"]);
        w.replay();
        w.cleanup();
        assert_eq!(
            (w.rows("SELECT id, org_id FROM bill ORDER BY id").join(" "), w.blocks()),
            ("2|2 5|2".into(), vec![])
        );
        assert_eq!(w.all_files(), ["b/2", "b/5", "m/2"]);
    }
}

#[test]
fn a_restore_from_a_split_that_was_made_and_undone_since_is_a_problem_until_it_is_given_up() {
    let w = World::papers();
    w.configure("worker.undo = '7 days'");
    let (as_it_was, backup) = (w.app_snapshot(), w.dump());
    w.split(ONE);
    restore(&w, "1", &[]);
    w.run(&["undo", "1", "--reason", "a mistake", "--skip-conflicts"]).ok();
    w.load(&backup);
    w.run(&["replay", "--yes"]).exits(1).says("Failed: Restore block bill 1 to tenant 2").says("--skip");
    assert!(w.problems().contains("Restore block bill 1"));
    w.run(&["replay", "--yes", "--skip"]).ok();
    assert_eq!(w.problems(), "");
    w.app_snapshot().assert_same(&as_it_was);
}

#[test]
fn a_held_object_whose_receiver_has_left_since_keeps_its_file() {
    // South's record holds the pet. East has no rows, so its own goes with its departure.
    for receiver in [SOUTH, Tenant("10000000-0000-0000-0000-000000000003", "east", "East")] {
        let w = World::clinic();
        w.sql("INSERT INTO clinics (id, slug, trade_name, tax_id, email) VALUES ('10000000-0000-0000-0000-000000000003', 'east', 'East', 'TAX-3', 'desk@east.example')");
        let before_the_split = w.dump();
        w.split(NORTH);
        let before_the_restore = w.dump();
        w.run(&["blocks", "restore", "pets", "5", "--to", receiver.0, "--reason", "asked"]).ok();
        w.split(receiver);
        w.cleanup();
        let survivors = || (w.blocks(), w.ids("pets"), w.ids("reports"), w.files(), w.vault_files());
        let after = survivors();
        for backup in [before_the_restore, before_the_split] {
            w.load(&backup);
            w.replay().says("Keep block pets 5");
            w.cleanup();
            w.run(&["blocks", "check"]).ok();
            assert_eq!(survivors(), after);
        }
    }
}
