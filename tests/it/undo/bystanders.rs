//! Other rows, which triggers update, delete or rebuild while the tenant's come back.

use super::shapes::{orgs, round_trips};
use super::triggers::{on_delete, on_insert};
use super::{restorable, undo};
use crate::shapes::shape::ACME;
use crate::support::World;

const SHARED: &str = "role = 'shared', reason = 'ours'";

/// Acme has the first two sales. `more` brings the table `other`, whose rule is `rule`.
fn sales(more: &str, other: &str, rule: &str) -> World {
    let schema = format!(
        "CREATE TABLE sales (id int PRIMARY KEY, org_id int, amount int, is_sent bool); {more};
         INSERT INTO sales VALUES (1, 1, 5, false), (2, 1, 7, true), (3, 2, 11, true)"
    );
    orgs(&schema, &format!("{{ table = 'sales', role = 'owned' }}, {{ table = '{other}', {rule} }}"))
}

fn both_ways(body: &str) -> String {
    on_insert("sales", "AFTER", body) + &on_delete("sales", body)
}

fn deferred(triggers: &str) -> String {
    let later = "DEFERRABLE INITIALLY DEFERRED FOR EACH ROW";
    triggers.replace("CREATE TRIGGER", "CREATE CONSTRAINT TRIGGER").replace("FOR EACH ROW", later)
}

#[test]
fn a_table_that_a_trigger_rebuilds_keeps_the_neighbours_rows() {
    for board in ["a_board", "z_board"] {
        for rule in ["role = 'owned', echoes = 'keep'", "role = 'shared', reason = 'ours', echoes = 'keep'"] {
            let rebuilds =
                format!("DELETE FROM {board}; INSERT INTO {board} SELECT org_id, sum(amount) FROM sales GROUP BY 1");
            let more = format!("CREATE TABLE {board} (org_id int PRIMARY KEY, total int); {}", both_ways(&rebuilds));
            round_trips(&sales(&more, board, rule));
        }
    }
}

#[test]
fn so_does_one_that_it_truncates_or_numbers_anew() {
    for (empties, id) in [("TRUNCATE", "org_id"), ("DELETE FROM", "id")] {
        let rebuilds =
            format!("{empties} a_board; INSERT INTO a_board SELECT org_id, sum(amount) FROM sales GROUP BY 1");
        let more = format!(
            "CREATE TABLE a_board (org_id int, total int, id serial, PRIMARY KEY ({id})); {}",
            on_insert("sales", "AFTER", &rebuilds)
        );
        let w = sales(&more, "a_board", "role = 'owned'");
        undo(&w, w.split(ACME)).ok();
        assert_eq!(w.rows("SELECT org_id, total FROM a_board ORDER BY 1"), ["1|12", "2|11"]);
    }
}

#[test]
fn rows_that_an_insert_deletes_are_put_back_whoever_has_them() {
    for (carts, key) in [("a_carts", "PRIMARY KEY"), ("z_carts", "PRIMARY KEY"), ("z_carts", "")] {
        for rule in ["role = 'owned'", SHARED] {
            let clears = on_insert("sales", "AFTER", &format!("DELETE FROM {carts} WHERE amount = NEW.amount"));
            let w =
                sales(&format!("CREATE TABLE {carts} (id int {key}, org_id int, amount int); {clears}"), carts, rule);
            w.sql(&format!("INSERT INTO {carts} VALUES (1, 1, 5), (2, 2, 7), (3, 0, 1)"));
            round_trips(&w);
        }
    }
}

#[test]
fn with_what_cascades_from_them_and_what_counts_them() {
    let more = format!(
        "CREATE TABLE alerts (id int PRIMARY KEY, org_id int); ALTER TABLE orgs ADD alerts int DEFAULT 0;
         CREATE TABLE tries (id int PRIMARY KEY, org_id int, alert_id int REFERENCES alerts ON DELETE CASCADE); {} {} {}",
        on_insert("sales", "AFTER", "DELETE FROM alerts"),
        on_insert("alerts", "AFTER", "UPDATE orgs SET alerts = alerts + 1 WHERE id = NEW.org_id"),
        on_delete("alerts", "UPDATE orgs SET alerts = alerts - 1 WHERE id = OLD.org_id"),
    );
    let w = sales(&more, "alerts", "role = 'owned' }, { table = 'tries', role = 'owned'");
    w.sql("INSERT INTO alerts VALUES (1, 2); INSERT INTO tries VALUES (1, 2, 1)");
    round_trips(&w);
}

#[test]
fn but_not_those_that_the_splits_delete_made() {
    let more = format!(
        "CREATE TABLE free (id serial PRIMARY KEY, amount int); INSERT INTO free (amount) VALUES (5), (6); {} {}",
        on_insert("sales", "AFTER", "DELETE FROM free WHERE amount = NEW.amount"),
        on_delete("sales", "INSERT INTO free (amount) VALUES (OLD.amount)"),
    );
    round_trips(&sales(&more, "free", "role = 'shared', reason = 'ours', echoes = 'keep'"));
}

#[test]
fn a_trigger_whose_deletes_cannot_be_taken_back_stops_the_undo() {
    // It takes a neighbour's row, or one of those that are coming back.
    for takes in ["org_id <> NEW.org_id", "org_id = NEW.org_id AND id < NEW.id"] {
        let w = sales("CREATE TABLE notes (id int)", "notes", SHARED);
        let request = w.split(ACME);
        w.sql(&on_insert("sales", "AFTER", &format!("DELETE FROM sales WHERE {takes}")));
        let split = restorable(&w);
        undo(&w, request).exits(1).says("(reacts on sales) would delete rows of `sales`").says("nothing was changed");
        restorable(&w).assert_same(&split);
    }
}

#[test]
fn a_deferred_trigger_counts_once() {
    for sums in ["a_sums", "z_sums"] {
        let adds = on_insert("sales", "AFTER", &format!("UPDATE {sums} SET total = total + NEW.amount"));
        let takes = on_delete("sales", &format!("UPDATE {sums} SET total = total - OLD.amount"));
        for triggers in [adds.clone(), adds + &takes] {
            let more = format!(
                "CREATE TABLE {sums} (org_id int PRIMARY KEY, total int); INSERT INTO {sums} VALUES (1, 0), (2, 0); {}",
                deferred(&triggers)
            );
            round_trips(&sales(&more, sums, "role = 'owned'"));
        }
    }
}

const PRODUCT: &str = "CREATE TABLE products (id int PRIMARY KEY, price int, status text, sales int, seen timestamptz);
    INSERT INTO products VALUES (1);";

#[test]
fn what_an_insert_sets_keeps_its_newer_value_beside_what_it_computes() {
    let sets =
        "UPDATE products SET price = NEW.amount, status = 'open', sales = (SELECT count(*) FROM sales), seen = now()";
    let forgets = on_delete("sales", "UPDATE products SET price = 0 WHERE price = OLD.amount");
    for more in ["", &forgets] {
        let w = sales(&format!("{PRODUCT} {} {more}", on_insert("sales", "AFTER", sets)), "products", SHARED);
        let request = w.split(ACME);
        w.sql("INSERT INTO sales VALUES (4, 2, 13); UPDATE products SET status = 'closed', seen = NULL");
        undo(&w, request).ok();
        assert_eq!(w.rows("SELECT price, status, sales, seen IS NULL FROM products"), ["13|closed|4|true"]);
    }
}

#[test]
fn what_the_splits_delete_unset_is_set_again() {
    let more = format!(
        "{PRODUCT} {} {}",
        on_insert("sales", "AFTER", "UPDATE products SET price = NEW.amount WHERE NEW.id = 2"),
        on_delete("sales", "UPDATE products SET price = NULL WHERE price = OLD.amount")
    );
    round_trips(&sales(&more, "products", SHARED));
}

#[test]
fn a_number_gets_back_just_what_deleting_took() {
    let adds = on_insert("sales", "AFTER", "UPDATE sums SET total = total + NEW.amount");
    let takes = |rows: &str| on_delete("sales", &format!("UPDATE sums SET total = total - OLD.amount WHERE {rows}"));
    for triggers in [adds.clone(), adds + &takes("NOT OLD.is_sent"), takes("true")] {
        for (key, rule) in [("PRIMARY KEY", "role = 'owned'"), ("PRIMARY KEY", SHARED), ("", SHARED)] {
            let sums =
                format!("CREATE TABLE sums (org_id int {key}, total int); INSERT INTO sums VALUES (1, 50), (2, 60);");
            round_trips(&sales(&(sums + &triggers), "sums", rule));
        }
    }
}

#[test]
fn a_neighbours_sale_between_two_tries_is_not_taken_for_a_mirror() {
    let counts = on_insert("sales", "AFTER", "UPDATE sums SET total = total + 1");
    let w = sales(&format!("CREATE TABLE sums (total int); INSERT INTO sums VALUES (0); {counts}"), "sums", SHARED);
    w.sql("INSERT INTO sales SELECT n, 1 FROM generate_series(4, 20) n");
    let w = w.in_chunks_of(1);
    let request = w.split(ACME);
    std::thread::scope(|scope| {
        let undoing = scope.spawn(|| undo(&w, request).ok());
        for id in (100..).take_while(|_| !undoing.is_finished()) {
            w.sql(&format!("INSERT INTO sales VALUES ({id}, 2); SELECT pg_sleep(0.01)"));
        }
    });
    assert_eq!(w.value("SELECT total::text FROM sums"), w.count("sales").to_string());
}

#[test]
fn a_fraction_that_rounds_otherwise_on_the_way_back_is_still_added() {
    let more = format!(
        "CREATE TABLE sums (total float8); INSERT INTO sums VALUES (0.1); {} {}",
        on_insert("sales", "AFTER", "UPDATE sums SET total = total + NEW.amount / 3.0::float8"),
        on_delete("sales", "UPDATE sums SET total = total - OLD.amount / 3.0::float8")
    );
    let w = sales(&more, "sums", SHARED);
    undo(&w, w.split(ACME)).ok();
    assert_eq!(w.value("SELECT total::numeric(9, 6)::text FROM sums"), "7.766667");
}

#[test]
fn a_counter_of_the_rows_that_a_trigger_adds_ends_as_it_was() {
    let more = format!(
        "ALTER TABLE sales ADD notes int DEFAULT 0;
         CREATE TABLE notes (id serial PRIMARY KEY, org_id int, sale_id int REFERENCES sales); {} {} {}",
        on_insert("sales", "AFTER", "INSERT INTO notes (org_id, sale_id) VALUES (NEW.org_id, NEW.id)"),
        on_insert("notes", "AFTER", "UPDATE sales SET notes = notes + 1 WHERE id = NEW.sale_id"),
        on_delete("notes", "UPDATE sales SET notes = notes - 1 WHERE id = OLD.sale_id"),
    );
    round_trips(&sales(&more, "notes", "role = 'owned'"));
}

#[test]
fn an_index_that_triggers_keep_is_there_once() {
    for words in ["a_words", "z_words"] {
        let more = format!(
            "CREATE TABLE {words} (id serial PRIMARY KEY, org_id int, sale int UNIQUE); {} {}",
            on_insert("sales", "AFTER", &format!("INSERT INTO {words} (org_id, sale) VALUES (NEW.org_id, NEW.id)")),
            on_delete("sales", &format!("DELETE FROM {words} WHERE sale = OLD.id")),
        );
        round_trips(&sales(&more, words, "role = 'owned'"));
    }
}
