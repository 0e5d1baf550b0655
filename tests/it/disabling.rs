//! `disable`, `enable` and `PUT /api/tenant`.

use serde_json::json;

use crate::support::World;
use crate::support::clinic::{NORTH, SOUTH, SYSTEM};

const DISABLED: &str = "SELECT slug FROM clinics WHERE is_disabled";
const COLUMN: &str = r#"disabled = { column = "is_disabled", yes = "true", no = "false" }"#;

#[test]
fn disabling_logs_the_staff_out_and_enabling_brings_everything_else_back() {
    let w = World::clinic();
    let before = w.app_snapshot().without(&["public.sessions"]);
    w.run(&["disable", NORTH.0, "--reason", "unpaid"]).ok().says("is disabled; 2 sessions cut");
    assert_eq!(w.rows(DISABLED), ["north"]);
    assert_eq!(w.ids("sessions"), [15, 21, 22]);
    assert_eq!(w.run_json(&["disable", NORTH.0])["changed"], false);

    w.cleanup();
    w.run(&["enable", NORTH.0]).ok().says("is enabled");
    w.app_snapshot().without(&["public.sessions"]).assert_same(&before);
    assert_eq!(w.ids("sessions"), [15, 21, 22]);
    assert_eq!(
        w.rows(&format!(
            "SELECT action, reason FROM offboard.audit_log WHERE subject = 'tenant {}' ORDER BY id",
            NORTH.0
        )),
        ["tenant.disabled|unpaid", "tenant.disabled|NULL", "tenant.enabled|NULL"]
    );
}

#[test]
fn a_put_does_the_same_and_records_its_key() {
    let w = World::clinic();
    let api = w.api();
    assert_eq!(
        api.put(NORTH.0, true).is(200).json(),
        json!({ "tenantId": NORTH.0, "isDisabled": true, "sessionsCut": 2 })
    );
    assert_eq!(w.ids("sessions"), [15, 21, 22]);
    assert_eq!(api.get(&format!("/api/tenant/{}", NORTH.0)).json()["isDisabled"], true);
    assert_eq!(api.get("/api/tenant").json()["tenants"][2]["isDisabled"], true);
    api.put(NORTH.0, false).is(200);
    api.put(SYSTEM.0, true).is(409).says("system tenant");
    api.put("nobody", true).is(404).says("Tenant not found with ID 'nobody'");
    assert!(w.rows(DISABLED).is_empty());
    assert_eq!(w.rows("SELECT actor FROM offboard.audit_log WHERE action ~ '^tenant'"), ["key tests", "key tests"]);

    api.delete(NORTH).is(200);
    api.put(NORTH.0, false).is(404);
    assert_eq!(w.rows("SELECT id FROM clinics WHERE is_disabled"), [NORTH.0]);
}

#[test]
fn the_system_tenant_is_never_disabled_nor_a_leaving_or_departed_one_enabled() {
    let w = World::clinic();
    w.run(&["disable", SYSTEM.0]).exits(1).says("system tenant cannot be disabled");
    w.run(&["disable", "north"]).exits(1).says("clinics.id");
    w.run(&["disable", NORTH.0]).ok();
    w.request(NORTH);
    w.run(&["enable", NORTH.0]).exits(1).says("leaving, by request 1");
    w.run_once();
    let before = w.snapshot();
    w.run(&["enable", NORTH.0]).exits(1).says("has left");
    w.run(&["disable", NORTH.0]).exits(1).says("has left");
    w.snapshot().assert_same(&before);
}

#[test]
fn a_policy_without_the_column_is_told_what_to_add() {
    let w = World::clinic();
    w.edit_policy(COLUMN, "");
    let before = w.snapshot();
    w.run(&["disable", NORTH.0]).exits(1).says(COLUMN);
    w.run(&["enable", NORTH.0]).exits(1).says(COLUMN);
    w.snapshot().assert_same(&before);
    w.api().put(NORTH.0, true).is(409).says("disabled = ");
}

#[test]
fn disabling_again_keeps_the_first_time() {
    let w = World::clinic();
    w.sql("ALTER TABLE clinics ADD suspended_at timestamptz");
    w.edit_policy(COLUMN, r#"disabled = { column = "suspended_at", yes = "now()", no = "NULL" }"#);
    w.run(&["disable", SOUTH.0]).ok();
    let before = w.app_snapshot();
    w.run(&["disable", SOUTH.0]).ok().says("already disabled");
    w.app_snapshot().assert_same(&before);
    w.run(&["enable", SOUTH.0]).ok();
    assert_eq!(w.count("clinics WHERE suspended_at IS NOT NULL"), 0);
}

#[test]
fn an_update_that_a_trigger_swallows_is_an_error_and_cuts_no_session() {
    let w = World::clinic();
    w.sql(
        "CREATE FUNCTION swallow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$;
         CREATE TRIGGER swallow BEFORE UPDATE ON clinics FOR EACH ROW EXECUTE FUNCTION swallow()",
    );
    let before = w.snapshot();
    w.run(&["disable", NORTH.0]).exits(1).says("trigger on clinics");
    w.snapshot().assert_same(&before);
}

#[test]
fn a_tenant_disabled_while_its_request_runs_stays_so_when_that_fails() {
    let w = World::clinic();
    // An export into a store that is not there keeps the request running.
    w.configure(&format!("export.store = 'exports'\nstores.exports.url = 'file://{}'", w.path("exports").display()));
    let request = w.request(NORTH);
    w.run(&["run", "--once"]);
    assert_eq!(w.state(request), "running");
    w.run(&["disable", NORTH.0]).ok();

    w.sql(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$;
         CREATE TRIGGER refuse BEFORE UPDATE ON pets FOR EACH ROW EXECUTE FUNCTION refuse()",
    );
    std::fs::create_dir(w.path("exports")).unwrap();
    w.run(&["outbox", "retry"]).ok();
    w.run(&["run", "--once"]);
    assert_eq!(w.state(request), "failed");
    assert_eq!(w.rows(DISABLED), ["north"]);
}

#[test]
fn a_tenant_can_be_read_and_enabled_while_the_policy_does_not_fit() {
    let w = World::clinic();
    let api = w.api();
    [NORTH, SOUTH].iter().for_each(|tenant| drop(api.put(tenant.0, true).is(200)));
    w.sql("CREATE TABLE newcomer (id int, user_id bigint REFERENCES users); ALTER TABLE users ADD n int NOT NULL DEFAULT 1 CHECK (n > 0)");
    assert_eq!(api.get(&format!("/api/tenant/{}", NORTH.0)).is(200).json()["userCount"], 5);
    api.put(NORTH.0, false).is(200);

    w.sql("DROP TABLE attachments");
    api.get("/api/tenant").is(200);
    w.run(&["enable", SOUTH.0]).ok();
    assert!(w.rows(DISABLED).is_empty());
    w.sql("ALTER TABLE clinics RENAME is_disabled TO is_off");
    api.put(NORTH.0, false).is(503).says("is_disabled");
}
