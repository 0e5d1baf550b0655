//! How the work of an undo grows, counted in the rows that the server's plans go through.

use std::fs;

use super::{undo, undoable};
use crate::shapes::shape::ACME;
use crate::support::{World, private_cluster};

const POLICY: &str = "tenant = { table = 'orgs', column = 'org_id', name = 'name', display_name = 'name' }
    rule = [{ table = 'boards', role = 'owned' }, { table = 'cards', role = 'follows', parent = 'board_id' }]";

/// A fifth of the boards are acme's, and each has five cards.
fn rows_visited(boards: u32) -> f64 {
    let schema = format!(
        "CREATE TABLE orgs (id int PRIMARY KEY, name text); INSERT INTO orgs VALUES (1, 'acme'), (2, 'other');
         CREATE TABLE boards (id int PRIMARY KEY, org_id int NOT NULL REFERENCES orgs); CREATE INDEX ON boards (org_id);
         CREATE TABLE cards (id int PRIMARY KEY, board_id int NOT NULL REFERENCES boards); CREATE INDEX ON cards (board_id);
         INSERT INTO boards SELECT n, CASE n % 5 WHEN 0 THEN 1 ELSE 2 END FROM generate_series(1, {boards}) n;
         INSERT INTO cards SELECT n, 1 + n % {boards} FROM generate_series(1, 5 * {boards}) n; ANALYZE"
    );
    let w = undoable(World::on(private_cluster(&["autovacuum=off"]), &schema, POLICY));
    let request = w.split(ACME);
    let settings = [
        "session_preload_libraries = auto_explain",
        "auto_explain.log_min_duration = 0",
        "auto_explain.log_analyze = on",
        "auto_explain.log_timing = off",
    ];
    settings.iter().for_each(|setting| w.sql(&format!("ALTER DATABASE {} SET {setting}", w.database)));
    undo(&w, request).ok();
    assert_eq!(w.count("cards"), 5 * i64::from(boards));

    let visited = |line: &str| {
        let (rows, loops) = line.split_once("(actual rows=")?.1.strip_suffix(')')?.split_once(" loops=")?;
        Some(rows.parse::<f64>().ok()? * loops.parse::<f64>().ok()?)
    };
    fs::read_to_string(w.cluster.log()).unwrap().lines().filter_map(visited).sum()
}

#[test]
fn four_times_the_rows_take_about_four_times_the_work() {
    let (small, large) = (rows_visited(5_000), rows_visited(20_000));
    assert!(small > 10_000.0 && large < 6.0 * small, "{small} and {large}");
}
