use std::fs;

use crate::support::World;
use crate::support::outside::{ONE, TEN};

#[test]
fn no_file_is_deleted_under_an_edit_that_nobody_has_approved() {
    let w = World::orgs();
    w.add_files("bills", ONE, &["shared"]);
    w.add_files("notes", ONE, &["own"]);
    w.add_files("notes", TEN, &["shared"]);
    w.put_file("t/1/stray");
    fs::rename(w.store(), w.path("away")).unwrap();
    let request = w.split_until_stuck(ONE, "cannot open the folder");
    fs::rename(w.path("away"), w.store()).unwrap();

    let policy = w.read("policy.toml");
    w.edit_policy("files = ['file']", "");
    w.run(&["outbox", "retry"]).ok();
    w.run_once();
    assert!(w.error(request).contains("offboard approve"), "{}", w.error(request));
    assert_eq!(w.files(), ["own", "shared", "t/1/stray"]);

    w.set_policy(&policy);
    w.finish(request);
    fs::write(w.store().join("shared"), "rewritten in place").unwrap();
    assert_eq!([w.files(), w.vault_files()], [["shared"], ["shared"]]);
}

#[test]
fn a_new_request_says_that_its_files_wait_for_approval() {
    let w = World::orgs();
    w.add_files("notes", TEN, &["t/10/note"]);
    w.split(ONE);
    w.edit_policy("5 years", "4 years");
    let request = w.split_until_stuck(TEN, "offboard approve");
    assert_eq!(w.files(), ["t/10/note"]);

    w.run(&["approve", "--yes"]).ok();
    w.run_once();
    assert_eq!((w.state(request).as_str(), w.all_files().len()), ("done", 0));
}
