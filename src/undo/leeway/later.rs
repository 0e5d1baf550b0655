//! Rows that are still in the journal, and that a trigger may look for: a membership, a subscription, a counter.
//!
//! They are only borrowed. The journal has them as they were before the statement's rows went, so their own turn must
//! come after.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;

use super::near::is_free;
use super::{Alternatives, Kind, Leeway, is_number};
use crate::catalog::Column;
use crate::journal::{self, Part};
use crate::plan::{Plan, TableId};
use crate::sql;
use crate::undo::resetting::Version;
use crate::undo::statements::{self, Fitted, Work};
use crate::undo::{Undo, lines};

/// Of a larger table, only about so many are borrowed.
const MOST_ROWS: u64 = 10_000;

/// For each other table, its rows as they were, and with each number at zero, as before a quota was used up.
pub fn leeways<'a>(conn: &mut PgConnection, undo: &'a Undo, all: &[Fitted]) -> Result<Vec<Alternatives<'a>>> {
    let mut tables: BTreeMap<TableId, (Version<'a>, Vec<&'a Column>, u64)> = BTreeMap::new();
    for listed in journal::list(conn, undo.request, &[journal::Kind::Rows])? {
        let parts = lines::of(&listed, &listed.read(conn, &undo.seal)?)?;
        for lines in parts.iter().filter(|lines| matches!(lines.part, Part::Removed { .. })) {
            let Some(Ok(fitted)) = statements::fit(conn, undo, lines)? else { continue };
            let (Work::Insert(values), Some(_)) = (&fitted.work, Version::in_journal(&fitted)) else { continue };
            let table = &undo.plan.tables[fitted.table.id];
            if all.iter().any(|own| own.table.id == table.id) {
                continue;
            }
            if let Entry::Vacant(entry) = tables.entry(table.id) {
                let given = values.iter().filter_map(|(column, _)| table.relation.column(&column.name)).collect();
                entry.insert((Version::empty(conn, table, "later")?, given, 0));
            }
            if let Some((rows, _, count)) = tables.get_mut(&table.id).filter(|(.., count)| *count < MOST_ROWS) {
                *count += rows.add(conn, &fitted)?;
            }
        }
    }
    Ok(tables.into_values().map(|(rows, columns, _)| alternatives(&undo.plan, &rows, &columns)).collect())
}

fn alternatives<'a>(plan: &Plan, rows: &Version<'a>, columns: &[&Column]) -> Alternatives<'a> {
    let table = rows.table;
    let leeway = |zeroed: Option<&&Column>| {
        let value = |column: &&Column| if Some(column) == zeroed { "0".to_owned() } else { sql::ident(&column.name) };
        let insert = format!(
            "INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM {}",
            table.relation.sql(),
            columns.iter().map(|column| sql::ident(&column.name)).format(", "),
            columns.iter().map(value).format(", "),
            rows.rows,
        );
        Leeway { table, rows: rows.has_row(), values: Vec::new(), kind: Kind::Borrowed(insert) }
    };
    let numbers = columns.iter().filter(|column| is_number(column) && is_free(plan, table, column));
    [None].into_iter().chain(numbers.map(Some)).map(leeway).collect()
}
