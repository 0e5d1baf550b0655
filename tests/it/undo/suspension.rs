use itertools::Itertools;
use serde_json::{Value, json};

use super::{REQUESTS, age, restorable, undo, undoable};
use crate::outside::hooks::add_hook;
use crate::outside::receiver::Receiver;
use crate::shapes::shape::{ACME, rule, with_orgs};
use crate::support::World;
use crate::support::clinic::{NORTH, SOUTH};

const DISABLED: &str = "SELECT slug FROM clinics WHERE is_disabled ORDER BY 1";

fn with_grace() -> World {
    let w = World::clinic();
    w.configure("worker.grace = '1 day'");
    w
}

fn suspended_for(w: &World, interval: &str) {
    w.sql(&format!("UPDATE {REQUESTS} SET suspended_at = now() - interval '{interval}'"));
    w.run_once();
}

fn events(receiver: &Receiver) -> Vec<Value> {
    receiver.messages().iter().map(|message| message.body["type"].clone()).collect()
}

#[test]
fn a_due_request_suspends_at_once_and_the_grace_counts_from_then() {
    let w = with_grace();
    let request = w.request(NORTH);
    w.sql(&format!("UPDATE {REQUESTS} SET created_at = now() - interval '2 days', not_before = '2001-01-01'"));
    w.run_once();
    assert_eq!((w.rows(DISABLED), w.ids("sessions")), (vec!["north".to_owned()], vec![15, 21, 22]));
    w.run(&["status", "1"]).ok().says("pending, with the tenant suspended");

    let suspended = w.app_snapshot();
    suspended_for(&w, "23:50");
    assert_eq!(w.state(request), "pending");
    w.app_snapshot().assert_same(&suspended);
    suspended_for(&w, "24:00");
    assert_eq!(w.state(request), "done");
}

#[test]
fn cancelling_puts_the_flag_back_as_it_was() {
    for was_disabled in [false, true] {
        let w = with_grace();
        w.sql(&format!("UPDATE clinics SET is_disabled = {was_disabled} WHERE slug = 'north'"));
        let before = w.app_snapshot().without(&["public.sessions"]);
        w.request(NORTH);
        w.run_once();
        w.run(&["enable", NORTH.0]).exits(1).says("offboard cancel 1");
        w.run(&["cancel", "1"]).ok();
        suspended_for(&w, "2 days");
        assert_eq!(w.state(1), "cancelled");
        w.app_snapshot().without(&["public.sessions"]).assert_same(&before);
    }
}

#[test]
fn a_cancel_under_a_broken_policy_holds_once_that_is_mended() {
    let w = with_grace();
    let (before, policy) = (restorable(&w), w.read("policy.toml"));
    w.request(NORTH);
    w.run_once();
    w.set_policy("a typo");
    w.run(&["cancel", "1"]).exits(1).says("is withdrawn and will not split");
    w.set_policy(&policy);
    suspended_for(&w, "2 days");
    assert_eq!(w.state(1), "cancelled");
    restorable(&w).assert_same(&before);
}

#[test]
fn a_tenant_renamed_during_the_grace_is_rejected_and_enabled_again() {
    let w = with_grace();
    w.request(NORTH);
    w.run_once();
    w.sql("UPDATE clinics SET trade_name = 'Renamed' WHERE slug = 'north'");
    suspended_for(&w, "2 days");
    assert_eq!((w.state(1), w.count("clinics WHERE is_disabled")), ("rejected".to_owned(), 0));
}

#[test]
fn the_brake_counts_suspensions_and_suspends_nobody_that_it_stops() {
    let w = with_grace();
    w.configure("worker.max_per_hour = 1");
    w.request(NORTH);
    w.run_once();
    w.request(SOUTH);
    w.run_once();
    assert!(w.error(2).contains("brake"), "{}", w.error(2));
    assert_eq!(w.rows(DISABLED), ["north"]);
}

#[test]
fn cancelling_a_running_request_takes_its_before_hook_back() {
    let (w, receiver) = (World::clinic(), Receiver::start());
    add_hook(&w, &receiver, "identity", "when = 'before'");
    add_hook(&w, &receiver, "back", "when = 'undone'");
    // An export into a store that is not there keeps the request running.
    w.configure(&format!("export.store = 'exports'\nstores.exports.url = 'file://{}'", w.path("exports").display()));
    let before = w.app_snapshot().without(&["public.sessions"]);
    w.request(NORTH);
    w.run(&["run", "--once"]);
    assert_eq!(w.state(1), "running");

    w.run(&["cancel", "1"]).ok();
    w.run(&["run", "--once"]);
    assert_eq!(events(&receiver), ["tenant.leaving", "tenant.restored"]);
    w.app_snapshot().without(&["public.sessions"]).assert_same(&before);
}

#[test]
fn a_before_hook_that_has_failed_is_no_problem_after_a_cancel() {
    let (w, receiver) = (World::clinic(), Receiver::start());
    add_hook(&w, &receiver, "identity", "when = 'before'");
    receiver.answer(503, &[("retry-after", "3000")]);
    w.request(NORTH);
    w.run(&["run", "--once"]);
    assert_eq!(w.outbox().len(), 1);

    w.run(&["cancel", "1"]).ok();
    w.run_once();
    assert_eq!((w.outbox().len(), events(&receiver)), (0, vec![json!("tenant.leaving")]));
}

#[test]
fn a_final_hook_has_the_rows_from_before_the_split_and_waits_for_the_window_and_a_hold() {
    let (w, receiver) = (undoable(World::clinic()), Receiver::start());
    add_hook(&w, &receiver, "billing", "when = 'final'\nquery = 'SELECT slug FROM clinics WHERE id = $1'");
    w.split(NORTH);
    age(&w, "6 days 23:50");
    w.run_once();
    assert!(w.outbox().is_empty() && events(&receiver).is_empty());

    w.sql(&format!(
        "INSERT INTO offboard.legal_holds (tenant_id, reason, added_by) VALUES ('{}', 'case', 'me')",
        NORTH.0
    ));
    age(&w, "7 days");
    w.run_once();
    assert!(events(&receiver).is_empty());

    w.sql("UPDATE offboard.legal_holds SET lifted_at = now()");
    w.run_once();
    assert_eq!(events(&receiver), ["tenant.erased"]);
    assert_eq!(receiver.messages()[0].body["data"]["rows"], json!([{ "slug": "north" }]));
}

#[test]
fn with_no_window_a_final_hook_follows_done() {
    let (w, receiver) = (World::clinic(), Receiver::start());
    add_hook(&w, &receiver, "billing", "when = 'final'");
    add_hook(&w, &receiver, "search", "when = 'after'");
    w.split(NORTH);
    assert_eq!(events(&receiver), ["tenant.left", "tenant.erased"]);
}

#[test]
fn the_flag_goes_back_into_the_column_that_it_came_from_whatever_the_policy_names_by_then() {
    let [off, active] = ["column = 'off', yes = 'true', no = 'false'", "column = 'active', yes = 'false', no = 'true'"]
        .map(|keys| format!("disabled = {{ {keys} }}"));
    for (first, ending) in ["# no flag", &off].into_iter().cartesian_product(["cancel", "undo"]) {
        let w = undoable(with_orgs(
            "ALTER TABLE orgs ADD off boolean NOT NULL DEFAULT false, ADD active boolean NOT NULL DEFAULT true;
             CREATE TABLE notes (id int PRIMARY KEY, org_id int)",
            &format!("{first}{}", rule("notes", "owned", "")),
        ));
        w.configure("worker.grace = '1 day'");
        w.request(ACME);
        w.run_once();
        w.edit_policy(first, &active);
        if ending == "undo" {
            suspended_for(&w, "2 days");
            undo(&w, 1).ok();
        } else {
            w.run(&["cancel", "1"]).ok();
        }
        assert_eq!(w.ids("orgs WHERE active AND NOT off"), [0, 1, 2, 3], "{first}, {ending}");
    }
}

#[test]
fn an_undo_enables_the_tenant_in_the_column_that_has_replaced_its_flag() {
    let off = "column = 'off', yes = 'true', no = 'false'";
    let active = "column = 'active', yes = 'false', no = 'true'";
    let since = "column = 'since', yes = 'now()', no = 'NULL'";
    let migrations = [
        ("UPDATE orgs SET active = NOT off; ALTER TABLE orgs DROP off", active),
        ("UPDATE orgs SET since = now() WHERE off; ALTER TABLE orgs DROP off", since),
        ("UPDATE orgs SET since = now() WHERE off", since),
    ];
    for (migration, keys) in migrations {
        let w = undoable(with_orgs(
            "ALTER TABLE orgs ADD off boolean NOT NULL DEFAULT false; CREATE TABLE notes (id int PRIMARY KEY, org_id int)",
            &format!("disabled = {{ {off} }}{}", rule("notes", "owned", "")),
        ));
        w.split(ACME);
        w.sql(&format!(
            "ALTER TABLE orgs ADD active boolean NOT NULL DEFAULT true, ADD since timestamptz; {migration}"
        ));
        w.edit_policy(off, keys);
        w.run(&["approve", "--yes"]).ok();
        super::undo_skipping(&w, 1);
        assert_eq!(w.ids("orgs WHERE active AND since IS NULL"), [0, 1, 2, 3], "{migration}");
    }
}

#[test]
fn a_third_state_comes_back_into_a_column_that_has_become_an_enum() {
    let w = with_orgs(
        "ALTER TABLE orgs ADD state text DEFAULT 'unpaid'",
        r#"disabled = { column = 'state', yes = "'closed'", no = "'active'" }"#,
    );
    w.configure("worker.grace = '1 day'");
    w.request(ACME);
    w.run_once();
    w.sql(
        "CREATE TYPE state AS ENUM ('active', 'unpaid', 'closed');
         ALTER TABLE orgs ALTER state DROP DEFAULT, ALTER state TYPE state USING state::state",
    );
    w.run(&["cancel", "1"]).ok();
    assert_eq!(w.ids("orgs WHERE state = 'unpaid'"), [0, 1, 2, 3]);
}

#[test]
fn a_half_split_that_is_retried_and_cancelled_is_still_a_problem() {
    let w = undoable(World::quiet_crowd().in_chunks_of(10));
    w.split_up_to(NORTH, 1);
    w.sql("UPDATE clinics SET is_disabled = false WHERE id = north()");
    w.run_once();
    for command in [["enable", NORTH.0], ["retry", "1"], ["cancel", "1"]] {
        w.run(&command).ok();
    }
    assert!(w.problems().contains("offboard undo 1"), "{}", w.problems());
}

#[test]
fn a_request_that_fails_after_its_before_hook_says_that_the_tenant_stays() {
    let (w, receiver) = (World::clinic(), Receiver::start());
    ["before", "undone"].iter().for_each(|when| add_hook(&w, &receiver, when, &format!("when = '{when}'")));
    w.sql(
        "ALTER TABLE users ADD CONSTRAINT stays CHECK (clinic_id <> '00000000-0000-0000-0000-000000000001') NOT VALID",
    );
    let request = w.request(NORTH);
    w.run(&["run", "--once"]);
    assert_eq!(
        (w.state(request), events(&receiver)),
        ("failed".into(), vec![json!("tenant.leaving"), json!("tenant.restored")])
    );
}

#[test]
fn a_half_split_that_was_retried_in_vain_is_still_undone() {
    let w = undoable(World::quiet_crowd().in_chunks_of(10));
    let before = restorable(&w);
    w.split_up_to(NORTH, 1);
    w.sql("UPDATE clinics SET trade_name = trade_name || '!', is_disabled = false WHERE id = north()");
    w.run_once();
    w.run(&["enable", NORTH.0]).ok();
    w.run(&["retry", "1"]).ok();
    undo(&w, 1).exits(1).says("offboard cancel 1");
    w.run_once();
    assert!(w.state(1) == "rejected" && w.problems().contains("offboard undo 1"), "{}", w.problems());

    w.sql("UPDATE clinics SET trade_name = rtrim(trade_name, '!') WHERE id = north()");
    undo(&w, 1).ok();
    w.run_once();
    restorable(&w).assert_same(&before);
}

#[test]
fn the_final_hook_of_a_request_that_was_given_up_is_not_sent_while_a_later_one_can_be_undone() {
    let (w, receiver) = (undoable(World::quiet_crowd().in_chunks_of(10)), Receiver::start());
    add_hook(&w, &receiver, "final", "when = 'final'");
    w.split_up_to(NORTH, 1);
    w.sql("UPDATE clinics SET is_disabled = false WHERE id = north()");
    w.run_once();
    w.run(&["enable", NORTH.0]).ok();
    w.split(NORTH);
    for (request, sent) in [("1", 0), ("2", 1)] {
        w.run(&["finalise", request]).ok();
        w.run_once();
        assert_eq!(events(&receiver).len(), sent);
    }
}
