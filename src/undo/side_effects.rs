//! Puts rows back under INSERT triggers, which take them for new ones, and takes back what those do a second time.
//!
//! A table that has a DELETE trigger too is left to them, since that has taken off what they add again.

use anyhow::Result;
use diesel::connection::SimpleConnection;
use diesel::{Connection, PgConnection};
use itertools::Itertools;

use super::rows::{Counts, add, written};
use super::statements::{Fitted, Work};
use super::triggers::Triggers;
use super::write::{self, Outcome};
use crate::catalog::Column;
use crate::db::{self, Query, query};
use crate::evidence::doubts::echoes::{self, Written};
use crate::journal::Watch;
use crate::plan::{Plan, Table, TableId};
use crate::sql::{self, Condition};
use crate::tenants::departed::Scope;

/// One statement of an undo.
pub struct Insertion<'a> {
    pub plan: &'a Plan,
    pub all: &'a [Fitted<'a>],
    pub triggers: &'a Triggers,
    /// The other tables that get rows back, in which a trigger's new rows would double those.
    pub refilled: &'a [TableId],
    /// Gains the writes that are not to be reported as the triggers'.
    pub unlisted: &'a mut Counts,
}

/// Ends a try that has shown which rows the triggers update: by table, their keys.
#[derive(Debug, thiserror::Error)]
#[error("triggers have updated other rows")]
struct Updated(Vec<(TableId, Vec<String>)>);

impl<'a> Insertion<'a> {
    pub fn run(&mut self, conn: &mut PgConnection) -> Result<Vec<Outcome>> {
        let (plan, all, triggers) = (self.plan, self.all, self.triggers);
        let write =
            |conn: &mut PgConnection| echoes::watch(conn, plan, |conn| write::together(conn, plan, all, triggers));
        let is_one_way = all.iter().any(|fitted| triggers.is_one_way(fitted.table))
            && all.iter().all(|fitted| fitted.table.relation.delete_triggers.is_empty());
        let (before, mut saved) = (written(conn)?, Vec::new());
        let tried = match is_one_way {
            true => conn.transaction(|conn| write(conn).and_then(|done| require_no_updates(conn, done))),
            false => write(conn),
        };
        let (outcomes, is_echo, tables) = match tried.map_err(anyhow::Error::downcast) {
            Ok(done) => done,
            Err(Ok(Updated(rows))) => {
                self.unlist(conn, &before)?;
                for (id, keys) in rows {
                    saved.extend(attempt(conn, |conn| save(conn, &plan.tables[id], &keys))?.then_some(id));
                }
                write(conn)?
            }
            Err(Err(error)) => return Err(error),
        };

        let before = written(conn)?;
        for written in tables.iter().filter(|written| written.inserted > 0 && self.refilled.contains(&written.table.id))
        {
            let is_saved = saved.contains(&written.table.id);
            let is_new = sql::all![&is_echo, is_saved.then(|| is_unsaved(written.table))];
            let written = Written { is_updated: written.is_updated && !is_saved, ..*written };
            // One that a constraint needs stays.
            attempt(conn, |conn| {
                if written.is_updated { Ok(()) } else { echoes::delete(conn, &written, &Scope::none(), &is_new) }
            })?;
        }
        for table in saved.iter().map(|id| &plan.tables[*id]) {
            let columns = table.relation.columns.iter().collect_vec();
            attempt(conn, |conn| reset(conn, table, &columns, &saved_rows(table), query))?;
        }
        for (fitted, outcome) in all.iter().zip(&outcomes) {
            let is_updated = tables.iter().any(|written| written.table.id == fitted.table.id && written.is_updated);
            if if is_updated { is_one_way } else { outcome.differing > 0 } {
                self.give_old_values(conn, fitted)?;
            }
        }
        self.unlist(conn, &before).map(|()| outcomes)
    }

    /// To the rows themselves. One that is known by a number must not get another.
    fn give_old_values(&self, conn: &mut PgConnection, Fitted { lines, table, work, .. }: &Fitted) -> Result<()> {
        let Work::Insert(values) = work else { return Ok(()) };
        let columns = values.iter().map(|(column, _)| *column).collect_vec();
        if table.key.is_empty() || !table.key.iter().all(|key| columns.contains(&key)) {
            return Ok(());
        }
        let named = values.iter().map(|(column, value)| format!("{value} AS {}", sql::ident(&column.name)));
        let rows = format!("(SELECT {} FROM {} OFFSET 0)", named.format(", "), lines.select(1));
        let bind = |sql: String| lines.query(sql);
        attempt(conn, |conn| reset(conn, table, &columns, &rows, bind))?;
        let is_unique = |column: &&Column| table.relation.unique_indexes(&column.name).next().is_some();
        match differing(conn, table, &columns, &rows, bind)?.into_iter().find(is_unique) {
            Some(column) => Err(self.triggers.spoilt(table, &format!("gave them another `{}`", column.name))),
            None => Ok(()),
        }
    }

    fn unlist(&mut self, conn: &mut PgConnection, before: &Counts) -> Result<()> {
        for (table, rows) in written(conn)? {
            add(self.unlisted, &table, rows.saturating_sub(before.get(&table).copied().unwrap_or_default()));
        }
        Ok(())
    }
}

/// The rows' earlier values can be read only once this is rolled back.
fn require_no_updates<'t, T>(
    conn: &mut PgConnection,
    done: (T, Condition, Vec<Written<'t>>),
) -> Result<(T, Condition, Vec<Written<'t>>)> {
    let (_, is_echo, tables) = &done;
    let mut rows = Vec::new();
    for Written { table, .. } in tables.iter().filter(|written| written.is_updated && !written.table.key.is_empty()) {
        let select = format!("SELECT {}::text FROM {} WHERE {is_echo}", table.key_as_stored(), table.scan());
        attempt(conn, |conn| query(select).column(conn).map(|keys| rows.push((table.id, keys))))?;
    }
    if rows.is_empty() { Ok(done) } else { Err(Updated(rows).into()) }
}

fn saved_rows(table: &Table) -> String {
    format!("pg_temp.ob_saved{}", table.id)
}

fn save(conn: &mut PgConnection, table: &Table, keys: &[String]) -> Result<()> {
    let (saved, scan) = (saved_rows(table), table.scan());
    conn.batch_execute(&format!(
        "DROP TABLE IF EXISTS {saved}; CREATE TEMP TABLE {saved} ON COMMIT DROP AS SELECT * FROM {scan} WITH NO DATA"
    ))?;
    let (is_seen, alias) = (Watch::is_seen(table, 1), table.alias());
    query(format!("INSERT INTO {saved} SELECT * FROM {scan} WHERE {is_seen} FOR NO KEY UPDATE OF {alias}"))
        .texts(keys)
        .execute(conn)?;
    Ok(conn.batch_execute(&format!("ANALYZE {saved}"))?)
}

fn is_unsaved(table: &Table) -> String {
    format!("NOT EXISTS (SELECT FROM {} ob_s WHERE {})", saved_rows(table), is_its(table))
}

fn is_its(table: &Table) -> Condition {
    sql::all_of(table.key.iter().map(|key| format!("{} = ob_s.{}", table.column(&key.name), sql::ident(&key.name))))
}

/// As text, since not every type can be compared.
fn differs(table: &Table, column: &Column) -> String {
    let (now, then) = (table.column(&column.name), sql::ident(&column.name));
    format!("{now}::text COLLATE \"C\" IS DISTINCT FROM ob_s.{then}::text COLLATE \"C\"")
}

/// Those of `columns` in which some row is not as it is in `rows`.
fn differing<'c>(
    conn: &mut PgConnection,
    table: &Table,
    columns: &[&'c Column],
    rows: &str,
    bind: impl Fn(String) -> Query,
) -> Result<Vec<&'c Column>> {
    let tests = columns.iter().map(|column| format!("bool_or({}) IS TRUE", differs(table, column)));
    let select =
        format!("SELECT ARRAY[{}] FROM {} JOIN {rows} ob_s ON {}", tests.format(", "), table.scan(), is_its(table));
    let found: Vec<bool> = bind(select).value(conn)?;
    Ok(columns
        .iter()
        .zip(found)
        .filter(|(column, differs)| *differs && !column.generated)
        .map(|(column, _)| *column)
        .collect())
}

/// Gives the table's rows the values that they have in `rows`. It names few columns, since triggers go by those.
fn reset(
    conn: &mut PgConnection,
    table: &Table,
    columns: &[&Column],
    rows: &str,
    bind: impl Fn(String) -> Query + Copy,
) -> Result<()> {
    let columns = differing(conn, table, columns, rows, bind)?;
    if columns.is_empty() {
        return Ok(());
    }
    let set = columns.iter().map(|column| format!("{0} = ob_s.{0}", sql::ident(&column.name)));
    let is_wanted = sql::all![is_its(table), sql::any_of(columns.iter().map(|column| differs(table, column)))];
    bind(format!("UPDATE {} SET {} FROM {rows} ob_s WHERE {is_wanted}", table.scan(), set.format(", ")))
        .execute(conn)
        .map(drop)
}

/// False if a privilege, a constraint or a trigger refuses it. What the triggers wrote then stays, and is reported.
fn attempt(conn: &mut PgConnection, work: impl FnOnce(&mut PgConnection) -> Result<()>) -> Result<bool> {
    match conn.transaction(work) {
        Err(error) if db::sqlstate(&error).is_some() && !db::is_transient(&error) => Ok(false),
        outcome => outcome.map(|()| true),
    }
}
