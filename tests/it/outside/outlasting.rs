//! Files that must outlast what a split does to the rows that name them.

use crate::shapes::shape::{ACME, BETA, rule, with_orgs};
use crate::support::World;

/// Acme's reports stay, on its customer's pet and on a neighbour's. Their keys have Acme's name, which is wiped.
fn with_reports() -> World {
    let schema = "CREATE TABLE users (id int PRIMARY KEY, org_id int REFERENCES orgs, email text);
        CREATE TABLE pets (id int PRIMARY KEY, org_id int REFERENCES orgs, owner_id int REFERENCES users);
        CREATE TABLE reports (id int PRIMARY KEY, org_id int REFERENCES orgs, pet_id int REFERENCES pets, filename text);
        INSERT INTO users VALUES (1, 1, 'ann@example.com'); INSERT INTO pets VALUES (1, 1, 1), (2, 2, NULL);
        INSERT INTO reports VALUES (1, 1, 1, 'scan'), (2, 1, 2, 'test')";
    let key = "files = [{ key = \"'up/' || (SELECT name FROM orgs o WHERE o.id = org_id) || '/' || filename\" }]";
    let rules = [
        "containers = ['up/{name}']\n".to_owned(),
        rule("users", "customer", ""),
        rule("pets", "object", "owner = 'owner_id'\nretain = '5y'"),
        rule("reports", "record", &format!("object = 'pet_id'\n{key}")),
    ];
    let w = with_orgs(schema, &rules.concat());
    ["up/acme/scan", "up/acme/test"].iter().for_each(|key| w.put_file(key));
    w.split(ACME);
    w
}

#[test]
fn a_key_that_was_built_from_a_wiped_value_survives_an_edit_of_its_expression() {
    let w = with_reports();
    w.sql("ALTER TABLE reports RENAME filename TO file_name");
    w.edit_policy("|| filename", "|| file_name");
    w.run(&["approve", "--yes"]).ok();
    w.cleanup();
    assert_eq!(w.files(), ["up/acme/scan", "up/acme/test"]);

    w.split(BETA);
    w.cleanup();
    assert_eq!([w.files(), w.vault_files()], [["up/acme/scan"], ["up/acme/test"]]);
}

#[test]
fn and_its_file_is_in_the_persons_export() {
    with_reports()
        .run(&["person", "export", "users", "1", "--to", "out.zip", "--reason", "asked"])
        .ok()
        .says("1 file ");
}

#[test]
fn a_stock_picture_that_the_wipe_wrote_does_not_go_with_the_tombstone() {
    let schema = "CREATE TABLE staff (id int PRIMARY KEY, org_id int REFERENCES orgs, photo text NOT NULL);
        INSERT INTO staff VALUES (1, 1, 'ann.png'), (2, 2, 'bob.png')";
    let w = with_orgs(schema, &rule("staff", "staff", "files = ['photo']\nset = { photo = \"'nobody.png'\" }"));
    ["ann.png", "bob.png", "nobody.png"].iter().for_each(|key| w.put_file(key));
    w.split(ACME);
    w.cleanup();
    assert_eq!((w.ids("staff"), w.files()), (vec![2], vec!["bob.png".to_owned(), "nobody.png".to_owned()]));
}

#[test]
fn nor_a_columns_default_into_a_block_whose_entry_came_later() {
    let schema = "CREATE TABLE pets (id int PRIMARY KEY, org_id int REFERENCES orgs, photo text DEFAULT 'stock.png');
        INSERT INTO pets VALUES (1, 1, 'rex.png'), (2, 1, DEFAULT)";
    let w = with_orgs(schema, &rule("pets", "object", "retain = '5y'"));
    ["rex.png", "stock.png"].iter().for_each(|key| w.put_file(key));
    w.split(ACME);
    w.edit_policy("retain = '5y'", "retain = '5y'\nfiles = ['photo']");
    w.run(&["approve", "--yes"]).ok();
    w.cleanup();
    assert_eq!([w.files(), w.vault_files()], [["stock.png"], ["rex.png"]]);
}
