//! An undo's part of the receipt.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::words::count;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Undone {
    /// By table, the rows that were inserted or given their old values. One that was also detached counts twice.
    pub writes: BTreeMap<String, u64>,
    /// The tables in which rows are inserted.
    pub refilled: BTreeSet<String>,
    pub blocks: u64,
    /// Those that stay, for a conflict or for another tenant's rows.
    pub blocks_kept: u64,
    pub files: u64,
    /// By table, the newer rows that came along from the system tenant.
    pub adopted: BTreeMap<String, u64>,
    /// The tables in which a constraint kept such rows from coming.
    pub left_in_system: BTreeSet<String>,
    /// By table, the moved, wiped or detached rows that have since been deleted, erased or changed beyond recognition.
    pub not_found: BTreeMap<String, u64>,
    /// By table, the rows in which a wiped or detached column has been written to since.
    pub newer_values: BTreeMap<String, u64>,
    pub dropped_columns: BTreeSet<String>,
    pub written_by_triggers: BTreeMap<String, u64>,
    pub skipped: Vec<Conflict>,
    /// It repeats an undo that a restored backup had lost.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_replayed: bool,
}

/// Rows, blocks or files that cannot come back as they were.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Conflict {
    /// A table, a store, or "blocks".
    pub place: String,
    pub count: u64,
    pub why: String,
    /// Some of the values in question, with their columns. They are rows' content, so they are never stored or sent.
    #[serde(skip)]
    pub values: Vec<String>,
}

impl Undone {
    pub fn in_words(&self) -> Vec<String> {
        let by_table =
            |rows: &BTreeMap<String, u64>| rows.iter().map(|(table, rows)| format!("{rows} in {table}")).join(", ");
        let lists = [
            ("rows put back", by_table(&self.writes)),
            ("also back", format!("{}, {}", count(self.blocks, "block"), count(self.files, "file"))),
            ("newer rows taken along", by_table(&self.adopted)),
            ("newer rows that a constraint keeps in the system tenant", self.left_in_system.iter().join(", ")),
            ("rows not put back, being changed or gone since", by_table(&self.not_found)),
            ("rows that keep a newer value", by_table(&self.newer_values)),
            ("dropped since", self.dropped_columns.iter().join(", ")),
            ("rows written by triggers", by_table(&self.written_by_triggers)),
        ];
        let skipped =
            self.skipped.iter().map(|Conflict { place, count, why, .. }| format!("skipped: {count} in {place}: {why}"));
        lists
            .into_iter()
            .filter(|(_, list)| !list.is_empty())
            .map(|(what, list)| format!("{what}: {list}"))
            .chain(skipped)
            .collect()
    }
}
