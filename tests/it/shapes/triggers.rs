//! DELETE triggers, materialized views and row-level security.

use super::shape::{ACME, Shape, assert_cleanup_is_idle, fails_whole, rule, with_orgs};

fn notes_with_trigger(timing: &str, body: &str) -> String {
    format!(
        "CREATE TABLE notes (id int PRIMARY KEY, org_id int REFERENCES orgs);
         CREATE TABLE changes (id serial PRIMARY KEY, org_id int REFERENCES orgs);
         INSERT INTO notes VALUES (1, 1), (2, 1), (3, 2);
         INSERT INTO changes (org_id) VALUES (2), (1);
         CREATE FUNCTION react() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN OLD; END $$;
         CREATE TRIGGER react {timing} DELETE ON notes FOR EACH ROW EXECUTE FUNCTION react();"
    )
}

fn both_owned() -> String {
    [rule("notes", "owned", ""), rule("changes", "owned", "")].concat()
}

#[test]
fn the_rows_that_a_delete_trigger_writes_for_the_tenant_go_too() {
    let schema = notes_with_trigger("AFTER", "INSERT INTO changes (org_id) VALUES (OLD.org_id)");
    // No plan can foresee them: the sweep takes them, or in chunks the last one does.
    Shape::new(&schema, &both_owned()).each(|w| {
        w.split(ACME);
        assert_eq!([w.ids("notes"), w.ids("changes"), w.ids("orgs")], [vec![3], vec![1], vec![0, 2, 3]]);
        w.run(&["verify", "1"]).ok();
        assert_cleanup_is_idle(w);
    });
}

#[test]
fn a_trigger_that_refuses_fails_the_request_whole() {
    let w = with_orgs(&notes_with_trigger("BEFORE", "RAISE 'notes are for ever'"), &both_owned());
    assert!(fails_whole(&w, ACME).contains("notes"));
}

#[test]
fn a_trigger_that_swallows_the_delete_fails_the_request_whole() {
    let w = with_orgs(&notes_with_trigger("BEFORE", "IF OLD.id = 2 THEN RETURN NULL; END IF"), &both_owned());
    assert!(fails_whole(&w, ACME).contains("trigger (react) swallowed"));
}

#[test]
fn a_trigger_that_refuses_a_chunk_keeps_the_request_unfinished_until_it_is_mended() {
    let w = with_orgs(&notes_with_trigger("BEFORE", "RAISE 'notes are for ever'"), &both_owned());
    w.configure("worker.rows_per_transaction = 1");
    let request = w.request(ACME);
    w.run(&["run", "--once"]);
    assert_eq!((w.state(request).as_str(), w.error(request).contains("notes")), ("finishing", true));
    w.sql("DROP TRIGGER react ON notes");
    w.run_once();
    assert_eq!(w.state(request), "done");
    assert_eq!([w.ids("notes"), w.ids("changes")], [[3], [1]]);
}

#[test]
fn a_trigger_fires_on_a_blocked_row_only_once_it_is_confirmed() {
    let schema = notes_with_trigger("AFTER", "INSERT INTO changes (org_id) VALUES (NULL)");
    let rules = [rule("changes", "owned", "echoes = 'keep'"), rule("notes", "object", "retain = '1 year'")];
    let s = Shape::new(&schema, &rules.concat());
    s.run(&["plan", "1"]).exits(1).says("react");
    s.each(|w| w.edit_policy("retain", "triggers = ['react']\nretain"));
    s.leave(ACME);
    assert_eq!([s.ids("notes"), s.ids("changes")], [vec![3], vec![1, 3, 4]]);
}

#[test]
fn a_trigger_that_keeps_a_count_on_the_parent_stops_nothing() {
    let s = Shape::new(
        "CREATE TABLE lists (id int PRIMARY KEY, org_id int, size int);
         CREATE TABLE items (id int PRIMARY KEY, list_id int REFERENCES lists);
         INSERT INTO lists VALUES (1, 1, 2), (2, 2, 1);
         INSERT INTO items VALUES (1, 1), (2, 1), (3, 2);
         CREATE FUNCTION shrink() RETURNS trigger LANGUAGE plpgsql AS
             $$ BEGIN UPDATE lists SET size = size - 1 WHERE id = OLD.list_id; RETURN OLD; END $$;
         CREATE TRIGGER shrink BEFORE DELETE ON items FOR EACH ROW EXECUTE FUNCTION shrink()",
        &[rule("lists", "owned", ""), rule("items", "follows", "parent = 'list_id'")].concat(),
    );
    s.leave(ACME);
    assert_eq!(s.rows("SELECT * FROM lists"), ["2|2|1"]);
    assert_eq!(s.ids("items"), [3]);
}

#[test]
fn a_tenant_whose_delete_is_refused_stays_as_a_tombstone() {
    let schema = notes_with_trigger("BEFORE", "RAISE 'never'")
        + "DROP TRIGGER react ON notes; CREATE TRIGGER react BEFORE DELETE ON orgs FOR EACH ROW EXECUTE FUNCTION react()";
    let s = Shape::new(&schema, &both_owned());
    s.leave(ACME);
    assert_eq!(s.value("SELECT * FROM orgs WHERE id = 1"), "1|NULL");
    s.run(&["verify", "1"]).ok().says("kept by a trigger");
}

#[test]
fn materialized_views_are_refreshed_in_order_after_a_split_and_a_cleanup() {
    let s = Shape::new(
        "CREATE TABLE notes (id int PRIMARY KEY, org_id int);
         INSERT INTO notes VALUES (1, 1), (2, 1), (3, 2);
         CREATE MATERIALIZED VIEW copies AS SELECT * FROM notes;
         CREATE UNIQUE INDEX ON copies (id);
         CREATE VIEW plain AS SELECT * FROM copies;
         CREATE MATERIALIZED VIEW a_digest AS SELECT id FROM plain;
         CREATE MATERIALIZED VIEW unfilled AS SELECT * FROM notes WITH NO DATA",
        &[
            rule("notes", "owned", ""),
            rule("a_digest", "view", ""),
            rule("copies", "view", ""),
            rule("unfilled", "view", ""),
        ]
        .concat(),
    );
    s.leave(ACME);
    assert_eq!([s.ids("copies"), s.ids("a_digest")], [[3], [3]]);
    s.sql("INSERT INTO notes VALUES (4, 1); REFRESH MATERIALIZED VIEW copies; REFRESH MATERIALIZED VIEW a_digest");
    s.cleanup();
    assert_eq!([s.ids("copies"), s.ids("a_digest")], [[3], [3]]);
}

#[test]
fn a_role_that_cannot_see_every_row_is_an_error_until_it_can() {
    let w = with_orgs(
        "CREATE TABLE notes (id int PRIMARY KEY, org_id int);
         INSERT INTO notes VALUES (1, 1), (2, 2);
         ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
         CREATE POLICY own ON notes USING (org_id::text = current_setting('app.org', true))",
        &rule("notes", "owned", ""),
    );
    let (role, url) = w.create_role("worker");
    w.sql(&format!(
        "GRANT USAGE ON SCHEMA offboard TO {role}; GRANT ALL ON ALL TABLES IN SCHEMA public, offboard TO {role};
         GRANT ALL ON ALL SEQUENCES IN SCHEMA offboard TO {role}"
    ));
    w.configure(&format!("database.url = '{url}'"));
    w.run(&["plan", "1"]).exits(1).says("row-level security");
    let request = w.request(ACME);
    w.run(&["run", "--once"]);
    assert_eq!((w.state(request).as_str(), w.ids("notes")), ("pending", vec![1, 2]));

    w.sql(&format!("ALTER ROLE {role} BYPASSRLS"));
    w.run_once();
    assert_eq!((w.state(request).as_str(), w.ids("notes")), ("done", vec![2]));
    w.sql(&format!("ALTER ROLE {role} NOBYPASSRLS; INSERT INTO notes VALUES (3, 1)"));
    w.run(&["verify", "1"]).exits(1).says("row-level security");
    w.run(&["cleanup"]).exits(1).says("row-level security");
}
