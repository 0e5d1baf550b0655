//! What a blocked file has besides its bytes: versions, snapshots, tags, access, headers and its KMS key.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::gateway::{gateway, refusal, reply};
use super::server::{KMS_KEY, Kind, Server, elements};
use crate::support::outside::{ONE, SCHEMA, policy};
use crate::support::{Output, World};

const BILL: &str = "uploads/t/1/bill";

fn world_with_a_bill(server: &Server) -> World {
    let w = World::orgs();
    server.configure(&w, "default", "uploads");
    w.name_file("bills", ONE, "t/1/bill");
    w
}

pub fn restore(w: &World) -> Output {
    w.run(&["blocks", "restore", "bills", "1", "--to", "10", "--reason", "case 1"])
}

/// `first` and `second` become versions or snapshots, and `third` is the file.
fn put_three(server: &Server) {
    for content in ["first", "second"] {
        server.put_bytes("uploads", "t/1/bill", content.as_bytes());
        if server.kind == Kind::Azurite {
            server.call("PUT", &format!("{BILL}?comp=snapshot"), &[], b"");
        }
    }
    server.put_bytes("uploads", "t/1/bill", b"third");
}

/// Oldest first.
fn history(server: &Server) -> Vec<String> {
    let list = |query: &str, element| elements(&server.call("GET", &format!("uploads?{query}"), &[], b""), element);
    let queries: Vec<String> = if server.kind == Kind::Azurite {
        let snapshots = list("restype=container&comp=list&include=snapshots", "Snapshot");
        itertools::sorted(snapshots).map(|id| format!("?snapshot={id}")).chain([String::new()]).collect()
    } else {
        list("prefix=t%2F&versions=", "VersionId").iter().rev().map(|id| format!("?versionId={id}")).collect()
    };
    queries.iter().map(|query| server.call("GET", &format!("{BILL}{query}"), &[], b"")).collect()
}

#[test]
fn older_versions_and_snapshots_are_blocked_with_their_file_and_purged_with_it() {
    for kind in [Kind::VersionedMinio, Kind::Azurite] {
        let server = Server::new(kind);
        let w = world_with_a_bill(&server);
        put_three(&server);
        server.put("uploads", "t/10/theirs");
        let request = w.split(ONE);
        w.cleanup();
        assert_eq!(server.files_and_vault("uploads").0, ["t/10/theirs"]);
        assert_eq!(server.contents("uploads", "offboard-vault/"), ["first", "second", "third"]);
        let files = &w.receipt(request)["files"];
        assert_eq!([&files["blocked"], &files["older_versions"]], [1, 2]);

        w.lapse_all();
        w.cleanup();
        assert_eq!(server.keys("uploads"), ["t/10/theirs"]);
    }
}

#[test]
fn a_restored_file_has_its_versions_or_snapshots_again_from_any_vault() {
    for kind in [Kind::VersionedMinio, Kind::Azurite] {
        for vault in ["default", "folder"] {
            let server = Server::new(kind);
            let w = world_with_a_bill(&server);
            w.configure(&format!("stores.folder.url = 'file://{}'\nvault.store = '{vault}'", w.store().display()));
            put_three(&server);
            w.split(ONE);
            restore(&w).ok();
            w.run_once();
            assert_eq!(history(&server), ["first", "second", "third"]);
            assert_eq!((server.keys("uploads"), w.all_files()), (vec!["t/1/bill".to_owned()], vec![]));
        }
    }
}

#[test]
fn a_restore_that_is_cut_short_among_the_versions_goes_on() {
    let server = Server::new(Kind::VersionedMinio);
    let w = world_with_a_bill(&server);
    let is_down = Arc::new(AtomicBool::new(true));
    let refuses = is_down.clone();
    let _gateway = gateway(&w, &server, move |call| {
        let is_last = call.line == format!("PUT /{BILL}") && !call.header("x-amz-copy-source").contains('.');
        if is_last && refuses.load(Ordering::SeqCst) { refusal(503, "SlowDown") } else { call.pass() }
    });
    put_three(&server);
    w.split(ONE);
    restore(&w);
    assert_eq!(server.get("uploads", "t/1/bill"), "second");

    is_down.store(false, Ordering::SeqCst);
    w.run(&["outbox", "retry"]).ok();
    w.run_once();
    assert_eq!(history(&server), ["first", "second", "third"]);
}

#[test]
fn the_copy_has_no_tags_and_the_restored_file_has_them_again() {
    for (kind, header, query) in [(Kind::Minio, "x-amz-tagging", "tagging="), (Kind::Azurite, "x-ms-tags", "comp=tags")]
    {
        for copy_limit in [1, 1000] {
            let server = Server::new(kind);
            let w = world_with_a_bill(&server);
            w.configure(&format!("stores.default.copy_limit = {copy_limit}"));
            server.call("PUT", BILL, &[(header, "expire=in%20a%20week"), ("x-ms-blob-type", "BlockBlob")], b"bill");
            let tags = |path: &str| elements(&server.call("GET", &format!("{path}?{query}"), &[], b""), "Value");
            w.split(ONE);
            assert_eq!(tags(&format!("uploads/{}", server.keys("uploads")[0])), [""; 0]);

            restore(&w).ok();
            assert_eq!(tags(BILL), ["in a week"]);
        }
    }
}

#[test]
fn the_copy_and_the_restored_file_keep_the_kms_key() {
    for copy_limit in [1, 1000] {
        let server = Server::new(Kind::Minio);
        let w = world_with_a_bill(&server);
        w.configure(&format!("stores.default.copy_limit = {copy_limit}"));
        let name = "x-amz-server-side-encryption-aws-kms-key-id";
        server.call("PUT", BILL, &[("x-amz-server-side-encryption", "aws:kms"), (name, KMS_KEY)], b"bill");
        w.split(ONE);
        assert!(server.header("uploads", &server.keys("uploads")[0], name).ends_with(KMS_KEY));

        restore(&w).ok();
        assert!(server.header("uploads", "t/1/bill", name).ends_with(KMS_KEY));
    }
}

#[test]
fn the_copy_of_a_public_file_is_private_and_the_restored_file_is_public_again() {
    const EVERYONE: &str = "http://acs.amazonaws.com/groups/global/AllUsers";
    let server = Server::new(Kind::Minio);
    let w = world_with_a_bill(&server);
    let granted = Arc::new(Mutex::new(Vec::new()));
    let seen = granted.clone();
    let _gateway = gateway(&w, &server, move |call| {
        if !call.header("x-amz-grant-read").is_empty() {
            let grants = ["read", "full-control"].map(|name| call.header(&format!("x-amz-grant-{name}")));
            seen.lock().unwrap().push(format!("{} {}", call.line, grants.join(" ")));
        }
        if call.line != format!("GET /{BILL}?acl=") {
            return call.pass();
        }
        let list = format!(
            "<AccessControlPolicy><Owner><ID>me</ID></Owner><AccessControlList>\
             <Grant><Grantee xsi:type=\"CanonicalUser\"><ID>me</ID></Grantee><Permission>FULL_CONTROL</Permission></Grant>\
             <Grant><Grantee xsi:type=\"Group\"><URI>{EVERYONE}</URI></Grantee><Permission>READ</Permission></Grant>\
             </AccessControlList></AccessControlPolicy>"
        );
        reply(200, &list)
    });
    server.put("uploads", "t/1/bill");
    w.split(ONE);
    restore(&w).ok();
    assert_eq!(*granted.lock().unwrap(), [format!("PUT /{BILL} uri=\"{EVERYONE}\" id=\"me\"")]);
}

#[test]
fn an_accent_in_a_header_and_a_hyphen_in_metadata_survive_an_export_and_a_vault_elsewhere() {
    let headers = [
        ("content-disposition", "attachment; filename=\"año.pdf\""),
        ("content-type", "a/b"),
        ("x-amz-meta-sent-by", "me"),
    ];
    for vault in ["azure", "folder"] {
        let (server, azure) = (Server::new(Kind::Minio), Server::new(Kind::Azurite));
        let w = world_with_a_bill(&server);
        azure.configure(&w, "azure", "uploads");
        w.configure(&format!("stores.folder.url = 'file://{}'\nvault.store = '{vault}'", w.store().display()));
        server.call("PUT", BILL, &headers, b"bill");
        assert_eq!(w.run_json(&["export", "1", "--to", "one.zip"])["files"], 1);
        w.split(ONE);
        assert_eq!(server.keys("uploads"), [""; 0]);

        restore(&w).ok();
        w.run_once();
        assert_eq!(
            headers.map(|(name, _)| server.header("uploads", "t/1/bill", name)),
            headers.map(|(_, value)| value)
        );
        assert_eq!((azure.keys("uploads"), w.all_files()), (vec![], vec![]));
    }
}

#[test]
fn a_key_with_a_tab_is_exported_blocked_and_restored() {
    for kind in [Kind::Minio, Kind::Azurite] {
        for copy_limit in [1, 1000] {
            let (w, server) = (World::orgs(), Server::new(kind));
            server.configure(&w, "default", "uploads");
            w.configure(&format!("stores.default.copy_limit = {copy_limit}"));
            w.name_file("bills", ONE, "a\tb é");
            server.put("uploads", "a\tb é");
            assert_eq!(w.run_json(&["export", "1", "--to", "one.zip"])["files"], 1);
            w.split(ONE);
            assert_eq!(server.files_and_vault("uploads"), (vec![], vec!["a\tb é".to_owned()]));
            restore(&w).ok();
            assert_eq!(server.get("uploads", "a\tb é"), "a\tb é");
        }
    }
}

#[test]
fn a_file_that_the_application_has_deleted_keeps_its_versions_while_the_split_can_be_undone() {
    for ending in [&["undo", "1", "--reason", "a mistake"][..], &["finalise", "1"]] {
        let (w, server) = (World::orgs(), Server::new(Kind::VersionedMinio));
        server.configure(&w, "default", "uploads");
        w.configure("worker.undo = '7 days'");
        w.name_file("notes", ONE, "t/1/note");
        for key in ["t/1/note", "t/1/stray"] {
            server.put("uploads", key);
            server.call("DELETE", &format!("uploads/{key}"), &[], b"");
        }
        let left = || elements(&server.call("GET", "uploads?prefix=t%2F&versions=", &[], b""), "VersionId");
        let before = left();
        w.split(ONE);
        w.run(&["verify", "1"]).ok();
        assert_eq!(left(), before);
        w.run(ending).ok();
        w.run(&["outbox", "retry"]);
        w.cleanup();
        assert_eq!(left(), if ending[0] == "undo" { before } else { Vec::new() });
    }
}

#[test]
fn a_deleted_file_under_a_blocked_prefix_is_not_taken_for_a_late_one() {
    let (w, server) = (World::new(SCHEMA, &policy("[]", "[{ prefix = 'file' }]")), Server::new(Kind::VersionedMinio));
    server.configure(&w, "default", "uploads");
    w.name_file("bills", ONE, "th/1");
    ["th/1/kept", "th/1/gone"].iter().for_each(|key| server.put("uploads", key));
    server.call("DELETE", "uploads/th/1/gone", &[], b"");
    w.split(ONE);
    w.run(&["verify", "1"]).ok();
    assert_eq!(server.files_and_vault("uploads").1, ["th/1/kept"]);
}
