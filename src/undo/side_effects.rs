//! Puts rows back under INSERT triggers, which take them for new ones, and takes back what those add a second time.
//!
//! Where a table has a DELETE trigger too, that has taken off what they add again. Otherwise the rows are inserted on
//! trial, twice: a column that then moves again accumulates, as a balance does, and one that stays is computed afresh.

use anyhow::{Result, ensure};
use diesel::{Connection, PgConnection};
use itertools::Itertools;

use super::resetting::Version;
use super::rows::{Counts, add, written};
use super::statements::{Fitted, Work};
use super::triggers::Triggers;
use super::write::{self, Outcome};
use crate::catalog::Column;
use crate::db;
use crate::evidence::doubts::echoes::{self, Written};
use crate::plan::{Plan, TableId};
use crate::sql::{self, Condition};
use crate::tenants::departed::Scope;

/// One statement of an undo.
pub struct Insertion<'a> {
    pub plan: &'a Plan,
    pub all: &'a [Fitted<'a>],
    pub triggers: &'a Triggers,
    /// The other tables that get rows back, in which a trigger's new rows would double those.
    pub refilled: &'a [TableId],
    /// Gains the writes that are not the triggers'.
    pub unlisted: &'a mut Counts,
}

/// The rows that triggers are about to update, and the columns that must end as they are now.
struct Saved<'a> {
    rows: Version<'a>,
    columns: Vec<&'a Column>,
    /// True for a row that the first try has shown them to insert.
    is_new: String,
}

/// What [`echoes::watch`] says of the statement.
type Done<'a> = (Vec<Outcome>, Condition, Vec<Written<'a>>);

impl<'a> Insertion<'a> {
    pub fn run(&mut self, conn: &mut PgConnection) -> Result<Vec<Outcome>> {
        let is_one_way = self.all.iter().any(|fitted| self.triggers.is_one_way(fitted.table))
            && self.all.iter().all(|fitted| fitted.table.relation.delete_triggers.is_empty());
        let mut saved = Vec::new();
        let (outcomes, is_echo, tables) = echoes::watch(conn, self.plan, |conn| {
            let (outcomes, _, tables) =
                if is_one_way { self.write_saving(conn, &mut saved) } else { self.write(conn) }?;
            // Resetting one table can set off a trigger that changes another.
            for Saved { rows, columns, .. } in saved.iter().cycle().take(saved.len() * saved.len()) {
                self.reset(conn, rows, columns)?;
            }
            for (fitted, outcome) in self.all.iter().zip(&outcomes) {
                let is_updated = tables.iter().any(|written| written.table.id == fitted.table.id && written.is_updated);
                if is_updated && is_one_way || !is_updated && outcome.differing > 0 {
                    self.give_old_values(conn, fitted)?;
                }
            }
            Ok(outcomes)
        })?;
        for written in tables.iter().filter(|written| written.inserted > 0 && self.refilled.contains(&written.table.id))
        {
            // Only the first try tells the new rows from those that were updated.
            let earlier = saved.iter().find(|saved| saved.rows.table.id == written.table.id);
            if !written.is_updated || earlier.is_some() {
                let is_new = sql::all![&is_echo, earlier.map(|earlier| earlier.is_new.clone())];
                let written = Written { is_updated: false, ..*written };
                attempt(conn, |conn| echoes::delete(conn, &written, &Scope::none(), &is_new))?;
            }
        }
        Ok(outcomes)
    }

    fn write(&self, conn: &mut PgConnection) -> Result<Done<'a>> {
        echoes::watch(conn, self.plan, |conn| write::together(conn, self.plan, self.all, self.triggers))
    }

    /// The first try stands if no trigger has updated a row.
    fn write_saving(&mut self, conn: &mut PgConnection, saved: &mut Vec<Saved<'a>>) -> Result<Done<'a>> {
        let (before, mut after_once) = (written(conn)?, Vec::new());
        let first = conn.transaction(|conn| {
            let (outcomes, is_echo, tables) = self.write(conn)?;
            for written in tables.iter().filter(|written| written.is_updated && !written.table.key.is_empty()) {
                after_once.extend(attempt(conn, |conn| Version::read(conn, written.table, &is_echo))?);
            }
            ensure!(after_once.is_empty(), diesel::result::Error::RollbackTransaction);
            Ok((outcomes, is_echo, tables))
        });
        match first {
            Err(error) if matches!(error.downcast_ref(), Some(diesel::result::Error::RollbackTransaction)) => {}
            done => return done,
        }
        let all_of = |rows: &Version<'a>| rows.table.relation.columns.iter().collect_vec();
        let move_again = |conn: &mut PgConnection| {
            after_once.iter().try_for_each(|rows| rows.reset(conn, &all_of(rows)).map(drop))?;
            self.write(conn)?;
            after_once.iter().map(|rows| rows.differing(conn, &all_of(rows))).collect()
        };
        let moving = attempt(conn, |conn| db::rehearse(conn, move_again))?;
        for (table, rows) in written(conn)? {
            add(self.unlisted, &table, rows.saturating_sub(before.get(&table).copied().unwrap_or_default()));
        }
        // A second time can fail only where something accumulates.
        let moving: Vec<_> = moving.unwrap_or_else(|| after_once.iter().map(all_of).collect());
        let lock = |(rows, columns): (&Version<'a>, _)| {
            attempt(conn, |conn| Ok(Saved { rows: rows.lock_present(conn)?, columns, is_new: rows.note_absent(conn)? }))
        };
        *saved = after_once.iter().zip(moving).map(lock).flatten_ok().try_collect()?;
        self.write(conn)
    }

    /// To the rows themselves. One that is known by a number must not get another.
    fn give_old_values(&mut self, conn: &mut PgConnection, Fitted { lines, table, work, .. }: &Fitted) -> Result<()> {
        let Work::Insert(values) = work else { return Ok(()) };
        let (rows, columns) =
            (Version::in_journal(table, lines, values), values.iter().map(|(column, _)| *column).collect_vec());
        if table.key.is_empty()
            || !table.key.iter().all(|key| columns.contains(&key))
            || self.reset(conn, &rows, &columns)?
        {
            return Ok(());
        }
        let is_unique = |column: &&Column| table.relation.unique_indexes(&column.name).next().is_some();
        match rows.differing(conn, &columns)?.into_iter().find(is_unique) {
            Some(column) => Err(self.triggers.spoilt(table, &format!("gave them another `{}`", column.name))),
            None => Ok(()),
        }
    }

    /// False if it is refused.
    fn reset(&mut self, conn: &mut PgConnection, rows: &Version, columns: &[&Column]) -> Result<bool> {
        let changed = attempt(conn, |conn| rows.reset(conn, columns))?;
        add(self.unlisted, rows.table.name(), changed.unwrap_or_default());
        Ok(changed.is_some())
    }
}

/// `None` if a privilege, a constraint or a trigger refuses it. What the triggers wrote then stays, and is reported.
fn attempt<T>(conn: &mut PgConnection, work: impl FnOnce(&mut PgConnection) -> Result<T>) -> Result<Option<T>> {
    match conn.transaction(work) {
        Err(error) if db::is_refusal(&error) => Ok(None),
        outcome => outcome.map(Some),
    }
}
