//! Which chunks come first, and which run side by side.

use std::collections::HashSet;
use std::time::Duration;

use offboard::split::turn::FAIR_TURN;

use super::{APPOINTMENTS, confirm_trigger};
use crate::shapes::shape::{rule, with_orgs};
use crate::support::clinic::NORTH;
use crate::support::crowd::EAST;
use crate::support::{Session, Stop, World};

#[test]
fn moves_come_first_and_the_staff_and_the_tenant_are_anonymised_last() {
    let w = World::quiet_crowd().in_chunks_of(1);
    w.configure("worker.connections = 1");
    let transactions = w.watch(NORTH).transactions();
    let order: Vec<_> = transactions.into_iter().map(|rows| Vec::from_iter(rows).join(", ")).collect();
    let (changes, last) = order.split_at(order.len() - 6);
    assert_eq!(changes[0], "pets 1, users 15");
    assert!(changes[1..].iter().all(|rows| !rows.contains("users") && !rows.contains("clinics")), "{order:?}");
    assert_eq!(itertools::sorted(&last[..4]).collect::<Vec<_>>(), ["users 11", "users 12", "users 13", "users 14"]);
    // Nothing refers to one tombstone, so it is swept.
    assert_eq!(last[4..], [format!("clinics {}", NORTH.0), "users 14".to_owned()]);
}

/// The most chunks that are under way while one removes appointments.
fn chunks_at_once(w: World, mut meanwhile: impl FnMut(&World, &Stop)) -> usize {
    w.sql(APPOINTMENTS);
    let (mut watch, mut open, mut most) = (w.watch(NORTH), HashSet::new(), 0);
    watch.find(|stop| {
        meanwhile(&w, stop);
        if stop.is_chunk && !(stop.is_commit() && stop.is_done) {
            open.insert(stop.pid);
        } else {
            open.remove(&stop.pid);
        }
        most = most.max(if stop.is_about_to("remove rows from appointments") { open.len() } else { 0 });
        false
    });
    watch.finish();
    assert_eq!((w.state(1), w.ids("appointments")), ("done".into(), vec![3]));
    most
}

#[test]
fn two_chunks_run_side_by_side_but_not_under_a_trigger() {
    assert_eq!(chunks_at_once(World::quiet_crowd().in_chunks_of(5), |_, _| ()), 2);
    let w = World::quiet_crowd().in_chunks_of(5);
    w.sql(
        "CREATE FUNCTION notice() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
         CREATE TRIGGER notices AFTER DELETE ON appointments FOR EACH ROW EXECUTE FUNCTION notice()",
    );
    confirm_trigger(&w, "appointments", "notices");
    assert_eq!(chunks_at_once(w, |_, _| ()), 1);
}

#[test]
fn nor_by_default_while_the_application_writes_steadily() {
    let w = World::quiet_crowd().in_chunks_of(5);
    w.unset("connections");
    let commits = "pg_stat_get_db_xact_commit((SELECT oid FROM pg_database WHERE datname = current_database()))";
    let write = |w: &World, stop: &Stop| {
        if stop.is_about_to("pack the blocks") {
            // The last count must have run out.
            std::thread::sleep(Duration::from_secs(2));
        } else if stop.is_before("pg_snapshot_xmax") {
            let before = w.value(&format!("SELECT {commits}"));
            let burst = "DO 'BEGIN FOR n IN 1..20000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END'";
            // A session that ends reports its commits.
            Session::open(&w.url()).sql(burst);
            w.wait_for_rows(&format!("SELECT {commits} >= {before} + 20000"), &["true"]);
        }
    };
    assert_eq!(chunks_at_once(w, write), 1);
}

#[test]
fn another_request_gets_its_turn_between_chunks() {
    let w = World::quiet_crowd().in_chunks_of(2);
    let mut watch = w.watch(NORTH);
    let mut stop = watch.next_chunk();
    let east = w.request(EAST);
    while w.state(east) == "pending" {
        std::thread::sleep(FAIR_TURN);
        drop(stop);
        stop = watch.next_chunk();
    }
    assert_eq!(w.ids("users WHERE clinic_id = north() AND active"), [11, 12, 13, 14]);
    drop(stop);
    watch.finish();
    assert_eq!([w.state(1), w.state(east)], ["done", "done"]);
}

#[test]
fn no_block_is_purged_before_its_tenants_last_chunk() {
    let w = World::quiet_crowd().in_chunks_of(2);
    let mut watch = w.watch(NORTH);
    let stop = watch.reach(|stop| stop.is_commit() && !w.blocks().is_empty());
    watch.kill(stop);
    let blocks = w.blocks();
    w.lapse_all();
    w.cleanup();
    assert_eq!(w.blocks(), blocks);
}

#[test]
fn rows_of_any_role_go_before_the_customer_who_gives_them_their_tenant_moves() {
    let w = with_orgs(
        "CREATE TABLE clients (id int PRIMARY KEY, org_id int); INSERT INTO clients VALUES (1, 1), (2, 1), (3, 3);
         CREATE TABLE memos (id int, client_id int REFERENCES clients); INSERT INTO memos SELECT id, id FROM clients;
         CREATE TABLE agents (id int PRIMARY KEY, client_id int REFERENCES clients, name text);
         INSERT INTO agents SELECT id, id, 'Ann' FROM clients;
         CREATE TABLE boats (id int PRIMARY KEY, org_id int); INSERT INTO boats TABLE clients;
         CREATE TABLE surveys (id int PRIMARY KEY, client_id int REFERENCES clients, boat_id int REFERENCES boats);
         INSERT INTO surveys SELECT id, id, id FROM clients;
         CREATE TABLE carts (id int PRIMARY KEY, client_id int REFERENCES clients); INSERT INTO carts TABLE memos;
         CREATE TABLE items (id int PRIMARY KEY, cart_id int REFERENCES carts); INSERT INTO items VALUES (1, 1), (2, 1), (3, 3), (4, 1)",
        &[
            rule("clients", "customer", ""),
            rule("memos", "owned", "tenant = 'client_id'"),
            rule("agents", "staff", "tenant = 'client_id'"),
            rule("boats", "object", "retain = '5y'"),
            rule("surveys", "record", "object = 'boat_id'; tenant = 'client_id'"),
            rule("carts", "owned", "tenant = 'client_id'"),
            rule("items", "follows", "parent = 'cart_id'"),
        ]
        .concat(),
    )
    .in_chunks_of(1);
    w.run(&[
        "request",
        "--id",
        "1",
        "--name",
        "acme",
        "--display-name",
        "acme",
        "--successor",
        "2",
        "--successor-name",
        "beta",
    ])
    .ok();
    w.finish_past_doubts(1);
    assert_eq!(
        ["memos", "agents WHERE name IS NOT NULL", "boats", "surveys", "carts", "items"].map(|table| w.ids(table)),
        [[3]; 6]
    );
    assert_eq!(
        (w.ids("clients WHERE org_id = 2"), w.blocks()),
        (vec![1, 2], vec!["boats 1".to_owned(), "boats 2".into()])
    );
}
