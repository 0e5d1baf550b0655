//! What the application changes after deciding, or between two chunks.

use serde_json::{Value, json};

use super::HOLD;
use crate::shapes::shape::{ACME, BETA, rule, with_orgs};
use crate::support::clinic::NORTH;
use crate::support::{Proxy, Tenant, World, private_cluster, wait_until};

#[test]
fn rows_that_change_after_deciding_get_the_fate_that_they_have_now() {
    let changes = "
        UPDATE pets SET clinic_id = south() WHERE id = 3;
        UPDATE pets SET owner_id = 22 WHERE id = 7;
        INSERT INTO reports VALUES (42, south(), 4, 21, NULL, 2, NULL, '2902-01-01', '');
        UPDATE appointments SET clinic_id = south() WHERE id = 2;
        UPDATE invoices SET total = 1 WHERE id = 1;
        UPDATE doses SET appointment_id = NULL, report_id = 21 WHERE id = 1;
        INSERT INTO services VALUES (4, north(), 'Late')";
    let world = |size| {
        let w = World::quiet_crowd().in_chunks_of(size);
        w.sql("INSERT INTO doses VALUES (1, 1), (2, 1), (3, 2)");
        w
    };
    let before = world(1000);
    before.sql(changes);
    before.split(NORTH);
    for (size, chunks) in [(1000, 0), (3, 1)] {
        let w = world(size);
        w.split_up_to(NORTH, chunks);
        w.sql(changes);
        w.finish_past_doubts(1);
        assert_eq!(w.ids("pets"), [1, 2, 3, 4, 5, 6, 7]);
        assert_eq!((w.ids("doses"), w.ids("services")), (vec![1, 3], vec![1, 2, 3]));
        // The receipt counts what stays before anything has moved.
        w.outcome().without(&["receipts"]).assert_same(&before.outcome().without(&["receipts"]));
    }
}

#[test]
fn spared_and_late_rows_get_another_round_before_the_request_is_done() {
    let spared = "UPDATE invoices SET issued_on = '2900-06-01' WHERE id = 1";
    let late = "INSERT INTO services VALUES (4, north(), 'Late');
                INSERT INTO users VALUES (16, north(), 'client', 'late', '', 'Late')";
    for write in [spared, late] {
        let w = World::clinic().in_chunks_of(3);
        let mut watch = w.watch(NORTH);
        let stop = watch.next_chunk();
        watch.finish_after(stop, &write.replace("north()", &format!("'{}'", NORTH.0)));
        assert_eq!((w.state(1), w.ids("invoices"), w.ids("services")), ("done".into(), vec![2], vec![1, 3]));
        assert_eq!(w.ids(&format!("users WHERE clinic_id = '{}'", NORTH.0)), [11, 12, 13]);
        let tables = &w.receipt(1)["tables"];
        let more = u64::from(write == late);
        assert_eq!(
            [&tables["invoices"]["blocked"], &tables["services"]["deleted"], &tables["users"]["moved"]],
            [1, 1 + more, 1 + more]
        );
        assert_eq!(w.count("offboard.blocks WHERE expires_at > '2906-06-01'"), i64::from(write == spared));
    }
}

#[test]
fn the_staff_are_not_anonymised_while_a_spared_or_late_row_waits_for_its_round() {
    let spared = ("invoices 1", "UPDATE invoices SET issued_on = '2900-06-01' WHERE id = 1");
    let late = ("services 4", "INSERT INTO services VALUES (4, north(), 'Late')");
    for (size, (row, write)) in [(1000, spared), (20, spared), (20, late)] {
        let w = World::quiet_crowd().in_chunks_of(size);
        // Only where an expression reads other rows do the wipes wait for a round that looks for late ones.
        if (row, write) == spared {
            w.edit_policy("claimed = ", "# claimed = ");
        }
        let mut watch = w.watch(NORTH);
        let stop = watch.decided();
        w.sql(write);
        drop(stop);
        let transactions = watch.transactions();
        let first_with = |row: &str| transactions.iter().position(|rows| rows.contains(row)).unwrap();
        assert!(first_with(row) <= first_with("users 11"), "{transactions:?}");
    }
}

#[test]
fn a_spared_row_keeps_its_rule_although_the_rows_that_it_rested_on_are_gone() {
    let w = World::new(
        "CREATE TABLE orgs (id int PRIMARY KEY, name text);
         CREATE TABLE bills (id int PRIMARY KEY, org_id int REFERENCES orgs, day date);
         CREATE TABLE payments (id int PRIMARY KEY, org_id int REFERENCES orgs, bill int);
         INSERT INTO orgs VALUES (1, 'acme'), (2, 'beta');
         INSERT INTO bills VALUES (1, 1, now()), (2, 1, now()), (3, 2, now());
         INSERT INTO payments VALUES (1, 1, 1)",
        "tenant = { table = 'orgs', column = 'org_id', name = 'name', display_name = 'name' }
         rule = [
             { table = 'bills', where = 'EXISTS (SELECT FROM payments WHERE bill = bills.id)', role = 'object', date = 'day', retain = '5 years' },
             { table = ['bills', 'payments'], role = 'owned' },
         ]",
    );
    let mut watch = w.watch(Tenant("1", "acme", "acme"));
    let stop = watch.decided();
    watch.finish_after(stop, "UPDATE bills SET day = day + 1 WHERE id = 1");
    assert_eq!((w.state(1), w.ids("bills"), w.blocks()), ("done".into(), vec![3], vec!["bills 1".into()]));
}

const DOSES: &str = "INSERT INTO doses VALUES (1, 1), (2, 1), (3, 1), (4, 2)";
const REMINDER: &str = "INSERT INTO reminders VALUES (1, south(), 1)";

#[test]
fn a_row_that_gains_a_neighbours_reference_stays_with_its_followers_where_they_fit_a_chunk() {
    let w = World::quiet_crowd().in_chunks_of(4);
    w.sql(DOSES);
    let mut watch = w.watch(NORTH);
    // Were the doses to go ahead, they would be gone by now.
    let stop = watch.reach(|stop| stop.is_about_to("lock rows of appointments"));
    watch.finish_after(stop, REMINDER);
    assert_eq!((w.ids("appointments"), w.ids("doses"), w.ids("reminders")), (vec![1, 3], vec![1, 2, 3], vec![1]));
    assert_eq!((w.state(1), &w.receipt(1)["went_ahead"]), ("done".into(), &Value::Null));
}

#[test]
fn where_they_do_not_fit_the_receipt_says_what_went_ahead_of_a_row_that_stays() {
    for gains_a_reference in [true, false] {
        let w = World::quiet_crowd().in_chunks_of(3);
        w.configure("worker.connections = 1");
        w.sql("INSERT INTO doses SELECT n, 1 FROM generate_series(1, 7) n");
        let mut watch = w.watch(NORTH);
        let stop = watch.reach(|stop| stop.is_commit() && w.count("doses") < 7);
        watch.finish_after(stop, if gains_a_reference { REMINDER } else { "SELECT" });
        let (went_ahead, gone) = (w.receipt(1)["went_ahead"].clone(), 7 - w.count("doses"));
        if gains_a_reference {
            assert_eq!((w.ids("appointments"), w.ids("reminders")), (vec![1, 3], vec![1]));
            assert_eq!(went_ahead, json!({ "appointments": gone }));
        } else {
            assert_eq!((w.ids("appointments"), gone, went_ahead), (vec![3], 7, Value::Null));
        }
    }
}

#[test]
fn someone_who_joins_a_neighbour_keeps_their_followers_at_any_depth() {
    let rules = [
        rule("users", "staff", "through = 'members'"),
        rule("members", "owned", ""),
        rule("chats", "follows", "parent = 'user_id'"),
        rule("lines", "follows", "parent = 'chat_id'"),
    ];
    let w = with_orgs(
        "CREATE TABLE users (id int PRIMARY KEY, name text); INSERT INTO users VALUES (1, 'joins'), (2, 'leaves');
         CREATE TABLE members (org_id int REFERENCES orgs, user_id int REFERENCES users, PRIMARY KEY (org_id, user_id));
         CREATE TABLE chats (id int PRIMARY KEY, user_id int REFERENCES users);
         CREATE TABLE lines (id int PRIMARY KEY, chat_id int REFERENCES chats);
         INSERT INTO members VALUES (1, 1), (1, 2); INSERT INTO chats VALUES (1, 1), (2, 2);
         INSERT INTO lines SELECT n, 1 + n / 5 FROM generate_series(1, 8) n",
        &rules.concat(),
    );
    w.configure("worker.rows_per_transaction = 2");
    let mut watch = w.watch(ACME);
    let stop = watch.decided();
    watch.finish_after(stop, "INSERT INTO members VALUES (2, 1)");
    assert_eq!((w.state(1), w.ids("chats"), w.ids("lines")), ("done".into(), vec![1], vec![1, 2, 3, 4]));
}

#[test]
fn a_hold_between_chunks_stops_them_until_it_is_lifted() {
    let whole = World::crowd(1);
    whole.split(NORTH);
    let w = World::crowd(1).in_chunks_of(20);
    let mut watch = w.watch(NORTH);
    let stop = watch.next_chunk();
    // The files of rows that are blocked already go on to the vault.
    let rows = || w.outcome().without(&["files", "copies", "receipts", "requests", "unfinished", "loose parts"]);
    let before = rows();
    watch.finish_after(stop, HOLD);
    w.run_once();
    w.cleanup();
    rows().assert_same(&before);
    assert!(w.error(1).contains("legal hold"));

    w.sql("UPDATE offboard.legal_holds SET lifted_at = now()");
    w.run_once();
    w.outcome().assert_same(&whole.outcome());
}

#[test]
fn a_hold_stops_the_chunks_of_a_cleanup_too() {
    let w = World::quiet_crowd();
    w.split(NORTH);
    w.sql("INSERT INTO services VALUES (4, north(), 'Late')");
    let proxy = Proxy::to(&w);
    let mut cleanup = proxy.start(&w, &["cleanup"]);
    let stop = proxy.reach(&mut cleanup, |stop| stop.is_chunk);
    w.sql(HOLD);
    drop(stop);
    proxy.finish(cleanup).ok();
    assert_eq!(w.ids("services"), [1, 3, 4]);
}

/// Makes `change` after North's first chunk, and shows that nothing more is touched.
fn stalled_by(change: &str) -> World {
    let w = World::quiet_crowd().in_chunks_of(2);
    let mut watch = w.watch(NORTH);
    let stop = watch.next_chunk();
    w.sql(change);
    let before = w.app_snapshot();
    drop(stop);
    watch.finish();
    w.run_once();
    w.cleanup();
    w.app_snapshot().assert_same(&before);
    assert_eq!(w.state(1), "finishing");
    w.run(&["status"]).says("has stalled 1 request").says("changed when it was half split");
    w.run(&["status", "1"]).says("offboard enable");
    w
}

#[test]
fn a_tenant_renamed_when_half_split_stalls_until_it_is_put_back() {
    let w = stalled_by("UPDATE clinics SET trade_name = 'Another Clinic' WHERE id = north()");
    w.sql("UPDATE clinics SET trade_name = 'North Clinic' WHERE id = north()");
    w.run_once();
    let whole = World::quiet_crowd();
    whole.split(NORTH);
    w.outcome().assert_same(&whole.outcome());
}

#[test]
fn a_tenant_brought_back_to_life_between_chunks_loses_nothing_more() {
    let w = stalled_by("UPDATE clinics SET is_disabled = false WHERE id = north()");
    let before = w.app_snapshot();
    w.run(&["enable", NORTH.0]).ok();
    w.run_once();
    w.cleanup();
    w.app_snapshot().assert_same(&before);
    assert_eq!((w.state(1), w.count("offboard.manifests")), ("failed".into(), 0));
    assert!(w.error(1).contains("came back into use when it was half split"), "{}", w.error(1));

    w.run(&["retry", "1"]).ok();
    w.run_once();
    assert_eq!(w.state(1), "done", "{}", w.error(1));
    w.run(&["verify", NORTH.0]).ok();
}

#[test]
fn a_neighbours_row_that_takes_the_place_of_one_that_goes_stays() {
    // A rewrite keeps dead rows while an older transaction runs anywhere on the server, and a shared one always has some.
    let w = World::quiet_crowd_on(private_cluster(&[]));
    w.split(NORTH);
    let insert_third = |row: &str| {
        wait_until("the third place to be free", || {
            w.sql("DELETE FROM services WHERE id > 3");
            w.sql("VACUUM FULL services");
            w.sql(&format!("INSERT INTO services VALUES {row}"));
            w.count("services WHERE ctid = '(0,3)' AND id > 3") == 1
        })
    };
    insert_third("(4, north(), 'Late')");
    let proxy = Proxy::to(&w);
    let mut cleanup = proxy.start(&w, &["cleanup"]);
    let stop = proxy.reach(&mut cleanup, |stop| stop.is_chunk);
    insert_third("(5, south(), 'Theirs')");
    w.sql("INSERT INTO services VALUES (4, north(), 'Late')");
    drop(stop);
    proxy.finish(cleanup).ok();
    assert_eq!(w.ids("services"), [1, 3, 5]);
}

#[test]
fn a_late_reference_that_a_foreign_key_refuses_spares_its_row_and_no_other() {
    let sweeping = "CREATE FUNCTION sweep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM pins WHERE doc_id = OLD.id; RETURN OLD; END';
                    CREATE TRIGGER sweeps BEFORE DELETE ON docs FOR EACH ROW EXECUTE FUNCTION sweep()";
    for (key, trigger, size) in
        [("", "", 1000), ("ON DELETE RESTRICT", "", 2), ("DEFERRABLE INITIALLY DEFERRED", "", 2), ("", sweeping, 1000)]
    {
        let schema = format!(
            "CREATE TABLE docs (id int PRIMARY KEY, org_id int);
             CREATE TABLE pages (id int PRIMARY KEY, doc_id int REFERENCES docs);
             CREATE TABLE pins (id int PRIMARY KEY, org_id int, doc_id int REFERENCES docs {key});
             INSERT INTO docs VALUES (1, 1), (2, 1), (3, 2);
             INSERT INTO pages VALUES (1, 1), (2, 2), (3, 3); {trigger}"
        );
        let confirmed = if trigger.is_empty() { "" } else { "triggers = ['sweeps']" };
        let policy = [
            rule("docs", "owned", confirmed),
            rule("pages", "follows", "parent = 'doc_id'"),
            rule("pins", "owned", "holds = ['doc_id']"),
        ];
        let w = with_orgs(&schema, &policy.concat()).in_chunks_of(size);
        let mut watch = w.watch(ACME);
        let stop = watch.decided();
        watch.finish_after(stop, "INSERT INTO pins VALUES (1, 2, 1)");
        assert_eq!(w.state(1), "done", "{key} {}", w.error(1));
        assert_eq!([w.ids("docs"), w.ids("pages"), w.ids("pins")], [vec![1, 3], vec![1, 3], vec![1]], "{key}");
    }
}

#[test]
fn a_row_that_is_given_to_the_system_tenant_keeps_what_had_not_gone_ahead_of_it() {
    for (role, way) in [("follows", "parent = 'page_id'"), ("owned", "tenant = 'page_id'")] {
        let w = with_orgs(
            "CREATE TABLE docs (id int PRIMARY KEY, org_id int); INSERT INTO docs VALUES (1, 1), (2, 2);
             CREATE TABLE pages (id int PRIMARY KEY, doc_id int REFERENCES docs); INSERT INTO pages VALUES (1, 1), (2, 2);
             CREATE TABLE lines (id int PRIMARY KEY, page_id int REFERENCES pages);
             INSERT INTO lines SELECT n, 1 + n / 9 FROM generate_series(1, 9) n",
            &[rule("docs", "owned", ""), rule("pages", "follows", "parent = 'doc_id'"), rule("lines", role, way)].concat(),
        )
        .in_chunks_of(2);
        let request = w.split_up_to(ACME, 1);
        let left = w.ids("lines");
        w.sql("UPDATE docs SET org_id = 0 WHERE id = 1");
        w.finish_past_doubts(request);
        assert!((2..9).contains(&left.len()), "{left:?}");
        assert_eq!([w.ids("docs"), w.ids("pages"), w.ids("lines")], [vec![1, 2], vec![1, 2], left]);
    }
}

#[test]
fn a_tenant_whose_rows_never_hold_still_keeps_no_other_from_being_cleaned_up() {
    // Deciding has one snapshot, and a chunk does not.
    let claimed = "claimed = \"org_id = 1 AND current_setting('transaction_isolation') = 'read committed'\"";
    let w = with_orgs(
        "CREATE TABLE pets (id int PRIMARY KEY, org_id int); INSERT INTO pets VALUES (3, 3)",
        &rule("pets", "object", &format!("retain = '5y'; {claimed}")),
    );
    w.split(ACME);
    w.split(BETA);
    w.sql("INSERT INTO pets VALUES (1, 1), (2, 2)");
    w.run(&["cleanup"]).exits(1).says("for tenant 1: the application keeps changing rows");
    assert_eq!((w.ids("pets"), w.blocks()), (vec![1, 3], vec!["pets 2".to_owned()]));
    assert!(w.problems().contains("keeps changing"), "{}", w.problems());
}
