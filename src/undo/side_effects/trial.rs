//! Finds what triggers do to other rows, by inserting a statement's rows and deleting them again.
//!
//! A column that this leaves as it was is mirrored: it lost the rows' share in the split, and gets it back. For any
//! other there are two more questions. If it moves further in a second round, it accumulates, as a balance does. If it
//! ends otherwise when the triggers cannot see the rows, it is computed afresh from them, and is right as it is.

use anyhow::Result;
use diesel::PgConnection;
use diesel::connection::SimpleConnection;
use diesel::result::Error::RollbackTransaction;
use itertools::Itertools;

use super::touched::Touched;
use super::{Done, Statement, trust};
use crate::catalog::Column;
use crate::db::{self, attempt};
use crate::evidence::doubts::echoes::Written;
use crate::sql::{self, Condition};
use crate::undo::resetting::Version;
use crate::undo::tally::Tally;
use crate::undo::write;

/// The oldest transaction of another session that may yet commit.
const HORIZON: &str = "SELECT coalesce((SELECT xid FROM pg_snapshot_xip(now) xid ORDER BY 1 LIMIT 1), pg_snapshot_xmax(now))::xid::text \
    FROM pg_current_snapshot() now";

pub enum Trial<'a> {
    /// There is nothing to take back but new rows.
    Stands(Done<'a>),
    RolledBack(Vec<Touched<'a>>),
}

/// The rows of one table that triggers had written after the first try's insert, and after its delete.
struct Seen<'a> {
    inserted: Version<'a>,
    deleted: Version<'a>,
    has_deleted: bool,
}

impl<'a> Statement<'a> {
    pub(super) fn try_out(&self, conn: &mut PgConnection, tally: &mut Tally) -> Result<Trial<'a>> {
        let (mut seen, mut is_known, mut pairing, mut rows) = (Vec::new(), true, None, 0);
        let horizon: String = db::query(HORIZON).value(conn)?;
        let first = tally.attempt(conn, |conn, _| {
            self.feign(conn)?;
            let done = self.watch(conn, |conn| write::together(conn, self, None))?;
            (pairing, rows) = (trust::pairing(self.all, &done.2), done.0.iter().map(|outcome| outcome.rows).sum());
            let is_idle = !self.has_delete_triggers() && done.2.iter().all(|it| !it.is_updated && it.deleted == 0);
            if self.feigned.is_empty() && (is_idle || pairing.as_ref().is_some_and(|it| self.undo.mirrored.has(it))) {
                return Ok(done);
            }
            (seen, is_known) = self.observe(conn, &done)?;
            Err(RollbackTransaction.into())
        })?;
        let (trial, is_mirrored) = match first {
            Err(error) if matches!(error.downcast_ref(), Some(RollbackTransaction)) => {
                let lock = |it: &Seen<'a>| {
                    attempt(conn, |conn| Touched::lock(conn, &it.inserted, &it.deleted, it.has_deleted))
                };
                let mut all: Vec<_> = seen.iter().map(lock).flatten_ok().flatten_ok().try_collect()?;
                // If it cannot be tried, a DELETE trigger is likelier than not to have mirrored them.
                let is_mirrored = !is_known || tally.aside(conn, |conn| self.judge(conn, &mut all, &horizon))?;
                (Trial::RolledBack(all), is_mirrored)
            }
            first => (Trial::Stands(first?), true),
        };
        pairing.into_iter().for_each(|it| self.undo.mirrored.note(it, is_mirrored.then_some(rows)));
        Ok(trial)
    }

    fn feign(&self, conn: &mut PgConnection) -> Result<()> {
        self.feigned.iter().try_for_each(|leeway| leeway.apply(conn).map(drop))
    }

    /// Also returns whether the rows could be deleted again. The caller must roll back.
    fn observe(&self, conn: &mut PgConnection, (_, is_echo, tables): &Done<'a>) -> Result<(Vec<Seen<'a>>, bool)> {
        let read = |conn: &mut PgConnection, table| attempt(conn, |conn| Version::read(conn, table, is_echo));
        let mut changed: Vec<(Written, _)> = Vec::new();
        for written in tables.iter().filter(|written| written.is_updated || written.deleted > 0) {
            changed.push((*written, read(conn, written.table)?));
        }
        let (is_known, _, more) = self.watch(conn, |conn| {
            self.delete_doubles(conn, tables, is_echo, &[])?;
            Ok(attempt(conn, |conn| self.delete_again(conn, is_echo))?.is_some())
        })?;
        for written in more.iter().filter(|written| written.is_updated) {
            if changed.iter().all(|(known, _)| known.table.id != written.table.id) {
                changed.push((Written { deleted: 0, ..*written }, read(conn, written.table)?));
            }
        }
        let mut all = Vec::new();
        for (written, inserted) in changed {
            let both = inserted.zip(read(conn, written.table)?);
            all.extend(both.map(|(inserted, deleted)| Seen { inserted, deleted, has_deleted: written.deleted > 0 }));
        }
        Ok((all, is_known))
    }

    /// Sorts the columns. Returns whether there is nothing to take back, but for stamps of the time.
    fn judge(&self, conn: &mut PgConnection, all: &mut [Touched<'a>], horizon: &str) -> Result<bool> {
        // The first try will do if it began with the rows that are now locked, and deleting has changed all or nothing.
        let mut will_do = self.feigned.is_empty();
        for it in &mut *all {
            it.learn(conn, [&it.present, &it.left, &it.left].map(Version::clone))?;
            will_do &= it.predates(conn, horizon)? && (!self.has_delete_triggers() || it.is_mirrored(conn)?);
        }
        if !will_do {
            let Some(readings) = self.round(conn, all, |conn| self.feign(conn))? else {
                all.iter_mut().for_each(|it| it.unmirrored.clear());
                return Ok(false);
            };
            all.iter_mut().zip(readings).try_for_each(|(it, readings)| it.learn(conn, readings))?;
        }
        if all.iter().map(|it| it.is_mirrored(conn)).fold_ok(true, |all, one| all && one)? {
            return Ok(true);
        }
        let again = self.round(conn, all, |conn| {
            all.iter().try_for_each(|Touched { deleted, .. }| deleted.reset(conn, &deleted.columns()).map(drop))
        })?;
        for (at, it) in all.iter_mut().enumerate() {
            // A second time can fail only where something accumulates.
            it.moving = match again.as_ref().map(|again| &again[at]) {
                Some([.., deleted]) => deleted.differing_from(conn, &it.deleted.rows, &it.unmirrored)?,
                None => it.unmirrored.clone(),
            };
        }
        if all.iter().any(|it| it.moving.len() < it.unmirrored.len()) {
            for (computed, it) in self.computed(conn, all)?.into_iter().zip(&mut *all) {
                it.unmirrored.retain(|column| it.moving.contains(column) || !computed.contains(column));
            }
        }
        Ok(all.iter().all(|it| it.unmirrored.is_empty()))
    }

    /// Inserts the rows after `prepare`, and deletes them again. Reads `all` before, between and after. `None` if that is refused.
    fn round(
        &self,
        conn: &mut PgConnection,
        all: &[Touched<'a>],
        prepare: impl FnOnce(&mut PgConnection) -> Result<()>,
    ) -> Result<Option<Vec<[Version<'a>; 3]>>> {
        let read = |conn: &mut PgConnection| -> Result<Vec<_>> {
            all.iter().map(|it| Version::read(conn, it.table(), &it.present.has_row())).collect()
        };
        let round = |conn: &mut PgConnection| {
            self.watch(conn, prepare)?;
            let start = read(conn)?;
            let (outcomes, is_echo, tables) = self.watch(conn, |conn| write::together(conn, self, None))?;
            self.watch(conn, |conn| {
                self.delete_doubles(conn, &tables, &is_echo, all)?;
                self.bring_back(conn, &tables, &outcomes, all, &mut Tally::default())
            })?;
            let inserted = read(conn)?;
            self.watch(conn, |conn| self.delete_again(conn, &is_echo))?;
            Ok(itertools::izip!(start, inserted, read(conn)?).map(Into::into).collect())
        };
        attempt(conn, |conn| db::rehearse(conn, round))
    }

    /// For each table, the columns that depend on the rows' being there. AFTER triggers run at the statement's end, so a
    /// function within it can delete the rows first.
    fn computed(&self, conn: &mut PgConnection, all: &[Touched<'a>]) -> Result<Vec<Vec<&'a Column>>> {
        let unseen = |conn: &mut PgConnection| {
            let ((), is_echo, _) = self.watch(conn, |conn| self.feign(conn))?;
            let body = sql::literal(&format!("{} true", self.deleting(conn, &is_echo)?));
            conn.batch_execute(&format!("CREATE FUNCTION pg_temp.ob_hide() RETURNS boolean LANGUAGE sql AS {body}"))?;
            self.watch(conn, |conn| write::together(conn, self, Some("pg_temp.ob_hide()")))?;
            all.iter().map(|it| it.inserted.differing(conn, &it.unmirrored)).collect()
        };
        match attempt(conn, |conn| db::rehearse(conn, unseen))? {
            Some(computed) => Ok(computed),
            None => all.iter().map(|it| it.inserted.differing_from(conn, &it.deleted.rows, &it.unmirrored)).collect(),
        }
    }

    /// Sets off the DELETE triggers as the split did.
    fn delete_again(&self, conn: &mut PgConnection, is_echo: &Condition) -> Result<()> {
        if !self.has_delete_triggers() {
            return Ok(());
        }
        let delete = self.deleting(conn, is_echo)?;
        conn.batch_execute(&delete)?;
        // Deferred ones ran at the chunk's end, and so missed the rows that went with it.
        let missed: Vec<_> = self.back.iter().map(|rows| rows.lock_present(conn, "missed")).try_collect()?;
        self.triggers.hasten(conn, &self.undo.plan)?;
        missed.iter().try_for_each(|rows| attempt(conn, |conn| rows.reset(conn, &rows.columns())).map(drop))
    }

    /// One statement that deletes the rows, and ends in SELECT.
    fn deleting(&self, conn: &mut PgConnection, is_echo: &Condition) -> Result<String> {
        let mut deletes = Vec::new();
        for (at, fitted) in self.inserting().enumerate() {
            let mut condition = is_echo.clone();
            if Version::in_journal(fitted).is_some() {
                let rows = Version::empty(conn, fitted.table, &format!("all{at}_"))?;
                rows.add(conn, fitted)?;
                condition = rows.has_row();
            }
            deletes.push(format!("ob_d{at} AS (DELETE FROM {} WHERE {condition})", fitted.table.scan()));
        }
        Ok(format!("WITH {} SELECT", deletes.join(", ")))
    }
}
