//! How the work of an undo grows, counted in the rows that the server's plans go through.

use std::fs;

use super::{undo, undoable};
use crate::shapes::shape::ACME;
use crate::support::{World, private_cluster};

const POLICY: &str =
    "tenant = { table = 'orgs', column = 'org_id', name = 'name', display_name = 'name', system = '0' }
    rule = [{ table = ['boards', 'cards'], role = 'owned' }]";

/// Half of the boards have a card of acme's. Two in three are the system tenant's and stay, so the planner expects every
/// card to find its board.
fn rows_visited(boards: u32) -> f64 {
    let schema = format!(
        "CREATE TABLE orgs (id int PRIMARY KEY, name text); INSERT INTO orgs VALUES (0, 'system'), (1, 'acme');
         CREATE TABLE boards (id int PRIMARY KEY, org_id int NOT NULL REFERENCES orgs);
         CREATE TABLE cards (id int PRIMARY KEY, org_id int NOT NULL REFERENCES orgs, board_id int NOT NULL REFERENCES boards);
         CREATE INDEX ON cards (board_id);
         INSERT INTO boards SELECT n, (n % 3 = 0)::int FROM generate_series(1, {boards}) n;
         INSERT INTO cards SELECT id, 1, id FROM boards WHERE id <= {boards} / 2; ANALYZE"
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
    assert_eq!(w.count("cards"), i64::from(boards / 2));

    let visited = |line: &str| {
        let (rows, loops) = line.split_once("(actual rows=")?.1.strip_suffix(')')?.split_once(" loops=")?;
        Some(rows.parse::<f64>().ok()? * loops.parse::<f64>().ok()?)
    };
    fs::read_to_string(w.cluster.log()).unwrap().lines().filter_map(visited).sum()
}

#[test]
fn four_times_the_rows_take_about_four_times_the_work() {
    let (small, large) = (rows_visited(3_000), rows_visited(12_000));
    assert!(small > 10_000.0 && large < 6.0 * small, "{small} and {large}");
}
