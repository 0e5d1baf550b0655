//! Who has the rows that a restored object needs.

use super::shape::{ACME, BETA, rule, with_orgs};
use crate::support::{Output, World};

/// Bill 1 needs fair 1 with its stall, and plan 1. Bills 2 and 3 share fair 2.
fn after_acme(fairs: &str) -> World {
    let policy = [
        rule("fairs", "owned", fairs),
        rule("plans", "owned", ""),
        rule("stalls", "follows", "parent = 'fair_id'"),
        rule("bills", "object", "retain = '5y'"),
    ];
    let w = with_orgs(
        "CREATE TABLE fairs (id int PRIMARY KEY, org_id int REFERENCES orgs, name text, UNIQUE (org_id, name));
         CREATE TABLE plans (id int PRIMARY KEY, org_id int);
         CREATE TABLE stalls (id int PRIMARY KEY, org_id int, fair_id int NOT NULL REFERENCES fairs);
         CREATE TABLE bills (id int PRIMARY KEY, org_id int, fair_id int REFERENCES fairs, plan_id int REFERENCES plans);
         INSERT INTO fairs VALUES (1, 1, 'Spring'), (2, 1, 'Autumn'), (3, 3, 'Spring'); INSERT INTO plans VALUES (1, 1);
         INSERT INTO stalls VALUES (1, 1, 1); INSERT INTO bills VALUES (1, 1, 1, 1), (2, 1, 2, NULL), (3, 1, 2, NULL)",
        &policy.concat(),
    );
    ["1/1.png", "1/2.png", "3/3.png"].iter().for_each(|key| w.put_file(key));
    w.split(ACME);
    w
}

fn restore(w: &World, bill: &str, to: &str) -> Output {
    w.run(&["blocks", "restore", "bills", bill, "--to", to, "--reason", "asked"]).ok()
}

fn tenants(w: &World) -> [String; 3] {
    ["fairs", "stalls", "plans"].map(|table| w.value(&format!("SELECT org_id FROM {table} WHERE id = 1")))
}

#[test]
fn they_go_to_the_receiving_tenant_with_what_follows_them() {
    let w = after_acme("");
    restore(&w, "1", "2").says("block fairs 1, which it needs. It is now tenant 2's").never_says("departed");
    w.cleanup();
    assert_eq!(tenants(&w), ["2", "2", "2"]);
}

#[test]
fn one_that_another_block_needs_stays_under_the_departed_tenant_and_is_said_to() {
    let w = after_acme("");
    restore(&w, "2", "2").says("departed tenant 1, since other blocks need it too");
    assert_eq!(w.value("SELECT org_id FROM fairs WHERE id = 2"), "1");
    restore(&w, "3", "3");
}

#[test]
fn so_does_one_that_a_constraint_or_a_files_key_ties_to_it() {
    for (fairs, to) in [("", "3"), ("files = [{ key = \"org_id || '/' || id || '.png'\" }]", "2")] {
        let w = after_acme(fairs);
        restore(&w, "1", to).says("block fairs 1, which it needs. It is visible under the departed tenant 1");
        assert_eq!(tenants(&w), ["1", "1", to]);
        assert!(w.files().contains(&"1/1.png".to_owned()));
    }
}

#[test]
fn a_half_split_tenant_neither_gives_nor_receives_a_block_and_loses_none_to_the_purge() {
    let w = after_acme("");
    w.configure("worker.rows_per_transaction = 1");
    w.sql(
        "INSERT INTO bills VALUES (7, 2), (8, 2), (9, 2);
         CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'not yet'; END $$;
         CREATE TRIGGER refuse BEFORE UPDATE ON orgs FOR EACH ROW WHEN (OLD.id = 2) EXECUTE FUNCTION refuse()",
    );
    let request = w.request(BETA);
    w.run(&["run", "--once"]);
    assert_eq!(w.state(request), "finishing", "{}", w.error(request));
    for (bill, to, why) in [("1", "2", "is leaving"), ("7", "3", "still being split")] {
        w.run(&["blocks", "restore", "bills", bill, "--to", to, "--reason", "asked"]).exits(1).says(why);
    }
    let theirs = w.rows("SELECT 'bills ' || object_key FROM offboard.blocks WHERE tenants = '{2}' ORDER BY 1");
    w.lapse_all();
    w.cleanup();
    assert_eq!(w.blocks(), theirs);
}

#[test]
fn what_a_waiting_block_needs_of_another_tenant_waits_with_it() {
    let w = with_orgs(
        "CREATE TABLE halls (id int PRIMARY KEY, org_id int);
         CREATE TABLE fairs (id int PRIMARY KEY, org_id int, hall_id int REFERENCES halls);
         CREATE TABLE bills (id int PRIMARY KEY, org_id int, fair_id int REFERENCES fairs);
         INSERT INTO halls VALUES (1, 2), (2, 2), (3, 3); INSERT INTO fairs VALUES (1, 2, 1), (2, 2, 2), (3, 3, 3);
         INSERT INTO bills VALUES (1, 1, 1), (2, 2, 2), (3, 3, 3)",
        &[
            rule("halls", "owned", ""),
            rule("fairs", "owned", ""),
            rule("bills", "object", "retain = '5y'; crosses = 'fair_id'"),
        ]
        .concat(),
    );
    w.configure("worker.undo = '7d'");
    let (acme, beta) = (w.request(ACME), w.request(BETA));
    w.run_once();
    w.run(&["finalise", &beta.to_string()]).ok();
    w.lapse_all();
    w.cleanup();
    assert_eq!(w.blocks(), ["bills 1", "fairs 1", "halls 1"]);
    w.run(&["finalise", &acme.to_string()]).ok();
    w.cleanup();
    assert_eq!((w.blocks(), ["halls", "fairs", "bills"].map(|table| w.ids(table))), (vec![], [[3]; 3].map(Vec::from)));
}
