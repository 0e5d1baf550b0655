//! An approval covers what was shown, and nothing newer.

use std::fs;

use serde_json::{Value, json};

use super::teams;
use crate::shapes::shape::{ACME, rule, with_orgs};
use crate::support::api::{Answer, Api};
use crate::support::backup::ONE;
use crate::support::{Tenant, World, wait_until};

/// The one item that waits, once it has these words.
#[track_caller]
fn shown(api: &Api, words: &str) -> Value {
    let mut items = Value::Null;
    wait_until(words, || {
        items = api.get("/api/approvals").is(200).json()["items"].clone();
        items.to_string().contains(words)
    });
    assert_eq!(items.as_array().unwrap().len(), 1, "{items}");
    items[0].clone()
}

#[track_caller]
fn approve(api: &Api, key: &str, shown: &Value) -> Answer {
    api.post_as(key, "/api/approvals", json!({ "item": shown["item"], "fingerprint": shown["fingerprint"] }))
}

#[test]
fn the_brake_is_approved_by_a_key_made_for_that_and_not_for_a_request_that_came_since() {
    let w = teams();
    w.configure("worker.max_per_hour = 1");
    let (api, key) = (w.api(), w.create_key(&["chief", "--may", "approve"]));
    assert_eq!(api.get("/api/approvals").is(200).json(), json!({ "items": [] }));
    api.delete(Tenant("1", "Team 1", "Team 1")).is(200);
    api.delete(Tenant("2", "Team 2", "Team 2")).is(202);
    let first = shown(&api, "Team 2");
    approve(&api, &api.key, &first).is(403).says("`approve`");

    api.delete(Tenant("3", "Team 3", "Team 3")).is(202);
    let second = shown(&api, "Team 3");
    approve(&api, &key, &first).is(409).says("nothing was approved");
    api.post_as(&key, "/api/approvals", json!({ "item": "brake" })).is(400).says("fingerprint");
    assert_eq!(w.count("offboard.decommission_requests WHERE approved_at IS NOT NULL"), 0);

    assert_eq!(approve(&api, &key, &second).is(200).json()["fingerprint"], second["fingerprint"]);
    [2, 3].into_iter().for_each(|request| w.wait_for_state(request, "done"));
    assert_eq!(w.ids("notes"), Vec::from_iter(4..=12));
    assert_eq!(w.rows("SELECT actor FROM offboard.audit_log WHERE action = 'request.approved'"), ["key chief"; 2]);
    approve(&api, &key, &second).is(404).says("nothing called `brake`");
}

#[test]
fn the_doubts_of_one_request_are_not_approved_for_the_next() {
    let w = with_orgs(
        "CREATE TABLE purses (id int PRIMARY KEY, org_id int REFERENCES orgs);
         CREATE TABLE entries (id int PRIMARY KEY, purse_id int REFERENCES purses, org_id int);
         INSERT INTO purses VALUES (1, 2); INSERT INTO entries VALUES (1, 1, 2), (2, 1, 1)",
        &[rule("purses", "owned", ""), rule("entries", "owned", "")].concat(),
    );
    let (api, key) = (w.api(), w.create_key(&["chief", "--may", "approve"]));
    w.request(ACME);
    let first = shown(&api, "purse_id");
    api.post("/api/requests/1/cancel", Value::Null).is(200);
    let request = w.request(ACME);
    let second = shown(&api, "purse_id");
    assert_eq!((&second["item"], &second["doubts"]), (&json!("tenant:1"), &first["doubts"]));
    approve(&api, &key, &first).is(409);
    assert_eq!(w.ids("entries"), [1, 2]);

    approve(&api, &key, &second).is(200);
    w.wait_for_state(request, "done");
    assert_eq!(w.ids("entries"), [1]);
}

#[test]
fn a_policy_that_was_edited_again_is_not_approved() {
    let w = World::papers();
    w.split(ONE);
    // Or the daemon would begin with one, which accepts the policy that it has read, however much later.
    w.cleanup();
    let (api, key) = (w.api(), w.create_key(&["chief", "--may", "approve"]));
    w.edit_policy("6 years", "5 years");
    let first = shown(&api, "bill");
    w.edit_policy("5 years", "1 day");
    approve(&api, &key, &first).is(409);
    w.edit_policy("1 day", "5 years");
    approve(&api, &key, &first).is(200);
    assert_eq!(api.get("/api/approvals").is(200).json(), json!({ "items": [] }));
}

#[test]
fn a_ledger_that_has_lost_a_file_stops_an_undo_and_is_written_again_by_an_approval() {
    let w = World::papers();
    // Or the daemon would begin with one, beside the test.
    w.cleanup();
    let (api, key) = (w.api(), w.create_key(&["chief", "--may", "approve,undo"]));
    let marker = w.store().join("offboard-ledger/marker");
    fs::remove_file(&marker).unwrap();
    api.post_as(&key, "/api/requests/1/undo", json!({ "reason": "a mistake" })).is(503).says("marker");
    approve(&api, &key, &shown(&api, "marker")).is(200);
    assert!(marker.exists());
}

#[test]
fn a_deletion_that_the_ledger_cannot_take_says_that_it_is_queued_all_the_same() {
    let w = World::papers();
    w.run_once();
    let api = w.api();
    fs::remove_file(w.store().join("offboard-ledger/marker")).unwrap();
    let answer = api.delete(ONE).is(503).says("has taken effect").says("Do not repeat");
    assert_eq!((answer.header("location"), w.state(1).as_str()), ("/api/requests/1", "pending"));
}
