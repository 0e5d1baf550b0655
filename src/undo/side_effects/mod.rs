//! Puts rows back under triggers, which take them for new ones. Other rows end as they are now, but for what the
//! split's DELETE triggers did to them.
//!
//! A [`trial`] shows which rows are [`touched`], and what they should become. Those are locked, the statement is run,
//! and what its triggers did beyond that is taken back.

mod touched;
mod trial;
mod trust;

use anyhow::{Result, ensure};
use diesel::PgConnection;
use itertools::Itertools;
pub use trust::Mirrored;

use self::touched::Touched;
use self::trial::Trial;
use super::Undo;
use super::leeway::Leeway;
use super::resetting::Version;
use super::statements::{Fitted, Work};
use super::tally::Tally;
use super::triggers::{REMEDY, Triggers};
use super::write::{self, Outcome};
use crate::catalog::Column;
use crate::db::attempt;
use crate::evidence::doubts::echoes::{self, Written};
use crate::plan::{Table, TableId, Tenants};
use crate::sql::{self, Condition};
use crate::tenants::departed::Scope;

/// One statement of an undo.
#[derive(Clone, Copy)]
pub struct Statement<'a> {
    pub undo: &'a Undo,
    pub all: &'a [Fitted<'a>],
    pub triggers: &'a Triggers,
    /// The other tables that get rows back, in which a trigger's new rows would double those.
    pub refilled: &'a [TableId],
    /// The rows that its step has put back so far, if the split may have deferred a trigger.
    pub back: &'a [Version<'a>],
    /// What its trials need. With any, what the triggers will take is given back before the statement itself.
    pub feigned: &'a [Leeway<'a>],
    /// The lines that go first.
    pub order: &'a [i64],
}

/// What [`echoes::watch`] says of some work.
type Done<'a, T = Vec<Outcome>> = (T, Condition, Vec<Written<'a>>);

impl<'a> Statement<'a> {
    pub fn run(&self, conn: &mut PgConnection, tally: &mut Tally) -> Result<Vec<Outcome>> {
        let (done, touched) = if self.has_delete_triggers()
            || self.inserting().any(|fitted| self.triggers.see_inserts_into(fitted.table))
        {
            match self.try_out(conn, tally)? {
                Trial::Stands(done) => (done, Vec::new()),
                Trial::RolledBack(touched) => {
                    let write = |conn: &mut PgConnection| {
                        for it in touched.iter().filter(|_| !self.feigned.is_empty()) {
                            tally.discount(it.table().name(), it.wind_back(conn)?);
                        }
                        write::together(conn, self, None)
                    };
                    (self.watch(conn, write)?, touched)
                }
            }
        } else {
            return write::together(conn, self, None);
        };
        self.take_back(conn, &done, &touched, tally).map(|()| done.0)
    }

    fn inserting(&self) -> impl Iterator<Item = &'a Fitted<'a>> + use<'a> {
        self.all.iter().filter(|fitted| matches!(fitted.work, Work::Insert(_)))
    }

    fn has_delete_triggers(&self) -> bool {
        self.inserting().any(|fitted| !fitted.table.relation.delete_triggers.is_empty())
    }

    /// Counts in what deferred triggers do about the `work`.
    fn watch<T>(
        &self,
        conn: &mut PgConnection,
        work: impl FnOnce(&mut PgConnection) -> Result<T>,
    ) -> Result<Done<'a, T>> {
        echoes::watch(conn, &self.undo.plan, |conn| {
            let outcome = work(conn)?;
            self.triggers.hasten(conn, &self.undo.plan).map(|()| outcome)
        })
    }

    fn take_back(&self, conn: &mut PgConnection, done: &Done, touched: &[Touched], tally: &mut Tally) -> Result<()> {
        let (outcomes, is_echo, tables) = done;
        let ((), _, more) = self.watch(conn, |conn| self.delete_doubles(conn, tables, is_echo, touched))?;
        let ((), is_later, later) = self.watch(conn, |conn| {
            self.bring_back(conn, tables, outcomes, touched, tally)?;
            let wanted: Vec<_> = touched.iter().map(|it| it.wanted(conn)).flatten_ok().try_collect()?;
            // Resetting one table can set off a trigger that changes another.
            for (rows, columns) in wanted.iter().cycle().take(wanted.len() * wanted.len()) {
                reset(conn, rows, columns, tally)?;
            }
            for (fitted, outcome) in self.all.iter().zip(outcomes) {
                let is_updated = tables.iter().chain(&more).any(|it| it.table.id == fitted.table.id && it.is_updated);
                if is_updated || outcome.differing > 0 {
                    self.give_old_values(conn, fitted, tally)?;
                }
            }
            Ok(())
        })?;
        self.delete_doubles(conn, &later, &is_later, touched)?;
        self.bring_back(conn, &later, &[], touched, tally)
    }

    /// Deletes the rows that triggers have added, where the journal or [`bring_back`](Self::bring_back) has theirs.
    fn delete_doubles(
        &self,
        conn: &mut PgConnection,
        tables: &[Written],
        is_echo: &Condition,
        touched: &[Touched],
    ) -> Result<()> {
        let scope = Scope::only(&self.undo.tenant);
        for written in tables {
            let earlier = touched.iter().find(|it| it.table().id == written.table.id);
            // Only a trial tells the new rows from those that were updated, or deleted and made again.
            let is_known = earlier.is_some() || !written.is_updated && written.deleted == 0;
            if is_known && self.loses_new_rows(conn, written, earlier)? {
                attempt(conn, |conn| {
                    let is_its = sql::any_of(self.undo.plan.belongs(written.table, Tenants::Scope));
                    let is_new = earlier.map(|it| it.is_new(conn, written, &scope, is_echo, &is_its)).transpose()?;
                    let is_double = sql::all![is_echo, is_new, sql::any![is_its, is_untruncated(written.table)]];
                    echoes::delete(conn, &Written { is_updated: false, ..*written }, &scope, &is_double)
                })?;
            }
        }
        Ok(())
    }

    fn loses_new_rows(&self, conn: &mut PgConnection, written: &Written, earlier: Option<&Touched>) -> Result<bool> {
        if written.inserted == 0 || self.all.iter().any(|fitted| fitted.table.id == written.table.id) {
            return Ok(false);
        }
        let replaced = earlier.filter(|_| written.deleted > 0).map(|it| it.lost(conn, false)?.count(conn));
        Ok(self.refilled.contains(&written.table.id) || replaced.transpose()?.is_some_and(|rows| rows > 0))
    }

    /// Puts back the rows that triggers have deleted, parents first. Fails unless that accounts for all of them.
    fn bring_back(
        &self,
        conn: &mut PgConnection,
        tables: &[Written],
        outcomes: &[Outcome],
        touched: &[Touched],
        tally: &mut Tally,
    ) -> Result<()> {
        for written in tables.iter().rev().filter(|written| written.deleted > 0) {
            let table = written.table;
            let own = self.all.iter().zip(outcomes).filter(|(fitted, _)| fitted.table.id == table.id);
            let own = own.filter(|(fitted, _)| matches!(fitted.work, Work::Insert(_))).map(|(_, outcome)| outcome.rows);
            let mut gone = (written.deleted + own.sum::<u64>()).saturating_sub(written.inserted);
            if let Some(earlier) = touched.iter().find(|it| it.table().id == table.id) {
                let (missing, is_replaced) =
                    (earlier.lost(conn, true)?.count(conn)?, self.loses_new_rows(conn, written, Some(earlier))?);
                let lost = earlier.lost(conn, is_replaced)?;
                let back = attempt(conn, |conn| Ok(lost.put_back(conn)? + lost.reset(conn, &lost.columns())?))?;
                tally.discount(table.name(), back.unwrap_or_default());
                gone = gone.saturating_sub(missing) + earlier.lost(conn, is_replaced)?.count(conn)?;
            }
            ensure!(
                gone == 0,
                "a trigger ({}) would delete rows of `{}`, and they cannot be put back; {REMEDY}",
                self.inserting().map(|fitted| self.triggers.names(fitted.table)).join("; "),
                table.name()
            );
        }
        Ok(())
    }

    /// To the rows themselves. One that is known by a number must not get another.
    fn give_old_values(&self, conn: &mut PgConnection, fitted: &Fitted, tally: &mut Tally) -> Result<()> {
        let (Work::Insert(values), Some(rows)) = (&fitted.work, Version::in_journal(fitted)) else { return Ok(()) };
        let (table, columns) = (fitted.table, values.iter().map(|(column, _)| *column).collect_vec());
        if reset(conn, &rows, &columns, tally)? {
            return Ok(());
        }
        let is_unique = |column: &&Column| table.relation.unique_indexes(&column.name).next().is_some();
        match rows.differing(conn, &columns)?.into_iter().find(is_unique) {
            Some(column) => Err(self.triggers.spoilt(table, &format!("gave them another `{}`", column.name))),
            None => Ok(()),
        }
    }
}

/// After a trigger's TRUNCATE, which shows only in its lock, every row looks new.
fn is_untruncated(table: &Table) -> String {
    format!(
        "NOT EXISTS (SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND relation = {} AND mode = 'AccessExclusiveLock')",
        table.relation.oid
    )
}

/// False if it is refused. What the triggers wrote then stays, and is reported.
fn reset(conn: &mut PgConnection, rows: &Version, columns: &[&Column], tally: &mut Tally) -> Result<bool> {
    let changed = attempt(conn, |conn| rows.reset(conn, columns))?;
    tally.discount(rows.table.name(), changed.unwrap_or_default());
    Ok(changed.is_some())
}
