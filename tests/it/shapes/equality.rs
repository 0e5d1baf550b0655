//! Keys are compared as their foreign keys compare them, or a cascade would take rows that offboard did not see.

use super::shape::{ACME, rule, with_orgs};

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
