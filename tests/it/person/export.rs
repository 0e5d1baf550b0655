//! `person export`.

use std::collections::BTreeMap;
use std::io::Read;

use serde_json::Value;

use super::{garage, practice};
use crate::shapes::shape::{rule, with_orgs};
use crate::support::World;

/// The archive of user 1, by each entry's name.
fn exported(w: &World) -> BTreeMap<String, String> {
    w.run(&["person", "export", "users", "1", "--to", "one.zip", "--reason", "ticket 7"]).ok();
    let mut archive = zip::ZipArchive::new(std::fs::File::open(w.path("one.zip")).unwrap()).unwrap();
    let mut entries = BTreeMap::new();
    for at in 0..archive.len() {
        let (mut entry, mut text) = (archive.by_index(at).unwrap(), String::new());
        entry.read_to_string(&mut text).unwrap();
        entries.insert(entry.name().unwrap().to_string(), text);
    }
    entries
}

fn ids(entries: &BTreeMap<String, String>, table: &str) -> Vec<i64> {
    let rows = entries
        .iter()
        .filter(|(name, _)| name.ends_with(&format!("/{table}.jsonl")))
        .flat_map(|(_, text)| text.lines());
    itertools::sorted(rows.map(|row| serde_json::from_str::<Value>(row).unwrap()["id"].as_i64().unwrap())).collect()
}

#[test]
fn it_has_their_rows_and_files_and_the_names_of_their_blocks_and_nobody_elses_data() {
    let w = practice();
    let entries = exported(&w);
    assert_eq!(
        ["users", "sessions", "pets", "fosterings", "reports", "comments"].map(|table| ids(&entries, table)),
        [vec![1], vec![], vec![1, 2, 3, 4, 5, 6], vec![1, 2], vec![1, 2], vec![1, 3]]
    );
    let files: Vec<&String> =
        entries.iter().filter(|(name, _)| name.starts_with("files/")).map(|(_, text)| text).collect();
    assert_eq!(files, ["pets/1", "pets/2", "users/1"]);
    let manifest: Value = serde_json::from_str(&entries["manifest.json"]).unwrap();
    assert_eq!((&manifest["blocks"][0]["table"], manifest["blocks"].as_array().unwrap().len()), (&"bills".into(), 1));
    assert!(entries.values().all(|text| !text.contains("sesame") && !text.contains("user2@")));
    assert_eq!(
        w.rows("SELECT subject, reason FROM offboard.audit_log WHERE action = 'person.exported'"),
        ["person users 1|ticket 7"]
    );
}

#[test]
fn it_is_refused_for_staff_and_for_a_live_tenants_customer() {
    let w = practice();
    for (id, why) in [("4", "the tenant's decision"), ("5", "is staff"), ("x", "unknown key")] {
        w.run(&["person", "export", "users", id, "--to", "one.zip", "--reason", "asked"]).exits(1).says(why);
        assert!(!w.path("one.zip").exists());
    }
}

#[test]
fn it_has_no_address_of_their_objects_earlier_owner() {
    let entries = exported(&garage());
    assert_eq!(["services", "addresses"].map(|table| ids(&entries, table)), [vec![1, 2], vec![2]]);
}

#[test]
fn it_has_an_object_that_they_claim_by_a_column_of_its_own() {
    assert_eq!(ids(&exported(&garage()), "cars"), [1, 2]);
}

#[test]
fn it_has_their_own_review_and_no_buyers_order_of_their_listing() {
    let schema = "CREATE TABLE users (id int PRIMARY KEY, org_id int REFERENCES orgs);
        CREATE TABLE listings (id int PRIMARY KEY, org_id int REFERENCES orgs, seller_id int REFERENCES users);
        CREATE TABLE orders (id int PRIMARY KEY, listing_id int NOT NULL REFERENCES listings, buyer_id int REFERENCES users);
        CREATE TABLE reviews (id int PRIMARY KEY, listing_id int REFERENCES listings, user_id int REFERENCES users);
        INSERT INTO users VALUES (1, 0), (2, 0); INSERT INTO listings VALUES (1, 2, 1), (2, 2, 2);
        INSERT INTO orders VALUES (1, 1, 2), (2, 2, 1); INSERT INTO reviews VALUES (1, 1, 2), (2, 2, 1)";
    let rules = [
        rule("users", "customer", ""),
        rule("listings", "object", "owner = 'seller_id'; retain = '1y'"),
        rule("orders", "object", "tenant = 'listing_id'; owner = 'buyer_id'; retain = '1y'"),
        rule("reviews", "follows", "parent = ['listing_id', 'user_id']"),
    ];
    let entries = exported(&with_orgs(schema, &rules.concat()));
    assert_eq!(["listings", "orders", "reviews"].map(|table| ids(&entries, table)), [[1], [2], [2]]);
}
