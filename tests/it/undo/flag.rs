//! A request that ends with its tenant staying, when the flag or a hook's query is in the way.

use serde_json::json;

use super::{REQUESTS, undo, undo_skipping, undoable};
use crate::outside::hooks::add_hook;
use crate::outside::receiver::Receiver;
use crate::shapes::shape::{ACME, BETA, rule, with_orgs};
use crate::support::{Output, Tenant, World};

const NAMESAKE: &str = "INSERT INTO orgs VALUES (4, 'acme')";
const DELETED: &str = "orgs WHERE deleted_at IS NOT NULL";
const REFUSE: &str = "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'no'; END$$";

/// A name is free once its tenant is soft-deleted. Tenants 1 and 2 have a note each.
fn soft_deleting(keys: &str) -> World {
    undoable(with_orgs(
        "ALTER TABLE orgs ADD deleted_at timestamptz, ADD motto text;
         CREATE UNIQUE INDEX live_name ON orgs (name) WHERE deleted_at IS NULL;
         CREATE TABLE notes (id int PRIMARY KEY, org_id int REFERENCES orgs); INSERT INTO notes VALUES (1, 1), (2, 2);
         CREATE TABLE bills (id int PRIMARY KEY, org_id int REFERENCES orgs); INSERT INTO bills VALUES (1, 1)",
        &format!(
            "{keys}\ndisabled = {{ column = 'deleted_at', yes = 'now()', no = 'NULL' }}{}{}",
            rule("notes", "owned", ""),
            rule("bills", "object", "retain = '5 years'")
        ),
    ))
}

fn suspended(w: World) -> World {
    w.configure("worker.grace = '1 day'");
    w.request(ACME);
    w.run_once();
    w
}

fn end_the_grace(w: &World) {
    w.configure("worker.grace = '0s'");
    w.run(&["run", "--once"]);
}

fn take_back(w: &World, is_undone: bool) -> Output {
    if is_undone {
        end_the_grace(w);
        return undo(w, 1);
    }
    w.run(&["cancel", "1"])
}

#[test]
fn a_cancel_that_cannot_put_the_flag_back_still_holds() {
    for is_locked in [false, true] {
        let w = suspended(soft_deleting(""));
        w.configure("worker.lock_timeout = '20ms'");
        let lock = is_locked.then(|| w.barrier("SELECT FROM orgs WHERE id = 1 FOR UPDATE"));
        w.sql(if is_locked { "SELECT" } else { NAMESAKE });
        let cause = if is_locked { "lock timeout" } else { "live_name" };
        w.run(&["cancel", "1"]).exits(1).says("will not split").says("still suspended").says(cause);
        assert!(w.problems().contains(cause), "{}", w.problems());

        w.request(BETA);
        end_the_grace(&w);
        assert_eq!((w.state(1), w.state(2), w.ids("notes")), ("pending".into(), "done".into(), vec![1]));
        lock.into_iter().for_each(|lock| lock.release());
        w.sql("DELETE FROM orgs WHERE id = 4");
        w.run_once();
        assert_eq!((w.state(1), w.ids("notes"), w.ids(DELETED)), ("cancelled".into(), vec![1], vec![]));
        assert_eq!(w.problems(), "");
    }
}

#[test]
fn a_withdrawal_that_cannot_end_yet_holds_up_its_own_tenant_s_next_request_only() {
    let (w, acme) = (soft_deleting(""), Tenant("1", "acme", "Shop"));
    w.sql("UPDATE orgs SET motto = 'Shop' WHERE id IN (1, 2)");
    w.edit_policy("display_name = 'name'", "display_name = 'motto'");
    w.configure("worker.grace = '1 day'");
    w.request(acme);
    w.run_once();
    w.sql(NAMESAKE);
    w.run(&["cancel", "1"]).exits(1).says("still suspended");

    w.request(acme);
    w.request(Tenant("2", "beta", "Shop"));
    end_the_grace(&w);
    assert_eq!([1, 2, 3].map(|id| w.state(id)), ["pending", "pending", "done"]);
    assert_eq!(w.ids("notes"), [1]);
}

#[test]
fn a_request_that_can_neither_go_on_nor_end_is_a_problem_and_keeps_no_other_waiting() {
    let refused = format!(
        "{REFUSE}; CREATE TRIGGER no BEFORE DELETE ON notes FOR EACH ROW WHEN (OLD.id = 1) EXECUTE FUNCTION refuse()"
    );
    let renamed = "UPDATE orgs SET name = 'gamma' WHERE id = 1".to_owned();
    for (change, stalled, ended) in [(refused, "running", "failed"), (renamed, "pending", "rejected")] {
        let w = suspended(soft_deleting(""));
        w.sql(&format!("{change}; {NAMESAKE}"));
        w.request(BETA);
        end_the_grace(&w);
        assert_eq!((w.state(1), w.state(2), w.ids("notes")), (stalled.into(), "done".into(), vec![1]));
        assert!(w.problems().contains("disabled flag back") && w.problems().contains("live_name"), "{}", w.problems());

        w.sql("DELETE FROM orgs WHERE id IN (3, 4)");
        w.run(&["run", "--once"]);
        assert_eq!((w.state(1), w.ids("notes"), w.ids(DELETED)), (ended.into(), vec![1], vec![]));
    }
}

#[test]
fn the_application_s_newer_value_of_the_flag_stays() {
    let states = || {
        let flag = r#"disabled = { column = 'state', yes = "'suspended'", no = "'active'" }"#;
        let schema =
            "ALTER TABLE orgs ADD state text DEFAULT 'active'; CREATE TABLE notes (id int PRIMARY KEY, org_id int)";
        undoable(with_orgs(schema, &format!("{flag}{}", rule("notes", "owned", ""))))
    };
    for is_undone in [false, true] {
        let cases = [(states(), "state = 'banned'", false), (soft_deleting(""), "deleted_at = '2031-01-01'", true)];
        for (w, newer, is_disabled) in cases {
            let w = suspended(w);
            w.sql(&format!("UPDATE orgs SET {newer} WHERE id = 1"));
            assert_eq!(take_back(&w, is_undone).ok().text().contains("offboard enable 1"), is_disabled);
            assert_eq!(w.ids(&format!("orgs WHERE {newer} AND name = 'acme'")), [1], "{newer}, {is_undone}");
        }
    }
}

#[test]
fn a_time_that_the_application_has_only_rounded_is_no_newer_value() {
    for is_undone in [false, true] {
        let w = suspended(soft_deleting(""));
        // So that it is not the `now()` of the command either.
        w.sql(&format!(
            "UPDATE orgs SET deleted_at = '2020-01-01 00:00:00.123' WHERE id = 1;
             UPDATE {REQUESTS} SET disabled_from = disabled_from || '{{\"written\": \"2020-01-01 00:00:00.123456\"}}'"
        ));
        take_back(&w, is_undone).ok().never_says("offboard enable");
        assert_eq!((w.ids(DELETED), w.ids("notes")), (vec![], vec![1, 2]));
    }
}

#[test]
fn a_trigger_that_swallows_the_flag_s_old_value_is_a_problem() {
    for is_undone in [false, true] {
        let w = suspended(soft_deleting(""));
        w.sql(
            "CREATE FUNCTION swallow() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RETURN NULL; END$$;
             CREATE TRIGGER no BEFORE UPDATE ON orgs FOR EACH ROW WHEN (NEW.deleted_at IS NULL) EXECUTE FUNCTION swallow()",
        );
        take_back(&w, is_undone).exits(1).says("look for a trigger on orgs");
        assert!(w.problems().contains("disabled flag back"), "{}", w.problems());
        w.sql("DROP TRIGGER no ON orgs");
        if is_undone { undo(&w, 1) } else { w.run(&["cancel", "1"]) }.ok();
        assert_eq!((w.ids(DELETED), w.ids("notes")), (vec![], vec![1, 2]));
    }
}

#[test]
fn a_withdrawn_request_sends_no_hook_although_it_cannot_end_yet() {
    let (w, receiver) = (soft_deleting(""), Receiver::start());
    add_hook(&w, &receiver, "leaving", "when = 'before'");
    receiver.answer(503, &[]);
    w.request(ACME);
    w.run(&["run", "--once"]);
    w.sql(NAMESAKE);
    w.run(&["cancel", "1"]).exits(1).says("will not split");

    let sent = receiver.messages().len();
    receiver.answer(200, &[]);
    w.run(&["outbox", "retry"]).ok();
    w.run(&["run", "--once"]);
    assert_eq!((receiver.messages().len(), w.outbox().len()), (sent, 0));
}

#[test]
fn a_changed_tombstone_is_enabled_all_the_same() {
    let w = soft_deleting("");
    w.split(ACME);
    w.sql("UPDATE orgs SET name = 'newer' WHERE id = 1");
    undo_skipping(&w, 1);
    assert_eq!((w.ids("orgs WHERE name = 'newer'"), w.ids(DELETED), w.ids("notes")), (vec![1], vec![], vec![1, 2]));
}

#[test]
fn a_name_that_is_taken_among_the_enabled_is_a_conflict() {
    // A wiped name gives way. One that was kept cannot, so its tenant stays disabled.
    for (keys, named, disabled) in [("", vec![4], vec![]), ("keep = ['name']", vec![1, 4], vec![1])] {
        let w = soft_deleting(keys);
        w.split(ACME);
        w.sql(NAMESAKE);
        let before = w.app_snapshot();
        undo(&w, 1).exits(1).says("live_name").says("Nothing was changed");
        w.app_snapshot().assert_same(&before);

        let output = undo_skipping(&w, 1);
        assert_eq!(output.text().contains("offboard enable 1"), !disabled.is_empty(), "{}", output.text());
        assert_eq!((w.ids("orgs WHERE name = 'acme'"), w.ids(DELETED), w.ids("notes")), (named, disabled, vec![1, 2]));
    }
}

#[test]
fn an_undo_that_a_trigger_stops_at_the_flag_is_a_problem_until_that_is_skipped() {
    let w = soft_deleting("");
    w.split(ACME);
    w.sql(&format!(
        "{REFUSE}; CREATE TRIGGER no BEFORE UPDATE ON orgs FOR EACH ROW WHEN (NEW.deleted_at IS NULL) EXECUTE FUNCTION refuse()"
    ));
    undo(&w, 1).exits(1).says("--skip-conflicts would leave the tenant disabled");
    assert!(w.problems().contains("offboard undo 1"), "{}", w.problems());
    undo_skipping(&w, 1).says("offboard enable 1");
    assert_eq!((w.ids(DELETED), w.ids("notes"), w.problems()), (vec![1], vec![1, 2], String::new()));
}

#[test]
fn a_failing_query_holds_up_its_undone_hook_and_not_the_tenant() {
    for is_undone in [false, true] {
        let (w, receiver) = (soft_deleting(""), Receiver::start());
        add_hook(&w, &receiver, "back", "when = 'undone'\nquery = 'SELECT (SELECT name FROM orgs WHERE id >= $1)'");
        if is_undone {
            w.split(ACME);
            undo(&w, 1).ok();
        } else {
            add_hook(&w, &receiver, "leaving", "when = 'before'");
            receiver.answer(503, &[]);
            w.request(ACME);
            w.run(&["run", "--once"]);
            receiver.answer(200, &[]);
            w.run(&["cancel", "1"]).ok();
        }
        w.run(&["run", "--once"]);
        assert_eq!((w.ids(DELETED), w.ids("notes")), (vec![], vec![1, 2]));
        assert_eq!(w.count(&format!("{REQUESTS} WHERE state IN ('cancelled', 'undone')")), 1);
        assert!(w.problems().contains("in the query of hook `back`"), "{}", w.problems());

        w.edit_policy("id >= $1", "id = $1");
        w.run(&["outbox", "retry"]).ok();
        w.run_once();
        let sent = receiver.messages().pop().unwrap().body;
        assert_eq!((&sent["type"], &sent["data"]["rows"]), (&json!("tenant.restored"), &json!([{ "name": "acme" }])));
    }
}
