//! Accounts shared between tenants through a membership table.

use super::shape::{ACME, BETA, Shape, rule, with_orgs};
use crate::support::Tenant;

/// User 1 works for acme, 2 for acme and beta, 3 for beta, 4 for nobody, and 5 is acme's guest.
fn shared_accounts(through: &str) -> Shape {
    Shape::new(
        "CREATE TABLE users (id int PRIMARY KEY, email text UNIQUE);
         CREATE TABLE memberships (user_id int NOT NULL REFERENCES users ON DELETE CASCADE, org_id int NOT NULL REFERENCES orgs,
             kind text, invited_by int REFERENCES users, PRIMARY KEY (user_id, org_id));
         CREATE TABLE sessions (id int PRIMARY KEY, user_id int NOT NULL REFERENCES users);
         CREATE TABLE avatars (id int PRIMARY KEY, user_id int NOT NULL REFERENCES users);
         INSERT INTO users SELECT n, 'user' || n FROM generate_series(1, 5) n;
         INSERT INTO memberships VALUES (1, 1, 'staff', 3), (2, 1, 'staff', 1), (2, 2, 'staff', NULL), (3, 2, 'staff', NULL),
                                        (5, 1, 'guest', NULL);
         INSERT INTO sessions SELECT id, id FROM users;
         INSERT INTO avatars SELECT id, id FROM users",
        &[
            rule("users", "staff", &format!("through = {through}")),
            rule("memberships", "owned", ""),
            rule("sessions", "session", "parent = 'user_id'"),
            rule("avatars", "follows", "parent = 'user_id'"),
        ]
        .concat(),
    )
}

#[test]
fn someone_who_also_works_for_a_live_tenant_keeps_the_account_until_that_one_leaves() {
    let s = shared_accounts("'memberships'");
    s.leave(ACME);
    assert_eq!(s.rows("SELECT * FROM users ORDER BY id"), ["2|user2", "3|user3", "4|user4"]);
    assert_eq!(s.rows("SELECT user_id, org_id FROM memberships ORDER BY 1"), ["2|2", "3|2"]);
    assert_eq!([s.ids("sessions"), s.ids("avatars")], [vec![3, 4], vec![2, 3, 4]]);
    s.leave(BETA);
    assert_eq!([s.ids("users"), s.ids("sessions"), s.ids("avatars")], [[4], [4], [4]]);
}

#[test]
fn only_the_memberships_that_match_make_someone_staff() {
    let s = shared_accounts("{ table = 'memberships', where = \"kind = 'staff'\" }");
    s.leave(ACME);
    assert_eq!([s.ids("users WHERE email IS NOT NULL"), s.ids("sessions")], [vec![2, 3, 4, 5], vec![3, 4, 5]]);
    assert_eq!(s.ids("users"), [2, 3, 4, 5]);
}

#[test]
fn an_account_that_a_neighbour_refers_to_stays_anonymised() {
    let s = shared_accounts("'memberships'");
    s.sql("UPDATE memberships SET invited_by = 1 WHERE user_id = 3");
    s.leave(ACME);
    assert_eq!(s.rows("SELECT * FROM users ORDER BY id"), ["1|NULL", "2|user2", "3|user3", "4|user4"]);
    assert_eq!(s.ids("avatars"), [2, 3, 4]);
}

#[test]
fn an_anonymised_account_that_joins_a_live_tenant_is_left_alone() {
    let s = shared_accounts("'memberships'");
    s.sql("UPDATE memberships SET invited_by = 1 WHERE user_id = 3");
    s.leave(ACME);
    s.sql("INSERT INTO memberships VALUES (1, 3, 'staff'); INSERT INTO sessions VALUES (1, 1); INSERT INTO avatars VALUES (1, 1)");
    s.cleanup();
    assert_eq!([s.ids("sessions"), s.ids("avatars")], [vec![1, 3, 4], vec![1, 2, 3, 4]]);
}

#[test]
fn sessions_without_a_parent_all_go_and_a_customers_move() {
    let s = Shape::new(
        "CREATE TABLE users (id int PRIMARY KEY, org_id int, is_client boolean);
         CREATE TABLE logins (id int PRIMARY KEY, user_id int REFERENCES users, org_id int);
         CREATE TABLE tokens (id int PRIMARY KEY, org_id int);
         INSERT INTO users VALUES (1, 1, false), (2, 1, true), (3, 2, false);
         INSERT INTO logins VALUES (1, 1, 1), (2, 2, 1), (3, 3, 2);
         INSERT INTO tokens VALUES (1, 1), (2, 2)",
        &[
            rule("users", "customer", "where = 'is_client'"),
            rule("users", "staff", ""),
            rule("logins", "session", "parent = 'user_id'"),
            rule("tokens", "session", ""),
        ]
        .concat(),
    );
    s.leave(ACME);
    assert_eq!(s.rows("SELECT * FROM logins ORDER BY id"), ["2|2|0", "3|3|2"]);
    assert_eq!([s.ids("users"), s.ids("tokens")], [vec![2, 3], vec![2]]);
}

#[test]
fn references_to_a_session_are_nulled_when_it_is_cut() {
    let s = Shape::new(
        "CREATE TABLE users (id int PRIMARY KEY, org_id int);
         CREATE TABLE sessions (id int PRIMARY KEY, user_id int REFERENCES users, previous int REFERENCES sessions ON DELETE SET NULL);
         CREATE TABLE clicks (id int PRIMARY KEY, org_id int, session_id int REFERENCES sessions ON DELETE SET NULL);
         CREATE TABLE grants (id int PRIMARY KEY, org_id int, session_id int NOT NULL REFERENCES sessions);
         INSERT INTO users VALUES (1, 1), (2, 2);
         INSERT INTO sessions VALUES (1, 1, NULL), (2, 1, 1), (3, 2, NULL), (4, 1, NULL);
         INSERT INTO clicks VALUES (1, 1, 1), (2, 2, 2), (3, 2, 3);
         INSERT INTO grants VALUES (1, 1, 4)",
        &[
            rule("users", "staff", ""),
            rule("sessions", "session", "parent = 'user_id'"),
            rule("clicks", "owned", ""),
            rule("grants", "owned", ""),
        ]
        .concat(),
    );
    assert_eq!(s.leave(ACME)["tables"]["clicks"]["detached"], 2);
    assert_eq!(s.rows("SELECT * FROM clicks ORDER BY id"), ["2|2|NULL", "3|2|3"]);
    assert_eq!([s.ids("sessions"), s.ids("grants")], [vec![3], vec![]]);
}

#[test]
fn a_customers_membership_gives_the_system_tenant_no_staff() {
    let s = Shape::new(
        "CREATE TABLE people (id int PRIMARY KEY, name text); INSERT INTO people VALUES (1, 'Client'), (2, 'Vet');
         CREATE TABLE seats (id int PRIMARY KEY, org_id int REFERENCES orgs, person_id int NOT NULL REFERENCES people, is_client boolean);
         INSERT INTO seats VALUES (1, 1, 1, true), (2, 1, 2, false);",
        &[
            rule("people", "staff", "through = 'seats'"),
            rule("seats", "customer", "where = 'is_client'"),
            rule("seats", "owned", ""),
        ]
        .concat(),
    );
    s.leave(ACME);
    assert_eq!([s.rows("SELECT * FROM people"), s.rows("SELECT id, org_id FROM seats")], [["1|Client"], ["1|0"]]);
}

#[test]
fn a_hold_on_a_tombstones_home_tenant_stops_neither_the_cleanup_nor_another_departure() {
    let w = with_orgs(
        "CREATE TABLE users (id int PRIMARY KEY, org_id int REFERENCES orgs, name text); INSERT INTO users VALUES (1, 1, 'Ann');
         CREATE TABLE members (org_id int REFERENCES orgs, user_id int REFERENCES users, PRIMARY KEY (org_id, user_id));
         INSERT INTO members VALUES (1, 1), (2, 1);
         CREATE TABLE likes (id int PRIMARY KEY, user_id int REFERENCES users);
         CREATE TABLE boats (id int PRIMARY KEY, org_id int, owner_id int REFERENCES users); INSERT INTO boats VALUES (1, 3, 1)",
        &[
            rule("users", "staff", "through = 'members'"),
            rule("members", "owned", ""),
            rule("likes", "follows", "parent = 'user_id'"),
            rule("boats", "object", "owner = 'owner_id'; retain = '5y'"),
        ]
        .concat(),
    );
    w.finish_past_doubts(w.request(ACME));
    w.finish_past_doubts(w.request(BETA));
    w.run(&["hold", "add", "--tenant", "1", "--reason", "court"]).ok();
    w.sql("INSERT INTO likes VALUES (1, 1)");
    w.cleanup();
    w.split(Tenant("3", "gamma", "gamma"));
    assert_eq!((w.count("likes"), w.ids("users"), w.blocks()), (0, vec![1], vec!["boats 1".to_owned()]));
}
