//! Fits stored rows to today's tables, by what the operator and the catalog say.

use anyhow::{Context, Result, ensure};
use diesel::PgConnection;
use itertools::Itertools;
use serde::Deserialize;

use super::statements::Values;
use crate::catalog::Column;
use crate::db::query;

use crate::plan::{ShapeColumn, Stored, Table};

/// What the operator says where the schema has changed too much to tell.
#[derive(Clone, Default)]
pub struct Adjustments {
    /// `[table.]column`, and its value.
    pub set: Vec<(String, String)>,
    /// `[table.]column` as it was stored, and its name today; empty if it was dropped.
    pub renamed: Vec<(String, String)>,
    /// Go on although no row would name some of the files.
    pub allows_unnamed_files: bool,
}

impl Adjustments {
    pub fn is_any(&self) -> bool {
        !self.set.is_empty() || !self.renamed.is_empty() || self.allows_unnamed_files
    }
}

#[derive(Deserialize)]
struct Backfill {
    name: String,
    value: String,
}

/// Whether `spelling` is `column` or `table.column`. Alone, a column is the object's.
fn column_in<'s>(spelling: &'s str, stored: &Stored, object_table: &Table) -> Option<&'s str> {
    let qualified =
        [&stored.name, stored.table_name()].into_iter().find_map(|name| spelling.strip_prefix(name)?.strip_prefix('.'));
    qualified.or((stored.table_name() == object_table.name()).then_some(spelling))
}

/// A rename can look like a drop and an add, and guessing wrong would lose the column's values.
pub(super) fn settle_renames(stored: &mut Stored, object_table: &Table, renamed: &[(String, String)]) -> Result<()> {
    let relation = &stored.table.expect("the caller has checked").relation;
    let mut settled = Vec::new();
    for (then, now) in renamed {
        let Some(name) = column_in(then, stored, object_table) else { continue };
        let Some(at) = stored.position(name) else { continue };
        ensure!(now.is_empty() || relation.column(now).is_some(), "`{}` has no column `{now}`", relation.name);
        stored.columns[at - 1] = relation.column(now);
        settled.push(name);
    }
    let question = |(then, now): (&ShapeColumn, &Column)| {
        let otherwise = stored.column(&then.name).map_or("", |column| &column.name);
        let (then, now) = (format!("{}.{}", relation.name, then.name), &now.name);
        let fate = if otherwise.is_empty() { "dropped" } else { "renamed" };
        format!(
            "a new column `{now}` may have replaced `{then}`; say so with --renamed {then}={now}, or with --renamed {then}={otherwise} that it was {fate}"
        )
    };
    let open = stored.replaced().filter(|(then, _)| !settled.contains(&then.name.as_str())).map(question).join("\n");
    ensure!(open.is_empty(), "{open}");
    Ok(())
}

pub(super) fn given(stored: &[Stored], object_table: &Table, set: &[(String, String)]) -> Result<Values> {
    let mut values = Values::new();
    for (spelling, value) in set {
        let place = |stored: &Stored| {
            let table = stored.table?;
            let column = table.relation.column(column_in(spelling, stored, object_table)?)?;
            Some((table.id, column.name.clone()))
        };
        let tables = stored.iter().map(Stored::table_name).unique().join(", ");
        let place = stored.iter().find_map(place);
        let place = place.with_context(|| format!("--set names `{spelling}`, which is no column of {tables}"))?;
        values.insert(place, value.clone());
    }
    Ok(values)
}

/// PostgreSQL remembers the default that a column was added with, even once that default is dropped.
pub(super) fn backfills(conn: &mut PgConnection, stored: &[Stored]) -> Result<Values> {
    let sql = "SELECT attname AS name, (attmissingval::text::text[])[1] AS value FROM pg_attribute WHERE attrelid = $1::oid AND atthasmissing";
    let mut values = Values::new();
    for table in stored.iter().filter_map(|stored| stored.table).unique_by(|table| table.id) {
        let found = query(sql).int(table.relation.oid).rows::<Backfill>(conn)?;
        values.extend(found.into_iter().map(|backfill| ((table.id, backfill.name), backfill.value)));
    }
    Ok(values)
}
