//! CREATE RULE is refused on the statements that offboard runs, and only on those.

use super::shape::{ACME, rule, with_orgs};
use crate::support::World;

fn world() -> World {
    with_orgs(
        "CREATE TABLE notes (id int PRIMARY KEY, org_id int); INSERT INTO notes VALUES (1, 1), (2, 2);
         CREATE TABLE people (id int PRIMARY KEY, org_id int); CREATE TABLE bills (id int PRIMARY KEY, org_id int);
         CREATE TABLE kinds (id int PRIMARY KEY)",
        &[
            rule("notes", "owned", ""),
            rule("people", "customer", ""),
            rule("bills", "object", "retain = '1y'"),
            rule("kinds", "shared", "reason = 'ours'"),
        ]
        .concat(),
    )
}

#[test]
fn a_rule_is_refused_only_on_a_statement_that_offboard_runs() {
    let w = world();
    for table in ["orgs", "notes", "people", "bills", "kinds"] {
        for event in ["insert", "update", "delete"] {
            w.sql(&format!("CREATE RULE {table}_{event} AS ON {event} TO {table} DO ALSO NOTIFY changes"));
        }
    }
    let refused = || {
        let all = w.run(&["check", "--json", "--schema-only"]).json();
        let errors = all["diagnostics"].as_array().unwrap().iter().filter(|found| found["severity"] == "error");
        errors.map(|error| error["message"].as_str().unwrap().split('"').nth(1).unwrap().to_owned()).collect::<Vec<_>>()
    };
    let always = ["orgs_delete", "orgs_update", "notes_delete", "people_update", "bills_delete", "bills_insert"];
    assert_eq!(refused(), always);
    let request = w.request(ACME);
    w.run(&["run", "--once"]);
    assert_eq!(w.state(request), "pending");
    for name in always {
        w.sql(&format!("ALTER TABLE {} DISABLE RULE {name}", name.split('_').next().unwrap()));
    }
    w.finish(request);
    assert_eq!(w.ids("notes"), [2]);
    w.configure("worker.undo = '1d'");
    assert_eq!(refused(), ["orgs_insert", "notes_insert"]);
}

#[test]
fn a_rule_that_is_enabled_after_deciding_stops_the_split() {
    let w = world();
    w.sql("CREATE RULE tell AS ON INSERT TO bills DO ALSO NOTIFY changes; ALTER TABLE bills DISABLE RULE tell");
    let mut watch = w.watch(ACME);
    let stop = watch.decided();
    watch.finish_after(stop, "ALTER TABLE bills ENABLE RULE tell");
    assert_eq!(w.ids("notes"), [1, 2]);
}
