//! API keys.

use std::thread;

use serde_json::json;

use crate::support::World;
use crate::support::clinic::NORTH;

#[test]
fn a_key_is_shown_once_stored_hashed_and_audited() {
    let w = World::clinic();
    let key = w.create_key(&["billing"]);
    assert!(key.starts_with("offboard_") && key.len() == 73, "{key}");
    let viewer = w.run_json(&["keys", "create", "viewer", "--read-only"]);
    assert_ne!(viewer["key"], key);
    assert!(!w.snapshot().contains(&key[9..]));

    w.run(&["keys", "revoke", "billing"]).ok();
    w.run(&["keys", "revoke", "billing"]).ok();
    w.run(&["keys", "revoke", &key]).exits(1).says("no key has that name").never_says(&key);
    w.run(&["keys", "create", "billing"]).exits(1).says("taken");
    for name in ["", " padded", "two\nlines", &"n".repeat(101)] {
        w.run(&["keys", "create", name]).exits(1).says("printable characters");
    }
    w.run(&["keys", "list"]).ok().says("revoked").says("read-only").never_says(&key[9..]);
    assert_eq!(w.run_json(&["keys", "list"]).as_array().unwrap().len(), 2);
    assert_eq!(
        w.rows("SELECT action, subject FROM offboard.audit_log ORDER BY id"),
        ["key.created|key billing", "key.created|key viewer", "key.revoked|key billing"]
    );
}

#[test]
fn a_key_works_from_its_creation_to_its_revocation_and_a_read_only_one_changes_nothing() {
    let w = World::clinic();
    let (api, before) = (w.api(), w.app_snapshot());
    let key = w.create_key(&["viewer", "--read-only"]);
    let call = |method| api.prepare(method, "/api/tenant").bearer_auth(&key);
    api.send(call("GET")).is(200);
    api.send(call("PUT").json(&json!({ "tenantId": NORTH.0, "isDisabled": true }))).is(403).says("read-only");
    api.send(call("DELETE").json(&json!({ "tenantId": NORTH.0, "name": NORTH.1, "displayName": NORTH.2 }))).is(403);
    w.app_snapshot().assert_same(&before);

    w.run(&["keys", "revoke", "viewer"]).ok();
    api.send(call("GET")).is(401);
    api.get("/api/tenant").is(200);
}

#[test]
fn the_api_takes_neither_a_stored_hash_nor_a_browsers_login() {
    let w = World::clinic();
    let api = w.api();
    let hash = w.value("SELECT hash FROM offboard.api_keys");
    api.send(api.prepare("GET", "/api/tenant").bearer_auth(format!("offboard_{hash}"))).is(401);
    api.send(api.prepare("GET", "/api/tenant").basic_auth("any", Some(&api.key))).is(401);
}

#[test]
fn a_flood_of_wrong_keys_takes_one_connection_and_locks_nobody_out() {
    let w = World::clinic();
    let api = w.api();
    let wrong = |n: usize| api.send(api.prepare("GET", "/api/tenant").bearer_auth(format!("offboard_{n:064}")));
    let barrier = w.barrier("LOCK offboard.api_keys");
    thread::scope(|scope| {
        for caller in 0..32 {
            scope.spawn(move || (0..10).for_each(|n| drop(wrong(caller * 10 + n).is(401))));
        }
        barrier.wait_for_arrival();
        // Neither what cannot be a key nor the daemon's own work waits behind them.
        api.send(api.prepare("GET", "/api/tenant").bearer_auth("guess")).is(401);
        w.wait_for_state(w.request(NORTH), "done");
        assert_eq!(w.count("pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation'"), 1);
        barrier.release();
        api.get("/api/tenant").is(200);
    });
    api.get("/api/tenant").is(200);
}
