//! Two tenants' objects that had the same key, one after the other.

use super::shape::{ACME, BETA, GAMMA, reference, rule, with_orgs};
use crate::support::{Output, Tenant, World};

const DELTA: Tenant = Tenant("4", "delta", "delta");

fn garage() -> World {
    let policy = [
        rule("models", "owned", ""),
        rule("cars", "object", "retain = '5y'; date = 'day'"),
        rule("repairs", "record", "object = 'plate'"),
        rule("quotes", "follows", "parent = 'plate'"),
        reference("quotes(plate)", "cars(plate)"),
    ];
    with_orgs(
        "INSERT INTO orgs VALUES (4, 'delta');
         CREATE TABLE models (name text PRIMARY KEY, org_id int);
         CREATE TABLE cars (plate text PRIMARY KEY, org_id int, day date, model text REFERENCES models);
         CREATE TABLE repairs (id int PRIMARY KEY, org_id int, plate text REFERENCES cars);
         CREATE TABLE quotes (id int PRIMARY KEY, plate text)",
        &policy.concat(),
    )
}

/// Gives the tenant the car AB1, of the model T, with one repair, and has it leave.
fn leave_with_car(w: &World, tenant: Tenant) {
    let id = tenant.0;
    w.sql(&format!(
        "INSERT INTO models VALUES ('T', {id}); INSERT INTO cars VALUES ('AB1', {id}, '210{id}-01-01', 'T');
         INSERT INTO repairs VALUES ({id}, {id}, 'AB1')"
    ));
    w.split(tenant);
}

fn blocks(w: &World) -> Vec<String> {
    w.rows(
        "SELECT object_table, tenants::text, size, extract(year FROM expires_at)::int, awaits_object
         FROM offboard.blocks ORDER BY 1, id",
    )
}

/// Runs a command on the tenant's AB1.
fn on_car(w: &World, command: &[&str], tenant: Tenant) -> Output {
    let select = format!("SELECT id FROM offboard.blocks WHERE object_key = 'AB1' AND tenants[1] = '{}'", tenant.0);
    w.run(&[command, &["cars", "AB1", "--block", &w.value(&select), "--reason", "asked"]].concat())
}

#[test]
fn each_object_has_its_own_block_date_and_needs_and_a_late_row_joins_the_newest() {
    let w = garage();
    leave_with_car(&w, ACME);
    leave_with_car(&w, BETA);
    w.sql("INSERT INTO quotes VALUES (1, 'AB1')");
    w.cleanup();
    assert_eq!(
        blocks(&w),
        ["cars|{1}|2|2106|false", "cars|{2}|3|2107|false", "models|{1}|1|2106|false", "models|{2}|1|2107|false"]
    );

    // An earlier block's need keeps no later row with that key.
    w.sql("INSERT INTO models VALUES ('T', 3)");
    w.split(GAMMA);
    assert_eq!((w.count("models"), blocks(&w).len()), (0, 4));
}

#[test]
fn an_ambiguous_name_is_refused_and_a_number_chooses() {
    let w = garage();
    leave_with_car(&w, ACME);
    leave_with_car(&w, BETA);
    let commands: [&[&str]; 5] = [
        &["blocks", "show"],
        &["blocks", "export", "--to", "car.zip"],
        &["blocks", "restore", "--to", "3"],
        &["hold", "add"],
        &["hold", "lift"],
    ];
    for command in commands {
        w.run(&[command, &["cars", "AB1", "--reason", "asked"]].concat()).exits(1).says("--block").says("tenant 2");
    }
    on_car(&w, commands[0], ACME).ok().says("2101-01-01").never_says("2102-01-01");
    on_car(&w, commands[2], ACME).ok();
    assert_eq!((w.rows("SELECT org_id, day FROM cars"), w.ids("repairs")), (vec!["3|2101-01-01".into()], vec![1]));
    assert_eq!(blocks(&w), ["cars|{2}|2|2107|false", "models|{2}|1|2107|false"]);

    on_car(&w, &["hold", "add"], BETA).ok();
    let before = w.app_snapshot();
    on_car(&w, &["blocks", "restore", "--to", "4"], BETA).exits(1).says("--set repairs.plate=VALUE");
    w.app_snapshot().assert_same(&before);
    let renamed = ["plate=AB2", "repairs.plate=AB2", "models.name=U", "model=U"].map(|set| ["--set", set]).concat();
    on_car(&w, &[&["blocks", "restore", "--to", "4"], &renamed[..]].concat(), BETA).ok();
    assert_eq!(w.rows("SELECT plate, org_id, model FROM cars ORDER BY 1"), ["AB1|3|T", "AB2|4|U"]);
    assert_eq!(w.rows("SELECT id, plate FROM repairs ORDER BY 1"), ["1|AB1", "2|AB2"]);

    w.split(GAMMA);
    w.split(DELTA);
    w.lapse_all();
    w.cleanup();
    assert_eq!(w.blocks(), ["cars AB2", "models U"], "the hold follows its car to the new key");
}

#[test]
fn a_restored_row_is_not_pointed_at_the_namesake_of_a_purged_one() {
    let w = with_orgs(
        "CREATE TABLE cars (plate text PRIMARY KEY, org_id int); INSERT INTO cars VALUES ('AB1', 1);
         CREATE TABLE bills (id int PRIMARY KEY, org_id int, plate text REFERENCES cars); INSERT INTO bills VALUES (1, 1, 'AB1')",
        &[rule("cars", "object", "retain = '1y'"), rule("bills", "object", "retain = '9y'")].concat(),
    );
    w.split(ACME);
    w.expire_in("object_table = 'cars'", "-1 day");
    w.cleanup();
    w.sql("INSERT INTO cars VALUES ('AB1', 2), ('AB3', 3)");
    let restore = ["blocks", "restore", "bills", "1", "--to", "3", "--reason", "asked"];
    w.run(&restore).exits(1).says("--set bills.plate=VALUE");
    w.run(&[&restore[..], &["--set", "plate=AB3"]].concat()).ok();
    assert_eq!(w.rows("TABLE bills"), ["1|3|AB3"]);
}

#[test]
fn a_hold_follows_its_own_object_through_a_restore_and_reaches_no_namesake() {
    let w = garage();
    leave_with_car(&w, ACME);
    w.run(&["hold", "add", "cars", "AB1", "--reason", "asked"]).ok();
    leave_with_car(&w, BETA);
    on_car(&w, &["hold", "lift"], BETA).exits(1).says("no such hold");
    on_car(&w, &["blocks", "restore", "--to", "3"], ACME).ok();
    w.split(GAMMA);
    w.cleanup();
    leave_with_car(&w, DELTA);

    w.lapse_all();
    w.cleanup();
    assert_eq!(w.rows("SELECT 3 = ANY (tenants::int[]), size FROM offboard.blocks WHERE NOT needed"), ["true|2"]);
    assert_eq!(w.blocks(), ["cars AB1", "models T"]);
}

/// Acme has left, and beta's repair holds its car.
fn with_held_car() -> World {
    let w = garage();
    w.sql("INSERT INTO cars VALUES ('AB1', 1, '2101-01-01'); INSERT INTO repairs VALUES (1, 1, 'AB1'), (2, 2, 'AB1')");
    w.split(ACME);
    assert_eq!(blocks(&w), ["cars|{1}|1|2106|true"]);
    w
}

#[test]
fn a_held_object_joins_the_block_of_its_history() {
    let w = with_held_car();
    w.sql("DELETE FROM repairs");
    w.cleanup();
    assert_eq!(blocks(&w), ["cars|{1}|2|2106|false"]);
}

#[test]
fn a_history_whose_object_went_some_other_way_is_never_given_to_a_namesake() {
    let w = with_held_car();
    w.sql("DELETE FROM repairs; DELETE FROM cars");
    w.cleanup();
    w.sql("INSERT INTO cars VALUES ('AB1', 3, '2103-01-01')");
    on_car(&w, &["blocks", "restore", "--to", "3"], ACME).exits(1).says("its own object is gone");
    w.split(GAMMA);
    assert_eq!(blocks(&w), ["cars|{1}|1|2106|false", "cars|{3}|1|2108|false"]);
}

#[test]
fn the_upgrade_finds_the_blocks_that_await_their_object_and_those_that_were_merged() {
    let w = World::unmigrated(
        include_str!("../../fixtures/0.1.0/dump.sql"),
        include_str!("../../fixtures/0.1.0/policy.toml"),
    );
    w.sql(
        "INSERT INTO offboard.vault SELECT * FROM offboard.vault WHERE block_id = 1 AND shape_id = 2;
         UPDATE offboard.tombstones SET revived_at = now() WHERE key = '{12}';
         UPDATE users SET email = 'back@example.com' WHERE id = 12",
    );
    w.run(&["migrate"]).ok();
    assert_eq!(w.rows("SELECT object_table, object_key FROM offboard.blocks WHERE awaits_object"), ["pets|5"]);
    w.run(&["audit", "--action", "block.merged"]).ok().says("block invoices 1").never_says("pets");
    assert_eq!(w.run_json(&["approve"])["changed_tombstones"], serde_json::json!([]));
    assert_eq!(w.count("offboard.tombstones WHERE revived_at IS NOT NULL"), 1);
}

#[test]
fn a_restored_reference_is_detached_from_a_neighbours_row_unless_the_split_knew_that_it_crosses() {
    for (doc, restored) in [(10, "3|NULL"), (20, "3|20")] {
        let w = with_orgs(
            &format!(
                "CREATE TABLE docs (id int PRIMARY KEY, org_id int); INSERT INTO docs VALUES (10, 1), (20, 2);
                 CREATE TABLE bills (id int PRIMARY KEY, org_id int, doc_id int REFERENCES docs ON DELETE SET NULL);
                 INSERT INTO bills VALUES (1, 1, {doc})"
            ),
            &(rule("docs", "owned", "") + &rule("bills", "object", "retain = '5y'")),
        );
        w.finish_past_doubts(w.request(ACME));
        w.sql("INSERT INTO docs VALUES (10, 2)");
        w.run(&["blocks", "restore", "bills", "1", "--to", "3", "--reason", "asked"]).ok();
        assert_eq!(w.rows("SELECT org_id, doc_id FROM bills"), [restored]);
    }
}
