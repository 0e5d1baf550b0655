//! A link's name fits both a table with the child's own prefix and one without.

use super::{ONE, PEOPLE, answered, world};

const CLIENTS: &str = "CREATE TABLE clients (id int PRIMARY KEY, org_id int NOT NULL REFERENCES org);
    INSERT INTO clients VALUES (1, 1), (2, 2);";
const OAUTH: &str = "CREATE TABLE oauth_clients (id int PRIMARY KEY, user_id int, secret text);
    INSERT INTO oauth_clients VALUES (1, NULL, 'the platform''s'), (2, NULL, 'another');
    CREATE TABLE oauth_access_tokens (id int PRIMARY KEY, user_id int, client_id int NOT NULL);
    INSERT INTO oauth_access_tokens VALUES (1, 1, 1), (2, 2, 1);";

#[test]
fn a_link_that_fits_both_is_not_drafted_and_check_asks() {
    let w = world(&[PEOPLE, CLIENTS, OAUTH], &[]);
    let draft = answered(&w.run(&["init", "--tenant-table", "org"]).ok().stdout);
    assert!(!draft.contains("oauth_access_tokens(client_id)"), "{draft}");
    w.set_policy(&draft);
    w.run(&["check"]).exits(1).says("holds keys of `oauth_clients`, or perhaps of `clients`");
    w.set_policy(&format!("{draft}\n[[reference]]\nfrom = 'oauth_access_tokens(client_id)'\nto = 'oauth_clients(id)'"));
    assert_eq!(w.errors(), "");
    w.split(ONE);
    assert_eq!(
        [w.ids("clients"), w.ids("oauth_access_tokens"), w.ids("oauth_clients")],
        [vec![2], vec![2], vec![1, 2]]
    );
}

#[test]
fn a_link_that_fits_only_the_librarys_table_is_drafted() {
    let w = world(&[PEOPLE, CLIENTS, OAUTH, "UPDATE clients SET id = id + 10"], &[]);
    assert!(w.accept_draft().contains("from = \"oauth_access_tokens(client_id)\"\nto = \"oauth_clients(id)\""));
}

#[test]
fn a_table_that_only_joins_the_other_to_something_is_no_target() {
    let schema = "CREATE TABLE team_clients (id int PRIMARY KEY, client_id int NOT NULL UNIQUE REFERENCES clients);
        INSERT INTO team_clients VALUES (1, 2), (2, 1);
        CREATE TABLE team_notes (id int PRIMARY KEY, client_id int NOT NULL); INSERT INTO team_notes VALUES (1, 1), (2, 2);";
    let w = world(&[CLIENTS, schema], &[]);
    w.accept_draft();
    w.split(ONE);
    assert_eq!([w.ids("team_clients"), w.ids("team_notes")], [[1], [2]]);
}
