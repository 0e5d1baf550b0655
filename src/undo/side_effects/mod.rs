//! Puts rows back under INSERT triggers, which take them for new ones, and takes back what those add a second time.

mod trial;

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;
pub use trial::Mirrored;

use self::trial::{Trial, Tried};
use super::Undo;
use super::leeway::Leeway;
use super::resetting::Version;
use super::statements::{Fitted, Work};
use super::tally::Tally;
use super::triggers::Triggers;
use super::write::{self, Outcome};
use crate::catalog::Column;
use crate::db::attempt;
use crate::evidence::doubts::echoes::{self, Written};
use crate::plan::{TableId, Tenants};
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
    /// What its trials need. With any, what the triggers will take is given back before the statement itself.
    pub feigned: &'a [Leeway<'a>],
    /// The lines that go first.
    pub order: &'a [i64],
}

/// The rows that triggers are about to update, as they are now.
struct Saved<'a, 't> {
    tried: &'t Tried<'a>,
    rows: Version<'a>,
    /// True for a row that the first try has shown them to insert.
    is_new: Condition,
}

/// What [`echoes::watch`] says of the statement.
type Done<'a> = (Vec<Outcome>, Condition, Vec<Written<'a>>);

impl<'a> Statement<'a> {
    pub fn run(&self, conn: &mut PgConnection, tally: &mut Tally) -> Result<Vec<Outcome>> {
        let inserts = self.all.iter().any(|fitted| matches!(fitted.work, Work::Insert(_)));
        if !inserts || !self.triggers.see_inserts(&self.undo.plan) {
            return write::together(conn, self);
        }
        let trial = match self.all.iter().any(|fitted| self.triggers.see_inserts_into(fitted.table)) {
            true => self.try_out(conn, tally)?,
            false => Trial::Stands(self.write(conn)?),
        };
        let tried = match trial {
            Trial::Stands(done) => return self.take_back(conn, done, &[], tally),
            Trial::RolledBack(tried) => tried,
        };
        let save = |tried| attempt(conn, |conn| Saved::lock(conn, tried));
        let saved: Vec<_> = tried.iter().map(save).flatten_ok().try_collect()?;
        let done = echoes::watch(conn, &self.undo.plan, |conn| {
            for Saved { tried, rows, .. } in saved.iter().filter(|_| !self.feigned.is_empty()) {
                tally.discount(rows.table.name(), self.wind_back(conn, tried)?);
            }
            write::together(conn, self)
        })?;
        self.take_back(conn, done, &saved, tally)
    }

    fn write(&self, conn: &mut PgConnection) -> Result<Done<'a>> {
        echoes::watch(conn, &self.undo.plan, |conn| write::together(conn, self))
    }

    fn take_back(
        &self,
        conn: &mut PgConnection,
        done: Done,
        saved: &[Saved],
        tally: &mut Tally,
    ) -> Result<Vec<Outcome>> {
        let (outcomes, is_echo, mut tables) = done;
        let ((), _, later) = echoes::watch(conn, &self.undo.plan, |conn| {
            // Resetting one table can set off a trigger that changes another.
            for Saved { rows, tried, .. } in saved.iter().cycle().take(saved.len() * saved.len()) {
                reset(conn, rows, &tried.to_reset, tally)?;
            }
            for (fitted, outcome) in self.all.iter().zip(&outcomes) {
                let is_updated = tables.iter().any(|written| written.table.id == fitted.table.id && written.is_updated);
                if is_updated || outcome.differing > 0 {
                    self.give_old_values(conn, fitted, tally)?;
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
        self.delete_doubles(conn, &tables, &is_echo, saved).map(|()| outcomes)
    }

    fn delete_doubles(
        &self,
        conn: &mut PgConnection,
        tables: &[Written],
        is_echo: &Condition,
        saved: &[Saved],
    ) -> Result<()> {
        let scope = Scope::only(&self.undo.tenant);
        for written in tables.iter().filter(|written| written.inserted > 0 && self.refilled.contains(&written.table.id))
        {
            // Only the first try tells the new rows from those that were updated.
            let earlier = saved.iter().find(|saved| saved.rows.table.id == written.table.id);
            if !written.is_updated || earlier.is_some() {
                attempt(conn, |conn| {
                    let is_new = earlier.map(|earlier| self.is_new(conn, earlier, written, is_echo)).transpose()?;
                    echoes::delete(
                        conn,
                        &Written { is_updated: false, ..*written },
                        &scope,
                        &sql::all![is_echo, is_new],
                    )
                })?;
            }
        }
        Ok(())
    }

    /// Each try draws new serial numbers. So the tenant's rows that the first did not meet are new too, if they are
    /// just as many as were inserted.
    fn is_new(
        &self,
        conn: &mut PgConnection,
        saved: &Saved,
        written: &Written,
        is_echo: &Condition,
    ) -> Result<Condition> {
        let is_its = sql::any_of(self.undo.plan.belongs(written.table, Tenants::Scope));
        let is_unmet = sql::all![sql::not(saved.rows.has_row()), is_its];
        let count = format!("SELECT count(*) FROM {} WHERE {is_echo} AND {is_unmet}", written.table.scan());
        let count: u64 = Scope::only(&self.undo.tenant).query(&count).value(conn)?;
        Ok(sql::any![&saved.is_new, (count == written.inserted).then_some(is_unmet)])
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

impl<'a, 't> Saved<'a, 't> {
    fn lock(conn: &mut PgConnection, tried: &'t Tried<'a>) -> Result<Self> {
        Ok(Saved { tried, rows: tried.rows.lock_present(conn, "present")?, is_new: tried.rows.note_absent(conn)? })
    }
}

/// False if it is refused. What the triggers wrote then stays, and is reported.
fn reset(conn: &mut PgConnection, rows: &Version, columns: &[&Column], tally: &mut Tally) -> Result<bool> {
    let changed = attempt(conn, |conn| rows.reset(conn, columns))?;
    tally.discount(rows.table.name(), changed.unwrap_or_default());
    Ok(changed.is_some())
}
