//! Rows whose usual way to a tenant is unset.

use super::{FAIRS, ONE, PEOPLE, answered, ruled, world};
use crate::doubts::ownerless::line;
use crate::support::World;

/// The third person works for both.
const BOTH: &str = "INSERT INTO users VALUES (3, 'third@both.example'); INSERT INTO memberships VALUES (1, 3), (2, 3);";
const HOURS: &str = "CREATE TABLE sheets (id int PRIMARY KEY, user_id int NOT NULL REFERENCES users);
    CREATE TABLE hours (id int PRIMARY KEY, sheet_id int NOT NULL REFERENCES sheets, fair_id int REFERENCES fair);
    INSERT INTO sheets VALUES (1, 1), (2, 2); INSERT INTO hours VALUES (1, 1, 10), (2, 1, NULL), (3, 2, 20), (4, 2, NULL);";

fn replies(on_delete: &str) -> String {
    format!(
        "CREATE TABLE comments (id int PRIMARY KEY, fair_id int REFERENCES fair, parent_id int REFERENCES comments {on_delete},
                                user_id int REFERENCES users);
         INSERT INTO comments VALUES (1, 10, NULL, 1), (2, NULL, 1, 3), (3, NULL, 2, 3), (4, 20, NULL, 2), (5, NULL, 4, 3);"
    )
}

fn drafted_and_split(schema: &str) -> World {
    let w = world(&[PEOPLE, BOTH, FAIRS, schema], &[]);
    w.accept_draft();
    w.split(ONE);
    w
}

fn by_hand(schema: &str, rules: &[String]) -> World {
    let people = ruled("users", "staff", "through = 'memberships'") + &ruled("memberships", "owned", "");
    world(&[PEOPLE, BOTH, FAIRS, schema], &[&people, &ruled("fair", "owned", ""), &rules.concat()])
}

#[test]
fn a_reply_goes_with_its_thread_and_not_with_its_author() {
    for on_delete in ["", "ON DELETE SET NULL"] {
        assert_eq!(drafted_and_split(&replies(on_delete)).ids("comments"), [4, 5]);
    }
}

#[test]
fn a_copy_for_everyone_does_not_go_with_its_original() {
    let w = drafted_and_split(
        "CREATE TABLE forms (id int PRIMARY KEY, fair_id int REFERENCES fair, user_id int REFERENCES users,
                             parent_id int REFERENCES forms ON DELETE SET NULL);
         INSERT INTO forms VALUES (1, 10, 1, NULL), (2, NULL, 3, 1), (3, 20, 2, NULL);",
    );
    assert_eq!(w.ids("forms"), [2, 3]);
}

#[test]
fn the_platforms_row_does_not_go_with_a_persons() {
    let schema =
        "CREATE TABLE apps (id int PRIMARY KEY, user_id int NOT NULL REFERENCES users); INSERT INTO apps VALUES (1, 1);
        CREATE TABLE plugins (id int PRIMARY KEY, org_id int REFERENCES org, app_id int NOT NULL REFERENCES apps);
        INSERT INTO plugins VALUES (1, NULL, 1), (2, 1, 1);";
    let w = world(&[PEOPLE, schema], &[]);
    w.set_policy(&answered(&w.run(&["init", "--tenant-table", "org"]).ok().stdout));
    let request = w.request(ONE);
    w.run_once();
    assert_eq!((w.state(request), w.ids("plugins")), ("pending".to_owned(), vec![1, 2]));
}

#[test]
fn an_event_from_before_the_login_goes_with_its_visit() {
    let w = drafted_and_split(
        "CREATE TABLE visits (id int PRIMARY KEY, user_id int); INSERT INTO visits VALUES (1, 1), (2, 2);
         CREATE TABLE events (id int PRIMARY KEY, visit_id int, user_id int);
         INSERT INTO events VALUES (1, 1, 1), (2, 1, NULL), (3, 2, 2), (4, 2, NULL);",
    );
    assert_eq!([w.ids("visits"), w.ids("events")], [vec![2], vec![3, 4]]);
}

#[test]
fn a_row_on_a_persons_sheet_goes_with_that() {
    // What sits in a project is `owned`, and so needs a second rule.
    let in_projects = format!("{FAIRS}{HOURS}").replace("fair", "project");
    assert_eq!(drafted_and_split(&in_projects).ids("hours"), [3, 4]);
}

#[test]
fn a_payment_for_a_persons_order_follows_it() {
    let w = drafted_and_split(
        "CREATE TABLE orders (id int PRIMARY KEY, user_id int NOT NULL REFERENCES users); INSERT INTO orders VALUES (1, 1), (2, 2);
         CREATE TABLE payments (id int PRIMARY KEY, order_id int NOT NULL REFERENCES orders); INSERT INTO payments TABLE orders;",
    );
    assert_eq!(w.ids("payments"), [2]);
}

#[test]
fn the_rule_that_a_doubt_offers_settles_it_where_tenant_could_not() {
    let hours = [ruled("hours", "owned", "tenant = 'fair_id'"), ruled("sheets", "follows", "parent = 'user_id'")];
    let comments = [
        ruled("comments", "owned", "where = 'fair_id IS NOT NULL'\ntenant = 'fair_id'"),
        ruled("comments", "follows", "parent = 'user_id'"),
    ];
    for (schema, rules, table, left) in [(HOURS, hours, "hours", [3, 4]), (&replies(""), comments, "comments", [4, 5])]
    {
        let w = by_hand(schema, &rules);
        let plan: serde_json::Value = serde_json::from_str(&w.run(&["plan", "1", "--json"]).stdout).unwrap();
        let help = plan["doubts"][0]["help"].as_str().unwrap();
        assert_eq!(help.starts_with("if such a row is its own person's, add detach"), table == "comments");
        let keys = [line(help, "parent", ", where"), line(help, "where", " and no")].join("\n");
        w.edit_policy(&rules[0], &(ruled(table, "follows", &keys) + &rules[0]));
        w.split(ONE);
        assert_eq!(w.ids(table), left);
    }
}

#[test]
fn an_owned_table_of_a_persons_rows_gets_one_error_and_its_lines() {
    let notes = "CREATE TABLE notes (id int PRIMARY KEY, user_id int NOT NULL REFERENCES users); INSERT INTO notes VALUES (1, 1), (2, 2);";
    let w = by_hand(notes, &[ruled("notes", "owned", "")]);
    let lines = w.lines_to_paste("no-tenant");
    w.edit_policy("'notes'\nrole = 'owned'", &format!("'notes'\n{lines}"));
    w.split(ONE);
    assert_eq!(w.ids("notes"), [2]);
}

#[test]
fn a_guests_order_goes_with_its_lines_and_a_template_stays() {
    let schema = "CREATE TABLE orders (id int PRIMARY KEY, user_id int REFERENCES users, email text);
        CREATE TABLE layouts (id int PRIMARY KEY, org_id int REFERENCES org, from_email text);
        CREATE TABLE lines (id int PRIMARY KEY, fair_id int NOT NULL REFERENCES fair, order_id int NOT NULL REFERENCES orders,
                            layout_id int REFERENCES layouts);
        INSERT INTO orders VALUES (1, NULL, 'guest@one.example'), (2, NULL, 'guest@two.example');
        INSERT INTO layouts VALUES (1, NULL, 'noreply@platform.example'); INSERT INTO lines VALUES (1, 10, 1, 1), (2, 20, 2, 1);";
    let orders = ruled("orders", "follows", "parent = 'user_id'");
    let rules = [orders.clone(), ruled("layouts", "owned", ""), ruled("lines", "follows", "parent = 'fair_id'")];
    let w = by_hand(schema, &rules);
    let lines = w.lines_to_paste("ownerless-rows");
    assert!(lines.contains("where = \"user_id IS NULL\""), "{lines}");
    w.edit_policy(&orders, &(lines + &orders));
    assert_eq!(w.errors(), "");
    w.split(ONE);
    assert_eq!([w.ids("orders"), w.ids("lines"), w.ids("layouts")], [[2], [2], [1]]);
}

#[test]
fn a_profile_is_the_membership_where_there_is_no_other() {
    let schema = "CREATE TABLE users (id int PRIMARY KEY, email text NOT NULL UNIQUE, password text);
        CREATE TABLE profiles (id int PRIMARY KEY, user_id int NOT NULL UNIQUE REFERENCES users, org_id int NOT NULL REFERENCES org);
        INSERT INTO users VALUES (1, 'a', 'x'), (2, 'b', 'y'), (3, 'admin', 'z'); INSERT INTO profiles VALUES (1, 1, 1), (2, 2, 2);";
    let w = world(&[schema], &[]);
    w.accept_draft();
    w.split(ONE);
    assert_eq!([w.ids("users"), w.ids("profiles")], [vec![2, 3], vec![2]]);

    let w = world(&[&schema.replace("profiles", "carts")], &[]);
    w.run(&["init", "--tenant-table", "org"]).ok().says("role = \"undecided\"").never_says("through = ");
}
