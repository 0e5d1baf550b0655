//! Tenants and links inside JSON.

use super::shape::{ACME, Shape, reference, rule, with_orgs};

const DOCS: &str = "CREATE TABLE docs (id int PRIMARY KEY, org_id int); INSERT INTO docs VALUES (10, 1), (20, 2);";

#[test]
fn a_tenant_in_json_is_found_in_any_type_of_column_past_values_that_are_malformed() {
    let tables = ["jsonb", "json", "text"].map(|kind| {
        format!(
            r#"CREATE TABLE in_{kind} (id int PRIMARY KEY, args {kind});
            INSERT INTO in_{kind} VALUES (1, '{{"org_id": 1}}'), (2, '{{"org_id": "1"}}'), (3, '{{"org_id": 2}}'), (4, '{{"org_id": "1 or so"}}'),
                (5, '[1]'), (6, '1'), (7, NULL), (8, '{{"for": {{"org_id": 1}}}}'), (9, '{{"org_id": [1]}}'), (10, '{{"org_id": 11}}');"#
        )
    });
    let odd = r#"INSERT INTO in_json VALUES (11, '{"a": "\u0000", "org_id": 1}'), (12, '{"a": "\ud800", "org_id": 2}');
                 INSERT INTO in_text VALUES (11, '{"org_id": 1'), (12, '')"#;
    // The search takes some of the odd rows for traces.
    let keys = r#"tenant = "args ->> 'org_id'"; allow = ['trace']"#;
    let rules = ["in_jsonb", "in_json", "in_text"].map(|table| rule(table, "owned", keys));
    let s = Shape::new(&(tables.concat() + DOCS + odd), &(rules.concat() + &rule("docs", "owned", "")));
    s.leave(ACME);
    assert_eq!(s.ids("in_jsonb"), [3, 4, 5, 6, 7, 8, 9, 10]);
    assert_eq!(s.ids("in_json"), [3, 4, 5, 6, 7, 8, 9, 10, 12]);
    assert_eq!(s.ids("in_text"), [3, 4, 5, 6, 7, 8, 9, 10, 11, 12]);
}

#[test]
fn a_link_in_json_is_followed_or_nulled_and_the_rest_of_the_document_stays() {
    let s = Shape::new(
        &format!(
            r#"{DOCS} CREATE TABLE jobs (id int PRIMARY KEY, args jsonb); CREATE TABLE pins (id int PRIMARY KEY, at jsonb NOT NULL);
            INSERT INTO jobs VALUES (1, '[{{"doc": 10}}]'), (2, '[{{"doc": 20}}]'), (3, '[{{"doc": "x"}}]');
            INSERT INTO pins VALUES (1, '{{"doc": 10, "x": 1}}'), (2, '{{"doc": 20}}'), (3, '7')"#
        ),
        &[
            rule("docs", "owned", ""),
            rule("jobs", "follows", r#"parent = "args->0->>'doc'""#),
            reference("jobs(args #>> '{0,doc}')", "docs(id)"),
            rule("pins", "shared", r#"reason = 'ours'; detach = "at->>'doc'""#),
            reference("pins(at->>'doc')", "docs(id)"),
        ]
        .concat(),
    );
    s.run(&["graph"]).ok().says("at-#62;#62;#39;doc#39; (detach)");
    s.leave(ACME);
    assert_eq!([s.ids("docs"), s.ids("jobs")], [vec![20], vec![2, 3]]);
    assert_eq!(s.rows("SELECT at FROM pins ORDER BY id"), [r#"{"x": 1, "doc": null}"#, r#"{"doc": 20}"#, "7"]);
}

#[test]
fn a_move_and_a_restore_write_the_new_tenant_into_the_document() {
    let s = Shape::new(
        r#"CREATE TABLE pets (id int PRIMARY KEY, is_kept boolean, data jsonb);
        INSERT INTO pets VALUES (1, true, '{"org": 1}'), (2, true, '{"org": "1"}'), (3, false, '{"org": 1, "z": 3}'), (4, true, '{"org": 2}');
        CREATE TABLE others (org_id int)"#,
        &(rule("pets", "object", r#"tenant = "data->>'org'"; claimed = 'is_kept'; retain = '5y'"#)
            + &rule("others", "owned", "")),
    );
    s.leave(ACME);
    assert_eq!(s.vault(), ["pets 3: pets 3"]);
    s.run(&["blocks", "restore", "pets", "3", "--to", "3", "--reason", "asked for"]).ok();
    let expected = [r#"{"org": 0}"#, r#"{"org": "0"}"#, r#"{"z": 3, "org": 3}"#, r#"{"org": 2}"#];
    assert_eq!(s.rows("SELECT data FROM pets ORDER BY id"), expected);
}

#[test]
fn a_collision_on_an_index_over_the_tenants_path_is_foreseen() {
    let w = with_orgs(
        &format!(
            r#"{DOCS} CREATE TABLE clients (id int PRIMARY KEY, name text, data jsonb); CREATE UNIQUE INDEX twins ON clients ((data->>'org'), name);
            INSERT INTO clients VALUES (1, 'Ann', '{{"org": 1}}'), (2, 'Ann', '{{"org": 0}}')"#
        ),
        &(rule("clients", "customer", r#"tenant = "data->>'org'""#) + &rule("docs", "owned", "")),
    );
    w.run(&["plan", "1"]).says("would collide on twins");
}

#[test]
fn escapes_that_jsonb_refuses_hide_no_link_and_outlast_a_detach() {
    for kind in ["json", "text"] {
        let s = Shape::new(
            &format!(
                r#"{DOCS} CREATE TABLE pins (id int PRIMARY KEY, org_id int, at {kind});
                INSERT INTO pins VALUES (1, 2, '{{"x": "a\u0000b \\u0000", "doc": 10}}'), (2, 2, '{{"x": "\\u0000", "doc": 10}}'),
                    (3, 2, '{{"x": "\ud83d\ude00 cut \uD83D", "doc": 10}}')"#
            ),
            &[
                rule("docs", "owned", ""),
                rule("pins", "owned", r#"detach = "at->>'doc'""#),
                reference("pins(at->>'doc')", "docs(id)"),
            ]
            .concat(),
        );
        s.leave(ACME);
        let left = [r"a\u0000b \\u0000", r"\\u0000", r"\ud83d\ude00 cut \uD83D"];
        assert_eq!(
            (s.ids("docs"), s.rows("SELECT at::text FROM pins ORDER BY id")),
            (vec![20], left.map(|text| format!(r#"{{"x": "{text}", "doc": null}}"#)).to_vec())
        );
    }
}
