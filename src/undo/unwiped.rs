//! Puts a swept row back with the values from before its wipe, for a trigger that cannot take the blanks. A sign-up
//! trigger that copies the account's address to a profile is one.

use anyhow::Result;
use diesel::PgConnection;
use diesel::connection::SimpleConnection;

use super::statements::{self, Fitted, Revert, Work};
use super::{Undo, lines};
use crate::catalog::Column;
use crate::journal::{self, Kind, Part};
use crate::plan::{Link, Plan, Table};
use crate::sql;
use crate::vault::pack;

const CREATE: &str = "CREATE TEMP TABLE IF NOT EXISTS ob_unwiped \
    (ob_key text[], ob_column text, ob_value text, PRIMARY KEY (ob_key, ob_column)) ON COMMIT DROP";

/// The wipes are still undone afterwards, so every value ends as it would have.
pub fn with_old_values<'a>(conn: &mut PgConnection, undo: &Undo, mut fitted: Fitted<'a>) -> Result<Fitted<'a>> {
    let table = fitted.table;
    let key: Option<Vec<String>> = table.key.iter().map(|column| Some(fitted.inserted(column)?.to_owned())).collect();
    let Work::Insert(values) = &mut fitted.work else { return Ok(fitted) };
    let Some(key) = key.filter(|key| table.has_tombstones() && !key.is_empty()) else { return Ok(fitted) };
    list_old_values(conn, undo, table)?;
    let key = key_of(table, key.into_iter());
    for (column, value) in values {
        let old = format!(
            "SELECT ob_value FROM pg_temp.ob_unwiped WHERE ob_key = {key} AND ob_column = {}",
            sql::literal(&column.name)
        );
        let old = format!("CAST(({old}) AS {})", column.base_type);
        *value = format!(
            "coalesce(CASE WHEN {} THEN {old} END, {value})",
            finds_its_target(&undo.plan, table, column, &old)
        );
    }
    Ok(fitted)
}

/// The journal is read backwards, so a value's first wipe has the last word.
fn list_old_values(conn: &mut PgConnection, undo: &Undo, table: &Table) -> Result<()> {
    conn.batch_execute(CREATE)?;
    for listed in journal::list(conn, undo.request, &[Kind::Rows, Kind::Tombstones])? {
        for lines in lines::of(&listed, &listed.read(conn, &undo.seal)?)? {
            if matches!(&lines.part, Part::Changed(change) if change.is_wipe && table.names.contains(&change.table))
                && let Some(Ok(fitted)) = statements::fit(conn, undo, &lines)?
                && let Work::Revert(revert) = &fitted.work
            {
                noting(&fitted, revert).try_for_each(|insert| lines.query(insert).execute(conn).map(drop))?;
            }
        }
    }
    Ok(())
}

/// Not the columns by which the wipe's own undo finds the row, nor a value that it is to skip.
fn noting<'a>(Fitted { lines, table, .. }: &'a Fitted, revert: &'a Revert) -> impl Iterator<Item = String> {
    let key = table.key.iter().filter_map(|column| revert.columns.iter().find(|pair| pair.column == column));
    let key = key.map(|pair| format!("CAST({} AS {})", lines.field(revert.fields(pair)[1]), pair.column.base_type));
    let key = key_of(table, key);
    revert.written().filter(|pair| !pair.is_anchor && !pair.is_identity).map(move |pair| {
        let [old, new] = revert.fields(pair).map(|place| lines.field(place));
        format!(
            "INSERT INTO pg_temp.ob_unwiped SELECT {key}, {}, {old} FROM {} WHERE {old} IS DISTINCT FROM {new} AND NOT {} \
             ON CONFLICT (ob_key, ob_column) DO UPDATE SET ob_value = excluded.ob_value",
            sql::literal(&pair.column.name),
            lines.select(1),
            lines.is_skipped(Some(&pair.column.name)),
        )
    })
}

fn key_of(table: &Table, values: impl Iterator<Item = String>) -> String {
    pack::row([sql::literal(table.name())].into_iter().chain(values))
}

/// What a wiped reference pointed at may itself be still to come back.
fn finds_its_target(plan: &Plan, table: &Table, column: &Column, value: &str) -> sql::Condition {
    let exists = |link: &Link| {
        let parent = &plan.tables[link.parent];
        (link.columns.len() == 1).then(|| {
            let joins = link.joins(|_| value.to_owned(), parent.columns());
            format!("EXISTS (SELECT FROM {} WHERE {joins})", parent.scan())
        })
    };
    let keys = plan.links_of(&table.outgoing).filter(|link| link.is_constraint && link.has_column(&column.name));
    sql::all_of(keys.map(|link| sql::any![exists(link)]))
}
