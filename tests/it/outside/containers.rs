use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::support::clinic::{NORTH, key};
use crate::support::outside::{ONE, SCHEMA, TEN, clinic_files_after, clinic_vault_after, policy};
use crate::support::{Tenant, World, literal};

pub fn set_age(w: &World, key: &str, hours: u64) {
    let written = SystemTime::now() - Duration::from_secs(hours * 3600);
    File::open(w.store().join(key)).unwrap().set_modified(written).unwrap();
}

#[test]
fn files_that_no_row_names_go_with_the_folder_and_a_longer_key_s_do_not() {
    let w = World::orgs();
    w.add_files("notes", ONE, &["t/1/named"]);
    ["t/1/deep/er/stray", "t/1/hidden#1", "t/1/.dot", "t/10/stray", "t/1.txt"].iter().for_each(|key| w.put_file(key));
    fs::create_dir(w.store().join("t/1/empty")).unwrap();
    symlink(w.store().join("t/10"), w.store().join("t/1/link")).unwrap();
    let request = w.split(ONE);

    assert_eq!(w.files(), ["t/1.txt", "t/10/stray"]);
    assert!(!w.store().join("t/1").exists());
    let files = json!({ "blocked": 0, "deleted": 1, "kept": 0, "swept": 4, "containers_empty": true });
    assert_eq!(w.receipt(request)["files"], files);
}

#[test]
fn a_container_that_is_a_symbolic_link_is_not_entered() {
    let w = World::orgs();
    w.put_file("t/10/stray");
    symlink(w.store().join("t/10"), w.store().join("t/1")).unwrap();
    w.split_until_stuck(ONE, "symbolic link");
    assert_eq!(w.files(), ["t/10/stray"]);
}

#[test]
fn a_file_written_after_the_split_is_left_for_a_day() {
    let w = World::orgs();
    w.split(ONE);
    w.sql("UPDATE offboard.departed_tenants SET departed_at = now() - interval '3 days'");
    for (key, hours) in [("t/1/young", 23), ("t/1/old", 25)] {
        w.put_file(key);
        set_age(&w, key, hours);
    }
    w.cleanup();
    assert_eq!(w.files(), ["t/1/young"]);

    set_age(&w, "t/1/young", 25);
    w.cleanup();
    assert!(!w.store().join("t/1").exists());
}

#[test]
fn the_cleanup_sweeps_a_file_once_its_last_row_lets_go_and_otherwise_queues_nothing() {
    let w = World::orgs();
    w.add_files("notes", TEN, &["t/1/borrowed"]);
    w.split(ONE);
    w.cleanup();
    let items_ever = "SELECT last_value FROM offboard.outbox_id_seq";
    let before = w.value(items_ever);
    w.cleanup();
    assert_eq!((w.value(items_ever), w.files()), (before, vec!["t/1/borrowed".to_owned()]));

    w.sql("DELETE FROM notes");
    w.cleanup();
    assert!(!w.store().join("t/1").exists());
}

#[test]
fn a_key_that_is_given_to_a_new_tenant_keeps_its_folder() {
    let w = World::orgs();
    w.add_files("notes", ONE, &["t/1/logo", "elsewhere"]);
    fs::rename(w.store(), w.path("away")).unwrap();
    let request = w.split_until_stuck(ONE, "cannot open the folder");
    fs::rename(w.path("away"), w.store()).unwrap();
    w.sql("INSERT INTO orgs VALUES ('1', 'A new organisation')");
    w.put_file("t/1/new");
    set_age(&w, "t/1/new", 48);

    w.finish(request);
    w.cleanup();
    assert_eq!(w.files(), ["t/1/logo", "t/1/new"]);
}

#[test]
fn no_tenant_key_makes_a_container_cover_the_root_or_a_neighbour() {
    for (containers, id) in [
        ("['{id}']", ""),
        ("['t/{id}']", "."),
        ("['t/{id}']", ".."),
        ("['t/{id}']", "10/"),
        ("['t/{id}']", "x/../10"),
        ("['{id}']", "offboard-vault"),
        ("['{id}', 't/{id}']", "t"),
        ("['t/{id}', 't/1{id}']", "0"),
    ] {
        let w = World::new(
            &format!("{SCHEMA} INSERT INTO orgs VALUES ({}, 'Odd')", literal(id)),
            &policy(containers, "['file']"),
        );
        ["offboard-vault/copy", "t/10/stray"].iter().for_each(|key| w.put_file(key));
        w.split_until_stuck(Tenant(id, "Odd", "Odd"), "nothing in it was touched");
        w.run(&["cleanup"]);
        assert_eq!(w.all_files(), ["offboard-vault/copy", "t/10/stray"], "{containers} with {id:?}");
    }
}

#[test]
fn a_forgotten_files_column_stops_the_sweep_until_the_policy_has_it() {
    let w = World::clinic();
    w.edit_policy("files = [\"photo_key\"]", "");
    w.put_file(&key(NORTH, "stray"));
    let request = w.split_until_stuck(NORTH, "pets.photo_key, pets.photo_key (blocked rows)");
    for path in ["pets/1.jpg", "pets/3.jpg", "stray"] {
        assert!(w.files().contains(&key(NORTH, path)), "{path}");
    }

    w.edit_policy("retain = \"5 years\"", "retain = \"5 years\"\nfiles = [\"photo_key\"]");
    w.run(&["approve", "--yes"]).ok();
    w.finish(request);
    assert_eq!(w.files(), clinic_files_after());
    assert_eq!(w.vault_files(), clinic_vault_after());
}

#[test]
fn a_file_that_a_neighbour_refers_to_in_any_form_is_not_swept() {
    for (column, value) in [
        ("extra", "t/1/my photo"),
        ("extra", "https://cdn.example/t/1/photo?size=2"),
        ("extra", r#"{"small": "t\/1\/my photo"}"#),
        ("extra", "https://cdn.example/get?key=t%2F1%2Fphoto"),
        ("file", "/t/1/photo"),
    ] {
        let w = World::orgs();
        ["t/1/my photo", "t/1/photo"].iter().for_each(|key| w.put_file(key));
        w.sql(&format!("INSERT INTO notes (org_id, {column}) VALUES ('10', {})", literal(value)));
        w.split_until_stuck(ONE, &format!("notes.{column}"));
        assert_eq!(w.files().len(), 2, "{value}");
    }
}

#[test]
fn a_blocked_row_with_a_key_relative_to_the_container_stops_the_sweep() {
    let w = World::orgs();
    w.put_file("t/1/scan.pdf");
    w.sql("INSERT INTO bills (org_id, extra) VALUES ('1', 'scan.pdf')");
    let request = w.split_until_stuck(ONE, "bills.extra (blocked rows)");

    w.run(&["outbox", "dismiss", &w.outbox()[0]["id"].to_string(), "--reason", "kept by hand"]).ok();
    w.finish(request);
    w.cleanup();
    w.run(&["verify", "1"]).ok().says("dismissed the sweep");
    assert_eq!(w.files(), ["t/1/scan.pdf"]);
    assert_eq!(w.receipt(request)["files"]["containers_empty"], false);
}

#[test]
fn text_that_names_no_unclaimed_file_does_not_stop_the_sweep() {
    let w = World::orgs();
    w.put_file("t/1/stray");
    w.put_file("t/1/bill");
    w.sql(
        "INSERT INTO notes (org_id, extra) VALUES ('10', 'visited /t/1/settings');
         INSERT INTO bills (org_id, file, extra) VALUES ('1', 't/1/bill', 'https://cdn.example/t/1/bill'),
                                                       ('1', NULL, 't/10/a, or receipt/1/a')",
    );
    w.split(ONE);
    assert!(w.files().is_empty());
}

#[test]
fn a_blocked_file_that_turns_up_late_goes_to_the_vault_and_is_not_swept() {
    let w = World::orgs();
    w.name_file("bills", ONE, "t/1/bill");
    w.split(ONE);
    w.put_file("t/1/bill");
    set_age(&w, "t/1/bill", 48);
    w.cleanup();
    assert_eq!((w.files().len(), w.vault_files()), (0, vec!["t/1/bill".to_owned()]));
}

#[test]
fn verify_reads_the_store_and_finds_a_file_that_nothing_explains() {
    let w = World::clinic();
    w.split(NORTH);
    w.put_file(&key(NORTH, "late"));
    w.run(&["verify", NORTH.0]).ok().says("named by a row that remains").says("in the vault").says("left for a day");

    set_age(&w, &key(NORTH, "late"), 48);
    w.run(&["verify", NORTH.0]).exits(1).says("files that no row names");
    w.cleanup();
    w.run(&["verify", NORTH.0]).ok();
}

#[test]
fn a_modification_time_in_the_future_counts_from_when_it_was_set() {
    let w = World::orgs();
    let put = |key: &str| {
        w.put_file(key);
        let future = SystemTime::now() + Duration::from_secs(9999 * 3600);
        File::open(w.store().join(key)).unwrap().set_modified(future).unwrap();
    };
    put("t/1/before");
    w.split(ONE);
    put("t/1/after");
    w.cleanup();
    assert_eq!(w.files(), ["t/1/after"]);
}
