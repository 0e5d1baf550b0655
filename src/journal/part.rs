//! The headings in a journal's packs, and the SQL for the lines under each.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use strum::AsRefStr;

use crate::catalog::Column;
use crate::plan::{Plan, Shape, Table};
use crate::vault::pack;

/// What can be told of a pack without the key.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, AsRefStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    /// What one statement removed, wiped or detached.
    Rows,
    /// What one statement moved.
    Moves,
    /// What one statement did to rows that were wiped already, and what it detached from them.
    Tombstones,
    Blocks,
    Files,
    /// It has no lines, and stands for some large objects.
    Objects,
    Strays,
}

impl Kind {
    pub const OF_ROWS: [Kind; 3] = [Kind::Rows, Kind::Moves, Kind::Tombstones];
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "of", rename_all = "lowercase")]
pub enum Part {
    /// Each line has a whole row, and then the id of its block, if it was blocked.
    Removed {
        table: String,
        shape: Shape,
    },
    Changed(Change),
    /// It has no lines. Triggers have just inserted rows there, which a later statement may remove.
    Echoed {
        table: String,
    },
    /// Each line has another tenant's row of `offboard.entries`, as JSON.
    Entries,
    /// Each line has a block's id, how many rows it gained, and then what it was before, if it was.
    Blocks,
    /// Each line is a [`super::files::Line`]. Not `is_copied` if none of them was there.
    Files {
        store: String,
        vault: String,
        is_copied: bool,
    },
    /// Each line has the [`identity`] of a row that was in the system tenant before the split.
    Strays {
        table: String,
    },
}

/// Each line has the old values of `columns`, and then the new ones.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    pub table: String,
    pub shape: Shape,
    /// The row's [`identity`] comes first.
    pub columns: Vec<String>,
    pub written: Vec<String>,
    /// The row is put back only while these have their new values.
    pub anchors: Vec<String>,
    /// The rows became or were tombstones, so what is written to them later rests on blanks.
    #[serde(default)]
    pub is_wipe: bool,
}

impl Part {
    pub fn removed(plan: &Plan, table: &Table) -> Part {
        Part::Removed { table: table.name().to_owned(), shape: shape(plan, table) }
    }
}

impl Change {
    /// One that `is_anchored` is undone only for a row that has not changed hands since.
    pub fn new(plan: &Plan, table: &Table, written: impl IntoIterator<Item = String>, is_anchored: bool) -> Change {
        let holder = |name: String| table.find(&name).map(|column| table.holder(column).name.clone());
        let written = written.into_iter().filter_map(holder).unique().collect_vec();
        let anchors = if is_anchored { anchors(plan, table) } else { Vec::new() };
        let anchors = anchors.into_iter().flat_map(|name| narrowed(plan, table, name)).collect_vec();
        let identity = identity(table).iter().map(|column| &column.name);
        let columns = identity.chain(&anchors).chain(&written).unique().cloned().collect();
        Change { table: table.name().to_owned(), shape: shape(plan, table), columns, written, anchors, is_wipe: false }
    }

    /// A `text[]` of the columns of the table's row.
    pub fn values(&self, table: &Table) -> String {
        let value =
            |name: &str| table.find(name).map_or_else(|| table.column(name), |column| pack::field(table, column));
        let text = |name: &String| format!("{}::text COLLATE \"default\"", value(name));
        format!("ARRAY[{}]", self.columns.iter().map(text).format(", "))
    }
}

/// What a row is known by, wherever it lies: its key, or all of it.
pub fn identity(table: &Table) -> &[Column] {
    if table.key.is_empty() { &table.relation.columns } else { &table.key }
}

/// The columns that say which row it is, and whose. An object that a successor has given another owner stays with it.
pub fn anchors(plan: &Plan, table: &Table) -> Vec<String> {
    let says_whose = |column: &Column| {
        let owners = table.rules.iter().flat_map(|rule| plan.links_of(&rule.owners));
        let tenants = table.rules.iter().flat_map(|rule| plan.links_of(&rule.tenant));
        let mut links = tenants.chain(owners.filter(|link| plan.successor.is_some() && !link.is_in_json()));
        links.any(|link| link.has_column(&column.name))
    };
    let columns = table.relation.columns.iter().filter(|column| table.key.contains(column) || says_whose(column));
    columns.map(|column| column.name.clone()).collect()
}

/// Of a document, only the fields that name the tenant say whose the row is. The rest may change.
fn narrowed(plan: &Plan, table: &Table, anchor: String) -> Vec<String> {
    let columns = table.rules.iter().flat_map(|rule| plan.links_of(&rule.tenant)).flat_map(|link| &link.columns);
    let within = columns.filter(|column| table.holder(column).name == anchor).map(|column| column.name.clone());
    let within = within.unique().collect_vec();
    if within.is_empty() || table.key.is_empty() { vec![anchor] } else { within }
}

/// A journal keeps secret columns too, and reads the references from the day's schema.
fn shape(plan: &Plan, table: &Table) -> Shape {
    let mut shape = Shape {
        references: Vec::new(),
        files: Vec::new(),
        dating: Default::default(),
        ..plan.shape(table, &table.rules[0])
    };
    shape.columns.iter_mut().for_each(|column| column.secret = false);
    shape
}
