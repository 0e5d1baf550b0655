//! The application writes throughout. No write that commits is lost, and the request still finishes.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use itertools::Itertools;
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

use super::ONCE;
use super::writes::{Ledger, WRITES};
use crate::support::clinic::{NORTH, SYSTEM};
use crate::support::crowd::seeds;
use crate::support::{Proxy, Stop, World};

fn touches_the_application(stop: &Stop) -> bool {
    !stop.is_done && stop.is_exclusive && (stop.sql.contains("\"public\".") || stop.is_commit())
}

/// Before each `wanted` statement of `args`, makes every write. They commit once the statement waits for them, or has ended.
fn write_across_statements(w: &World, ledger: &mut Ledger, args: &[&str], mut wanted: impl FnMut(&Stop) -> bool) {
    w.configure("worker.lock_timeout = '1h'");
    let (proxy, app) = (Proxy::to(w), w.connect());
    app.sql("SET lock_timeout = '1ms'");
    let mut process = proxy.start(w, args);
    let mut round = 0;
    while let Some(stop) = proxy.find(&mut process, |stop| touches_the_application(stop) && wanted(stop)) {
        assert!(round < ledger.rounds, "there are more statements than rows to write to");
        eprintln!("round {round}: {:.150}", stop.sql.replace('\n', " "));
        app.sql("BEGIN");
        (0..WRITES.len()).for_each(|write| ledger.attempt(&app, write, round));
        let is_waiting = format!("SELECT pg_blocking_pids({}) <> '{{}}'", stop.pid);
        drop(stop);
        let done = proxy.next_unless(|| w.value(&is_waiting) == "true");
        app.sql("COMMIT");
        drop(done);
        round += 1;
    }
    process.wait().ok();
}

#[track_caller]
fn assert_nothing_is_lost_or_left(w: &World, ledger: &Ledger) {
    assert_eq!((w.state(1), w.error(1)), ("done".into(), "".into()));
    w.cleanup();
    assert_eq!(ledger.lost(w), [""; 0]);
    // Between batches the vets are tombstones already, so two of the writes find no row.
    assert!(ledger.written.iter().map(|(write, _)| write).unique().count() >= WRITES.len() - 2);
    w.run(&["verify", NORTH.0]).ok();
}

#[test]
fn no_write_across_any_statement_of_a_split_is_lost() {
    let w = World::quiet_crowd();
    let mut ledger = Ledger::prepare(&w, 130);
    w.request(NORTH);
    write_across_statements(&w, &mut ledger, ONCE, |_| w.state(1) == "running");
    assert_nothing_is_lost_or_left(&w, &ledger);
}

#[test]
fn no_write_across_any_statement_of_a_batch_is_lost() {
    let w = World::quiet_crowd().in_batches_of(2500);
    let mut ledger = Ledger::prepare(&w, 200);
    w.request(NORTH);
    let in_batch = "offboard.decommission_requests WHERE batches_done + 1 < batches_total";
    write_across_statements(&w, &mut ledger, ONCE, |_| w.count(in_batch) == 1);
    assert_nothing_is_lost_or_left(&w, &ledger);
}

#[test]
fn no_write_at_a_random_moment_is_lost() {
    for seed in seeds() {
        let w = World::quiet_crowd().in_batches_of(if seed % 2 == 0 { 1_000_000 } else { 400 });
        let mut ledger = Ledger::prepare(&w, 60);
        let mut tries = (0..WRITES.len()).cartesian_product(1..ledger.rounds).collect_vec();
        tries.shuffle(&mut StdRng::seed_from_u64(seed));
        let app = w.connect();
        let mut write = |(write, round)| {
            app.sql("BEGIN");
            ledger.attempt(&app, write, round);
            app.sql("COMMIT; SELECT pg_sleep(0.001)");
        };
        let _daemon = w.daemon();
        (0..WRITES.len()).for_each(|at| write((at, 0)));
        w.wait_for_state(w.request(NORTH), "running");
        tries.into_iter().for_each(write);
        w.wait_for_state(1, "done");
        assert_nothing_is_lost_or_left(&w, &ledger);
    }
}

/// Customers 1000 to 1003 each run `transaction` over and over, with `$` for their id, which is also their pet's.
fn leaves_while_customers_repeat(transaction: &str) {
    let w = World::quiet_crowd();
    w.sql(
        "ALTER TABLE users ADD visits int; ALTER TABLE pets ADD visits int;
         INSERT INTO users SELECT n, north(), 'client', n, '', 'Client', NULL, NULL, NULL, true, 0 FROM generate_series(1000, 1003) n;
         INSERT INTO pets SELECT n, north(), n, NULL, NULL, 'Pet', NULL, now(), 0 FROM generate_series(1000, 1003) n",
    );
    let _daemon = w.daemon();
    let has_ended = AtomicBool::new(false);
    let commits = thread::scope(|scope| {
        let customer = |id: i32| {
            let (app, sql, has_ended) = (w.connect(), transaction.replace('$', &id.to_string()), &has_ended);
            scope.spawn(move || {
                (0..).take_while(|_| !has_ended.load(Ordering::Relaxed)).inspect(|_: &u64| app.sql(&sql)).count()
            })
        };
        let customers = (1000..1004).map(customer).collect_vec();
        let waited = scope.spawn(|| w.wait_for_state(w.request(NORTH), "done")).join();
        has_ended.store(true, Ordering::Relaxed);
        waited.unwrap();
        customers.into_iter().map(|customer| format!("{0}|{0}", customer.join().unwrap())).collect_vec()
    });
    let moved = format!("u.clinic_id = '{0}' AND p.clinic_id = '{0}' AND id >= 1000", SYSTEM.0);
    assert_eq!(
        w.rows(&format!("SELECT u.visits, p.visits FROM users u JOIN pets p USING (id) WHERE {moved} ORDER BY id")),
        commits
    );
}

const TOUCH_USER: &str = "UPDATE users SET visits = visits + 1 WHERE id = $";
const TOUCH_PET: &str = "UPDATE pets SET visits = visits + 1 WHERE id = $";
/// The time that an application spends between two statements.
const THINK: &str = "SELECT pg_sleep(0.005)";

#[test]
fn customers_who_update_their_rows_without_pause_lose_nothing_and_the_request_finishes() {
    leaves_while_customers_repeat(&format!(
        "BEGIN; {TOUCH_USER}; {THINK}; COMMIT; BEGIN; {TOUCH_PET}; {THINK}; COMMIT"
    ));
}

#[test]
fn customers_who_lock_their_account_and_then_their_pet_cannot_keep_the_split_from_finishing() {
    leaves_while_customers_repeat(&format!("BEGIN; {TOUCH_USER}; {THINK}; {TOUCH_PET}; COMMIT"));
}

#[test]
fn customers_who_lock_their_pet_and_then_their_account_cannot_keep_the_split_from_finishing() {
    leaves_while_customers_repeat(&format!("BEGIN; {TOUCH_PET}; {THINK}; {TOUCH_USER}; COMMIT"));
}
