use serde_json::json;

use super::receiver::{Receiver, SECRET};
use crate::support::clinic::{NORTH, SOUTH};
use crate::support::outside::ONE;
use crate::support::{World, free_port, wait_until};
use crate::undo::{undo, undoable};

pub fn add_hook(w: &World, receiver: &Receiver, name: &str, keys: &str) {
    w.set_policy(&format!("{}\n[[hook]]\nname = '{name}'\n{keys}\n", w.read("policy.toml")));
    w.configure(&format!("hooks.{name} = {{ url = '{}/{name}?token=url-token', secret = '{SECRET}' }}", receiver.url));
}

fn seconds_until_due(w: &World) -> i64 {
    w.value("SELECT ceil(extract(epoch FROM due_at - now())) FROM offboard.outbox WHERE task = 'hook'").parse().unwrap()
}

#[test]
fn hooks_are_signed_and_carry_the_staff_and_the_rows_from_before_the_wipe() {
    let (w, receiver) = (World::clinic(), Receiver::start());
    add_hook(&w, &receiver, "identity", "when = 'before'");
    let query = "SELECT email FROM users WHERE clinic_id = $1 AND role = 'vet' ORDER BY id -- the vets";
    add_hook(&w, &receiver, "billing", &format!("when = 'after'\nquery = \"{query}\""));
    w.split(NORTH);

    let [before, after] = &receiver.messages()[..] else { panic!("{:?}", receiver.messages()) };
    assert!(before.is_signed && after.is_signed && before.id != after.id);
    let staff = ["11", "12", "13", "14"];
    assert_eq!((before.path.as_str(), &before.body["type"]), ("/identity", &json!("tenant.leaving")));
    assert_eq!(before.body["data"], json!({ "tenant_id": NORTH.0, "staff": staff, "rows": [] }));
    assert_eq!((after.path.as_str(), &after.body["type"]), ("/billing", &json!("tenant.left")));
    let rows = json!([{ "email": "user11@example.com" }, { "email": "user12@example.com" }]);
    assert_eq!(after.body["data"], json!({ "tenant_id": NORTH.0, "staff": staff, "rows": rows }));
    chrono::DateTime::parse_from_rfc3339(after.body["timestamp"].as_str().unwrap()).unwrap();
    assert!(!format!("{:?}", w.snapshot().0).contains("user12@example.com"));
}

#[test]
fn the_split_waits_for_a_before_hook_with_the_sessions_already_cut() {
    let (w, receiver) = (World::clinic(), Receiver::start());
    add_hook(&w, &receiver, "identity", "when = 'before'");
    receiver.answer(500, &[]);
    let request = w.request(NORTH);
    w.run(&["run", "--once"]).never_says("url-token").never_says(SECRET);

    assert_eq!(w.state(request), "running");
    assert!(w.error(request).contains("hook `identity`") && w.error(request).contains("500"), "{}", w.error(request));
    assert_eq!((w.ids("sessions"), w.count("pets")), (vec![15, 21, 22], 7));

    receiver.answer(200, &[]);
    w.finish(request);
    assert!(receiver.messages().iter().all(|message| message.id == receiver.messages()[0].id));
}

#[test]
fn a_hook_that_is_down_for_a_day_delays_done_and_loses_nothing() {
    let (w, receiver) = (World::orgs(), Receiver::start());
    w.add_files("notes", ONE, &["t/1/a"]);
    add_hook(&w, &receiver, "billing", "when = 'after'\nquery = 'SELECT file FROM notes WHERE org_id = $1;'");
    receiver.answer(503, &[]);
    let request = w.split_until_stuck(ONE, "503");
    assert!(w.files().is_empty());

    for (attempts, seconds) in [(9, 512), (40, 3600)] {
        w.sql(&format!(
            "UPDATE offboard.outbox SET attempts = {attempts}, due_at = now(), created_at = now() - interval '1 day'"
        ));
        w.run(&["run", "--once"]);
        assert!((seconds - 100..=seconds).contains(&seconds_until_due(&w)));
    }
    receiver.answer(202, &[]);
    w.finish(request);

    let messages = receiver.messages();
    assert!(messages.iter().all(|m| m.is_signed && m.id == messages[0].id && m.body == messages[0].body));
    assert_eq!(messages.last().unwrap().body["data"]["rows"], json!([{ "file": "t/1/a" }]));
}

#[test]
fn retry_after_is_obeyed() {
    let (w, receiver) = (World::orgs(), Receiver::start());
    add_hook(&w, &receiver, "billing", "when = 'after'");
    receiver.answer(429, &[("retry-after", "7200")]);
    w.split_until_stuck(ONE, "429");
    w.run(&["run", "--once"]);

    assert!((7100..=7200).contains(&seconds_until_due(&w)));
    assert_eq!(receiver.messages().len(), 1);
}

#[test]
fn a_redirect_is_not_followed() {
    let (w, receiver) = (World::orgs(), Receiver::start());
    add_hook(&w, &receiver, "billing", "when = 'after'");
    receiver.answer(307, &[("location", "/elsewhere")]);
    w.split_until_stuck(ONE, "redirects are not followed");
    assert!(receiver.messages().iter().all(|message| message.path == "/billing"));
}

#[test]
fn a_silent_or_absent_receiver_is_a_failure_that_hides_the_url() {
    let (w, receiver) = (World::orgs(), Receiver::start());
    add_hook(&w, &receiver, "billing", "when = 'after'");
    w.configure("hooks.billing.timeout = '200ms'");
    receiver.answer(0, &[]);
    let request = w.split_until_stuck(ONE, "did not answer within 200ms");

    // The receiver's own port, once closed, could be given to another test's.
    let closed = format!("http://127.0.0.1:{}/billing?token=url-token", free_port().unwrap());
    w.configure(&format!("hooks.billing = {{ url = '{closed}', timeout = '15s' }}"));
    w.run(&["outbox", "retry"]).ok();
    w.run(&["run", "--once"]).says("cannot reach it").never_says("url-token");
    assert!(!w.error(request).contains("url-token"));
}

#[test]
fn a_shutdown_does_not_wait_for_a_hook_and_costs_it_no_attempt() {
    let (w, receiver) = (World::orgs(), Receiver::start());
    add_hook(&w, &receiver, "billing", "when = 'after'");
    w.configure("hooks.billing.timeout = '1h'");
    receiver.answer(0, &[]);
    w.request(ONE);
    let daemon = w.daemon();
    wait_until("the hook is called", || !receiver.messages().is_empty());

    daemon.terminate().ok();
    assert_eq!(w.rows("SELECT attempts FROM offboard.outbox WHERE task = 'hook'"), ["0"]);
}

#[test]
fn a_tenant_whose_key_is_live_again_is_not_reported_as_gone() {
    let (w, receiver) = (World::orgs(), Receiver::start());
    add_hook(&w, &receiver, "billing", "when = 'after'");
    receiver.answer(503, &[("retry-after", "600")]);
    let request = w.split_until_stuck(ONE, "503");
    w.sql("INSERT INTO orgs VALUES ('1', 'A new organisation')");

    w.finish(request);
    assert_eq!(receiver.messages().len(), 1);
}

#[test]
fn hooks_name_the_successor() {
    let (w, receiver) = (World::clinic(), Receiver::start());
    add_hook(&w, &receiver, "billing", "when = 'after'");
    let request = w.request(NORTH);
    w.sql(&format!("UPDATE offboard.decommission_requests SET successor_id = '{}', successor_name = 'south'", SOUTH.0));
    w.finish(request);
    assert_eq!(receiver.messages()[0].body["data"]["successor"], json!({ "id": SOUTH.0, "name": "south" }));
}

#[test]
fn a_restored_message_that_is_stuck_does_not_follow_the_next_departure() {
    let (w, down, up) = (undoable(World::orgs()), Receiver::start(), Receiver::start());
    add_hook(&w, &down, "back", "when = 'undone'");
    add_hook(&w, &up, "billing", "when = 'after'");
    down.answer(503, &[]);
    w.split(ONE);
    undo(&w, 1).ok();
    assert_eq!(w.rows("SELECT target FROM offboard.outbox"), ["back"]);

    let second = w.request(ONE);
    w.run(&["run", "--once"]);
    let tries = down.messages().len();
    down.answer(204, &[]);
    w.finish(second);
    assert_eq!((down.messages().len(), up.messages().len(), w.outbox().len()), (tries, 2, 0));
}

#[test]
fn a_daemon_that_lacks_a_new_hooks_settings_is_a_problem_until_it_is_restarted() {
    let (w, receiver) = (World::clinic(), Receiver::start());
    let daemon = w.daemon();
    daemon.wait_for_log("cleaned up");
    add_hook(&w, &receiver, "billing", "when = 'after'");
    let request = w.request(NORTH);
    daemon.wait_for_log("the hook `billing` is not set up");
    w.wait_for_rows("SELECT count(error) FROM offboard.decommission_requests", &["1"]);
    assert!(w.problems().contains("restart it if the settings have changed"), "{}", w.problems());

    daemon.terminate().ok();
    w.finish(request);
    assert_eq!(w.problems(), "");
}
