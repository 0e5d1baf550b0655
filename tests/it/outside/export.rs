use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use diesel::connection::SimpleConnection;
use diesel::{Connection, PgConnection};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::shapes::shape::{ACME, rule, with_orgs};
use crate::support::clinic::{NORTH, SOUTH, key};
use crate::support::outside::{ONE, SCHEMA, TEN, policy};
use crate::support::{Background, Proxy, World};

struct Unpacked(BTreeMap<String, String>);

impl Unpacked {
    /// Also holds each entry against the manifest.
    fn from(path: &Path) -> Unpacked {
        let mut zip = zip::ZipArchive::new(File::open(path).unwrap()).unwrap();
        let entries = (0..zip.len()).map(|index| {
            let (mut entry, mut text) = (zip.by_index(index).unwrap(), String::new());
            entry.read_to_string(&mut text).unwrap();
            (String::from_utf8(entry.name_raw().to_vec()).unwrap(), text)
        });
        let unpacked = Unpacked(entries.collect());
        let manifest = unpacked.manifest();
        let listed: Vec<&Value> =
            ["tables", "files"].iter().flat_map(|list| manifest[list].as_array().unwrap()).collect();
        assert_eq!(listed.len() + 1, unpacked.0.len());
        for entry in listed {
            let text = &unpacked.0[entry["path"].as_str().unwrap()];
            assert_eq!(entry["sha256"], hex::encode(Sha256::digest(text)));
            assert!(entry["rows"].is_null() || entry["rows"] == text.lines().count());
        }
        unpacked
    }

    fn manifest(&self) -> Value {
        serde_json::from_str(&self.0["manifest.json"]).unwrap()
    }

    fn rows(&self, table: &str) -> Vec<Value> {
        self.0[&format!("tables/{table}.jsonl")].lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn ids(&self, table: &str) -> Vec<i64> {
        itertools::sorted(self.rows(table).iter().map(|row| row["id"].as_i64().unwrap())).collect()
    }

    fn files(&self) -> Vec<&str> {
        self.0.keys().filter_map(|path| path.strip_prefix("files/default/")).collect()
    }
}

fn export(w: &World, tenant: &str) -> Unpacked {
    w.run(&["export", tenant, "--to", "out.zip"]).ok();
    Unpacked::from(&w.path("out.zip"))
}

#[test]
fn an_export_has_the_tenant_s_rows_and_files_and_nobody_else_s() {
    let w = World::clinic();
    w.put_file(&key(NORTH, "unnamed é.txt"));
    let before = w.snapshot().0;
    let archive = export(&w, NORTH.0);

    assert_eq!(archive.ids("users"), [11, 12, 13, 14, 15]);
    assert_eq!(archive.ids("pets"), [1, 3, 4, 5, 7]);
    assert_eq!(archive.ids("reports"), [11, 21, 31, 32, 41, 51, 71]);
    assert_eq!(archive.ids("attachments"), [11, 21, 31, 41, 51, 71]);
    assert_eq!(archive.rows("clinics").len(), 1);
    let own = w.files().into_iter().filter(|key| !key.contains(SOUTH.0) && key != "avatars/21.png");
    assert_eq!(archive.files(), own.collect::<Vec<_>>());
    assert_eq!(archive.0["files/default/avatars/11.png"], "avatars/11.png");
    assert!(
        archive.0.values().all(|text| !text.contains("hash-") && !text.contains("token-") && !text.contains(SOUTH.0))
    );

    let manifest = archive.manifest();
    assert!(
        manifest["tables_left_out"].as_array().unwrap().contains(&json!({ "name": "sessions", "why": "sessions" }))
    );
    assert_eq!(fs::metadata(w.path("out.zip")).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(w.snapshot().0.iter().all(|(table, rows)| table == "offboard.audit_log" || before[table] == *rows));
    assert_eq!(w.count("offboard.audit_log WHERE action = 'tenant.exported'"), 1);
}

#[test]
fn a_column_named_like_a_secret_is_left_out_unless_the_policy_asks_for_it() {
    let columns = r#"ALTER TABLE notes ADD "resetToken" text, ADD api_key text, ADD tokens_used int, ADD pin text,
                                       ADD secretary text, ADD data json;"#;
    let w = World::new(&format!("{SCHEMA}{columns}"), &policy("[]", "['file']"));
    w.edit_policy("role = 'owned'", "role = 'owned'\nexport = ['tokens_used']\nsecret = ['pin']");
    w.sql("INSERT INTO notes VALUES (1, '1', NULL, E'a\\nb', 'x', 'x', 7, 'x', 'Clerk 1', E'{\\n\"a\": 1}')");
    let archive = export(&w, "1");

    let row = json!({ "id": 1, "org_id": "1", "file": null, "extra": "a\nb", "tokens_used": 7, "secretary": "Clerk 1", "data": { "a": 1 } });
    assert_eq!(archive.rows("notes"), [row]);
    let manifest = archive.manifest();
    let notes = manifest["tables"].as_array().unwrap().iter().find(|table| table["name"] == "notes").unwrap();
    let like = "named like a secret";
    let left_out = json!([{ "name": "resetToken", "why": like }, { "name": "api_key", "why": like }, { "name": "pin", "why": "secret" }]);
    assert_eq!(notes["columns_left_out"], left_out);
}

#[test]
fn files_that_cannot_be_exported_are_listed_and_a_neighbour_s_are_left_alone() {
    let w = World::new(SCHEMA, &policy("['t/{id}']", "['file', { prefix = 'extra' }]"));
    w.add_files("notes", ONE, &["t/1/a", "t/1/a", "t/1/..\\b"]);
    w.add_files("notes", TEN, &["t/1/theirs"]);
    w.sql("INSERT INTO notes (org_id, file, extra) VALUES ('1', '../offboard.toml', 'thumbs/1'), ('1', 'gone', 't')");
    ["thumbs/1/s", "thumbs/10/s", "t/10/stray"].iter().for_each(|key| w.put_file(key));
    let archive = export(&w, "1");

    assert_eq!(archive.files(), ["t/1/..%5Cb", "t/1/a", "thumbs/1/s"]);
    let left_out = json!([
        { "store": "default", "key": "../offboard.toml", "why": "not a key in the store" },
        { "store": "default", "key": "gone", "why": "missing" },
    ]);
    assert_eq!(archive.manifest()["files_left_out"], left_out);
}

#[test]
fn an_export_is_of_one_moment() {
    let w = World::orgs();
    let proxy = Proxy::to(&w);
    let mut running = proxy.start(&w, &["export", "1", "--to", "out.zip"]);
    let stop = proxy.reach(&mut running, |stop| stop.is_before("DECLARE"));
    w.sql("INSERT INTO bills (org_id) VALUES ('1'); INSERT INTO notes (org_id) VALUES ('1')");
    drop(stop);
    proxy.finish(running).ok();

    let archive = Unpacked::from(&w.path("out.zip"));
    assert_eq!((archive.ids("bills"), archive.ids("notes")), (vec![], vec![]));
}

#[test]
fn an_export_that_fails_leaves_no_file_and_overwrites_none() {
    let w = World::orgs();
    w.write("out/taken.zip", "precious");
    w.run(&["export", "1", "--to", "out/taken.zip"]).exits(1).says("exists already");
    w.run(&["export", "2", "--to", "out/a.zip"]).exits(1);
    fs::remove_dir_all(w.store()).unwrap();
    w.run(&["export", "1", "--to", "out/a.zip"]).exits(1).says("cannot open the folder");

    assert_eq!((fs::read_dir(w.path("out")).unwrap().count(), w.read("out/taken.zip")), (1, "precious".to_owned()));
}

#[test]
fn the_daemon_splits_only_once_the_archive_is_stored_and_the_cleanup_expires_it() {
    let w = World::clinic();
    w.configure("stores.archives.url = 'file:archives'\nexport.store = 'archives'");
    let request = w.request(NORTH);
    w.run(&["run", "--once"]);
    assert_eq!(w.state(request), "running");
    assert!(w.error(request).contains("cannot use store `archives`"), "{}", w.error(request));
    assert_eq!((w.ids("sessions"), w.count("pets")), (vec![15, 21, 22], 7));

    fs::create_dir(w.path("archives")).unwrap();
    w.finish(request);
    let path = w.path("archives").join(w.archive_of(request));
    assert_eq!(Unpacked::from(&path).ids("pets"), [1, 3, 4, 5, 7]);
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(w.value("SELECT round(extract(epoch FROM expires_at - now()) / 86400) FROM offboard.exports"), "30");

    w.sql("UPDATE offboard.exports SET expires_at = now() + interval '10 minutes'");
    w.cleanup();
    assert!(path.exists());
    w.sql("UPDATE offboard.exports SET expires_at = now()");
    w.cleanup();
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 0);
}

#[test]
fn a_key_that_can_name_no_file_is_listed_and_fails_nothing() {
    let w = World::new(SCHEMA, &policy("['t/{id}']", "['file', { prefix = 'extra' }]"));
    w.add_files("notes", ONE, &["t/1/a"]);
    std::os::unix::fs::symlink("a", w.store().join("t/1/latest")).unwrap();
    std::os::unix::fs::symlink("t/1", w.store().join("link")).unwrap();
    let long = "x".repeat(300);
    ["t/1", "link/a", &long].iter().for_each(|key| w.name_file("notes", ONE, key));
    w.sql("INSERT INTO notes (org_id, extra) VALUES ('1', 'link')");

    let archive = export(&w, "1");
    assert_eq!(archive.files(), ["t/1/a"]);
    let manifest = archive.manifest();
    let left_out = manifest["files_left_out"].as_array().unwrap().iter().map(|file| file["key"].as_str().unwrap());
    assert_eq!(itertools::sorted(left_out).collect::<Vec<_>>(), ["link", "link/a", "t/1", "t/1/latest", &long]);
}

#[test]
fn an_export_that_cannot_be_logged_writes_nothing() {
    let w = World::orgs();
    w.sql("ALTER TABLE offboard.audit_log ADD CHECK (action <> 'tenant.exported')");
    w.run(&["export", "1", "--to", "out.zip"]).exits(1);
    assert!(!w.path("out.zip").exists());
}

#[test]
fn an_export_starts_again_for_a_migration_that_waits_for_its_table() {
    let w = World::orgs();
    w.sql("INSERT INTO notes (org_id) SELECT '1' FROM generate_series(1, 5000)");
    let proxy = Proxy::to(&w);
    let mut running = proxy.start(&w, &["export", "1", "--to", "out.zip"]);
    proxy.reach(&mut running, |stop| stop.is_before("DECLARE") && stop.sql.contains("\"notes\""));
    let stop = proxy.reach(&mut running, |stop| stop.is_done && stop.sql.starts_with("FETCH"));
    let url = w.url();
    let migration = std::thread::spawn(move || {
        PgConnection::establish(&url).unwrap().batch_execute("ALTER TABLE notes ADD late int DEFAULT 7").unwrap()
    });
    w.wait_for_rows("SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'notes'::regclass", &["1"]);
    drop(stop);
    let gave_way = proxy.reach(&mut running, |stop| stop.is_done && stop.sql == "ROLLBACK");
    migration.join().unwrap();
    drop(gave_way);
    proxy.finish(running).ok();

    let notes = Unpacked::from(&w.path("out.zip")).rows("notes");
    assert_eq!((notes.len(), &notes[0]["late"]), (5000, &json!(7)));
}

#[test]
fn a_table_that_is_rewritten_after_the_snapshot_is_not_exported_as_empty() {
    let w = World::orgs();
    w.sql("INSERT INTO notes (org_id) VALUES ('1')");
    let proxy = Proxy::to(&w);
    let mut running = proxy.start(&w, &["export", "1", "--to", "out.zip"]);
    let stop = proxy.reach(&mut running, |stop| stop.is_before("DECLARE") && stop.sql.contains("\"notes\""));
    w.sql("ALTER TABLE notes ALTER id TYPE int");
    drop(stop);
    proxy.finish(running).ok();
    assert_eq!(Unpacked::from(&w.path("out.zip")).ids("notes"), [1]);
}

#[test]
fn no_transaction_is_open_while_an_export_or_a_cleanup_or_verify_waits_for_a_store() {
    let w = World::orgs();
    w.add_files("bills", ONE, &["t/1/bill"]);
    w.split(ONE);
    let restore = ["blocks", "restore", "bills", "1", "--to", "10", "--reason", "case"];
    for args in [&["export", "10", "--to", "out.zip"][..], &["cleanup"], &["verify", "1"], &restore] {
        // A store that takes the connection, and never answers.
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        w.configure(&format!(
            "stores.default = {{ url = 's3://files', endpoint = 'http://{}', region = 'x', access_key_id = 'a', secret_access_key = 'b' }}",
            silent.local_addr().unwrap()
        ));
        let running = Background::start(&mut w.command(args));
        let _call = silent.accept().unwrap();
        let open = "pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction'
                    AND application_name = 'offboard' AND query !~ 'leases|^BEGIN|-- All LOCAL'";
        assert_eq!(w.count(open), 0, "{args:?}");
        running.kill();
    }
}

#[test]
fn an_export_has_what_follows_its_own_people_and_parts_and_nothing_of_a_guests() {
    // User 1 works here alone, 2 at a neighbour's too, and 3 is the neighbour's own.
    let schema = "CREATE TABLE addresses (id int PRIMARY KEY); INSERT INTO addresses VALUES (1), (2), (3);
        CREATE TABLE users (id int PRIMARY KEY, org_id int REFERENCES orgs, address_id int REFERENCES addresses);
        CREATE TABLE members (id int PRIMARY KEY, org_id int NOT NULL REFERENCES orgs, user_id int REFERENCES users);
        CREATE TABLE drafts (id int PRIMARY KEY, user_id int REFERENCES users);
        CREATE TABLE gates (id int PRIMARY KEY, address_id int REFERENCES addresses);
        INSERT INTO users VALUES (1, NULL, 1), (2, NULL, NULL), (3, 2, 3);
        INSERT INTO members VALUES (1, 1, 1), (2, 1, 2), (3, 1, 3), (4, 2, 2);
        INSERT INTO drafts VALUES (1, 1), (2, 2), (3, 3); INSERT INTO gates VALUES (1, 1), (2, 2), (3, 3)";
    let rules = [
        rule("users", "staff", "through = 'members(user_id)'"),
        rule("members", "owned", ""),
        rule("addresses", "part", "of = 'users(address_id)'"),
        rule("drafts", "follows", "parent = 'user_id'"),
        rule("gates", "follows", "parent = 'address_id'"),
    ];
    let zip = export(&with_orgs(schema, &rules.concat()), "1");
    assert_eq!(
        ["users", "addresses", "drafts", "gates"].map(|table| zip.ids(table)),
        [vec![1, 2], vec![1], vec![1], vec![1]]
    );
}

#[test]
fn a_secret_leaves_neither_in_a_generated_column_nor_in_a_block() {
    let schema = "CREATE TABLE cases (id int PRIMARY KEY, org_id int, title text, ssn text, share_token text,
            words tsvector GENERATED ALWAYS AS (to_tsvector('simple', title || ' ' || ssn)) STORED,
            loud text GENERATED ALWAYS AS (upper(title)) STORED);
        INSERT INTO cases VALUES (1, 1, 'lease', 'hush1', 'hush2')";
    let w = with_orgs(schema, &rule("cases", "object", "retain = '1y'; secret = 'ssn'"));
    assert_eq!(export(&w, "1").rows("cases"), [json!({ "id": 1, "org_id": 1, "title": "lease", "loud": "LEASE" })]);
    w.split(ACME);
    w.run(&["blocks", "show", "cases", "1", "--reason", "asked"]).ok().says("LEASE").never_says("hush");
}
