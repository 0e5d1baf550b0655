//! Rows of no tenant that would keep an account, or stay behind a tombstone.

use super::{FAIRS, add_to_rule, planned, stops_until_accepted, waits};
use crate::shapes::shape::{reference, rule, with_orgs};
use crate::support::World;

/// The first is acme's alone, and the third beta's too.
const PEOPLE: &str = "CREATE TABLE users (id int PRIMARY KEY, email text);
    CREATE TABLE members (org_id int REFERENCES orgs, user_id int NOT NULL REFERENCES users, PRIMARY KEY (org_id, user_id));
    INSERT INTO users VALUES (1, 'a'), (2, 'b'), (3, 'c'); INSERT INTO members VALUES (1, 1), (2, 2), (1, 3), (2, 3);";

fn with_people(schema: &str, through: &str, rules: &[String]) -> World {
    let people = rule("users", "staff", &format!("through = {through}")) + &rule("members", "owned", "");
    with_orgs(&format!("{PEOPLE}{schema}"), &(people + &rules.concat()))
}

fn emails(w: &World) -> Vec<String> {
    w.rows("SELECT email FROM users WHERE email IS NOT NULL ORDER BY id")
}

/// The TOML `key = …` in a doubt's help, which ends before `end`.
pub fn line<'a>(help: &'a str, key: &str, end: &str) -> &'a str {
    let rest = &help[help.find(&format!("{key} = ")).unwrap()..];
    &rest[..rest.find(end).unwrap()]
}

#[test]
fn a_membership_of_no_tenant_spares_an_account_only_once_that_is_accepted() {
    let grants = || {
        with_people(
            "CREATE TABLE grants (id int PRIMARY KEY, org_id int, user_id int REFERENCES users);
             INSERT INTO grants VALUES (1, NULL, 1), (2, NULL, 2), (3, NULL, 3)",
            "['members', 'grants']",
            &[rule("grants", "owned", "")],
        )
    };
    let w = grants();
    w.run(&["plan", "1", "--rows", "users"]).says("rows of `grants` that belong to no tenant");
    stops_until_accepted(&w, "ownerless-holder grants user_id 1");
    assert_eq!(emails(&w), ["a", "b", "c"]);

    let w = grants();
    assert!(waits(&w).contains("take it out of `through`"));
    w.edit_policy("['members', 'grants']", "'members'");
    w.run_once();
    assert_eq!(emails(&w), ["b", "c"]);
}

#[test]
fn a_row_whose_parent_is_long_gone_names_a_wiped_account_and_the_help_mends_that() {
    for parent in ["'fair_id'", "['fair_id', 'user_id']"] {
        let w = with_people(
            &format!(
                "{FAIRS} CREATE TABLE log (id int PRIMARY KEY, fair_id int, user_id int REFERENCES users);
                 INSERT INTO log VALUES (1, 10, 1), (2, 20, 2), (3, 11, 1), (4, 21, 2), (5, 21, 3)"
            ),
            "'members'",
            &[
                rule("fairs", "owned", ""),
                rule("log", "follows", &format!("parent = {parent}")),
                reference("log(fair_id)", "fairs(id)"),
            ],
        );
        assert_eq!(planned(&w, "1"), ["ownerless-holder log user_id 1"]);
        let help = waits(&w);
        if !parent.contains("user_id") {
            w.edit_policy("parent = 'fair_id'", line(&help, "parent", " in its rule"));
        }
        w.set_policy(&format!("{}\n{}", w.read("policy.toml"), line(&help, "where", " in the reference")));
        w.run_once();
        assert_eq!((w.ids("log"), w.ids("users")), (vec![2, 4, 5], vec![2, 3]), "{}", w.error(1));
    }
}

#[test]
fn a_doubt_about_the_tenants_own_row_is_accepted_in_its_section() {
    let w = with_people(
        "ALTER TABLE orgs ADD created_by int REFERENCES users; UPDATE orgs SET created_by = 3 WHERE id = 1",
        "'members'",
        &[],
    );
    let help = waits(&w);
    assert!(help.contains(r#"add crosses = ["created_by"] to [tenant]"#) && !help.contains("tenant = "), "{help}");
    add_to_rule(&w, "orgs", "crosses = ['created_by']");
    w.run_once();
    assert_eq!(emails(&w), ["b", "c"]);
}

#[test]
fn a_persons_row_on_a_thing_of_no_tenants_waits_and_the_help_lets_it_go_with_them() {
    let schema = format!(
        "{FAIRS} CREATE TABLE templates (id int PRIMARY KEY, org_id int); INSERT INTO templates VALUES (1, NULL), (2, 2);
         CREATE TABLE notes (id int PRIMARY KEY, org_id int, kind text, about_id int, user_id int REFERENCES users);
         INSERT INTO notes (id, kind, about_id, user_id) VALUES (1, 'Fair', 10, 1), (2, 'Fair', 20, 2),
             (3, 'Template', 1, 1), (4, 'Template', 1, 2), (5, 'Template', 1, 3), (6, 'Template', 2, 3)"
    );
    let to = |table: &str, kind: &str| reference("notes(about_id)", table) + &format!("where = \"kind = '{kind}'\"");
    let (shared, owned) = (rule("templates", "shared", "reason = 'ours'"), rule("templates", "owned", ""));
    for (templates, notes) in [
        (&shared, rule("notes", "follows", "parent = ['about_id', 'user_id']")),
        (&shared, rule("notes", "owned", "tenant = ['org_id', 'about_id']")),
        (&owned, rule("notes", "follows", "parent = 'about_id'")),
    ] {
        let references = to("fairs(id)", "Fair") + &to("templates(id)", "Template");
        let w = with_people(
            &schema,
            "'members'",
            &[rule("fairs", "owned", ""), templates.clone(), notes.clone(), references],
        );
        assert_eq!(planned(&w, "1"), ["ownerless-holder notes user_id 1"]);
        let help = waits(&w);
        let first =
            rule("notes", "follows", line(&help, "parent", ", where")) + line(&help, "where", " and no `tenant`");
        w.edit_policy(&notes, &format!("{first}\n{notes}"));
        w.run_once();
        assert_eq!((w.ids("notes"), w.ids("users")), (vec![2, 4, 5, 6], vec![2, 3]), "{}", w.error(1));
    }
}
