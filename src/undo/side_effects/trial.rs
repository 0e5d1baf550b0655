//! Finds the columns to which INSERT triggers add a second time.
//!
//! The rows are inserted on trial, and deleted again: a column that the deletion changes lost their share in the split,
//! and must get it back. They are then inserted once more: any other column that moves again accumulates, as a balance
//! does, and one that stays is computed afresh. A last try, with their share taken off those balances first, shows
//! which of the rest are derived from one.

use std::collections::HashSet;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use diesel::PgConnection;
use diesel::connection::SimpleConnection;
use diesel::result::Error::RollbackTransaction;
use itertools::Itertools;

use super::{Done, Statement};
use crate::catalog::Column;
use crate::db::{self, attempt};
use crate::evidence::doubts::echoes::Written;
use crate::plan::{Table, TableId};
use crate::sql::{self, Condition};
use crate::undo::leeway::is_number;
use crate::undo::resetting::Version;
use crate::undo::statements::{Fitted, Work};
use crate::undo::tally::Tally;

/// The pairs of a table and one that its triggers update, where a trial has shown a DELETE trigger to mirror all that the
/// INSERT trigger does. A trial takes four times as long, so the undo's later steps go without.
#[derive(Default)]
pub struct Mirrored(Mutex<HashSet<(TableId, TableId)>>);

impl Mirrored {
    fn add(&self, all: &[Fitted], updated: &Table) {
        self.0.lock().expect("no holder panics").extend(all.iter().map(|fitted| (fitted.table.id, updated.id)));
    }

    fn has(&self, all: &[Fitted], updated: &Table) -> bool {
        let pairs = self.0.lock().expect("no holder panics");
        all.iter().all(|fitted| pairs.contains(&(fitted.table.id, updated.id)))
    }
}

pub enum Trial<'a> {
    /// No trigger has updated a row, but where that is [`Mirrored`].
    Stands(Done<'a>),
    RolledBack(Vec<Tried<'a>>),
}

/// The rows of one table that triggers update, as the first try left them.
pub struct Tried<'a> {
    pub rows: Version<'a>,
    /// The columns that deleting does not change.
    unmirrored: Vec<&'a Column>,
    /// Those of them that accumulate.
    moving: Vec<&'a Column>,
    /// Those, and the ones that are derived from them.
    pub to_reset: Vec<&'a Column>,
}

impl<'a> Statement<'a> {
    pub(super) fn try_out(&self, conn: &mut PgConnection, tally: &mut Tally) -> Result<Trial<'a>> {
        let mut all = Vec::new();
        let first = tally.attempt(conn, |conn, _| {
            self.feign(conn)?;
            let done = self.write(conn)?;
            all = self.observe(conn, &done)?;
            ensure!(all.is_empty() && self.feigned.is_empty(), RollbackTransaction);
            Ok(done)
        })?;
        match first {
            Err(error) if matches!(error.downcast_ref(), Some(RollbackTransaction)) => {}
            first => return first.map(Trial::Stands),
        }
        tally.aside(conn, |conn| self.find_moving(conn, &mut all).and_then(|()| self.find_derived(conn, &mut all)))?;
        Ok(Trial::RolledBack(all))
    }

    /// Takes off the accumulating numbers what the first try added to them. Returns in how many rows.
    pub(super) fn wind_back(&self, conn: &mut PgConnection, tried: &Tried) -> Result<u64> {
        let (table, mut set, mut has_moved) = (tried.rows.table, Vec::new(), Vec::new());
        for column in tried.moving.iter().filter(|column| is_number(column)) {
            let (name, now) = (sql::ident(&column.name), table.column(&column.name));
            let start = self.feigned.iter().find_map(|leeway| leeway.value(table, column)).unwrap_or(now.clone());
            set.push(format!("{name} = {now}::numeric + ({start})::numeric - ob_s.{name}::numeric"));
            has_moved.push(format!("({start}) <> ob_s.{name}"));
        }
        if set.is_empty() { Ok(0) } else { tried.rows.update(conn, &set.join(", "), &sql::any_of(has_moved)) }
    }

    fn feign(&self, conn: &mut PgConnection) -> Result<()> {
        self.feigned.iter().try_for_each(|leeway| leeway.apply(conn).map(drop))
    }

    fn find_moving(&self, conn: &mut PgConnection, all: &mut [Tried<'a>]) -> Result<()> {
        let again = self.differing_after(conn, all, |conn| {
            self.feign(conn)?;
            all.iter().try_for_each(|Tried { rows, .. }| rows.reset(conn, &rows.columns()).map(drop))
        })?;
        for (at, tried) in all.iter_mut().enumerate() {
            // A second time can fail only where something accumulates.
            tried.moving = again.as_ref().map_or(&tried.unmirrored, |again| &again[at]).clone();
            tried.to_reset = tried.moving.clone();
            if tried.moving.is_empty() && tried.unmirrored.len() < tried.rows.columns().len() {
                self.undo.mirrored.add(self.all, tried.rows.table);
            }
        }
        Ok(())
    }

    fn find_derived(&self, conn: &mut PgConnection, all: &mut [Tried<'a>]) -> Result<()> {
        if !all.iter().flat_map(|tried| &tried.moving).any(|column| is_number(column)) {
            return Ok(());
        }
        let wind_back = |conn: &mut PgConnection| all.iter().try_for_each(|it| self.wind_back(conn, it).map(drop));
        let derived = self.differing_after(conn, all, wind_back)?;
        for (tried, derived) in all.iter_mut().zip(derived.unwrap_or_default()) {
            tried.to_reset.extend(derived.into_iter().filter(|column| !tried.moving.contains(column)));
        }
        Ok(())
    }

    /// Tries the statement after `prepare`. For each table, the columns that end otherwise than in the first try.
    fn differing_after(
        &self,
        conn: &mut PgConnection,
        all: &[Tried<'a>],
        prepare: impl FnOnce(&mut PgConnection) -> Result<()>,
    ) -> Result<Option<Vec<Vec<&'a Column>>>> {
        let again = |conn: &mut PgConnection| {
            prepare(conn)?;
            self.write(conn)?;
            all.iter().map(|tried| tried.rows.differing(conn, &tried.unmirrored)).collect()
        };
        attempt(conn, |conn| db::rehearse(conn, again))
    }

    /// The rows that triggers have just updated. Unless there are none, the caller must roll back.
    fn observe(&self, conn: &mut PgConnection, (_, is_echo, tables): &Done<'a>) -> Result<Vec<Tried<'a>>> {
        let updated = tables.iter().filter(|written| written.is_updated && !written.table.key.is_empty());
        if updated.clone().all(|written| written.inserted == 0 && self.undo.mirrored.has(self.all, written.table)) {
            return Ok(Vec::new());
        }
        let read = |written: &Written<'a>| attempt(conn, |conn| Version::read(conn, written.table, is_echo));
        let updated: Vec<_> = updated.map(read).flatten_ok().try_collect()?;
        if updated.is_empty() {
            return Ok(Vec::new());
        }
        self.delete_doubles(conn, tables, is_echo, &[])?;
        // If it cannot be tried, a DELETE trigger is likelier than not to have mirrored them.
        let is_known = attempt(conn, |conn| self.delete_again(conn, is_echo))?.is_some();
        let tried = |rows: Version<'a>| {
            let changed = rows.differing(conn, &rows.columns())?;
            let unmirrored = rows.columns().into_iter().filter(|it| is_known && !changed.contains(it)).collect();
            Ok(Tried { rows, unmirrored, moving: Vec::new(), to_reset: Vec::new() })
        };
        updated.into_iter().map(tried).collect()
    }

    /// Sets off the DELETE triggers as the split did, with one statement.
    fn delete_again(&self, conn: &mut PgConnection, is_echo: &Condition) -> Result<()> {
        let relations = || self.all.iter().map(|fitted| &fitted.table.relation);
        if relations().all(|relation| relation.delete_triggers.is_empty()) {
            return Ok(());
        }
        let delete = |(at, fitted): (usize, &Fitted)| {
            let rows = Version::in_journal(fitted).map(|rows| rows.note_all(conn, at)).transpose()?;
            let condition = rows.unwrap_or_else(|| is_echo.to_string());
            anyhow::Ok(format!("ob_d{at} AS (DELETE FROM {} WHERE {condition})", fitted.table.scan()))
        };
        let inserted = self.all.iter().enumerate().filter(|(_, fitted)| matches!(fitted.work, Work::Insert(_)));
        let deletes: Vec<_> = inserted.map(delete).try_collect()?;
        let has_deferred = relations().any(|relation| relation.has_deferred_triggers);
        let end = if has_deferred { "SET CONSTRAINTS ALL IMMEDIATE" } else { "" };
        Ok(conn.batch_execute(&format!("WITH {} SELECT; {end}", deletes.join(", ")))?)
    }
}
