//! The rows of one table that a statement's triggers update or delete, and what they should become.

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;

use crate::catalog::Column;
use crate::db::query;
use crate::evidence::doubts::echoes::Written;
use crate::plan::Table;
use crate::sql::{self, Condition};
use crate::tenants::departed::Scope;
use crate::undo::leeway::is_number;
use crate::undo::resetting::Version;

/// True for a row that a try may have deleted. A rollback leaves its mark, as a multixact if the row was locked too.
const IS_MARKED: &str = "(age(xmax) < 0 OR mxid_age(xmax) BETWEEN 0 AND 1000000)";

pub struct Touched<'a> {
    /// As they are now, and locked.
    pub present: Version<'a>,
    /// True for a row that the first try has shown triggers to insert.
    was_absent: Condition,
    /// What triggers had written when the first try had deleted its rows again.
    pub left: Version<'a>,
    /// The rows at the start of a trial, after its insert, and after its delete.
    start: Version<'a>,
    pub inserted: Version<'a>,
    pub deleted: Version<'a>,
    /// The columns that inserting and deleting does not leave as they are.
    pub unmirrored: Vec<&'a Column>,
    /// Those of them that accumulate.
    pub moving: Vec<&'a Column>,
}

impl<'a> Touched<'a> {
    /// The first try has written `seen`, and then `left`. `None` if rows without a key cannot be told apart.
    pub fn lock(
        conn: &mut PgConnection,
        seen: &Version<'a>,
        left: &Version<'a>,
        has_deleted: bool,
    ) -> Result<Option<Self>> {
        let (seen, left) = (seen.copy(conn, "seen")?, left.copy(conn, "left")?);
        let present = Version::empty(conn, seen.table, "present")?;
        for rows in [seen.has_row(), left.has_row()].into_iter().chain(has_deleted.then(|| IS_MARKED.to_owned().into()))
        {
            present.add_locked(conn, &sql::all![rows, sql::not(present.has_row())])?;
        }
        if present.is_ambiguous(conn)? {
            return Ok(None);
        }
        let (was_absent, [start, inserted, deleted]) = (seen.note_absent(conn)?, [(); 3].map(|()| present.clone()));
        Ok(Some(Touched {
            present,
            was_absent,
            left,
            start,
            inserted,
            deleted,
            unmirrored: Vec::new(),
            moving: Vec::new(),
        }))
    }

    /// Keeps a trial's readings of the rows.
    pub fn learn(&mut self, conn: &mut PgConnection, [start, inserted, deleted]: [Version<'a>; 3]) -> Result<()> {
        self.start = start.copy(conn, "start")?;
        self.inserted = inserted.copy(conn, "inserted")?;
        self.deleted = deleted.copy(conn, "deleted")?;
        self.unmirrored = self.start.differing_from(conn, &self.deleted.rows, &start.columns())?;
        Ok(())
    }

    /// But for stamps of the time.
    pub fn is_mirrored(&self, conn: &mut PgConnection) -> Result<bool> {
        self.deleted.has_stamps_in(conn, &self.unmirrored)
    }

    /// Whether other sessions have written the rows only in transactions older than `horizon`.
    pub fn predates(&self, conn: &mut PgConnection, horizon: &str) -> Result<bool> {
        let is_newer = format!("age(xmin) <= age({}::xid) AND NOT offboard.is_own(xmin)", sql::literal(horizon));
        let (scan, is_here) = (self.table().scan(), self.present.has_row());
        query(format!("SELECT NOT EXISTS (SELECT FROM {scan} WHERE {is_here} AND {is_newer})")).value(conn)
    }

    pub fn table(&self) -> &'a Table {
        self.present.table
    }

    /// A test for the rows that triggers have inserted. Each try draws new serial numbers. So among updated rows, the
    /// tenant's that the first did not meet are new too, if they are just as many as were inserted.
    pub fn is_new(
        &self,
        conn: &mut PgConnection,
        written: &Written,
        scope: &Scope,
        is_echo: &Condition,
        is_its: &Condition,
    ) -> Result<Condition> {
        let is_unmet = sql::not(self.present.has_row());
        if !written.is_updated {
            return Ok(is_unmet);
        }
        let count =
            format!("SELECT count(*) FROM {} WHERE {}", self.table().scan(), sql::all![is_echo, &is_unmet, is_its]);
        let are_all_new = scope.query(&count).value::<u64>(conn)? == written.inserted;
        Ok(sql::all![is_unmet, sql::any![&self.was_absent, are_all_new.then_some(is_its)]])
    }

    /// Those that are gone. Unless `all` are wanted, one that deleting makes again is left out: the split made it.
    pub fn lost(&self, conn: &mut PgConnection, all: bool) -> Result<Version<'a>> {
        self.present.absent(conn, "lost", (!all).then_some(&self.left))
    }

    /// The rows as they should end, and the columns in which they may not. A number that accumulates gets back what
    /// deleting takes. Any other value stays new only where deleting leads back from it, since then the split did so.
    pub fn wanted(&self, conn: &mut PgConnection) -> Result<Option<(Version<'a>, &[&'a Column])>> {
        if self.unmirrored.is_empty() {
            return Ok(None);
        }
        let value = |column: &Column| {
            let ([present, start, inserted, deleted], now) = (places(column), self.table().column(&column.name));
            let otherwise = match self.sums().contains(&column) {
                true => format!("coalesce({present} + ({inserted} - {deleted}), {present})"),
                false => present,
            };
            let is_mirrored = format!("{start}::text COLLATE \"C\" IS NOT DISTINCT FROM {deleted}::text COLLATE \"C\"");
            self.unmirrored
                .contains(&column)
                .then(|| format!("CASE WHEN {is_mirrored} THEN {now} ELSE {otherwise} END"))
        };
        Ok(Some((self.derive(conn, value)?, &self.unmirrored)))
    }

    /// Takes off the accumulating numbers what the statement would add too much. Returns in how many rows.
    pub fn wind_back(&self, conn: &mut PgConnection) -> Result<u64> {
        let value = |column: &Column| {
            let [present, start, _, deleted] = places(column);
            self.sums().contains(&column).then(|| format!("coalesce({present} + ({start} - {deleted}), {present})"))
        };
        self.derive(conn, value)?.reset(conn, &self.sums().collect_vec())
    }

    fn sums(&self) -> impl Iterator<Item = &'a Column> {
        self.moving.iter().copied().filter(|column| is_number(column))
    }

    fn derive(&self, conn: &mut PgConnection, value: impl Fn(&Column) -> Option<String>) -> Result<Version<'a>> {
        Version::derive(conn, self.table(), &[&self.present, &self.start, &self.inserted, &self.deleted], value)
    }
}

/// Where [`Touched::derive`] has a column's present value, and its three readings.
fn places(column: &Column) -> [String; 4] {
    [0, 1, 2, 3].map(|at| format!("ob_v{at}.{}", sql::ident(&column.name)))
}
