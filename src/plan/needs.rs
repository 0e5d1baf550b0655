//! How `offboard.needs` names the rows that blocked rows refer to.

use itertools::Itertools;

use super::Plan;
use super::model::{Link, Table, key_text};
use crate::catalog::{Column, Family};
use crate::sql::{self, Condition};

impl Plan {
    /// The columns by which a need through `link` names its row: the table's key if it has one, since the link
    /// may be renamed or dropped before the block lapses.
    pub fn need_targets<'a>(&'a self, link: &'a Link) -> &'a [Column] {
        let key: &[Column] = &self.tables[link.parent].key;
        if key.is_empty() { &link.targets } else { key }
    }

    /// The `columns` of a need through `link`. A table's key goes unnamed, so that renaming it changes nothing.
    pub fn need_columns(&self, link: &Link) -> String {
        let has_key = !self.tables[link.parent].key.is_empty();
        sql::literal(&if has_key { String::new() } else { link.targets.iter().map(|target| &target.name).join(",") })
    }

    /// For each way in which `table` is referred to, a query for the needs of one of its visible rows.
    /// A need whose row is blocked says nothing of a later row with the same key.
    pub fn needs_of(&self, table: &Table, name: impl Fn(&Column) -> String) -> Vec<String> {
        // The key is always one way: the link that made a need may have been dropped since.
        let by_key = (!table.key.is_empty()).then(|| (sql::literal(""), table.key.as_slice()));
        let by_link = self.links_of(&table.incoming).map(|link| (self.need_columns(link), self.need_targets(link)));
        by_key
            .into_iter()
            .chain(by_link)
            .unique_by(|(columns, _)| columns.clone())
            .map(|(columns, targets)| {
                let key = need_key(targets, targets, &name);
                format!(
                    "FROM offboard.needs ob_n WHERE {} AND ob_n.columns = {columns} AND ob_n.key = {key} AND ob_n.held_in IS NULL",
                    table.is_named_by("ob_n.table_name")
                )
            })
            .collect()
    }

    /// True for a row of `table` that a blocked row refers to; with `signs`, as its signer.
    pub fn is_needed(&self, table: &Table, name: impl Fn(&Column) -> String, signs: bool) -> Condition {
        let signs = if signs { " AND ob_n.signs" } else { "" };
        // OFFSET 0 keeps these index look-ups: the planner has no statistics on what this transaction added.
        let is_blocked = "EXISTS (SELECT FROM offboard.blocks WHERE id = ANY (ob_n.block_ids) OFFSET 0)";
        let exists = |needs: String| format!("EXISTS (SELECT {needs}{signs} AND {is_blocked} OFFSET 0)");
        sql::any_of(self.needs_of(table, name).into_iter().map(exists))
    }
}

/// False when no row of `table` has ever been needed, which spares a look-up for each.
pub fn has_needs(table: &Table) -> String {
    format!("EXISTS (SELECT FROM offboard.needs WHERE {})", table.is_named_by("table_name"))
}

/// The `key` of a need, from either end of a link to `targets`.
pub fn need_key(side: &[Column], targets: &[Column], name: impl Fn(&Column) -> String) -> String {
    let target = |column: &Column| &targets[side.iter().position(|other| other == column).unwrap_or_default()];
    let key = key_text(side, |column| column.spelt_as_key(target(column), name(column)));
    let fold = if targets.iter().any(|target| target.family == Family::Citext) { "lower" } else { "" };
    format!("{fold}({key}) COLLATE \"C\"")
}

/// Gives each needed block the latest expiry of the blocks that need it.
pub const OUTLAST_NEEDERS: &str = include_str!("outlast_needers.sql");
