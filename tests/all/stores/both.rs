//! What must hold on every kind of store.

use serde_json::json;

use super::server::{KEY, Kind, Server};
use crate::support::clinic::{FILES, NORTH, key};
use crate::support::outside::{ONE, SCHEMA, TEN, clinic_files_after, clinic_vault_after, policy};
use crate::support::{World, backup};

macro_rules! on_every_store {
    ($($test:ident),+) => {$(
        mod $test {
            use super::{Kind, Server};

            #[test]
            fn on_minio() {
                super::$test(Server::new(Kind::Minio));
            }

            #[test]
            fn on_versioned_minio() {
                super::$test(Server::new(Kind::VersionedMinio));
            }

            #[test]
            fn on_azurite() {
                super::$test(Server::new(Kind::Azurite));
            }
        }
    )+};
}

on_every_store!(
    the_clinic_story_passes,
    the_ledger_outlasts_a_restored_backup_a_janitor_and_an_outage,
    a_store_that_stops_half_way_only_delays_done,
    odd_keys_and_folder_markers_are_really_deleted,
    a_wrong_bucket_or_key_is_retried_and_never_taken_for_deleted_files,
    a_tenant_s_bucket_goes_once_nothing_in_it_is_needed,
    large_files_and_archives_are_streamed_whole,
    an_undo_puts_every_file_back_byte_for_byte_and_leaves_no_copy
);

fn clinic(server: &Server) -> World {
    let w = World::clinic();
    server.configure(&w, "default", "uploads");
    w.rows(FILES).iter().chain([&key(NORTH, "stray")]).for_each(|key| server.put("uploads", key));
    w
}

/// The receipt's `files`, less the one older version that each blocked file has where there are versions.
fn counts(w: &World, server: &Server, request: i64) -> serde_json::Value {
    let mut files = w.receipt(request)["files"].take();
    if server.kind == Kind::VersionedMinio {
        assert_eq!(files.as_object_mut().unwrap().remove("older_versions").unwrap(), files["blocked"]);
    }
    files
}

fn assert_north_has_left(w: &World, server: &Server, request: i64) {
    assert_eq!(server.files_and_vault("uploads"), (clinic_files_after(), clinic_vault_after()));
    let files = json!({ "blocked": 8, "deleted": 1, "kept": 0, "swept": 1, "containers_empty": false });
    assert_eq!(counts(w, server, request), files);
}

fn the_clinic_story_passes(server: Server) {
    let w = clinic(&server);
    w.run(&["check"]).ok().never_says("store-keeps-copies");
    assert_eq!(w.run_json(&["export", NORTH.0, "--to", "north.zip"])["files"], 15);
    let request = w.split(NORTH);
    assert_north_has_left(&w, &server, request);

    w.lapse_all();
    w.cleanup();
    assert_eq!(server.keys("uploads"), clinic_files_after());
}

fn the_ledger_outlasts_a_restored_backup_a_janitor_and_an_outage(mut server: Server) {
    let w = World::papers();
    server.configure(&w, "default", "uploads");
    backup::PAPER_FILES.iter().for_each(|key| server.put("uploads", key));
    w.run(&["check"]).ok();
    w.lose_and_replay_a_split_and_a_hold();
    assert_eq!((w.ids("memo"), w.blocks()), (vec![2], vec!["bill 1".to_owned(), "bill 3".into()]));
    assert_eq!(server.files_and_vault("uploads").1, ["b/1", "b/3"]);

    let page = server.keys("uploads").into_iter().find(|key| key.starts_with("offboard-ledger/")).unwrap();
    server.call("DELETE", &format!("uploads/{page}"), &[], b"");
    w.stands_still(&page);
    w.run(&["approve", "--yes"]).ok();
    w.run(&["audit", "--verify"]).ok();

    server.stop();
    let request = w.request(backup::TWO);
    w.run(&["run", "--once"]).exits(1).says("the ledger waits");
    assert_eq!((w.state(request).as_str(), w.ids("memo")), ("pending", vec![2]));
    server.start();
    w.run_once();
    assert_eq!(w.state(request), "done");
    w.run(&["audit", "--verify"]).ok();
}

fn a_store_that_stops_half_way_only_delays_done(mut server: Server) {
    let w = clinic(&server);
    let barrier = w.barrier_after("copy");
    let request = w.request(NORTH);
    let daemon = w.daemon();
    barrier.wait_for_arrival();
    server.stop();
    barrier.release();
    w.wait_for_rows(
        "SELECT state, error LIKE '%cannot use store%' FROM offboard.decommission_requests",
        &["finishing|true"],
    );

    server.start();
    w.wait_for_state(request, "done");
    assert_north_has_left(&w, &server, request);
    daemon.terminate().ok().never_says(KEY).never_says(".pdf");
}

fn odd_keys_and_folder_markers_are_really_deleted(server: Server) {
    let w = World::orgs();
    server.configure(&w, "default", "uploads/app");
    let put = |key: &str| server.put("uploads", &format!("app/{key}"));
    for key in ["a/é.pdf", "a/two words+.pdf", "a/100%.pdf", "a/%41", "a/<x> & 'y'?#"] {
        w.name_file("notes", ONE, key);
        put(key);
    }
    w.name_file("bills", ONE, "b/ñ 50%25+.pdf");
    w.name_file("bills", ONE, "b/missing");
    w.name_file("notes", ONE, "a/missing");
    w.name_file("notes", ONE, "");
    ["b/ñ 50%25+.pdf", "a/A", "a/%41.bak", "t/1/", "t/1/folder/", "t/1/folder/é +%.txt", "t/1/ tab\t ", "t/10/stray"]
        .into_iter()
        .for_each(put);
    // MinIO refuses such a name.
    let doubled = usize::from(server.kind == Kind::Azurite);
    ["t/1//doubled"][..doubled].iter().for_each(|key| put(key));
    let request = w.split(ONE);

    let kept = ["app/a/%41.bak", "app/a/A", "app/t/10/stray"].map(String::from).to_vec();
    assert_eq!(server.files_and_vault("uploads"), (kept, vec!["app/b/ñ 50%25+.pdf".to_owned()]));
    let files = json!({
        "blocked": 1, "deleted": 5, "kept": 0, "missing": 2, "empty": 1, "swept": 2 + doubled, "containers_empty": true,
    });
    assert_eq!(counts(&w, &server, request), files);
}

fn a_wrong_bucket_or_key_is_retried_and_never_taken_for_deleted_files(server: Server) {
    let w = World::orgs();
    for (table, key) in [("notes", "t/1/note"), ("bills", "t/1/bill")] {
        w.name_file(table, ONE, key);
        server.put("uploads", key);
    }
    server.configure(&w, "default", "uplaods");
    w.run(&["check"]).exits(1).says("does not exist");
    let request = w.split_until_stuck(ONE, "does not exist");

    server.configure(&w, "default", "uploads");
    w.write("offboard.toml", &w.read("offboard.toml").replace(KEY, "d3Jvbmcta2V5"));
    w.run(&["outbox", "retry"]).ok();
    w.run(&["run", "--once"]).never_says("d3Jvbmcta2V5");
    assert!(w.error(request).contains("403"), "{}", w.error(request));

    // The key now comes from the provider's variable alone.
    let settings = w.read("offboard.toml");
    w.write(
        "offboard.toml",
        &settings.lines().filter(|line| !line.contains("d3Jvbmcta2V5")).collect::<Vec<_>>().join("\n"),
    );
    w.run(&["outbox", "retry"]).ok();
    let mut run = w.command(&["run", "--once"]);
    crate::support::Output::of(run.envs([("AWS_SECRET_ACCESS_KEY", KEY), ("AZURE_STORAGE_ACCOUNT_KEY", KEY)])).ok();
    assert_eq!(server.files_and_vault("uploads"), (vec![], vec!["t/1/bill".to_owned()]));
    assert_eq!(
        counts(&w, &server, request),
        json!({ "blocked": 1, "deleted": 1, "kept": 0, "containers_empty": true })
    );
}

fn a_tenant_s_bucket_goes_once_nothing_in_it_is_needed(server: Server) {
    let w = World::new(SCHEMA, &policy("[{ bucket = 'org-{id}' }]", "['file']"));
    server.configure(&w, "default", "uploads");
    w.run(&["check"]).exits(1).says("its store is one bucket itself");
    server.configure(&w, "default", "");
    w.run(&["check"]).exits(1).says("[vault]");
    server.configure(&w, "safe", "uploads");
    w.configure("vault.store = 'safe'");
    w.run(&["check"]).ok();

    ["org-1", "org-10"].iter().for_each(|bucket| server.create_bucket(bucket));
    ["note", "bill", "lent", "stray", "folder/"].iter().for_each(|key| server.put("org-1", key));
    server.put("org-10", "stray");
    w.name_file("notes", ONE, "org-1/note");
    w.name_file("bills", ONE, "org-1/bill");
    w.name_file("notes", TEN, "org-1/lent");
    let request = w.split(ONE);
    assert_eq!(server.keys("org-1"), ["lent"]);
    assert_eq!(server.files_and_vault("uploads").1, ["bill"]);
    assert_eq!(w.receipt(request)["files"]["containers_empty"], false);

    w.sql("DELETE FROM notes");
    w.cleanup();
    assert_eq!(server.buckets(), ["org-10", "uploads"]);
    w.cleanup();

    let request = w.split(TEN);
    assert_eq!(server.buckets(), ["uploads"]);
    assert_eq!(w.receipt(request)["files"]["containers_empty"], true);
}

fn large_files_and_archives_are_streamed_whole(server: Server) {
    let w = World::orgs();
    server.create_bucket("archives");
    server.configure(&w, "default", "uploads");
    server.configure(&w, "archives", "archives");
    w.configure("stores.default.copy_limit = 1000\nexport.store = 'archives'");
    let large: String = (0..1_400_000).map(|n| format!("{n:08}")).collect();
    server.put_bytes("uploads", "t/1/large", large.as_bytes());
    w.name_file("bills", ONE, "t/1/large");
    let request = w.split(ONE);

    assert!(server.files_and_vault("uploads") == (vec![], vec![large]));
    let archive = &w.run_json(&["status", &request.to_string()])["receipt"]["files"]["export"];
    assert!(archive["bytes"].as_u64().unwrap() > 11_200_000);
    assert_eq!(server.keys("archives"), [archive["key"].as_str().unwrap()]);
    w.sql("UPDATE offboard.exports SET expires_at = now()");
    w.cleanup();
    assert!(server.keys("archives").is_empty());
}

fn an_undo_puts_every_file_back_byte_for_byte_and_leaves_no_copy(server: Server) {
    let w = World::orgs();
    server.configure(&w, "default", "uploads");
    w.configure("worker.undo = '7 days'");
    let keys = ["shared", "t/1/bill", "t/1/note", "t/1/stray", "t/10/bill", "t/10/stray"];
    let content = |key: &str| key.bytes().chain(0..=u8::MAX).collect::<Vec<u8>>();
    for key in keys {
        // Where there are versions, these are older ones, which are copied too.
        server.put("uploads", key);
        server.put_bytes("uploads", key, &content(key));
    }
    ["shared", "t/1/note"].iter().for_each(|key| w.name_file("notes", ONE, key));
    ["shared", "t/10/bill"].iter().for_each(|key| w.name_file("bills", TEN, key));
    w.name_file("bills", ONE, "t/1/bill");

    let request = w.split(ONE);
    let (own, left): (Vec<_>, Vec<_>) =
        server.keys("uploads").into_iter().partition(|key| key.starts_with("offboard-"));
    assert_eq!(left, ["shared", "t/10/bill", "t/10/stray"]);
    let copies_in = |folder: &str| own.iter().filter(|key| key.starts_with(folder) && !key.contains('.')).count();
    // The shared file has a copy too, in case its other owner deletes it.
    assert_eq!([copies_in("offboard-vault/"), copies_in("offboard-undo/")], [1, 3]);

    w.run(&["undo", &request.to_string(), "--reason", "a mistake"]).ok();
    assert_eq!(server.keys("uploads"), keys);
    assert_eq!(keys.map(|key| server.get_bytes("uploads", key)), keys.map(content));
}

#[test]
fn azure_s_soft_delete_is_reported_and_nothing_is_called_deleted() {
    let (w, server) = (World::orgs(), Server::new(Kind::Azurite));
    let policy = "<DeleteRetentionPolicy><Enabled>true</Enabled><Days>7</Days></DeleteRetentionPolicy>";
    let properties = format!("<StorageServiceProperties>{policy}</StorageServiceProperties>");
    server.call(
        "PUT",
        "?restype=service&comp=properties",
        &[("content-type", "application/xml")],
        properties.as_bytes(),
    );
    server.configure(&w, "default", "uploads");
    w.name_file("notes", ONE, "t/1/note");
    server.put("uploads", "t/1/note");
    w.run(&["check"]).ok().says("store-keeps-copies").says("soft delete");

    let files = json!({
        "blocked": 0, "deleted": 0, "kept": 0, "retained": 1, "containers_empty": false,
        "store_keeps_copies": { "default": "soft delete" },
    });
    assert_eq!(w.receipt(w.split(ONE))["files"], files);
}

#[test]
fn a_blob_goes_with_its_snapshots_and_a_leased_one_holds_up_no_other() {
    let (w, server) = (World::orgs(), Server::new(Kind::Azurite));
    server.configure(&w, "default", "uploads");
    for key in ["a-snapshotted", "b-leased", "c-plain"] {
        w.name_file("notes", ONE, key);
        server.put("uploads", key);
    }
    let lease = |headers: &[(&str, &str)]| server.call("PUT", "uploads/b-leased?comp=lease", headers, b"");
    server.call("PUT", "uploads/a-snapshotted?comp=snapshot", &[], b"");
    lease(&[("x-ms-lease-action", "acquire"), ("x-ms-lease-duration", "-1")]);
    let request = w.split_until_stuck(ONE, "LeaseIdMissing");
    assert_eq!(server.keys("uploads"), ["b-leased"]);
    assert!(!w.error(request).contains("b-leased"));

    lease(&[("x-ms-lease-action", "break")]);
    w.finish(request);
    assert_eq!((server.keys("uploads").len(), &w.receipt(request)["files"]["deleted"]), (0, &json!(3)));
}

#[test]
fn on_azure_a_backslash_is_a_slash_whoever_s_row_has_it() {
    let (w, server) = (World::orgs(), Server::new(Kind::Azurite));
    server.configure(&w, "default", "uploads");
    let staying = ["shared/logo", "t/1/scans/a", "t/10/in/x"];
    staying.iter().chain(&["own/note"]).for_each(|key| server.put("uploads", key));
    [r"own\note", r"shared\logo", r"t\10\in\x"].iter().for_each(|key| w.name_file("notes", ONE, key));
    ["shared/logo", r"t/1/scans\a"].iter().for_each(|key| w.name_file("notes", TEN, key));
    w.split_until_stuck(ONE, "a key that is not a plain path");
    assert_eq!(server.files_and_vault("uploads").0, staying);
}
