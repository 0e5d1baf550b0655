//! Links that are named in one word, or that are `numeric`.

use super::{FAIRS, ONE, ruled, world};

#[test]
fn a_link_named_in_one_word_is_found_if_that_word_is_a_table() {
    let w = world(
        &[
            FAIRS,
            "CREATE TABLE line_items (id int PRIMARY KEY, org_id int NOT NULL); INSERT INTO line_items VALUES (7, 1), (8, 2);
             CREATE TABLE stand (id int, fairid int NOT NULL); INSERT INTO stand VALUES (1, 10), (2, 20);
             CREATE TABLE tick (id int, lineitemid int NOT NULL); INSERT INTO tick VALUES (1, 7), (2, 8);
             CREATE TABLE visit (id int, orgid int NOT NULL); INSERT INTO visit VALUES (1, 1), (2, 2);
             CREATE TABLE price (id int, prepaid int NOT NULL); INSERT INTO price VALUES (1, 10), (2, 20);",
        ],
        &[],
    );
    w.accept_draft();
    w.split(ONE);
    assert_eq!([w.ids("stand"), w.ids("tick"), w.ids("visit")], [[2], [2], [2]]);
    assert_eq!(w.ids("price"), [1, 2]);
}

#[test]
fn a_count_that_is_named_like_the_end_of_a_table_is_not_drafted() {
    let tables = "CREATE TABLE fair_position (id int PRIMARY KEY, fair_id int NOT NULL REFERENCES fair, positionid int NOT NULL);
                  INSERT INTO fair_position VALUES (1, 10, 1), (2, 10, 2), (3, 20, 1), (4, 20, 2);";
    let w = world(&[FAIRS, tables], &[]);
    w.accept_draft();
    assert!(!w.read("policy.toml").contains("fair_position(positionid)"), "{}", w.read("policy.toml"));
    w.split(ONE);
    assert_eq!((w.ids("fair"), w.ids("fair_position")), (vec![20], vec![3, 4]));
}

#[test]
fn a_numeric_is_a_link_or_a_key_but_an_amount_is_neither() {
    let w = world(
        &[
            FAIRS,
            "CREATE TABLE stand (id int, fair_id numeric NOT NULL); INSERT INTO stand VALUES (1, 10), (2, 20);
             CREATE TABLE hall (id numeric PRIMARY KEY, org_id int NOT NULL); INSERT INTO hall VALUES (7, 1), (8, 2);
             CREATE TABLE seat (id int, hall_id int NOT NULL); INSERT INTO seat VALUES (1, 7), (2, 8);
             CREATE TABLE price (id int, amount numeric NOT NULL); INSERT INTO price VALUES (1, 10), (2, 20);",
        ],
        &[],
    );
    w.accept_draft();
    w.split(ONE);
    assert_eq!([w.ids("stand"), w.ids("seat")], [[2], [2]]);
    assert_eq!(w.rows("SELECT id::text FROM hall"), ["8"]);
    assert_eq!(w.ids("price"), [1, 2]);
}

#[test]
fn a_numeric_with_decimals_leads_to_an_integer_key() {
    let tables =
        "CREATE TABLE stand (id int, fair_id numeric(10, 2)); INSERT INTO stand VALUES (1, 10), (2, 20), (3, 10.4);
                  CREATE TABLE visit (id int, org_id numeric(10, 2)); INSERT INTO visit VALUES (1, 1), (2, 2);";
    let link = "[[reference]]\nfrom = 'stand(fair_id)'\nto = 'fair(id)'\n";
    let rules =
        [ruled("fair", "owned", ""), ruled("stand", "follows", "parent = 'fair_id'"), ruled("visit", "owned", "")];
    let w = world(&[FAIRS, tables], &[&rules.concat(), link]);
    w.split(ONE);
    assert_eq!([w.ids("stand"), w.ids("visit")], [vec![2, 3], vec![2]]);
}

#[test]
fn check_asks_for_either_kind_of_link_where_the_rows_prove_it() {
    let shared = ruled("job", "shared", "");
    let w = world(&[FAIRS], &[&ruled("fair", "owned", ""), &shared]);
    let policy = w.read("policy.toml");
    for column in ["fairid int", "fair_id numeric", "fairid numeric(10)"] {
        w.sql(&format!(
            "DROP TABLE IF EXISTS job; CREATE TABLE job (id int, {column}); INSERT INTO job VALUES (1, 10), (2, 20)"
        ));
        w.set_policy(&policy);
        w.edit_policy(&shared, &w.lines_to_paste("missing-link"));
        assert_eq!(w.errors(), "", "{}", w.read("policy.toml"));
    }
    w.split(ONE);
    assert_eq!(w.ids("job"), [2]);
}
