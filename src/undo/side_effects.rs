//! Puts rows back under INSERT triggers, which take them for new ones, and takes back what those add a second time.
//!
//! The rows are inserted on trial, and deleted again: a column that the deletion changes lost their share in the split,
//! and must get it back. They are then inserted once more: any other column that moves again accumulates, as a balance
//! does, and one that stays is computed afresh.

use std::collections::HashSet;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use diesel::connection::SimpleConnection;
use diesel::{Connection, PgConnection};
use itertools::{Itertools, iproduct};

use super::resetting::Version;
use super::room::Room;
use super::rows::{Counts, add, written};
use super::statements::{Fitted, Work};
use super::triggers::Triggers;
use super::write::{self, Outcome};
use crate::catalog::Column;
use crate::db::{self, attempt};
use crate::evidence::doubts::echoes::{self, Written};
use crate::plan::{Plan, Table, TableId};
use crate::sql::{self, Condition};
use crate::tenants::departed::Scope;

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

/// One statement of an undo.
pub struct Insertion<'a> {
    pub plan: &'a Plan,
    pub all: &'a [Fitted<'a>],
    pub triggers: &'a Triggers,
    /// The other tables that get rows back, in which a trigger's new rows would double those.
    pub refilled: &'a [TableId],
    pub mirrored: &'a Mirrored,
    /// Gains the writes that are not the triggers'.
    pub unlisted: &'a mut Counts,
}

/// The rows that triggers are about to update, and the columns that must end as they are now.
struct Saved<'a> {
    rows: Version<'a>,
    columns: Vec<&'a Column>,
    /// True for a row that the first try has shown them to insert.
    is_new: Condition,
}

/// Rows as a try has left them, and the columns that deleting does not change.
type Tried<'a> = (Version<'a>, Vec<&'a Column>);

/// What [`echoes::watch`] says of the statement.
type Done<'a> = (Vec<Outcome>, Condition, Vec<Written<'a>>);

impl<'a> Insertion<'a> {
    pub fn run(&mut self, conn: &mut PgConnection) -> Result<Vec<Outcome>> {
        let mut saved = Vec::new();
        let (outcomes, is_echo, mut tables) = self.write_saving(conn, &mut saved)?;
        let ((), _, later) = echoes::watch(conn, self.plan, |conn| {
            // Resetting one table can set off a trigger that changes another.
            for Saved { rows, columns, .. } in saved.iter().cycle().take(saved.len() * saved.len()) {
                self.reset(conn, rows, columns)?;
            }
            for (fitted, outcome) in self.all.iter().zip(&outcomes) {
                let is_updated = tables.iter().any(|written| written.table.id == fitted.table.id && written.is_updated);
                if is_updated || outcome.differing > 0 {
                    self.give_old_values(conn, fitted)?;
                }
            }
            Ok(())
        })?;
        for more in later.into_iter().rev() {
            match tables.iter_mut().find(|written| written.table.id == more.table.id) {
                Some(written) => {
                    written.inserted += more.inserted;
                    written.is_updated |= more.is_updated;
                }
                None => tables.insert(0, more),
            }
        }
        self.delete_doubles(conn, &tables, &is_echo, &saved).map(|()| outcomes)
    }

    fn write(&self, conn: &mut PgConnection) -> Result<Done<'a>> {
        echoes::watch(conn, self.plan, |conn| write::together(conn, self.plan, self.all, self.triggers))
    }

    /// The first try stands if no trigger has updated a row, but where that is [`Mirrored`].
    fn write_saving(&mut self, conn: &mut PgConnection, saved: &mut Vec<Saved<'a>>) -> Result<Done<'a>> {
        if !self.all.iter().any(|fitted| self.triggers.see_inserts_into(fitted.table)) {
            return self.write(conn);
        }
        let (before, mut after_once) = (written(conn)?, Vec::new());
        let mut try_once = |conn: &mut PgConnection, room: Option<&Room>| {
            conn.transaction(|conn| {
                room.map_or(Ok(()), |room| room.feign(conn))?;
                let done = self.write(conn)?;
                after_once = self.observe(conn, &done)?;
                ensure!(after_once.is_empty() && room.is_none(), diesel::result::Error::RollbackTransaction);
                Ok(done)
            })
        };
        let is_rolled_back =
            |error: &anyhow::Error| matches!(error.downcast_ref(), Some(diesel::result::Error::RollbackTransaction));
        let room = match try_once(conn, None) {
            Ok(done) => return Ok(done),
            Err(error) if is_rolled_back(&error) => None,
            Err(error) => {
                let mut rooms = Room::against(conn, self.plan, self.all, &error)?.into_iter();
                loop {
                    let Some(room) = rooms.next() else { return Err(error) };
                    match try_once(conn, Some(&room)) {
                        Err(error) if is_rolled_back(&error) => break Some(room),
                        Err(error) if !db::is_refusal(&error) => return Err(error),
                        _ => {}
                    }
                }
            }
        };
        let move_again = |conn: &mut PgConnection| {
            after_once.iter().try_for_each(|(rows, _)| rows.reset(conn, &rows.columns()).map(drop))?;
            self.write(conn)?;
            after_once.iter().map(|(rows, columns)| rows.differing(conn, columns)).collect()
        };
        let moving = attempt(conn, |conn| db::rehearse(conn, move_again))?;
        for (table, rows) in written(conn)? {
            add(self.unlisted, &table, rows.saturating_sub(before.get(&table).copied().unwrap_or_default()));
        }
        // A second time can fail only where something accumulates.
        let moving: Vec<Vec<_>> =
            moving.unwrap_or_else(|| after_once.iter().map(|(_, columns)| columns.clone()).collect());
        for ((rows, unchanged), moving) in after_once.iter().zip(&moving) {
            if moving.is_empty() && unchanged.len() < rows.columns().len() {
                self.mirrored.add(self.all, rows.table);
            }
        }
        let lock = |((rows, _), columns): (&Tried<'a>, _)| {
            attempt(conn, |conn| Ok(Saved { rows: rows.lock_present(conn)?, columns, is_new: rows.note_absent(conn)? }))
        };
        *saved = after_once.iter().zip(moving).map(lock).flatten_ok().try_collect()?;
        echoes::watch(conn, self.plan, |conn| {
            for (room, (tried, _), Saved { rows, columns, .. }) in iproduct!(&room, &after_once, &*saved) {
                if tried.table.id == rows.table.id {
                    add(self.unlisted, rows.table.name(), room.make(conn, tried, columns)?);
                }
            }
            write::together(conn, self.plan, self.all, self.triggers)
        })
    }

    /// The rows that triggers have just updated. Unless there are none, the caller must roll back.
    fn observe(&self, conn: &mut PgConnection, (_, is_echo, tables): &Done<'a>) -> Result<Vec<Tried<'a>>> {
        let updated = tables.iter().filter(|written| written.is_updated && !written.table.key.is_empty());
        if updated.clone().all(|written| written.inserted == 0 && self.mirrored.has(self.all, written.table)) {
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
        let unchanged = |rows: Version<'a>| {
            let changed = rows.differing(conn, &rows.columns())?;
            let columns = rows.columns().into_iter().filter(|column| is_known && !changed.contains(column)).collect();
            Ok((rows, columns))
        };
        updated.into_iter().map(unchanged).collect()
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

    fn delete_doubles(
        &self,
        conn: &mut PgConnection,
        tables: &[Written],
        is_echo: &Condition,
        saved: &[Saved],
    ) -> Result<()> {
        for written in tables.iter().filter(|written| written.inserted > 0 && self.refilled.contains(&written.table.id))
        {
            // Only the first try tells the new rows from those that were updated.
            let earlier = saved.iter().find(|saved| saved.rows.table.id == written.table.id);
            if !written.is_updated || earlier.is_some() {
                let is_new = sql::all![is_echo, earlier.map(|earlier| earlier.is_new.clone())];
                let written = Written { is_updated: false, ..*written };
                attempt(conn, |conn| echoes::delete(conn, &written, &Scope::none(), &is_new))?;
            }
        }
        Ok(())
    }

    /// To the rows themselves. One that is known by a number must not get another.
    fn give_old_values(&mut self, conn: &mut PgConnection, fitted: &Fitted) -> Result<()> {
        let (Work::Insert(values), Some(rows)) = (&fitted.work, Version::in_journal(fitted)) else { return Ok(()) };
        let (table, columns) = (fitted.table, values.iter().map(|(column, _)| *column).collect_vec());
        if self.reset(conn, &rows, &columns)? {
            return Ok(());
        }
        let is_unique = |column: &&Column| table.relation.unique_indexes(&column.name).next().is_some();
        match rows.differing(conn, &columns)?.into_iter().find(is_unique) {
            Some(column) => Err(self.triggers.spoilt(table, &format!("gave them another `{}`", column.name))),
            None => Ok(()),
        }
    }

    /// False if it is refused. What the triggers wrote then stays, and is reported.
    fn reset(&mut self, conn: &mut PgConnection, rows: &Version, columns: &[&Column]) -> Result<bool> {
        let changed = attempt(conn, |conn| rows.reset(conn, columns))?;
        add(self.unlisted, rows.table.name(), changed.unwrap_or_default());
        Ok(changed.is_some())
    }
}
