//! Rows that outlive what they point at: a wiped column, the tenant, or a row that has been deleted.

use super::shape::{ACME, Shape, reference, rule, with_orgs};

#[test]
fn a_link_to_a_wiped_column_is_followed_or_detached_before_the_wipe() {
    let s = Shape::new(
        "CREATE TABLE users (id int PRIMARY KEY, org_id int, email text NOT NULL UNIQUE);
         INSERT INTO users VALUES (1, 1, 'ann@acme.example'), (2, 2, 'bob@beta.example');
         CREATE TABLE resets AS SELECT email FROM users; CREATE TABLE mails AS SELECT id, email FROM users;
         CREATE TABLE bounces AS SELECT id, email FROM users; CREATE TABLE hosts AS SELECT id, name FROM orgs",
        &[
            rule("users", "staff", ""),
            rule("resets", "session", "parent = 'email'"),
            rule("mails", "follows", "parent = 'email'"),
            rule("bounces", "shared", "reason = 'ours'; detach = 'email'"),
            rule("hosts", "owned", "tenant = 'name'"),
            ["resets", "mails", "bounces"].map(|table| reference(&format!("{table}(email)"), "users(email)")).concat(),
            reference("hosts(name)", "orgs(name)"),
        ]
        .concat(),
    );
    s.leave(ACME);
    assert_eq!(s.rows("TABLE resets"), ["bob@beta.example"]);
    assert_eq!([s.ids("users"), s.ids("mails"), s.ids("hosts")], [vec![2], vec![2], vec![0, 2, 3]]);
    assert_eq!([s.ids("bounces"), s.ids("bounces WHERE email IS NULL")], [vec![1, 2], vec![1]]);
}

#[test]
fn a_shared_record_lets_go_of_its_tenant_with_or_without_a_foreign_key() {
    let s = Shape::new(
        "CREATE TABLE advice (id int PRIMARY KEY, org_id int REFERENCES orgs); INSERT INTO advice VALUES (1, 1), (2, 2);
         CREATE TABLE sales AS TABLE advice",
        &["advice", "sales"].map(|table| rule(table, "shared", "reason = 'ours'; detach = 'org_id'")).concat(),
    );
    s.leave(ACME);
    assert_eq!(s.ids("orgs"), [0, 2, 3]);
    for table in ["advice", "sales"] {
        assert_eq!(s.rows(&format!("SELECT id, coalesce(org_id, -1) FROM {table} ORDER BY id")), ["1|-1", "2|2"]);
    }
}

#[test]
fn a_late_child_of_a_deleted_row_goes_unless_the_key_is_a_new_rows_or_the_child_a_neighbours() {
    let s = Shape::new(
        "CREATE TABLE fairs (id int PRIMARY KEY, org_id int); INSERT INTO fairs VALUES (10, 1), (11, 1), (20, 2);
         CREATE TABLE pages (id int PRIMARY KEY, org_id int, fair_id bigint);
         CREATE TABLE stands (id int PRIMARY KEY, fair_id text);
         CREATE TABLE lamps (id int PRIMARY KEY, stand_id int REFERENCES stands)",
        &[
            rule("fairs", "owned", ""),
            rule("pages", "follows", "parent = 'fair_id'"),
            rule("stands", "owned", "tenant = 'fair_id'"),
            rule("lamps", "owned", "tenant = 'stand_id'"),
            reference("pages(fair_id)", "fairs(id)"),
            reference("stands(fair_id)", "fairs(id)"),
        ]
        .concat(),
    );
    s.leave(ACME);
    s.sql(
        "INSERT INTO fairs VALUES (11, 2);
         INSERT INTO pages VALUES (1, NULL, 10), (2, NULL, 11), (3, NULL, 20), (4, NULL, 99), (5, 2, 10);
         INSERT INTO stands VALUES (1, '10'), (2, '11'), (3, 'x'); INSERT INTO lamps VALUES (1, 1), (2, 2)",
    );
    s.run(&["verify", "1"]).exits(1).says("pages");
    s.cleanup();
    assert_eq!([s.ids("pages"), s.ids("stands"), s.ids("lamps")], [vec![2, 3, 4, 5], vec![2, 3], vec![2]]);
}

#[test]
fn a_link_declared_afterwards_finds_its_rows_until_the_keys_are_forgotten() {
    let policy = [rule("users", "staff", ""), rule("tokens", "owned", "")].concat();
    let w = with_orgs(
        "CREATE TABLE users (id uuid PRIMARY KEY, org_id int); INSERT INTO users SELECT md5(id::text)::uuid, id FROM orgs WHERE id > 0;
         CREATE TABLE tokens (id text PRIMARY KEY, org_id int); INSERT INTO tokens VALUES ('first-secret', 1), ('other-secret', 2);
         CREATE TABLE uses (id int PRIMARY KEY, user_id uuid, token text);
         INSERT INTO uses VALUES (1, md5('1')::uuid, NULL), (2, md5('2')::uuid, NULL), (3, NULL, 'first-secret'), (4, NULL, 'other-secret')",
        &(policy.clone() + &rule("uses", "shared", "reason = 'ours'")),
    );
    w.split(ACME);
    assert!(!w.snapshot().without(&["public."]).contains("first-secret"));
    let links = reference("uses(user_id)", "users(id)") + &reference("uses(token)", "tokens(id)");
    w.edit_policy("'shared'\nreason = 'ours'", &format!("'follows'\nparent = ['user_id', 'token']\n{links}"));
    w.run(&["approve", "--yes"]).ok();
    w.cleanup();
    assert_eq!(w.ids("uses"), [2, 4]);

    w.sql("UPDATE offboard.removed_keys SET removed_at = now() - CASE table_name WHEN 'users' THEN interval '89 days' ELSE '91 days' END");
    w.cleanup();
    assert_eq!(w.rows("SELECT table_name FROM offboard.removed_keys WHERE table_name <> 'uses'"), ["users"]);
}

#[test]
fn the_keys_outlast_a_repeat_split_that_is_refused_or_doubted() {
    let refusal = "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''no''; END';
                   CREATE TRIGGER refuse BEFORE DELETE ON pages FOR EACH ROW EXECUTE FUNCTION refuse()";
    let doubt = "UPDATE pages SET seen_at = 20";
    for (obstacle, mend) in [(refusal, "DROP TRIGGER refuse ON pages"), (doubt, "UPDATE pages SET seen_at = NULL")] {
        let w = with_orgs(
            "CREATE TABLE fairs (id int PRIMARY KEY, org_id int); INSERT INTO fairs VALUES (10, 1), (20, 2);
             CREATE TABLE pages (id int PRIMARY KEY, fair_id int, seen_at int REFERENCES fairs)",
            &[
                rule("fairs", "owned", ""),
                rule("pages", "follows", "parent = 'fair_id'"),
                reference("pages(fair_id)", "fairs(id)"),
            ]
            .concat(),
        );
        w.split(ACME);
        w.sql(&format!("INSERT INTO pages VALUES (1, 10), (2, 20); {obstacle}"));
        w.sql("UPDATE offboard.removed_keys SET removed_at = now() - interval '91 days'");
        w.run(&["cleanup"]).exits(1).says("pages");
        w.sql(mend);
        w.cleanup();
        assert_eq!([w.ids("fairs"), w.ids("pages")], [vec![20], vec![2]]);
        assert_eq!(w.count("offboard.removed_keys WHERE table_name = 'fairs'"), 0);
    }
}

#[test]
fn a_late_follower_of_any_blocked_row_joins_its_block_and_an_owned_row_goes() {
    let s = Shape::new(
        "CREATE TABLE pets (id int PRIMARY KEY, org_id int); INSERT INTO pets VALUES (1, 1), (2, 2);
         CREATE TABLE reports (id int PRIMARY KEY, pet_id int REFERENCES pets); INSERT INTO reports VALUES (10, 1), (20, 2);
         CREATE TABLE remarks (id int PRIMARY KEY, org_id int, report_id int); CREATE TABLE reminders (id int PRIMARY KEY, pet_id int)",
        &[
            rule("pets", "object", "retain = '5y'"),
            rule("reports", "record", "object = 'pet_id'"),
            rule("remarks", "follows", "parent = 'report_id'"),
            rule("reminders", "owned", "tenant = 'pet_id'"),
            reference("remarks(report_id)", "reports(id)"),
            reference("reminders(pet_id)", "pets(id)"),
        ]
        .concat(),
    );
    s.leave(ACME);
    s.sql("INSERT INTO remarks VALUES (1, NULL, 10), (2, 1, 10), (3, NULL, 20), (4, 2, 10); INSERT INTO reminders VALUES (1, 1), (2, 2)");
    s.cleanup();
    assert_eq!([s.ids("remarks"), s.ids("reminders")], [vec![3, 4], vec![2]]);
    assert_eq!(s.vault(), ["pets 1: pets 1", "pets 1: remarks 1", "pets 1: remarks 2", "pets 1: reports 10"]);

    s.a_century_later();
    s.sql("INSERT INTO remarks VALUES (5, NULL, 10)");
    s.cleanup();
    assert_eq!((s.ids("remarks"), s.count("offboard.vault")), (vec![3, 4], 0));
}
