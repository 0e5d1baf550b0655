//! Accounts and memberships under other names, and memberships that have ended.

use super::{FAIRS, ONE, PEOPLE, answered, rule, ruled, world};
use crate::support::{Tenant, World};

fn addresses(w: &World, table: &str) -> Vec<String> {
    w.rows(&format!("SELECT email FROM {table} WHERE email LIKE '%.example' ORDER BY id"))
}

#[test]
fn a_table_with_addresses_and_passwords_has_accounts_whatever_it_is_called() {
    let w = world(
        &["CREATE TABLE accounts (id int PRIMARY KEY, email text NOT NULL, password_hash text);
           CREATE TABLE org_account_joins (org_id int NOT NULL REFERENCES org, account_id int NOT NULL REFERENCES accounts);
           INSERT INTO accounts VALUES (1, 'first@one.example'), (2, 'second@two.example');
           INSERT INTO org_account_joins VALUES (1, 1), (1, 2), (2, 2);"],
        &[],
    );
    w.accept_draft();
    w.split(ONE);
    assert_eq!(addresses(&w, "accounts"), ["second@two.example"]);
}

#[test]
fn such_a_table_can_still_be_the_tenants() {
    let schema = "CREATE TABLE accounts (id int PRIMARY KEY, email text, password_hash text);
        CREATE TABLE notes (id int PRIMARY KEY, account_id int NOT NULL REFERENCES accounts);";
    let draft = World::unmigrated(schema, "").run(&["init"]).ok().stdout;
    assert_eq!(rule(&draft, "notes"), "role=owned");
    assert!(draft.contains("[tenant]\ntable = \"accounts\""), "{draft}");
}

#[test]
fn a_link_that_asks_for_an_address_and_a_password_is_no_account() {
    let links =
        "CREATE TABLE links (id int PRIMARY KEY, org_id int REFERENCES org, password text, email_protected boolean);
        INSERT INTO links VALUES (1, 1, 'open', true), (2, 2, 'sesame', false);";
    let draft = world(&[FAIRS, links], &[]).run(&["init", "--tenant-table", "org"]).ok().stdout;
    assert!(rule(&draft, "links").starts_with("role=owned"), "{draft}");
}

/// Ten stalls point at `table`: the odd ones are the first tenant's. `used` says which row each points at.
fn pointing_at(table: &str, column: &str, value: &str, used: &str) -> (World, String) {
    let schema = format!(
        "CREATE TABLE {table} (id int PRIMARY KEY, {column} text);
         CREATE TABLE stalls (id int PRIMARY KEY, org_id int NOT NULL REFERENCES org, other_id int REFERENCES {table});
         INSERT INTO {table} SELECT n, {value} FROM generate_series(1, 10) n;
         INSERT INTO stalls SELECT n, 2 - n % 2, {used} FROM generate_series(1, 10) n;"
    );
    let w = world(&[FAIRS, &schema], &[]);
    let draft = answered(&w.run(&["init", "--tenant-table", "org"]).ok().stdout);
    w.set_policy(&draft);
    (w, draft)
}

#[test]
fn rows_that_are_made_for_their_owners_are_not_taken_for_a_catalogue() {
    let (first_two, all_but_first) = ("CASE WHEN n <= 2 THEN n END", vec![2, 3, 4, 5, 6, 7, 8, 9, 10]);
    for (table, column, value, used, sign, left) in [
        ("payers", "phone", "n", first_two, "`phone` looks personal", &all_but_first),
        ("payers", "contact", "n || '@pay.example'", first_two, "`contact` looks personal", &all_but_first),
        ("verifiers", "hmac_secret", "n", first_two, "`hmac_secret` looks secret", &all_but_first),
        ("stall_configurations", "theme", "n", first_two, "in use twice", &all_but_first),
        ("banners", "wording", "n", "n", "in use twice", &vec![2, 4, 6, 8, 10]),
    ] {
        let (w, draft) = pointing_at(table, column, value, used);
        assert!(w.errors() == "undecided" && draft.contains(sign), "{draft}");

        let offer = &draft[draft.find("role = \"part\", of").unwrap()..];
        w.set_policy(&draft.replace("role = \"undecided\"", &offer.lines().next().unwrap().replacen(", ", "\n", 1)));
        w.split(ONE);
        assert_eq!(&w.ids(table), left);
    }
}

#[test]
fn a_catalogue_whose_entries_are_used_twice_or_seldom_is_one() {
    for (table, used) in [("colours", "1 + n % 3"), ("colours", "CASE WHEN n <= 3 THEN n END"), ("tax_settings", "1")] {
        let (w, _) = pointing_at(table, "label", "n", used);
        w.split(ONE);
        assert_eq!((w.count(table), w.ids("stalls")), (10, vec![2, 4, 6, 8, 10]));
    }
}

#[test]
fn the_members_of_a_project_do_not_displace_the_tenants() {
    for (list, key) in [("user_orgs", ""), ("affiliations", ", PRIMARY KEY (org_id, user_id)")] {
        let people = format!(
            "CREATE TABLE users (id int PRIMARY KEY, email text NOT NULL UNIQUE);
             CREATE TABLE {list} (org_id int NOT NULL REFERENCES org, user_id int NOT NULL REFERENCES users {key});
             CREATE TABLE fair_members (fair_id int NOT NULL REFERENCES fair, user_id int NOT NULL REFERENCES users);
             INSERT INTO users VALUES (1, 'first@one.example'), (2, 'second@two.example'), (3, 'third@one.example');
             INSERT INTO {list} VALUES (1, 1), (1, 2), (2, 2), (1, 3); INSERT INTO fair_members VALUES (10, 1), (10, 2);"
        );
        let w = world(&[FAIRS, &people], &[]);
        w.accept_draft();
        w.split(ONE);
        assert_eq!(addresses(&w, "users"), ["second@two.example"], "{list}");
    }
}

/// Person 1 left the second tenant long ago, and person 2 works for both.
fn with_an_ended_membership(column: &str, value: &str) -> World {
    let ended = format!(
        "ALTER TABLE memberships ADD {column}; INSERT INTO memberships VALUES (1, 2, DEFAULT), (2, 1, {value});"
    );
    let w = world(&[PEOPLE, &ended], &[]);
    w.configure("worker.undo = '7d'");
    w.accept_draft();
    w
}

#[test]
fn a_membership_that_has_ended_keeps_no_account() {
    for (column, value) in [(r#""deletedAt" timestamptz"#, "'2021-03-01'"), ("is_deleted bool", "true")] {
        let w = with_an_ended_membership(column, value);
        w.split(ONE);
        w.cleanup();
        assert_eq!(addresses(&w, "users"), ["second@two.example"], "{column}");
        assert_eq!(w.rows("SELECT org_id || ' ' || user_id FROM memberships ORDER BY 1"), ["2 1", "2 2"]);
        w.run(&["verify", "1"]).ok();
    }
}

#[test]
fn one_that_has_yet_to_end_does() {
    let w = with_an_ended_membership("left_at timestamptz", "now() + interval '1 day'");
    w.split(ONE);
    assert_eq!(addresses(&w, "users"), ["first@one.example", "second@two.example"]);
}

#[test]
fn one_that_has_ended_comes_back_in_an_undo_although_its_person_was_wiped_since() {
    let w = with_an_ended_membership("deleted_at timestamptz", "'2021-03-01'");
    w.sql("DELETE FROM memberships WHERE (org_id, user_id) = (1, 2)");
    w.sql("CREATE TABLE news (by_id int REFERENCES users); INSERT INTO news VALUES (1)");
    w.set_policy(&format!("{}\n{}", w.read("policy.toml"), ruled("news", "shared", "")));
    w.split(Tenant("2", "two", "two"));
    w.split(ONE);
    w.run(&["undo", "1", "--reason", "a test"]).ok();
    assert_eq!(addresses(&w, "users"), ["second@two.example"]);
    assert_eq!(w.rows("SELECT org_id || ' ' || user_id FROM memberships ORDER BY 1"), ["2 1", "2 2"]);
}

#[test]
fn check_tries_the_condition() {
    let staff = ruled("users", "staff", "through = { table = 'memberships', ended = 'gone_at IS NOT NULL' }");
    assert_eq!(world(&[PEOPLE], &[&staff, &ruled("memberships", "owned", "")]).errors(), "bad-sql");
}

fn signed_up_with(column: &str, values: [&str; 2]) -> World {
    let schema = format!(
        "CREATE DOMAIN address AS text CHECK (VALUE ~* '^[a-z0-9.]+@[a-z.]+\\.[a-z]{{2,7}}$');
         CREATE TABLE users (id int PRIMARY KEY, org_id int NOT NULL REFERENCES org, name text, {column});
         INSERT INTO users VALUES (1, 1, 'First', '{}'), (2, 2, 'Second', '{}');",
        values[0], values[1]
    );
    world(&[&schema], &[])
}

#[test]
fn a_draft_wipes_a_column_under_a_check_with_a_value_that_passes() {
    let (addresses, phones) = (["first@one.example", "second@two.example"], ["+34600111222", "+34600333444"]);
    for (column, values) in [
        ("email text NOT NULL UNIQUE CHECK (email <> '')", addresses),
        ("email varchar(40) NOT NULL CHECK (email = lower(email)) CHECK (email LIKE '%@%')", addresses),
        ("contact address NOT NULL", addresses),
        ("handle varchar(20) NOT NULL CHECK (handle ~ '^[a-z][a-z0-9]+$')", ["firstperson", "secondperson"]),
        ("phone text NOT NULL CHECK (phone ~ '^\\+[0-9]{8,15}$')", phones),
    ] {
        let w = signed_up_with(column, values);
        let draft = answered(&w.accept_draft()) + "\n";
        // This keeps the tombstone.
        w.sql("CREATE TABLE releases (user_id int REFERENCES users); INSERT INTO releases VALUES (1)");
        w.set_policy(&(draft + &ruled("releases", "shared", "holds = ['user_id']")));
        w.split(ONE);
        let left = w.rows("SELECT users::text FROM users ORDER BY id");
        assert!(left.len() == 2 && !left[0].contains(values[0]) && left[1].contains(values[1]), "{left:?}");
    }
}

#[test]
fn a_personal_column_that_takes_no_made_up_value_is_not_kept_unasked() {
    for check in ["email LIKE '%.example'", "email <> name"] {
        let w = signed_up_with(&format!("email text NOT NULL CHECK ({check})"), ["a@one.example", "b@two.example"]);
        w.set_policy(&answered(&w.run(&["init", "--tenant-table", "org"]).ok().stdout));
        w.run(&["check"]).exits(1).says("`users.email` cannot be wiped").says("set = { email");
    }
}
