//! Policies whose SQL reads what the split itself deletes, wipes, detaches or moves.

use super::shape::{ACME, BETA, Shape, rule, with_orgs};

const INVOICES: &str = "
    CREATE TABLE invoices (id int PRIMARY KEY, org_id int REFERENCES orgs, issued date DEFAULT '2001-01-01');
    CREATE TABLE payments (id int PRIMARY KEY, org_id int REFERENCES orgs, invoice_id int REFERENCES invoices, paid date);
    CREATE TABLE links (id int PRIMARY KEY, org_id int REFERENCES orgs, invoice_id int REFERENCES invoices);
    INSERT INTO invoices VALUES (1, 1), (2, 1), (3, 1), (4, 2);
    INSERT INTO payments VALUES (1, 1, 1, '2100-01-01'), (2, 1, 2, '2101-01-01'), (4, 2, 4, '2100-01-01');
    INSERT INTO links VALUES (1, 2, 2);";

#[test]
fn a_row_keeps_its_rule_and_its_date_after_the_rows_that_gave_them_have_gone() {
    let paid = "FROM payments WHERE invoice_id = invoices.id";
    let keys = format!("where = 'EXISTS (SELECT {paid})'; retain = '5y'; date = '(SELECT max(paid) {paid})'");
    let others = ["invoices", "payments", "links"].map(|table| rule(table, "owned", "")).concat();
    let s = Shape::new(INVOICES, &(rule("invoices", "object", &keys) + &others));
    s.leave(ACME);
    assert_eq!(s.expiries(), ["invoices 1|2105-01-02 00:00:00"]);
    assert_eq!([s.ids("invoices"), s.ids("payments")], [vec![2, 4], vec![4]]);

    s.sql("DELETE FROM links");
    s.cleanup();
    assert_eq!(s.expiries(), ["invoices 1|2105-01-02 00:00:00", "invoices 2|2106-01-02 00:00:00"]);
    assert_eq!(s.ids("invoices"), [4]);
    s.each(|w| assert_eq!(w.count("offboard.entries"), 0));
}

#[test]
fn a_late_row_is_decided_before_the_sweep_takes_what_its_rule_reads() {
    // With a trigger, the sweep takes the rows around the tombstones too.
    let trigger = "CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$;
                   CREATE TRIGGER pass AFTER DELETE ON payments FOR EACH ROW EXECUTE FUNCTION pass()";
    let paid = "where = 'EXISTS (SELECT FROM payments WHERE invoice_id = invoices.id)'; retain = '5y'";
    let others = ["invoices", "payments", "links"].map(|table| rule(table, "owned", "")).concat();
    let s = Shape::new(&format!("{INVOICES}{trigger}"), &(rule("invoices", "object", paid) + &others));
    s.leave(ACME);
    s.sql("INSERT INTO invoices VALUES (5, 1), (6, 1); INSERT INTO payments VALUES (5, 1, 5)");
    s.cleanup();
    assert_eq!(s.vault(), ["invoices 1: invoices 1", "invoices 5: invoices 5"]);
    assert_eq!([s.ids("invoices"), s.ids("payments")], [vec![2, 4], vec![4]]);
}

#[test]
fn a_row_without_a_key_keeps_its_rule_too() {
    let schema =
        format!("{INVOICES} CREATE TABLE stubs (org_id int, payment int); INSERT INTO stubs VALUES (1, 1), (1, 9)");
    let kept = rule("stubs", "object", "where = 'EXISTS (SELECT FROM payments WHERE id = payment)'; retain = '5y'");
    let others = ["stubs", "invoices", "payments", "links"].map(|table| rule(table, "owned", "")).concat();
    let s = Shape::new(&schema, &(kept + &others));
    s.leave(ACME);
    assert_eq!(s.vault(), ["stubs #: stubs 1"]);
}

#[test]
fn a_record_stays_one_after_what_its_rule_asks_about_is_wiped_or_detached() {
    let s = Shape::new(
        "CREATE TABLE users (id int PRIMARY KEY, org_id int REFERENCES orgs, licence text);
         CREATE TABLE visits (id int PRIMARY KEY, org_id int REFERENCES orgs);
         CREATE TABLE pets (id int PRIMARY KEY, org_id int REFERENCES orgs);
         CREATE TABLE notes (id int PRIMARY KEY, org_id int, pet_id int REFERENCES pets, by_id int REFERENCES users, visit_id int REFERENCES visits);
         INSERT INTO users VALUES (1, 1, 'L1'); INSERT INTO visits VALUES (1, 1); INSERT INTO pets VALUES (1, 2);
         INSERT INTO notes VALUES (1, 1, 1, 1, NULL), (2, 1, 1, NULL, 1), (3, 1, 1, NULL, NULL);",
        &[
            rule("users", "staff", ""),
            rule("visits", "owned", ""),
            rule("pets", "object", "retain = '5y'"),
            rule(
                "notes",
                "record",
                "object = 'pet_id'; detach = 'visit_id'; where = 'visit_id > 0 OR (SELECT licence IS NOT NULL FROM users WHERE id = by_id)'",
            ),
            rule("notes", "owned", ""),
        ]
        .concat(),
    );
    s.leave(ACME);
    assert_eq!(s.ids("notes"), [1, 2]);
    s.leave(BETA);
    assert_eq!(s.vault(), ["pets 1: notes 1", "pets 1: notes 2", "pets 1: pets 1"]);
}

#[test]
fn what_was_claimed_or_a_customer_still_moves_in_the_last_chunk() {
    let s = Shape::new(
        "CREATE TABLE users (id int PRIMARY KEY, org_id int REFERENCES orgs, name text);
         CREATE TABLE pets (id int PRIMARY KEY, org_id int REFERENCES orgs, UNIQUE (org_id, id));
         CREATE TABLE plans (id int PRIMARY KEY, org_id int REFERENCES orgs, pet_id int, user_id int REFERENCES users,
                             FOREIGN KEY (org_id, pet_id) REFERENCES pets (org_id, id));
         INSERT INTO users VALUES (1, 1, 'Client'), (2, 1, 'Vet'); INSERT INTO pets VALUES (1, 1), (2, 1);
         INSERT INTO plans VALUES (1, 1, 1, 1), (2, 1, 1, 1);",
        &[
            rule("users", "customer", "where = 'EXISTS (SELECT FROM plans WHERE user_id = users.id)'"),
            rule("users", "staff", ""),
            rule("pets", "object", "retain = '5y'; claimed = 'EXISTS (SELECT FROM plans WHERE pet_id = pets.id)'"),
            rule("plans", "owned", ""),
        ]
        .concat(),
    );
    s.leave(ACME);
    assert_eq!([s.rows("SELECT * FROM users"), s.rows("SELECT * FROM pets")], [["1|0|Client"], ["1|0"]]);
    assert_eq!(s.vault(), ["pets 2: pets 2"]);
    assert_eq!(s.rows("SELECT table_name, key::text FROM offboard.entries"), ["pets|{1}"]);
}

#[test]
fn a_moved_object_keeps_a_claim_that_the_split_took_and_loses_one_that_ends_later() {
    let s = Shape::new(
        "CREATE TABLE pets (id int PRIMARY KEY, org_id int REFERENCES orgs);
         CREATE TABLE plans (id int PRIMARY KEY, org_id int REFERENCES orgs, pet_id int REFERENCES pets);
         CREATE TABLE visits (id int PRIMARY KEY, org_id int REFERENCES orgs, pet_id int REFERENCES pets);
         INSERT INTO pets VALUES (1, 1), (2, 1); INSERT INTO plans VALUES (1, 1, 1), (2, 2, 2);
         INSERT INTO visits VALUES (1, 1, 1), (2, 1, 2);",
        &[
            rule("pets", "object", "retain = '5y'; claimed = 'EXISTS (SELECT FROM plans WHERE pet_id = pets.id)'"),
            rule("plans", "owned", ""),
            rule("visits", "record", "object = 'pet_id'"),
        ]
        .concat(),
    );
    s.leave(ACME);
    assert_eq!(s.rows("SELECT * FROM pets ORDER BY id"), ["1|0", "2|0"]);
    assert_eq!(s.ids("visits"), [1, 2]);
    s.sql("DELETE FROM plans");
    s.cleanup();
    assert_eq!([s.rows("SELECT * FROM pets"), s.rows("SELECT * FROM visits")], [["1|0"], ["1|1|1"]]);
    assert_eq!(s.vault(), ["pets 2: pets 2", "pets 2: visits 2"]);
}

#[test]
fn a_held_row_is_still_the_tenants_after_the_row_that_said_so_has_moved() {
    let s = Shape::new(
        "CREATE TABLE clients (id int PRIMARY KEY, org_id int REFERENCES orgs);
         CREATE TABLE notes (id int PRIMARY KEY, client_id int REFERENCES clients);
         CREATE TABLE bills (id int PRIMARY KEY, note_id int REFERENCES notes);
         CREATE TABLE links (id int PRIMARY KEY, org_id int, note_id int REFERENCES notes, bill_id int REFERENCES bills);
         INSERT INTO clients VALUES (1, 1), (2, 1); INSERT INTO notes VALUES (1, 1), (2, 1), (3, 2), (4, 1);
         INSERT INTO bills VALUES (1, 4); INSERT INTO links VALUES (1, 2, 1, 1), (2, 2, 3, NULL);",
        &[
            rule("clients", "customer", ""),
            rule("notes", "owned", "tenant = 'client_id'"),
            rule("bills", "object", "tenant = 'note_id'; retain = '5y'; holds = 'note_id'"),
            rule("links", "owned", ""),
        ]
        .concat(),
    );
    s.leave(ACME);
    assert_eq!(s.ids("notes"), [1, 3, 4]);
    s.run(&["verify", "1"]).ok().says("held by links_note_id_fkey").says("held by links_bill_id_fkey");

    // Note 3 is a live tenant's now, and note 5 was never the departed one's.
    s.sql("DELETE FROM links; UPDATE clients SET org_id = 2 WHERE id = 2; INSERT INTO notes VALUES (5, 1)");
    s.cleanup();
    assert_eq!(s.ids("notes"), [3, 5]);
    assert_eq!(s.vault(), ["bills 1: bills 1", "notes 4: notes 4"]);
}

#[test]
fn chunks_wait_for_the_approval_of_a_policy_edit() {
    let w = with_orgs(
        "CREATE TABLE invoices (id int PRIMARY KEY, org_id int); INSERT INTO invoices VALUES (1, 1), (2, 1), (3, 2);
         CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN IF OLD.id = 2 THEN RAISE 'no'; END IF; RETURN OLD; END $$;
         CREATE TRIGGER refuse BEFORE DELETE ON invoices FOR EACH ROW EXECUTE FUNCTION refuse();",
        &rule("invoices", "object", "retain = '5y'; triggers = 'refuse'"),
    );
    w.configure("worker.rows_per_transaction = 1");
    let request = w.request(ACME);
    w.run_once();
    w.sql("DROP TRIGGER refuse ON invoices");
    w.edit_policy("'object'\nretain = '5y'\ntriggers = 'refuse'", "'owned'");
    w.run_once();
    assert!(w.error(request).contains("offboard approve"), "{}", w.error(request));
    assert_eq!(w.ids("invoices"), [2, 3]);

    w.run(&["approve", "--yes"]).ok();
    w.run_once();
    assert_eq!((w.state(request), w.ids("invoices")), ("done".into(), vec![3]));
}

#[test]
fn a_held_row_keeps_its_rule_when_the_where_is_reworded() {
    let paid = |years: u32, test: &str| {
        let filter =
            format!("EXISTS (SELECT FROM payments WHERE invoice_id = invoices.id AND paid {test} '2100-06-01')");
        rule("invoices", "object", &format!("where = \"{filter}\"; retain = '{years}y'; date = 'issued'"))
    };
    let others = ["invoices", "payments", "links"].map(|table| rule(table, "owned", "")).concat();
    let w = with_orgs(INVOICES, &[paid(200, "<"), paid(100, ">"), others].concat());
    w.split(ACME);
    w.sql("ALTER TABLE payments RENAME paid TO settled; DELETE FROM links");
    w.set_policy(&w.read("policy.toml").replace("AND paid", "AND settled"));
    w.run(&["approve", "--yes"]).ok();
    w.cleanup();
    let expiries = w.rows("SELECT object_key, extract(year FROM expires_at)::text FROM offboard.blocks ORDER BY 1");
    assert_eq!((expiries, w.ids("invoices")), (vec!["1|2201".to_owned(), "2|2101".to_owned()], vec![4]));
}

/// Each charge's deletion changes its client's columns, two links away.
const ROLLED_UP: &str = "
    CREATE TABLE clients (id int PRIMARY KEY, org_id int, charges int, last_paid date);
    CREATE TABLE carts (id int PRIMARY KEY, org_id int, client_id int REFERENCES clients);
    CREATE TABLE charges (id int PRIMARY KEY, org_id int, cart_id int REFERENCES carts);
    CREATE TABLE links (id int PRIMARY KEY, org_id int, client_id int REFERENCES clients);
    INSERT INTO clients VALUES (1, 1, 1, '2100-01-01'), (2, 1, 1, '2101-01-01'), (3, 2, 1, '2100-01-01');
    INSERT INTO carts SELECT id, org_id, id FROM clients; INSERT INTO charges SELECT id, org_id, id FROM clients;
    CREATE FUNCTION roll_up() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        UPDATE clients SET charges = charges - 1, last_paid = '2001-01-01'
        WHERE id = (SELECT client_id FROM carts WHERE id = OLD.cart_id); RETURN OLD; END $$;
    CREATE TRIGGER roll_up AFTER DELETE ON charges FOR EACH ROW EXECUTE FUNCTION roll_up();";

fn rolled_up(keys: &str) -> String {
    rule("clients", "object", keys) + &["carts", "charges", "links"].map(|table| rule(table, "owned", "")).concat()
}

#[test]
fn a_date_that_a_trigger_derives_outlasts_the_rows_that_gave_it() {
    let schema = format!("{ROLLED_UP} INSERT INTO links VALUES (1, 2, 2)");
    let s = Shape::new(&schema, &rolled_up("retain = '5y'; date = 'last_paid'"));
    s.leave(ACME);
    s.each(|w| {
        w.open_vault();
        assert_eq!(w.rows("SELECT fields::text FROM pg_temp.vault"), ["{1,1,1,2100-01-01}"]);
    });
    s.sql("DELETE FROM links");
    s.cleanup();
    assert_eq!(s.expiries(), ["clients 1|2105-01-02 00:00:00", "clients 2|2106-01-02 00:00:00"]);
    assert_eq!([s.ids("clients"), s.ids("charges")], [[3], [3]]);
}

#[test]
fn whether_the_trigger_calls_a_function_for_it_or_builds_the_statement() {
    let update = "SET last_paid = make_date(2001, 1, 1) WHERE id =";
    for body in
        ["PERFORM recount(OLD.id)".to_owned(), format!("EXECUTE format('UPDATE %I {update} %s', TG_ARGV[0], OLD.id)")]
    {
        let schema = format!(
            "{ROLLED_UP} INSERT INTO links VALUES (1, 2, 2);
             CREATE FUNCTION recount(int) RETURNS void LANGUAGE sql AS 'UPDATE public.clients {update} $1';
             CREATE OR REPLACE FUNCTION roll_up() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN OLD; END $$;
             CREATE OR REPLACE TRIGGER roll_up AFTER DELETE ON charges FOR EACH ROW EXECUTE FUNCTION roll_up('clients')"
        );
        let s = Shape::new(&schema, &rolled_up("retain = '5y'; date = 'last_paid'"));
        s.leave(ACME);
        s.sql("DELETE FROM links");
        s.cleanup();
        assert_eq!(s.expiries(), ["clients 1|2105-01-02 00:00:00", "clients 2|2106-01-02 00:00:00"], "{body}");
    }
}

#[test]
fn a_claim_that_a_trigger_derives_outlasts_them_too() {
    let notes = "CREATE TABLE notes (id int PRIMARY KEY, org_id int, client_id int REFERENCES clients);
                 INSERT INTO notes VALUES (1, 1, 1)";
    let policy = rolled_up("retain = '5y'; claimed = 'charges > 0'") + &rule("notes", "record", "object = 'client_id'");
    let s = Shape::new(&format!("{ROLLED_UP}{notes}"), &policy);
    s.leave(ACME);
    assert_eq!((s.ids("clients"), s.ids("charges"), s.vault()), (vec![1, 2, 3], vec![3], vec![]));
}
