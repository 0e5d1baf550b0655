//! Signs in the rows that the policy is wrong, and plans that say so beforehand.

mod approval;
mod echoes;
mod explaining;
mod fallbacks;
mod kinds;
pub mod ownerless;
mod rehearsal;

use serde_json::Value;

use crate::shapes::shape::{ACME, rule, with_orgs};
use crate::support::World;

const FAIRS: &str = "CREATE TABLE fairs (id int PRIMARY KEY, org_id int NOT NULL REFERENCES orgs); INSERT INTO fairs VALUES (10, 1), (20, 2);";

/// Acme has paid into a purse of beta's, and gamma too.
fn purses() -> World {
    with_orgs(
        "CREATE TABLE purses (id int PRIMARY KEY, org_id int REFERENCES orgs);
         CREATE TABLE entries (id int PRIMARY KEY, purse_id int REFERENCES purses, org_id int);
         INSERT INTO purses VALUES (1, 2); INSERT INTO entries VALUES (1, 1, 2), (2, 1, 1), (3, 1, 3)",
        &[rule("purses", "owned", ""), rule("entries", "owned", "")].concat(),
    )
}

fn trigger(table: &str, when: &str, body: &str) -> String {
    format!(
        "CREATE FUNCTION on_{table}() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {body} END$$;
         CREATE TRIGGER guard {when} ON {table} FOR EACH ROW EXECUTE FUNCTION on_{table}();"
    )
}

/// Each doubt of the plan, as `CODE TABLE COLUMN ROWS`.
#[track_caller]
fn planned(w: &World, tenant: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let line = |doubt: &Value| ["code", "table", "column", "rows"].map(|key| text(&doubt[key])).join(" ");
    w.run_json(&["plan", tenant])["doubts"].as_array().unwrap().iter().map(line).collect()
}

/// Acme's request goes back to `pending` with no row changed. Returns its error.
#[track_caller]
fn waits(w: &World) -> String {
    let (before, request) = (w.app_snapshot(), w.request(ACME));
    w.run_once();
    assert_eq!(w.state(request), "pending", "{}", w.error(request));
    w.app_snapshot().assert_same(&before);
    w.error(request)
}

/// Puts a line on the first rule of the table, as a doubt's help says to.
#[track_caller]
fn add_to_rule(w: &World, table: &str, line: &str) {
    w.edit_policy(&format!("table = '{table}'"), &format!("table = '{table}'\n{line}"));
}

/// The one doubt is foreseen, stops the request, and gives the line that lets it finish.
#[track_caller]
fn stops_until_accepted(w: &World, doubt: &str) {
    assert_eq!(planned(w, "1"), [doubt]);
    let (found, error) = (w.run_json(&["plan", "1"])["doubts"][0].clone(), waits(w));
    let [table, line, message] = ["table", "accepted_by", "message"].map(|key| found[key].as_str().unwrap());
    assert!(error.contains(line) && error.contains(message), "{error}");
    add_to_rule(w, table, line);
    w.run_once();
    assert_eq!(w.state(1), "done", "{}", w.error(1));
}
