//! Rows that point at something, and fall to their author.

use super::kinds::{PEOPLE, people_rules};
use super::ownerless::line;
use super::{FAIRS, add_to_rule, planned, stops_until_accepted, waits};
use crate::shapes::shape::{ACME, reference, rule, with_orgs};
use crate::support::World;

/// Person 1 once worked for the neighbour, and commented on its ticket.
fn comments(references: &str) -> World {
    let schema = format!(
        "{FAIRS} {PEOPLE} CREATE TABLE tickets (id int PRIMARY KEY, org_id int); INSERT INTO tickets VALUES (7, 2);
         CREATE TABLE comments (id int PRIMARY KEY, about_type text, about_id int, user_id int REFERENCES users);
         INSERT INTO comments VALUES (1, 'Fair', 10, 1), (2, 'Fair', 20, 1), (3, 'Ticket', 7, 1), (4, NULL, NULL, 1), (5, 'Ticket', 7, 2)"
    );
    let rules = [
        people_rules(),
        rule("fairs", "owned", ""),
        rule("tickets", "owned", ""),
        rule("comments", "follows", "parent = ['about_id', 'user_id']; crosses = ['user_id']"),
        reference("comments(about_id)", "fairs(id)") + "where = \"about_type = 'Fair'\"",
    ];
    with_orgs(&schema, &(rules.concat() + references))
}

#[test]
fn a_row_of_a_type_that_no_reference_declares_would_go_with_its_author() {
    let w = comments("");
    stops_until_accepted(&w, "unmatched-rule comments about_id 1");
    assert_eq!(w.ids("comments"), [2, 5]);
}

#[test]
fn with_a_reference_for_each_type_it_stays_the_neighbours() {
    let w = comments(&(reference("comments(about_id)", "tickets(id)") + "where = \"about_type = 'Ticket'\""));
    assert_eq!(planned(&w, "1"), [""; 0]);
    w.split(ACME);
    assert_eq!(w.ids("comments"), [2, 3, 5]);
}

#[test]
fn a_type_may_be_looked_up_and_a_test_for_the_target_hides_no_undeclared_type() {
    let w = comments("");
    w.sql("DELETE FROM comments WHERE id = 5");
    w.edit_policy("= 'Fair'", "= (SELECT 'Fair' FROM orgs LIMIT 1)");
    assert_eq!(planned(&w, "1"), ["unmatched-rule comments about_id 1"]);
    w.edit_policy("LIMIT 1)", "LIMIT 1) AND EXISTS (SELECT FROM fairs WHERE fairs.id = about_id)");
    assert_eq!(planned(&w, "1"), ["unmatched-rule comments about_id 1"]);
}

#[test]
fn a_row_on_a_deleted_thing_falls_back_although_a_neighbour_has_another_type_with_that_id() {
    let tickets = "where = \"about_type = 'Ticket' AND EXISTS (SELECT FROM tickets t WHERE t.id = about_id)\"";
    let w = comments(&(reference("comments(about_id)", "tickets(id)") + tickets));
    w.edit_policy("= 'Fair'", "= 'Fair' AND EXISTS (SELECT FROM fairs WHERE fairs.id = about_id)");
    w.sql("INSERT INTO comments VALUES (6, 'Fair', 7, 1)");
    assert_eq!(planned(&w, "1"), [""; 0]);
    w.split(ACME);
    assert_eq!(w.ids("comments"), [2, 3, 5]);
}

const EXISTS: &str = "where = 'EXISTS (SELECT FROM fairs WHERE fairs.id = fair_id AND NOT is_over)'";

/// Fairs 11 and 21 were deleted. Person 3 works for both tenants.
fn history(rules: &str, filter: &str) -> World {
    let schema = format!(
        "{FAIRS} {PEOPLE} ALTER TABLE fairs ADD is_over boolean DEFAULT false;
         CREATE TABLE log (id int PRIMARY KEY, fair_id int, user_id int REFERENCES users);
         INSERT INTO log VALUES (1, 10, 1), (2, 20, 2), (3, 11, 1), (4, 11, 3), (5, 21, 2)"
    );
    let reference = reference("log(fair_id)", "fairs(id)") + filter;
    with_orgs(&schema, &(people_rules() + &rule("fairs", "owned", "") + rules + &reference))
}

#[test]
fn a_row_on_a_deleted_thing_that_a_neighbours_staff_wrote_about_too_may_be_the_neighbours() {
    let in_one_rule = rule("log", "follows", "parent = ['fair_id', 'user_id']");
    let in_two = rule("log", "follows", &format!("parent = 'fair_id'; {EXISTS}"))
        + &rule("log", "follows", "parent = 'user_id'");
    for w in [history(&in_one_rule, EXISTS), history(&in_two, "")] {
        assert_eq!(planned(&w, "1"), [""; 0]);
        w.sql("INSERT INTO log VALUES (6, 21, 1)");
        stops_until_accepted(&w, "crosses log fair_id 1");
        assert_eq!(w.ids("log"), [2, 4, 5]);
    }
}

#[test]
fn a_test_that_asks_more_than_that_the_target_exist_would_take_a_neighbours_history() {
    let w = history(&rule("log", "follows", "parent = ['fair_id', 'user_id']; crosses = 'user_id'"), EXISTS);
    w.sql("INSERT INTO fairs VALUES (22, 2, true); INSERT INTO log VALUES (6, 22, 1)");
    assert!(waits(&w).contains("`fair_id` points at something that a live tenant has"));
    w.edit_policy(" AND NOT is_over", "");
    w.run_once();
    assert_eq!((w.state(1), w.ids("log")), ("done".to_owned(), vec![2, 4, 5, 6]));
}

#[test]
fn a_persons_own_row_on_a_thing_that_exists_crosses_nothing_whoever_else_has_one() {
    let rules = rule("log", "follows", "parent = 'fair_id'; where = 'id < 6'")
        + &rule("log", "follows", "parent = 'user_id'; crosses = 'user_id'");
    let w = history(&rules, "");
    w.sql("INSERT INTO log VALUES (6, 10, 1), (7, 10, 2); DELETE FROM log WHERE fair_id = 11");
    assert_eq!(planned(&w, "1"), ["ownerless-holder log fair_id 1"]);
}

/// References from `about_id`, which fall back where the target is gone. `kind` is SQL for a row's type.
fn testing(kind: &str, id: &str, types: &[(&str, &str)]) -> String {
    let one = |(name, table): &(&str, &str)| {
        let exists = format!("EXISTS (SELECT FROM {table} t WHERE t.id::text = (log.{id})::text)");
        format!(
            "{}where = \"{kind} = '{name}' AND {exists}\"",
            reference(&format!("log({id})"), &format!("{table}(id)"))
        )
    };
    types.iter().map(one).collect()
}

/// Each of `rows` is an id, a type, the thing's id and a person. `data` has the two in the middle as JSON.
fn typed_log(rows: &str, rules: &str) -> World {
    let schema = format!(
        "{FAIRS} {PEOPLE} CREATE TABLE tickets (id int PRIMARY KEY, org_id int); CREATE TABLE ideas (id int PRIMARY KEY);
         CREATE TABLE log (id int PRIMARY KEY, kind text, about_id int, user_id int REFERENCES users, data jsonb);
         INSERT INTO ideas VALUES (1); INSERT INTO log VALUES {rows};
         UPDATE log SET data = jsonb_build_object('type', kind, 'id', about_id)"
    );
    let others =
        rule("fairs", "owned", "") + &rule("tickets", "owned", "") + &rule("ideas", "shared", "reason = 'ours'");
    with_orgs(&schema, &(people_rules() + &others + rules))
}

#[test]
fn votes_of_two_tenants_staff_on_something_that_is_everyones_cross_nothing() {
    let to = |table: &str, kind: &str| reference("log(about_id)", table) + &format!("where = \"kind = '{kind}'\"");
    let rules = rule("log", "follows", "parent = 'about_id'; where = \"kind = 'Fair'\"")
        + &rule("log", "follows", "parent = 'user_id'")
        + &to("fairs(id)", "Fair");
    let rows = "(1, 'Fair', 10, 1), (2, 'Idea', 1, 1), (3, 'Idea', 1, 2), (4, 'Idea', 9, 1), (5, 'Idea', 9, 2)";
    for ideas in [String::new(), to("ideas(id)", "Idea")] {
        let w = typed_log(rows, &(rules.clone() + &ideas));
        w.split(ACME);
        assert_eq!(w.ids("log"), [3, 5]);
    }
}

#[test]
fn a_type_is_declared_although_all_its_targets_are_gone_in_a_column_or_in_json() {
    for (kind, id) in [("kind", "about_id"), ("data->>'type'", "data->>'id'")] {
        let rules = rule("log", "follows", &format!("parent = [\"{id}\", 'user_id']"))
            + &testing(kind, id, &[("Fair", "fairs"), ("Ticket", "tickets")]);
        let w = typed_log("(1, 'Fair', 10, 1), (2, 'Fair', 20, 2), (3, 'Ticket', 20, 1), (4, 'Poll', 5, 1)", &rules);
        assert_eq!(planned(&w, "1"), [format!("unmatched-rule log {id} 1")]);
        w.sql("DELETE FROM log WHERE id = 4");
        w.split(ACME);
        assert_eq!(w.ids("log"), [2]);
    }
}

#[test]
fn a_type_that_is_tested_inside_the_exists_hides_no_undeclared_one() {
    let rules = rule("log", "follows", "parent = ['about_id', 'user_id']")
        + &reference("log(about_id)", "fairs(id)")
        + "where = \"EXISTS (SELECT FROM fairs t WHERE t.id = about_id AND kind = 'Fair')\"";
    let w = typed_log("(1, 'Fair', 10, 1), (2, 'Fair', 11, 1), (3, 'Poll', 5, 1), (4, 'Fair', 20, 2)", &rules);
    stops_until_accepted(&w, "unmatched-rule log about_id 1");
    assert_eq!(w.ids("log"), [4]);
}

#[test]
fn the_remedies_for_a_deleted_thing_that_both_tenants_wrote_about_come_to_an_end() {
    let rules = rule("log", "follows", "parent = ['about_id', 'user_id']")
        + &testing("kind", "about_id", &[("Ticket", "tickets")])
        + &reference("log(about_id)", "fairs(id)")
        + "where = \"kind = 'Fair'\"";
    let w = typed_log("(1, 'Fair', 10, 1), (2, 'Fair', 11, 1), (3, 'Fair', 11, 2)", &rules);
    let help = waits(&w);
    assert_eq!(help.matches("EXISTS").count(), 1, "{help}");
    let (plain, tested) = ("where = \"kind = 'Fair'\"", line(&help, "where", " in the reference"));
    w.edit_policy(plain, tested);
    w.run_once();
    w.edit_policy(tested, plain);
    add_to_rule(&w, "log", line(&w.error(1), "holds", " in the rule"));
    w.run_once();
    assert_eq!((w.state(1), w.ids("log")), ("done".to_owned(), vec![2, 3]), "{}", w.error(1));
    w.run(&["verify", "1"]).ok();
}
