//! Hand-written policies with one slip each, and right ones that look like them.

use itertools::Itertools;

use super::{DOCS, FAIRS, ONE, PEOPLE, ruled, world};
use crate::shapes::shape::reference;
use crate::support::World;

/// What `check` finds, but for missing indexes.
fn found(w: &World) -> String {
    let all = w.diagnostics(&[]).into_iter().filter(|one| one["code"] != "missing-index");
    all.map(|one| format!("{}[{}]", one["severity"], one["code"]).replace('"', "")).join(" ")
}

fn staff() -> String {
    ruled("users", "staff", "through = 'memberships'") + &ruled("memberships", "owned", "")
}

#[test]
fn a_tenant_column_whose_values_are_no_tenants_keys_is_refused() {
    let log = "CREATE TABLE log (id int PRIMARY KEY, firm int REFERENCES org, trace uuid, size int);
        INSERT INTO log SELECT n, 2 - n % 2, gen_random_uuid(), 100 * n FROM generate_series(1, 6) n;";
    for wrong in ["id", "trace", "size"] {
        let line = format!("tenant = '{wrong}'\n");
        let w = world(&[FAIRS, log], &[&ruled("fair", "owned", ""), &ruled("log", "owned", &line)]);
        w.edit_policy(&line, &w.lines_to_paste("wrong-link"));
        assert_eq!(found(&w), "");
        w.split(ONE);
        assert_eq!(w.ids("log"), [2, 4, 6]);
    }
}

#[test]
fn so_is_a_path_that_has_another_tables_keys() {
    let jobs = "CREATE TABLE job (id int PRIMARY KEY, args jsonb);
        INSERT INTO job SELECT org_id, jsonb_build_object('doc', id) FROM doc;";
    let w = world(&[DOCS, jobs], &[&ruled("doc", "owned", ""), &ruled("job", "owned", "tenant = \"args->>'doc'\"")]);
    w.add_to_policy(&w.lines_to_paste("wrong-link"));
    assert_eq!(found(&w), "");
    w.split(ONE);
    assert_eq!(w.ids("job"), [2]);
}

#[test]
fn the_rows_of_deleted_tenants_say_nothing_against_a_column() {
    let log = "INSERT INTO org VALUES (9, 'nine'); CREATE TABLE log (firm int); CREATE TABLE old_log (org_id int);
        INSERT INTO log SELECT generate_series(1, 9); INSERT INTO old_log VALUES (7), (8);";
    let w = world(&[log], &[&ruled("log", "owned", "tenant = 'firm'"), &ruled("old_log", "owned", "")]);
    assert_eq!(found(&w), "");
}

#[test]
fn a_reference_to_the_wrong_table_is_only_questioned_as_deleted_targets_could_explain_it() {
    let schema = "CREATE TABLE task (id int PRIMARY KEY, org_id int REFERENCES org); CREATE TABLE board (LIKE task INCLUDING ALL);
        CREATE TABLE upload (id int PRIMARY KEY, task_id int);
        INSERT INTO task SELECT n, 2 - n % 2 FROM generate_series(1, 6) n; INSERT INTO board VALUES (1, 2), (2, 1);
        INSERT INTO upload SELECT id, id FROM task;";
    let wrong = reference("upload(task_id)", "board(id)");
    let rules =
        [ruled("task", "owned", ""), ruled("board", "owned", ""), ruled("upload", "follows", "parent = 'task_id'")];
    let w = world(&[schema], &[&rules.concat(), &wrong]);
    let right = reference("upload(task_id)", "task(id)");
    w.run(&["check"]).ok().says("warning[wrong-link]").says("to = \"task(id)\"");
    w.sql("INSERT INTO board SELECT generate_series(3, 9), 2");
    assert_eq!(found(&w), "warning[wrong-link]");
    w.edit_policy("parent =", "allow = ['wrong-link']\nparent =");
    assert_eq!(found(&w), "");
    w.edit_policy(&wrong, &right);
    w.split(ONE);
    assert_eq!(w.ids("upload"), [2, 4, 6]);
}

#[test]
fn a_reference_with_its_ends_swapped_is_questioned() {
    let schema = "CREATE TABLE log (id int PRIMARY KEY, firm int); INSERT INTO log VALUES (1, 1), (2, 2);";
    let wrong = reference("org(id)", "log(firm)");
    let w = world(&[FAIRS, schema], &[&ruled("fair", "owned", ""), &ruled("log", "owned", "tenant = 'firm'"), &wrong]);
    w.run(&["check"]).says("warning[wrong-link]").says("from = \"log(firm)\"");
    w.edit_policy(&wrong, &reference("log(firm)", "org(id)"));
    assert_eq!(found(&w), "");
    w.split(ONE);
    assert_eq!(w.ids("log"), [2]);
}

#[test]
fn a_shared_table_with_tenants_personal_data_or_secrets_is_questioned() {
    for (schema, reason) in [
        (
            "CREATE TABLE kept (id int PRIMARY KEY, org_id int REFERENCES org, contact text);
             INSERT INTO kept VALUES (1, 1, 'ann@one.example'), (2, 2, 'bob@two.example');",
            "`contact` looks personal",
        ),
        (
            "CREATE TABLE kept (id int PRIMARY KEY, user_id int REFERENCES users); INSERT INTO kept VALUES (1, 1), (2, 2);",
            "`user_id` gives its rows to people",
        ),
        (
            "CREATE TABLE kept (id int PRIMARY KEY, api_key text); INSERT INTO kept VALUES (1, 'a'), (2, 'b');
             ALTER TABLE org ADD kept_id int REFERENCES kept; UPDATE org SET kept_id = id;",
            "`api_key` looks secret",
        ),
    ] {
        let shared = ruled("kept", "shared", "");
        let w = world(&[PEOPLE, schema], &[&staff(), &shared]);
        assert_eq!(found(&w), "warning[not-shared]");
        let help = w.run(&["check"]).ok().says(reason).never_says("ann@").text();
        let lines = help.lines().map(str::trim).skip_while(|line| *line != "[[rule]]").take(4).join("\n");
        w.add_to_policy("allow = ['not-shared']");
        assert_eq!(found(&w), "");
        w.set_policy(&format!("{}{}{lines}", super::TENANT, staff()));
        w.split(ONE);
        assert_eq!(w.ids("kept"), [2]);
    }
}

#[test]
fn a_catalogue_a_list_of_our_own_and_a_detached_record_are_not() {
    let schema = "CREATE TABLE plan (id int PRIMARY KEY, name text, edited_by int REFERENCES users); INSERT INTO plan VALUES (1, 'free', 1);
        ALTER TABLE org ADD plan_id int DEFAULT 1 REFERENCES plan;
        CREATE TABLE waiting (email text); INSERT INTO waiting VALUES ('cy@three.example');
        CREATE TABLE sale (org_id int REFERENCES org, email text); INSERT INTO sale VALUES (1, 'pay@one.example');";
    let rules =
        [ruled("plan", "shared", ""), ruled("waiting", "shared", ""), ruled("sale", "shared", "detach = 'org_id'")];
    assert_eq!(found(&world(&[PEOPLE, schema], &[&staff(), &rules.concat()])), "");
}

#[test]
fn an_owner_that_a_part_does_not_list_is_found() {
    let schema = "CREATE TABLE address (id int PRIMARY KEY); INSERT INTO address VALUES (1), (2), (10), (20);
        ALTER TABLE org ADD address_id int REFERENCES address; ALTER TABLE fair ADD address_id int REFERENCES address;
        UPDATE org SET address_id = id; UPDATE fair SET address_id = org_id;";
    let w =
        world(&[FAIRS, schema], &[&ruled("fair", "owned", ""), &ruled("address", "part", "of = ['org(address_id)']")]);
    assert_eq!(found(&w), "");
    w.sql("UPDATE fair SET address_id = id");
    w.run(&["check"]).exits(1).says("error[ownerless-rows]").says("add \"fair(address_id)\" to `of`");
    w.edit_policy("of = [", "of = ['fair(address_id)', ");
    assert_eq!(found(&w), "");
    w.split(ONE);
    assert_eq!(w.ids("address"), [2, 20]);
}

#[test]
fn a_part_that_a_shared_row_has_is_not_the_tenants_that_uses_it() {
    let schema = "CREATE TABLE address (id int PRIMARY KEY); INSERT INTO address VALUES (1), (2), (3);
        CREATE TABLE depot (address_id int REFERENCES address); INSERT INTO depot VALUES (3);
        ALTER TABLE org ADD address_id int REFERENCES address; UPDATE org SET address_id = id;
        ALTER TABLE fair ADD address_id int DEFAULT 3 REFERENCES address;";
    for choice in ["holds = 'address_id'", "detach = 'address_id'"] {
        let rules = [
            ruled("fair", "owned", ""),
            ruled("address", "part", "of = 'org(address_id)'"),
            ruled("depot", "shared", choice),
        ];
        let w = world(&[FAIRS, schema], &[&rules.concat()]);
        assert_eq!(found(&w), "");
        w.split(ONE);
        assert_eq!(w.ids("address"), [2, 3]);
    }
}

#[test]
fn a_list_of_guests_is_only_questioned_whatever_the_staffs_list_is_called() {
    let guests = "CREATE TABLE fair_members (fair_id int REFERENCES fair, user_id int REFERENCES users);
        INSERT INTO users VALUES (3, 'guest@three.example'); INSERT INTO fair_members VALUES (10, 3);";
    let rules = staff() + &ruled("fair", "owned", "") + &ruled("fair_members", "follows", "parent = 'fair_id'");
    for (name, key) in [("user_orgs", "id serial"), ("seats", "PRIMARY KEY (org_id, user_id)")] {
        let people = PEOPLE.replace("memberships", name).replace("PRIMARY KEY (org_id, user_id)", key);
        let w = world(&[FAIRS, &people, guests], &[&rules.replace("memberships", name)]);
        assert_eq!(found(&w), "warning[ownerless-rows]", "{name}");
    }
}

#[test]
fn so_is_a_list_of_members_that_through_does_not_name() {
    let w = world(&[PEOPLE, "ALTER TABLE memberships ADD invited_by int REFERENCES users;"], &[&staff()]);
    w.edit_policy("through = 'memberships'", "through = 'memberships(invited_by)'");
    w.run(&["check"]).exits(1).says("error[ownerless-rows]").says("add \"memberships(user_id)\" to `through`");
    w.edit_policy("(invited_by)", "(user_id)");
    assert_eq!(found(&w), "");
    w.split(ONE);
    assert_eq!(w.ids("users"), [2]);
}

#[test]
fn a_second_list_is_only_questioned_and_not_for_someone_who_has_been_wiped() {
    let guests = "CREATE TABLE guest_users (org_id int REFERENCES org, user_id int REFERENCES users);
        INSERT INTO guest_users VALUES (2, 1);";
    let w = world(&[PEOPLE, guests], &[&staff(), &ruled("guest_users", "owned", "crosses = 'user_id'")]);
    w.split(ONE);
    assert_eq!((found(&w), w.ids("users")), (String::new(), vec![1, 2]));
    w.sql("INSERT INTO users VALUES (3, 'third@two.example'); INSERT INTO guest_users VALUES (2, 3)");
    assert_eq!(found(&w), "warning[ownerless-rows]");
}

#[test]
fn folders_with_numbers_that_no_tenant_has_reached_are_not_the_tenants() {
    let schema = "CREATE TABLE fair (id int PRIMARY KEY, org_id int REFERENCES org); INSERT INTO fair SELECT n, 1 + n % 2 FROM generate_series(1, 8) n;";
    let w = world(&[schema], &["containers = ['up/{id}']\n", &ruled("fair", "owned", "")]);
    (1..=3).for_each(|number| w.put_file(&format!("up/{number}/a")));
    assert_eq!(found(&w), "");
    (4..=8).for_each(|number| w.put_file(&format!("up/{number}/a")));
    assert_eq!(found(&w), "warning[wrong-folder]");
    w.edit_policy("containers = ['up/{id}']", "");
    w.add_to_policy("files = { prefix = \"'up/' || org_id\" }");
    assert_eq!(found(&w), "warning[wrong-folder]");
    w.edit_policy("|| org_id", "|| id");
    assert_eq!(found(&w), "");
    w.split(ONE);
    assert_eq!(w.files(), ["up/1/a", "up/3/a", "up/5/a", "up/7/a"]);
}
