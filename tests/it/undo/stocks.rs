//! Stocks and quotas, from which a trigger would take a second time.

use super::shapes::{orgs, round_trips};
use super::triggers::{on_delete, on_insert};
use super::{undo, undo_skipping};
use crate::shapes::shape::ACME;
use crate::support::World;

/// Product 1 is acme's and sold out, and 2 its neighbour's. Both have sold product 3.
fn shop(check: &str, more: &str) -> World {
    let sells = "UPDATE products SET stock = stock - NEW.amount, sold = sold + NEW.amount WHERE id = NEW.product_id";
    let schema = format!(
        "CREATE TABLE products (id int PRIMARY KEY, org_id int, stock smallint NOT NULL, made int, sold int DEFAULT 0, CHECK ({check}));
         CREATE TABLE sales (id int PRIMARY KEY, org_id int, product_id int REFERENCES products, amount int);
         {} {more} INSERT INTO products VALUES (1, 1, 300, 300), (2, 2, 10, 10), (3, 0, 10, 10);
         INSERT INTO sales VALUES (1, 1, 1, 100), (2, 1, 1, 200), (3, 2, 2, 7), (4, 1, 3, 6), (5, 2, 3, 3)",
        on_insert("sales", "AFTER", sells)
    );
    orgs(&schema, "{ table = ['products', 'sales'], role = 'owned' }")
}

#[test]
fn a_stock_that_a_check_guards_ends_as_it_was() {
    for check in ["stock >= 0", "sold <= made"] {
        round_trips(&shop(check, ""));
    }
}

#[test]
fn so_does_one_that_is_kept_beside_its_product() {
    let schema = format!(
        "CREATE TABLE products (id int PRIMARY KEY); INSERT INTO products VALUES (1), (2);
         CREATE TABLE stocks (product_id int PRIMARY KEY REFERENCES products, stock numeric(6, 2) CHECK (stock >= 0), is_left bool);
         CREATE TABLE sales (id int PRIMARY KEY, org_id int, product_id int REFERENCES products, amount numeric);
         {} INSERT INTO stocks VALUES (1, 10), (2, 10); INSERT INTO sales VALUES (1, 1, 1, 8), (2, 2, 1, 2), (3, 2, 2, 1.5)",
        on_insert("sales", "AFTER", "UPDATE stocks SET stock = stock - NEW.amount, is_left = stock > NEW.amount WHERE product_id = NEW.product_id")
    );
    let rules =
        "{ table = 'sales', role = 'owned' }, { table = ['products', 'stocks'], role = 'shared', reason = 'ours' }";
    round_trips(&orgs(&schema, rules));
}

#[test]
fn a_stock_that_the_split_gave_back_and_that_is_sold_since_must_be_refilled() {
    let returns = "UPDATE products SET stock = stock + OLD.amount, sold = sold - OLD.amount WHERE id = OLD.product_id";
    let w = shop("stock >= 0", &on_delete("sales", returns));
    let request = w.split(ACME);
    w.sql("INSERT INTO sales VALUES (6, 2, 3, 5)");
    undo(&w, request).exits(1).says("products_stock_check").says("reacts on sales");
    assert_eq!(w.rows("SELECT id, stock FROM products WHERE id > 1 ORDER BY id"), ["2|3", "3|2"]);

    w.sql("UPDATE products SET stock = 6 WHERE id = 3");
    undo(&w, request).ok();
    assert_eq!(w.rows("SELECT id, stock FROM products ORDER BY id"), ["1|0", "2|3", "3|0"]);
    assert_eq!(w.ids("sales"), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn or_its_sale_is_skipped() {
    let returns = "UPDATE products SET stock = stock + OLD.amount, sold = sold - OLD.amount WHERE id = OLD.product_id";
    let w = shop("stock >= 0", &on_delete("sales", returns));
    let request = w.split(ACME);
    w.sql("INSERT INTO sales VALUES (6, 2, 3, 5)");
    undo_skipping(&w, request).says("skipped: 1 in sales");
    assert_eq!(w.rows("SELECT id, stock FROM products ORDER BY id"), ["1|0", "2|3", "3|2"]);
    assert_eq!(w.ids("sales"), [1, 2, 3, 5, 6]);
}

#[test]
fn a_stock_that_a_trigger_guards_ends_as_it_was() {
    let guard = "IF (SELECT stock FROM products WHERE id = NEW.product_id) < NEW.amount THEN RAISE 'sold out'; END IF";
    let guard = on_insert("sales", "BEFORE", guard).replace("into_", "guard_").replace("reacts", "guards");
    round_trips(&shop("true", &guard));
}

#[test]
fn a_quota_that_is_used_up_takes_its_rows_back() {
    let counts = "UPDATE usage SET used = used + 1 WHERE org_id = NEW.org_id AND used < (SELECT seats FROM plans);
        IF NOT FOUND THEN RAISE 'upgrade your plan'; END IF";
    let schema = format!(
        "CREATE TABLE plans (seats int); INSERT INTO plans VALUES (3);
         CREATE TABLE usage (org_id int PRIMARY KEY REFERENCES orgs, used int CHECK (used >= 0)); INSERT INTO usage VALUES (1, 0), (2, 0);
         CREATE TABLE a_seats (id int PRIMARY KEY, org_id int REFERENCES orgs); {}
         INSERT INTO a_seats VALUES (1, 1), (2, 1), (3, 1), (4, 2)",
        on_insert("a_seats", "BEFORE", counts)
    );
    for seats in ["a_seats", "z_seats"] {
        let rules =
            "{ table = ['usage', 'a_seats'], role = 'owned' }, { table = 'plans', role = 'shared', reason = 'ours' }";
        round_trips(&orgs(&schema.replace("a_seats", seats), &rules.replace("a_seats", seats)));
    }
}

#[test]
fn a_shared_row_is_given_back_only_what_the_trigger_takes() {
    // No link leads to product 4, of which each sale takes one.
    let wraps = "UPDATE products SET stock = stock - 1 WHERE id = 4";
    let more = on_insert("sales", "AFTER", wraps).replace("into_", "wrap_").replace("reacts", "wraps");
    let w = shop("stock >= 0", &format!("INSERT INTO products VALUES (4, 0, 50, 50); {more}"));
    w.sql(
        "CREATE TABLE levels (product int, stock int);
         CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO levels VALUES (NEW.id, NEW.stock); RETURN NULL; END';
         CREATE TRIGGER notes AFTER UPDATE ON products FOR EACH ROW EXECUTE FUNCTION note()",
    );
    w.edit_policy("rule = [", "rule = [{ table = 'levels', role = 'shared', reason = 'ours' }, ");
    undo(&w, w.split(ACME)).ok();
    assert_eq!(w.rows("SELECT id, stock FROM products ORDER BY id"), ["1|0", "2|3", "3|1", "4|45"]);
    let levels = "SELECT product, min(stock), max(stock) FROM levels GROUP BY 1 ORDER BY 1";
    assert_eq!(w.rows(levels), ["1|0|300", "3|1|7", "4|45|48"]);
}
