use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::support::World;
use crate::support::clinic::NORTH;
use crate::support::outside::{ONE, SCHEMA, TEN, clinic_files_after, clinic_vault_after, policy};

#[test]
fn the_clinic_s_files_end_as_the_plan_said() {
    let w = World::clinic();
    let planned = w.run_json(&["plan", NORTH.0])["files"].clone();
    let request = w.split(NORTH);

    assert_eq!(w.files(), clinic_files_after());
    assert_eq!(w.vault_files(), clinic_vault_after());
    assert_eq!(planned, json!({ "blocked": 8, "deleted": 1, "kept": 0 }));
    assert_eq!(
        w.receipt(request)["files"],
        json!({ "blocked": 8, "deleted": 1, "kept": 0, "containers_empty": false })
    );
    assert_eq!(fs::metadata(w.store().join("offboard-vault")).unwrap().permissions().mode() & 0o777, 0o700);

    w.lapse_all();
    w.cleanup();
    assert_eq!(w.all_files(), clinic_files_after());
}

#[test]
fn a_file_that_a_surviving_row_also_names_stays_where_it_is() {
    let w = World::orgs();
    w.add_files("notes", ONE, &["t/1/shared", "t/1/own"]);
    w.add_files("bills", ONE, &["logo"]);
    w.add_files("notes", TEN, &["t/1/shared", "logo"]);
    assert_eq!(w.run_json(&["plan", "1"])["files"], json!({ "blocked": 1, "deleted": 1, "kept": 2 }));
    let request = w.split(ONE);

    assert_eq!(w.files(), ["logo", "t/1/shared"]);
    assert_eq!(
        w.receipt(request)["files"],
        json!({ "blocked": 1, "deleted": 1, "kept": 2, "containers_empty": false })
    );
    fs::write(w.store().join("logo"), "rewritten in place").unwrap();
    assert_eq!(w.vault_files(), ["logo"]);

    w.split(TEN);
    assert!(w.files().is_empty());
    assert_eq!(w.vault_files(), ["logo"]);
}

#[test]
fn a_file_in_two_blocks_outlasts_the_first() {
    let w = World::orgs();
    w.add_files("bills", ONE, &["terms", "terms"]);
    w.split(ONE);
    assert_eq!(w.vault_files(), ["terms", "terms"]);

    w.expire_in("object_key = '1'", "-1 minute");
    w.cleanup();
    assert_eq!(w.vault_files(), ["terms"]);
    assert!(w.files().is_empty());
}

#[test]
fn keys_with_accents_spaces_and_signs_are_really_deleted() {
    let w = World::orgs();
    w.add_files(
        "notes",
        ONE,
        &["a/é.pdf", "a/two words.pdf", "a/100%.pdf", "a/%41", "a/scan#1", "a/it's \"x\" \\ {y}\n"],
    );
    w.add_files("bills", ONE, &["b/ñ 50%25.pdf"]);
    w.put_file("a/A");
    w.put_file("a/%C3%A9.pdf");
    let request = w.split(ONE);

    assert_eq!(w.files(), ["a/%C3%A9.pdf", "a/A"]);
    assert_eq!(w.vault_files(), ["b/ñ 50%25.pdf"]);
    assert_eq!(w.receipt(request)["files"]["deleted"], 6);
}

#[test]
fn an_empty_key_and_a_missing_file_are_counted_and_are_no_error() {
    let w = World::orgs();
    w.add_files("notes", TEN, &["t/10/a"]);
    for (table, key) in [("notes", ""), ("bills", ""), ("notes", "gone/a"), ("bills", "gone/b")] {
        w.name_file(table, ONE, key);
    }
    let request = w.split(ONE);

    assert_eq!(w.all_files(), ["t/10/a"]);
    let files = json!({ "blocked": 0, "deleted": 0, "kept": 0, "empty": 1, "missing": 2, "containers_empty": true });
    assert_eq!(w.receipt(request)["files"], files);
    w.lapse_all();
    w.cleanup();
    assert!(w.outbox().is_empty());
}

#[test]
fn a_bad_key_deletes_nothing_and_stays_in_sight_until_it_is_dismissed() {
    let w = World::orgs();
    w.edit_policy("role = 'owned'", "role = 'owned'\nallow = ['missing-files']");
    let outside = w.write("private-name", "outside the store");
    w.add_files("notes", ONE, &["t/1/good"]);
    w.add_files("notes", TEN, &["t/10/a"]);
    for key in [
        "../private-name",
        outside.to_str().unwrap(),
        "t/1/../10/a",
        "/t/10/a",
        "t/10/",
        "t//10/a",
        ".",
        &"x".repeat(5000),
    ] {
        w.name_file("notes", ONE, key);
    }
    let request = w.split_until_stuck(ONE, "not a plain path");

    assert_eq!(w.files(), ["t/10/a"]);
    assert!(outside.exists());
    w.run(&["status"]).says("not a plain path");
    w.run(&["outbox", "list"]).ok().says("../private-name");
    w.run(&["outbox", "retry"]).ok();
    w.run(&["run", "--once"]).says("not a plain path").never_says("private-name");

    let item = w.outbox().into_iter().find(|item| item["error"].is_string()).unwrap()["id"].to_string();
    w.run(&["outbox", "dismiss", &item]).exits(2);
    w.run(&["outbox", "dismiss", &item, "--reason", " "]).exits(1).says("give a reason");
    w.run(&["outbox", "dismiss", "999", "--reason", "x"]).exits(1).says("no item 999");
    w.run(&["outbox", "dismiss", &item, "--reason", "never were files"]).ok();
    w.finish(request);

    let receipt = w.receipt(request);
    assert_eq!((&receipt["files"]["deleted"], &receipt["files"]["dismissed"][0]["files"]), (&json!(1), &json!(8)));
    assert_eq!(receipt["files"]["dismissed"][0]["reason"], "never were files");
    assert!(!receipt.to_string().contains("private-name"));
    assert_eq!(w.rows("SELECT reason FROM offboard.audit_log WHERE action = 'outbox.dismissed'"), ["never were files"]);
    let remains = w.run_json(&["verify", "1"])["remains"].clone();
    let left =
        remains.as_array().unwrap().iter().find(|one| one["reason"].to_string().contains("dismissed their deletion"));
    assert_eq!(left.map(|one| &one["count"]), Some(&json!(8)), "{remains}");
}

#[test]
fn a_row_cannot_have_a_copy_in_the_vault_deleted() {
    let w = World::orgs();
    w.add_files("bills", ONE, &["t/1/bill"]);
    w.split(ONE);
    w.name_file("notes", TEN, &w.all_files()[0]);

    w.split_until_stuck(TEN, "offboard's own folders");
    assert_eq!(w.vault_files(), ["t/1/bill"]);
}

#[test]
fn a_missing_store_folder_is_retried_and_never_taken_for_deleted_files() {
    let w = World::orgs();
    w.add_files("notes", ONE, &["t/1/note"]);
    w.add_files("bills", ONE, &["t/1/bill"]);
    fs::rename(w.store(), w.path("away")).unwrap();
    let request = w.split_until_stuck(ONE, "cannot open the folder");
    assert!(!w.store().exists());

    fs::rename(w.path("away"), w.store()).unwrap();
    let _daemon = w.daemon();
    w.wait_for_state(request, "done");
    assert_eq!((w.files().len(), w.vault_files()), (0, vec!["t/1/bill".to_owned()]));
    assert_eq!(w.receipt(request)["files"], json!({ "blocked": 1, "deleted": 1, "kept": 0, "containers_empty": true }));
}

#[test]
fn an_empty_mount_point_is_told_by_its_marker_or_by_the_vault() {
    let w = World::orgs();
    w.configure("stores.default.marker = '.mounted'");
    w.add_files("bills", ONE, &["t/1/bill"]);
    let request = w.split_until_stuck(ONE, "marker file `.mounted` is missing");
    w.put_file(".mounted");
    w.finish(request);

    w.write("offboard.toml", &w.read("offboard.toml").replace("marker = \".mounted\"", ""));
    fs::rename(w.store(), w.path("away")).unwrap();
    fs::create_dir(w.store()).unwrap();
    w.lapse_all();
    w.run(&["cleanup"]).exits(1).says("marker is missing from store `default`; mount it");
    w.run(&["approve", "--yes"]).ok();
    w.run(&["cleanup"]);
    w.run(&["outbox", "list"]).says("is an empty folder");
    fs::remove_dir_all(w.store()).unwrap();

    fs::rename(w.path("away"), w.store()).unwrap();
    w.finish(request);
    assert_eq!(w.all_files(), [".mounted"]);
}

#[test]
fn symbolic_links_are_never_followed() {
    let w = World::orgs();
    w.add_files("notes", ONE, &["t/1/own"]);
    w.put_file("t/10/theirs");
    symlink(w.store().join("t/10"), w.store().join("t/1/folder")).unwrap();
    symlink(w.store().join("t/10/theirs"), w.store().join("t/1/note")).unwrap();
    symlink(w.store().join("t/10/theirs"), w.store().join("bill")).unwrap();
    w.name_file("notes", ONE, "t/1/folder/theirs");
    w.name_file("notes", ONE, "t/1/note");
    w.name_file("bills", ONE, "bill");
    w.split_until_stuck(ONE, "symbolic link");

    assert_eq!(w.all_files(), ["t/10/theirs"]);
    assert!(w.store().join("t/1/note").symlink_metadata().is_err());
}

#[test]
fn a_key_can_be_an_expression_in_a_named_store() {
    let files =
        r#"[{ key = "CASE WHEN extra = 'PATH' THEN replace(file, 'https://cdn.example/', '') END", store = "cdn" }]"#;
    let w = World::new(SCHEMA, &policy("[]", files));
    w.configure("stores.cdn.url = 'file:store/cdn'");
    ["cdn/a", "cdn/b", "a"].iter().for_each(|key| w.put_file(key));
    w.sql("INSERT INTO notes (org_id, file, extra) VALUES ('1', 'https://cdn.example/a', 'PATH'), ('1', 'b', 'TEXT')");
    w.split(ONE);

    assert_eq!(w.files(), ["a", "cdn/b"]);
}

#[test]
fn a_prefix_takes_its_folder_and_not_a_longer_name() {
    let w = World::new(SCHEMA, &policy("[]", "[{ prefix = 'file' }]"));
    w.name_file("notes", ONE, "thumbs/1");
    w.name_file("bills", ONE, "pages/1/");
    w.name_file("notes", TEN, "thumbs/1/theirs/");
    ["thumbs/1/s", "thumbs/1/x/l", "thumbs/1/theirs/s", "thumbs/10/s", "pages/1/a", "pages/1/b"]
        .iter()
        .for_each(|key| w.put_file(key));
    let request = w.split(ONE);

    assert_eq!(w.files(), ["thumbs/1/theirs/s", "thumbs/10/s"]);
    assert_eq!(w.vault_files(), ["pages/1/a", "pages/1/b"]);
    assert!(!w.store().join("pages/1").exists());
    assert_eq!(w.receipt(request)["files"], json!({ "blocked": 2, "deleted": 2, "kept": 1, "prefixes": 2 }));
}

#[test]
fn a_prefix_that_covers_a_neighbour_s_container_is_refused() {
    let w = World::new(SCHEMA, &policy("['t/{id}']", "[{ prefix = 'file' }]"));
    w.name_file("notes", ONE, "t/");
    w.put_file("t/10/a");
    w.split_until_stuck(ONE, "covers another tenant's container");
    assert_eq!(w.files(), ["t/10/a"]);
}

#[test]
fn the_original_stays_until_the_vault_store_has_its_copy() {
    let w = World::orgs();
    w.configure("stores.safe.url = 'file:safe'\nvault.store = 'safe'");
    w.add_files("bills", ONE, &["t/1/bill"]);
    w.add_files("notes", TEN, &["t/1/bill"]);
    let request = w.split_until_stuck(ONE, "cannot use store `safe`");
    // The last visible row goes while the copy is still to be made.
    w.split(TEN);
    assert_eq!(w.all_files(), ["t/1/bill"]);

    fs::create_dir(w.path("safe")).unwrap();
    w.finish(request);
    assert!(w.all_files().is_empty());
    let copies: Vec<_> =
        fs::read_dir(w.path("safe/offboard-vault")).unwrap().map(|e| fs::read(e.unwrap().path()).unwrap()).collect();
    assert_eq!(copies, [b"t/1/bill"]);
}

#[test]
fn a_block_that_is_purged_before_its_copy_is_made_leaves_no_file() {
    let w = World::orgs();
    w.configure("stores.safe.url = 'file:safe'\nvault.store = 'safe'");
    w.add_files("bills", ONE, &["bill"]);
    let request = w.split_until_stuck(ONE, "cannot use store `safe`");
    w.lapse_all();
    w.run(&["cleanup"]);
    assert!(w.blocks().is_empty());

    fs::create_dir(w.path("safe")).unwrap();
    w.finish(request);
    assert!(w.all_files().is_empty() && w.outbox().is_empty());
    assert!(fs::read_dir(w.path("safe")).unwrap().all(|entry| entry.unwrap().file_name() == "offboard-ledger"));
}

#[test]
fn files_wait_under_a_legal_hold_and_while_the_policy_does_not_fit() {
    let w = World::orgs();
    w.add_files("notes", ONE, &["t/1/note"]);
    fs::rename(w.store(), w.path("away")).unwrap();
    let request = w.split_until_stuck(ONE, "cannot open the folder");
    fs::rename(w.path("away"), w.store()).unwrap();
    w.run(&["outbox", "retry"]).ok();

    w.sql("CREATE TABLE unruled (id int PRIMARY KEY, file text)");
    w.run(&["run", "--once"]);
    assert!(w.error(request).contains("unruled"), "{}", w.error(request));
    w.sql("DROP TABLE unruled; INSERT INTO offboard.legal_holds (tenant_id, reason, added_by) VALUES ('1', 'case', 'test')");
    w.run(&["run", "--once"]);
    assert!(w.error(request).contains("legal hold"), "{}", w.error(request));
    assert_eq!(w.files(), ["t/1/note"]);

    w.sql("UPDATE offboard.legal_holds SET lifted_at = now()");
    w.finish(request);
    assert!(w.files().is_empty());
}

#[test]
fn more_files_than_one_item_holds_are_all_done() {
    let w = World::orgs();
    w.sql(
        "INSERT INTO notes (org_id, file) SELECT '1', 'n/' || n FROM generate_series(1, 10050) n;
         INSERT INTO bills (org_id, file) SELECT '1', 'b/' || n FROM generate_series(1, 10050) n",
    );
    for folder in ["n", "b", "t/1"].map(|name| w.store().join(name)) {
        fs::create_dir_all(&folder).unwrap();
        (1..=10050).for_each(|n| fs::write(folder.join(n.to_string()), "").unwrap());
    }
    let request = w.split(ONE);

    let files = json!({ "blocked": 10050, "deleted": 10050, "kept": 0, "swept": 10050, "containers_empty": true });
    assert_eq!(w.receipt(request)["files"], files);
    assert_eq!((w.files().len(), w.all_files().len()), (0, 10050));
}

#[test]
fn a_split_in_batches_counts_a_shared_file_once() {
    let w = World::orgs();
    w.configure("worker.rows_per_transaction = 2");
    w.add_files("notes", ONE, &["logo", "a", "b", "c", "logo", "d", "logo", "e"]);
    w.add_files("bills", ONE, &["terms", "e", "f", "terms"]);
    w.add_files("notes", TEN, &["terms"]);
    let request = w.split(ONE);

    assert_eq!([w.files().join(" "), w.vault_files().join(" ")], ["terms", "e f terms terms"]);
    assert_eq!(w.receipt(request)["files"], json!({ "blocked": 4, "deleted": 5, "kept": 1, "containers_empty": true }));
}

#[test]
fn a_neighbour_s_row_keeps_its_file_under_no_rule_or_one_without_files() {
    let policy = policy("[]", "['file']").replace("role = 'owned'", "where = \"extra = 'a'\"\nrole = 'owned'")
        + "[[rule]]\ntable = 'notes'\nwhere = \"extra = 'b'\"\nrole = 'owned'";
    let w = World::new(SCHEMA, &policy);
    ["own", "unruled", "ruled"].iter().for_each(|key| w.put_file(key));
    w.sql(
        "INSERT INTO notes (org_id, file, extra) VALUES ('1', 'own', 'a'), ('1', 'unruled', 'a'), ('1', 'ruled', 'a'),
                                                       ('10', 'unruled', 'new'), ('10', 'ruled', 'b')",
    );
    w.split(ONE);
    assert_eq!(w.files(), ["ruled", "unruled"]);
}

#[test]
fn a_copy_is_parted_from_an_original_that_a_row_names_again() {
    let w = World::orgs();
    w.add_files("bills", ONE, &["bill"]);
    let barrier = w.barrier_after("copy");
    let request = w.request(ONE);
    let _daemon = w.daemon();
    barrier.wait_for_arrival();
    w.name_file("notes", TEN, "bill");
    barrier.release();
    w.wait_for_state(request, "done");

    fs::write(w.store().join("bill"), "rewritten in place").unwrap();
    assert_eq!([w.files(), w.vault_files()], [["bill"], ["bill"]]);
}

#[test]
fn the_counts_are_the_forecast_s_whatever_the_size_of_a_chunk() {
    for rows in [1, 3, 1000] {
        let w = World::new(SCHEMA, &policy("[]", "['file', { prefix = 'extra' }]"));
        w.configure(&format!("worker.rows_per_transaction = {rows}"));
        w.add_files("notes", ONE, &["logo", "a", "both", "logo", "theirs", "logo", "theirs"]);
        w.add_files("bills", ONE, &["terms", "both", "terms"]);
        w.add_files("notes", TEN, &["terms", "theirs"]);
        for table in ["notes", "bills"] {
            w.sql(&format!("INSERT INTO {table} (org_id, file, extra) VALUES ('1', '', 'x'), ('1', '', 'x')"));
        }
        let planned = w.run_json(&["plan", "1"])["files"].clone();
        let request = w.split(ONE);

        assert_eq!(planned, json!({ "blocked": 3, "deleted": 2, "kept": 2, "empty": 1, "prefixes": 1 }));
        assert_eq!(w.receipt(request)["files"], planned, "{rows}");
        assert_eq!([w.files().join(" "), w.vault_files().join(" ")], ["terms theirs", "both terms terms"]);
    }
}
