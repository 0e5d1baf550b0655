//! The draft sees every way in which a person belongs to a tenant.

use super::{FAIRS, ONE, PEOPLE, rule, ruled, world};

#[test]
fn the_owner_of_a_live_tenant_keeps_their_account_and_the_leavers_owner_goes() {
    let w = world(
        &[
            PEOPLE,
            "INSERT INTO users VALUES (3, 'third@one.example'), (4, 'fourth@two.example');
             ALTER TABLE org ADD owner_id int REFERENCES users; UPDATE org SET owner_id = id + 2;
             INSERT INTO memberships VALUES (1, 4);",
        ],
        &[],
    );
    w.accept_draft();
    w.split(ONE);
    assert_eq!(w.rows("SELECT email FROM users ORDER BY id"), ["second@two.example", "fourth@two.example"]);
}

#[test]
fn a_home_tenant_counts_beside_every_list_of_members() {
    let w = world(
        &[
            FAIRS,
            PEOPLE,
            "ALTER TABLE users ADD home_org_id int REFERENCES org;
             CREATE TABLE fair_collaborators (fair_id int NOT NULL REFERENCES fair, user_id int NOT NULL REFERENCES users);
             INSERT INTO users VALUES (3, 'c@x.example', 1), (4, 'd@x.example', 2), (5, 'e@x.example', NULL);
             INSERT INTO memberships VALUES (1, 4), (1, 5); INSERT INTO fair_collaborators VALUES (20, 5);",
        ],
        &[],
    );
    w.accept_draft();
    w.split(ONE);
    assert_eq!(w.rows("SELECT email FROM users ORDER BY id"), ["second@two.example", "d@x.example", "e@x.example"]);
}

#[test]
fn where_someone_was_last_is_detached_and_makes_them_nobodys() {
    let w = world(
        &[
            FAIRS,
            PEOPLE,
            "ALTER TABLE users ADD current_org_id int REFERENCES org, ADD last_fair_id int REFERENCES fair;
             CREATE TABLE taste (id int PRIMARY KEY, user_id int NOT NULL REFERENCES users, active_org_id int REFERENCES org);
             UPDATE users SET current_org_id = 3 - id, last_fair_id = 10;
             INSERT INTO memberships VALUES (1, 2); INSERT INTO taste VALUES (1, 1, 2), (2, 2, 1);",
        ],
        &[],
    );
    let draft = w.accept_draft();
    assert_eq!(rule(&draft, "users"), "detach=[current_org_id, last_fair_id] role=staff through=memberships");
    w.sql("UPDATE users SET current_org_id = 1; UPDATE taste SET active_org_id = 1");
    w.split(ONE);
    assert_eq!(
        w.rows("SELECT email FROM users WHERE num_nulls(current_org_id, last_fair_id) = 2"),
        ["second@two.example"]
    );
    assert_eq!([w.ids("users"), w.ids("taste"), w.ids("fair"), w.ids("org")], [[2], [2], [20], [2]]);
}

#[test]
fn a_shared_accounts_key_for_the_leaver_goes_and_its_others_stay() {
    let w = world(
        &[
            FAIRS,
            PEOPLE,
            "CREATE TABLE api_token (id int PRIMARY KEY, user_id int NOT NULL REFERENCES users, fair_id int REFERENCES fair);
             INSERT INTO memberships VALUES (1, 2);
             INSERT INTO api_token VALUES (1, 1, NULL), (2, 2, 10), (3, 2, 20), (4, 2, NULL);",
        ],
        &[],
    );
    w.accept_draft();
    w.split(ONE);
    assert_eq!([w.ids("api_token"), w.ids("fair")], [vec![3, 4], vec![20]]);
}

#[test]
fn a_row_is_its_own_persons_before_anothers_and_no_rule_of_the_draft_is_doubted() {
    let w = world(
        &[
            FAIRS,
            PEOPLE,
            "CREATE TABLE app (id int PRIMARY KEY, user_id int NOT NULL REFERENCES users); INSERT INTO app VALUES (2, 2);
             CREATE TABLE grants (id int, user_id int REFERENCES users, app_id int REFERENCES app); INSERT INTO grants VALUES (1, 1, 2), (2, 2, 2);
             CREATE TABLE mail (id int, org_id int REFERENCES org, user_id int REFERENCES users); INSERT INTO mail VALUES (1, 1, 1), (2, 2, 2);
             CREATE TABLE log (id int, org_id int REFERENCES org, about_type text NOT NULL, about_id int NOT NULL);
             INSERT INTO log VALUES (1, NULL, 'User', 1), (2, NULL, 'User', 2), (3, NULL, 'Fair', 10), (4, NULL, 'Fair', 20);",
        ],
        &[],
    );
    w.accept_draft();
    w.run(&["plan", "1"]).never_says("unmatched-rule");
    w.split(ONE);
    assert_eq!([w.ids("grants"), w.ids("mail"), w.ids("log")], [vec![2], vec![2], vec![2, 4]]);
}

#[test]
fn rows_keyed_by_an_address_go_with_the_account() {
    let w = world(
        &[
            PEOPLE,
            "CREATE TABLE reset (email text PRIMARY KEY); INSERT INTO reset SELECT email FROM users;
             CREATE TABLE mail (id int, recipient text); INSERT INTO mail SELECT id, email FROM users;
             CREATE TABLE bill (id int, org_id int NOT NULL, payer text); INSERT INTO bill VALUES (2, 2, 'first@one.example');",
        ],
        &[],
    );
    assert!(!w.accept_draft().contains("payer"));
    w.split(ONE);
    assert_eq!(w.rows("TABLE reset"), ["second@two.example"]);
    assert_eq!([w.ids("mail"), w.ids("bill")], [[2], [2]]);
}

#[test]
fn accounts_behind_profiles_must_name_the_memberships_themselves() {
    let w = world(
        &[
            PEOPLE,
            "CREATE TABLE logins (id int PRIMARY KEY, name text); INSERT INTO logins VALUES (1, 'first'), (2, 'second');
             ALTER TABLE users ADD FOREIGN KEY (id) REFERENCES logins;",
        ],
        &[
            &ruled("memberships", "owned", ""),
            &ruled("users", "staff", "through = 'memberships'"),
            &ruled("logins", "staff", "through = 'users'"),
        ],
    );
    assert_eq!(w.errors(), "no-tenant");
    w.run(&["check"]).exits(1).says("[[reference]] from it to `logins`");

    w.edit_policy("through = 'users'", "through = 'memberships'");
    w.add_to_policy("[[reference]]\nfrom = 'memberships(user_id)'\nto = 'logins(id)'");
    w.split(ONE);
    assert_eq!(w.rows("SELECT name FROM logins"), ["second"]);
    assert_eq!(w.rows("SELECT email FROM users"), ["second@two.example"]);
}

#[test]
fn a_persons_address_is_no_part_of_the_order_that_used_it() {
    let orders = "CREATE TABLE addresses (id int PRIMARY KEY, user_id int NOT NULL REFERENCES users, street text);
        CREATE TABLE orders (id int PRIMARY KEY, org_id int NOT NULL REFERENCES org, address_id int REFERENCES addresses);
        INSERT INTO users VALUES (3, 'buyer@mail.example');
        INSERT INTO addresses VALUES (1, 1), (3, 3); INSERT INTO orders VALUES (1, 1, 1), (3, 1, 3);";
    let w = world(&[PEOPLE, orders], &[]);
    w.accept_draft();
    w.split(ONE);
    assert_eq!((w.ids("addresses"), w.count("orders")), (vec![3], 0));
}

#[test]
fn a_persons_note_on_an_entry_of_a_catalogue_goes_with_them() {
    let notes = "CREATE TABLE template (id int PRIMARY KEY); INSERT INTO template VALUES (1);
        CREATE TABLE note (id int PRIMARY KEY, user_id int NOT NULL REFERENCES users, notable_type text NOT NULL, notable_id int NOT NULL);
        INSERT INTO note VALUES (1, 1, 'Fair', 10), (2, 2, 'Fair', 20), (3, 1, 'Template', 1), (4, 2, 'Template', 1);";
    let w = world(&[PEOPLE, FAIRS, notes], &[]);
    w.accept_draft();
    w.split(ONE);
    assert_eq!((w.ids("note"), w.ids("users")), (vec![2, 4], vec![2]));
}
