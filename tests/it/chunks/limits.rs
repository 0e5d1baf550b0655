//! How much one transaction takes, and what it never divides.

use std::collections::BTreeSet;

use super::{HOLD, confirm_trigger};
use crate::shapes::shape::{ACME, rule, with_orgs};
use crate::support::clinic::{NORTH, SOUTH};
use crate::support::crowd::seeds;
use crate::support::{Proxy, Tenant, World};

#[test]
fn chunks_of_any_size_leave_the_same_rows_vault_files_and_receipt() {
    for seed in seeds() {
        let whole = World::crowd(seed);
        whole.split(NORTH);
        let split = whole.outcome();
        whole.cleanup();
        for size in [5, 30] {
            let w = World::crowd(seed).in_chunks_of(size);
            w.split(NORTH);
            assert_ne!(w.value("SELECT count(DISTINCT xmin::text) FROM offboard.vault"), "1");
            w.outcome().assert_same(&split);
            w.cleanup();
            w.outcome().assert_same(&whole.outcome());
        }
    }
}

const COUNTERS: &str = "
    ALTER TABLE pets ADD visits int DEFAULT 0;
    ALTER TABLE appointments ADD doses int DEFAULT 0;
    CREATE FUNCTION count_visit() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN UPDATE public.pets SET visits = visits - 1 WHERE id = OLD.pet_id; RETURN NULL; END';
    CREATE FUNCTION count_dose() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN UPDATE public.appointments SET doses = doses - 1 WHERE id = OLD.appointment_id; RETURN NULL; END';
    CREATE TRIGGER counts AFTER DELETE ON appointments FOR EACH ROW EXECUTE FUNCTION count_visit();
    CREATE TRIGGER counts AFTER DELETE ON doses FOR EACH ROW EXECUTE FUNCTION count_dose()";

#[test]
fn no_transaction_takes_more_than_its_share_even_under_counter_triggers() {
    for has_counters in [false, true] {
        let w = World::quiet_crowd().in_chunks_of(25);
        w.sql(
            "INSERT INTO users SELECT n, north(), (ARRAY['vet', 'client'])[1 + n % 2], n, '', 'Name' FROM generate_series(100, 159) n;
             CREATE INDEX ON pets (photo_key text_pattern_ops);
         INSERT INTO pets (id, clinic_id, name, created_at) SELECT n, north(), 'Pet', now() FROM generate_series(100, 119) n;
             INSERT INTO reports SELECT n, north(), 100 + n % 20, 11, NULL, NULL, NULL, now(), '' FROM generate_series(100, 179) n;
             INSERT INTO appointments SELECT n, north(), CASE WHEN n < 120 THEN n ELSE 1 END, 11, now() FROM generate_series(100, 149) n;
             INSERT INTO doses SELECT n, CASE WHEN n < 160 THEN 149 ELSE n - 60 END FROM generate_series(100, 199) n",
        );
        if has_counters {
            w.sql(COUNTERS);
            confirm_trigger(&w, "appointments", "counts");
            w.edit_policy("table = \"doses\"", "table = \"doses\"\ntriggers = ['counts']");
        }
        let sizes: Vec<_> = w.watch(NORTH).transactions().iter().map(BTreeSet::len).collect();
        assert!(sizes.iter().all(|size| *size <= 25), "{sizes:?}");
        assert_eq!((w.ids("doses"), w.ids("appointments"), w.count(w.open_vault())), (vec![], vec![3], 113));
        assert_eq!(
            w.rows("SELECT block_id FROM offboard.vault GROUP BY 1 HAVING count(DISTINCT xmin::text) > 1"),
            [""; 0]
        );
    }
}

#[test]
fn large_rows_make_small_chunks() {
    let w = World::quiet_crowd();
    w.sql(
        "INSERT INTO pets (id, clinic_id, name, created_at) SELECT n, north(), 'Pet', now() FROM generate_series(100, 119) n;
         INSERT INTO reports SELECT n, north(), n, 11, NULL, NULL, NULL, now(), repeat('x', 1 << 20) FROM generate_series(100, 119) n;
         INSERT INTO appointments SELECT n, north(), 1, 11, now(), repeat('x', 1 << 20) FROM generate_series(100, 119) n",
    );
    let is_large =
        |row: &&String| (100..120).any(|id| **row == format!("reports {id}") || **row == format!("appointments {id}"));
    let megabytes: Vec<_> =
        w.watch(NORTH).transactions().iter().map(|rows| rows.iter().filter(is_large).count()).collect();
    assert!(megabytes.iter().all(|size| *size <= 8), "{megabytes:?}");
    assert_eq!(megabytes.iter().sum::<usize>(), 40);
}

#[test]
fn a_unit_is_never_divided_and_nothing_else_is_kept_together() {
    let w = World::new(
        "CREATE TABLE orgs (id int PRIMARY KEY, name text);
         CREATE TABLE people (id int PRIMARY KEY, org_id int NOT NULL REFERENCES orgs, guardian_id int, UNIQUE (org_id, id),
                              FOREIGN KEY (org_id, guardian_id) REFERENCES people (org_id, id));
         CREATE TABLE pets (id int PRIMARY KEY, org_id int REFERENCES orgs, owner_id int REFERENCES people, born date DEFAULT now());
         CREATE TABLE visits (id int PRIMARY KEY, org_id int REFERENCES orgs, pet_id int NOT NULL REFERENCES pets, day date DEFAULT now());
         CREATE TABLE rings (id int PRIMARY KEY, org_id int REFERENCES orgs, next_id int NOT NULL REFERENCES rings);
         CREATE TABLE ledgers (id int PRIMARY KEY, org_id int REFERENCES orgs);
         CREATE TABLE lines (id int PRIMARY KEY, org_id int REFERENCES orgs, ledger_id int REFERENCES ledgers, amount int);
         INSERT INTO orgs VALUES (0, 'system'), (1, 'acme'), (2, 'beta');
         INSERT INTO people VALUES (1, 1, NULL), (2, 1, NULL), (3, 1, 2), (9, 2, NULL);
         INSERT INTO pets VALUES (1, 1, 1), (2, 1, 1), (3, 1, NULL), (4, 1, NULL), (9, 2, 9);
         INSERT INTO visits VALUES (1, 1, 3), (2, 1, 4), (3, 1, 3), (9, 2, 9);
         INSERT INTO rings VALUES (1, 1, 3), (2, 1, 4), (3, 1, 5), (4, 1, 2), (5, 1, 1), (9, 2, 9);
         INSERT INTO ledgers VALUES (1, 1), (2, 1), (9, 2);
         INSERT INTO lines VALUES (1, 1, 1, 5), (2, 1, 2, 7), (3, 1, 1, -5), (4, 1, 2, -7), (9, 2, 9, 0);
         CREATE FUNCTION balance() RETURNS trigger LANGUAGE plpgsql
         AS 'BEGIN ASSERT (SELECT coalesce(sum(amount), 0) = 0 FROM public.lines WHERE ledger_id = OLD.ledger_id); RETURN NULL; END';
         CREATE CONSTRAINT TRIGGER balances AFTER DELETE ON lines INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION balance()",
        "tenant = { table = 'orgs', column = 'org_id', name = 'name', display_name = 'name', system = '0' }
         rule = [
             { table = 'people', role = 'customer' },
             { table = 'pets', role = 'object', owner = 'owner_id', date = 'born', retain = '5 years' },
             { table = 'visits', role = 'record', object = 'pet_id', date = 'day' },
             { table = ['rings', 'ledgers', 'lines'], role = 'owned' },
         ]",
    )
    .in_chunks_of(1);
    let transactions = w.watch(Tenant("1", "acme", "acme")).transactions();
    let units: BTreeSet<_> = transactions.into_iter().map(|rows| Vec::from_iter(rows).join(", ")).collect();
    let expected = [
        "ledgers 1, lines 1, lines 3",
        "ledgers 2, lines 2, lines 4",
        "orgs 1",
        "people 1, pets 1, pets 2",
        "people 2, people 3",
        "pets 3, visits 1, visits 3",
        "pets 4, visits 2",
        "rings 1, rings 3, rings 5",
        "rings 2, rings 4",
    ];
    assert_eq!(Vec::from_iter(units), expected);
}

#[test]
fn the_purge_goes_in_batches_and_a_hold_between_them_saves_the_rest() {
    let w = World::quiet_crowd();
    w.split(NORTH);
    w.lapse_all();
    w.configure("worker.rows_per_transaction = 1");
    let (all, proxy) = (w.blocks().len(), Proxy::to(&w));
    let mut cleanup = proxy.start(&w, &["cleanup"]);
    let stop = proxy.reach(&mut cleanup, |stop| stop.is_commit() && w.blocks().len() < all);
    let rest = w.blocks();
    assert_eq!(rest.len(), all - 1);
    w.sql(HOLD);
    drop(stop);
    proxy.finish(cleanup).ok();
    assert_eq!(w.blocks(), rest);
    assert_eq!(w.value("SELECT sum(size) FROM offboard.blocks"), w.count(w.open_vault()).to_string());
    assert_eq!(w.ids(&format!("pets WHERE clinic_id = '{}'", SOUTH.0)), [2, 6]);
}

#[test]
fn a_split_does_not_read_all_that_the_system_tenant_has_received() {
    let schema = "CREATE TABLE pets (id int PRIMARY KEY, org_id int REFERENCES orgs); CREATE INDEX ON pets (org_id);
        CREATE TABLE reports (id int PRIMARY KEY, org_id int REFERENCES orgs, pet_id int REFERENCES pets);
        INSERT INTO pets SELECT n, CASE WHEN n < 3 THEN n ELSE 0 END FROM generate_series(1, 50000) n;
        INSERT INTO reports VALUES (1, 1, 1), (2, 2, 2), (3, 1, 3); ANALYZE";
    let rules = [rule("pets", "object", "retain = '5y'"), rule("reports", "record", "object = 'pet_id'")];
    let w = with_orgs(schema, &rules.concat());
    w.split(ACME);
    // A session reports what it has read when it ends.
    let others = "pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'offboard%'";
    w.wait_for_rows(&format!("SELECT count(*) FROM {others}"), &["0"]);
    let pets = |what: &str| format!("SELECT {what} FROM pg_stat_user_tables WHERE relname = 'pets'");
    w.wait_for_rows(&pets("n_tup_del"), &["2"]);
    let read: u64 = w.value(&pets("seq_tup_read + idx_tup_fetch")).parse().unwrap();
    assert!(read < 50_000, "{read}");
    assert_eq!((w.ids("pets WHERE id < 5"), w.ids("reports"), w.count("pets")), (vec![2, 4], vec![2], 49_998));
}
