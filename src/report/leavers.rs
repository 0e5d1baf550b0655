//! Every departure with its dates, for an auditor.

use anyhow::Result;
use diesel::PgConnection;
use serde_json::{Map, Value};

use crate::db::query;

const COLUMNS: [&str; 15] = [
    "request",
    "tenant_id",
    "tenant_name",
    "display_name",
    "state",
    "requested_at",
    "suspended_at",
    "split_at",
    "finished_at",
    "undo_until",
    "final_at",
    "blocks_kept",
    "kept_until",
    "legal_hold",
    "repeated_at",
];

pub type Leaver = Map<String, Value>;

/// Each request that has split a row, oldest first.
pub fn all(conn: &mut PgConnection) -> Result<Vec<Leaver>> {
    query(include_str!("leavers.sql")).rows(conn)
}

pub fn csv(leavers: &[Leaver]) -> String {
    let mut out = csv::Writer::from_writer(Vec::new());
    let rows = leavers.iter().map(|leaver| COLUMNS.map(|name| cell(&leaver[name])));
    for row in [COLUMNS.map(str::to_owned)].into_iter().chain(rows) {
        out.write_record(row).expect("it is written to memory");
    }
    String::from_utf8_lossy(&out.into_inner().expect("it is written to memory")).into_owned()
}

/// A spreadsheet takes a cell that starts with an apostrophe for text, whatever follows.
fn cell(value: &Value) -> String {
    let Value::String(text) = value else { return if value.is_null() { String::new() } else { value.to_string() } };
    let is_formula =
        |text: &str| text.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let guard = |part: &str| if is_formula(part) { format!("'{part}") } else { part.to_owned() };
    // Control characters could forge a line on a terminal, and in some countries a semicolon parts the cells.
    let text: String = text.chars().map(|c| if c.is_control() || c.is_whitespace() { ' ' } else { c }).collect();
    text.split(';').map(guard).collect::<Vec<String>>().join(";")
}
