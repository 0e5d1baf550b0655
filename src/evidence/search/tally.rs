//! What a search has seen so far. A mark can be disproved by the last table, so counts are kept by mark.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::index::{Index, MarkId};
use super::whose::Whose;

#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    pub tables: BTreeMap<String, Place>,
    pub stores: BTreeMap<String, Place>,
    pub disproved: BTreeSet<MarkId>,
    /// Those that a view can still have from a table.
    #[serde(default)]
    pub in_tables: BTreeSet<MarkId>,
}

/// A table or a store.
#[derive(Default, Serialize, Deserialize)]
pub struct Place {
    /// By column. In a store, by the container that would hold the files, or under no name.
    pub columns: BTreeMap<String, BTreeMap<Whose, Counts>>,
    pub unread: Option<Unread>,
    pub is_done: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Unread {
    /// It is of a kind that no search reads, for this reason.
    Never(String),
    Failed(String),
}

/// Numbers of rows or files.
#[derive(Default, Serialize, Deserialize)]
pub struct Counts {
    pub by_tenant: BTreeMap<usize, u64>,
    pub by_mark: BTreeMap<MarkId, u64>,
}

impl Place {
    /// Counts one cell or file, which has each of `marks`.
    pub fn count(&mut self, index: &Index, column: &str, whose: Whose, marks: &[MarkId]) {
        let counts = self.columns.entry(column.to_owned()).or_default().entry(whose).or_default();
        marks.iter().for_each(|mark| *counts.by_mark.entry(*mark).or_default() += 1);
        for tenant in marks.iter().map(|mark| index.origin(*mark).tenant).sorted_unstable().dedup() {
            *counts.by_tenant.entry(tenant).or_default() += 1;
        }
    }
}
