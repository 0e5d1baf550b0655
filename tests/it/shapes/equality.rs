//! Keys are compared as their foreign keys compare them, or a cascade would take rows that offboard did not see.

use super::shape::{ACME, Shape, reference, rule, with_orgs};

/// The target's type, the column's, a key, the same as the column has it, and another key.
const PAIRS: [[&str; 5]; 7] = [
    ["char(4)", "text", "ab", "ab  ", "cd"],
    ["timestamp", "date", "2020-01-01", "2020-01-01", "2020-01-02"],
    ["date", "timestamptz", "2020-01-01", "2020-01-01 00:00Z", "2020-01-02"],
    ["float8", "numeric(4, 2)", "1.5", "1.5", "2"],
    ["text COLLATE \"C\"", "text COLLATE \"POSIX\"", "Ab", "Ab", "ab"],
    ["varchar(4)", "char(4)", "ab", "ab", "ab "],
    ["citext", "citext", "Ab", "aB", "cd"],
];

#[test]
fn a_neighbours_row_holds_its_parent_whatever_types_their_foreign_key_joins() {
    let (mut schema, mut policy) = ("SET TimeZone = 'UTC'; CREATE EXTENSION citext;".to_owned(), String::new());
    for (at, [target, column, key, same, other]) in PAIRS.iter().enumerate() {
        schema += &format!(
            "CREATE TABLE parents{at} (k {target} PRIMARY KEY, id int, org_id int);
             CREATE TABLE children{at} (id int PRIMARY KEY, org_id int, k {column} REFERENCES parents{at} ON DELETE CASCADE);
             INSERT INTO parents{at} VALUES ('{key}', 1, 1), ('{other}', 2, 1);
             INSERT INTO children{at} VALUES (1, 2, '{same}'), (2, 1, '{same}');"
        );
        policy += &(rule(&format!("parents{at}"), "owned", "") + &rule(&format!("children{at}"), "owned", ""));
    }
    let w = with_orgs(&schema, &policy);
    w.split(ACME);
    for (at, pair) in PAIRS.iter().enumerate() {
        assert_eq!([w.ids(&format!("parents{at}")), w.ids(&format!("children{at}"))], [[1], [1]], "{pair:?}");
    }
}

#[test]
fn a_blocked_row_needs_a_parent_whose_key_is_spelt_otherwise() {
    let w = with_orgs(
        "CREATE TABLE days (at timestamp PRIMARY KEY, id int, org_id int);
         CREATE TABLE bills (id int PRIMARY KEY, org_id int, day date REFERENCES days);
         INSERT INTO days VALUES ('2020-01-01', 1, 2); INSERT INTO bills VALUES (1, 1, '2020-01-01')",
        &(rule("days", "owned", "") + &rule("bills", "object", "retain = '1y'; crosses = 'day'")),
    );
    w.split(ACME);
    assert_eq!(w.rows("SELECT key FROM offboard.needs WHERE table_name = 'days'"), ["2020-01-01 00:00:00"]);
}

#[test]
fn a_key_whose_operator_is_off_the_search_path_stops_the_work_until_it_is_on() {
    let w = with_orgs(
        "CREATE SCHEMA ext; CREATE EXTENSION citext SCHEMA ext;
         CREATE TABLE tags (id int PRIMARY KEY, org_id int, name ext.citext UNIQUE);
         CREATE TABLE posts (id int PRIMARY KEY, org_id int, tag ext.citext);
         INSERT INTO tags VALUES (1, 1, 'Ab'), (2, 1, 'cd'); INSERT INTO posts VALUES (1, 2, 'ab')",
        &(rule("tags", "owned", "allow = 'missing-index'") + &rule("posts", "owned", "allow = 'missing-index'")),
    );
    w.run(&["check", "--json"]).never_says("search-path");
    w.sql("ALTER TABLE posts ADD FOREIGN KEY (tag) REFERENCES tags (name) ON DELETE CASCADE");
    w.run(&["check"]).exits(1).says("error[search-path]").says("`tags.name`");
    let request = w.request(ACME);
    w.run(&["run", "--once"]);
    assert_eq!((w.state(request).as_str(), w.ids("tags")), ("pending", vec![1, 2]));
    w.follow_help();
    w.finish(request);
    assert_eq!([w.ids("tags"), w.ids("posts")], [[1], [1]]);
}

#[test]
fn a_uuid_that_is_held_as_text_in_capitals_links_like_any_other() {
    let s = Shape::new(
        "CREATE TABLE docs (k uuid PRIMARY KEY, id int, org_id int);
         INSERT INTO docs SELECT md5(id::text)::uuid, id, CASE WHEN id < 6 THEN 1 ELSE 2 END FROM generate_series(1, 6) id;
         CREATE FUNCTION loud(id int) RETURNS text RETURN upper(md5(id::text)::uuid::text);
         CREATE TABLE notes (id int PRIMARY KEY, doc varchar(36));
         INSERT INTO notes VALUES (1, loud(1)), (2, lower(loud(1))), (3, loud(6));
         CREATE TABLE pins (id int PRIMARY KEY, org_id int, doc text, docs text[], data jsonb);
         INSERT INTO pins VALUES (1, 2, loud(2), ARRAY[loud(3)], jsonb_build_object('doc', loud(4)));
         CREATE TABLE feeds (id int PRIMARY KEY, doc text, docs text[]);
         INSERT INTO feeds VALUES (1, loud(5), ARRAY[loud(5), loud(6)])",
        &[
            rule("docs", "owned", ""),
            rule("notes", "follows", "parent = 'doc'"),
            rule("pins", "owned", r#"crosses = ['doc', 'docs', "data->>'doc'"]"#),
            rule("feeds", "shared", "reason = 'ours'; detach = ['doc', 'docs']"),
            ["notes(doc)", "pins(doc)", "pins(docs)", "pins(data->>'doc')", "feeds(doc)", "feeds(docs)"]
                .map(|from| reference(from, "docs(k)"))
                .concat(),
        ]
        .concat(),
    );
    s.leave(ACME);
    assert_eq!([s.ids("docs"), s.ids("notes"), s.ids("pins")], [vec![2, 3, 4, 6], vec![3], vec![1]]);
    assert_eq!(s.rows("SELECT id FROM feeds WHERE doc IS NULL AND docs = ARRAY[loud(6)]"), ["1"]);

    s.sql("INSERT INTO notes VALUES (4, loud(1))");
    s.cleanup();
    assert_eq!(s.ids("notes"), [3]);
}

#[test]
fn a_blocked_row_needs_a_parent_whose_uuid_it_has_in_capitals() {
    let w = with_orgs(
        "CREATE TABLE docs (k uuid PRIMARY KEY, org_id int); INSERT INTO docs VALUES (md5('')::uuid, 2);
         CREATE TABLE bills (id int PRIMARY KEY, org_id int, doc text); INSERT INTO bills SELECT 1, 1, upper(k::text) FROM docs",
        &(rule("docs", "owned", "")
            + &rule("bills", "object", "retain = '1y'; crosses = 'doc'")
            + &reference("bills(doc)", "docs(k)")),
    );
    w.split(ACME);
    assert_eq!(w.rows("SELECT key FROM offboard.needs WHERE table_name = 'docs'"), w.rows("SELECT k::text FROM docs"));
}
