//! A link's name fits both a table with the child's own prefix and one without.

use super::{ONE, PEOPLE, ruled, world};

const CLIENTS: &str = "CREATE TABLE clients (id int PRIMARY KEY, org_id int NOT NULL REFERENCES org);
    INSERT INTO clients VALUES (1, 1), (2, 2);";
const OAUTH: &str = "CREATE TABLE oauth_clients (id int PRIMARY KEY, user_id int, secret text);
    INSERT INTO oauth_clients VALUES (1, NULL, 'the platform''s'), (2, NULL, 'another');
    CREATE TABLE oauth_access_tokens (id int PRIMARY KEY, user_id int, client_id int NOT NULL);
    INSERT INTO oauth_access_tokens VALUES (1, 1, 1), (2, 2, 1);";

#[test]
fn a_librarys_link_leads_to_the_librarys_table() {
    let w = world(&[PEOPLE, CLIENTS, OAUTH], &[]);
    w.accept_draft();
    w.split(ONE);
    assert_eq!(
        [w.ids("clients"), w.ids("oauth_access_tokens"), w.ids("oauth_clients")],
        [vec![2], vec![2], vec![1, 2]]
    );
}

#[test]
fn a_reference_to_the_other_table_is_questioned() {
    let rules = [
        ruled("users", "staff", "through = 'memberships'"),
        ruled("memberships", "owned", ""),
        ruled("clients", "owned", ""),
        ruled("oauth_clients", "shared", "allow = ['not-shared']"),
        ruled("oauth_access_tokens", "follows", "parent = 'client_id'"),
        "[[reference]]\nfrom = 'oauth_access_tokens(client_id)'\nto = 'clients(id)'".to_owned(),
    ];
    let w = world(&[PEOPLE, CLIENTS, OAUTH], &[&rules.concat()]);
    w.run(&["check"]).says("wrong-link").says("to = \"oauth_clients(id)\"");
}

#[test]
fn a_table_that_only_joins_the_other_to_something_is_no_target() {
    let schema = "CREATE TABLE team_clients (id int PRIMARY KEY, client_id int NOT NULL REFERENCES clients);
        INSERT INTO team_clients VALUES (1, 2), (2, 1);
        CREATE TABLE team_notes (id int PRIMARY KEY, client_id int NOT NULL); INSERT INTO team_notes VALUES (1, 1), (2, 2);";
    let w = world(&[CLIENTS, schema], &[]);
    w.accept_draft();
    w.split(ONE);
    assert_eq!([w.ids("team_clients"), w.ids("team_notes")], [[1], [2]]);
}
