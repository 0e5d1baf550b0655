//! Shows a trigger what it wants to see for the length of one statement: the tenant is enabled, an invoice is open again
//! while its lines return, a membership is there before its turn. No other session sees that.

mod later;
mod near;

use anyhow::{Result, ensure};
use diesel::PgConnection;
use itertools::Itertools;

use super::Undo;
use super::resetting::Version;
use super::side_effects::Statement;
use super::tally::Tally;
use super::triggers::Triggers;
use crate::catalog::Column;
use crate::db::{self, query};
use crate::evidence::doubts::echoes;
use crate::plan::{Plan, Table};
use crate::sql::{self, Condition};
use crate::tenants::departed::Scope;

/// How many rows this session has added to the application's tables and large objects, and how many it has updated.
const WRITES: &str = "SELECT json_build_array(sum(n_tup_ins - n_tup_del), sum(n_tup_upd)) FROM pg_stat_xact_all_tables \
    WHERE relid IN (SELECT oid FROM offboard.relation_names UNION SELECT 'pg_largeobject_metadata'::regclass)";

#[derive(Clone)]
pub struct Leeway<'a> {
    table: &'a Table,
    rows: Condition,
    /// Each column, and the SQL for its value.
    values: Vec<(&'a Column, String)>,
    kind: Kind,
}

#[derive(Clone, PartialEq)]
enum Kind {
    /// The rows get their values back afterwards.
    Lifted,
    /// This statement inserts them, and they are deleted again.
    Borrowed(String),
    /// A made-up number, as a stock that cannot run out. It serves only in trials, to show how much a trigger takes.
    Feigned,
}

/// Leeways of which one at most is wanted.
pub type Alternatives<'a> = Vec<Leeway<'a>>;

/// Those worth trying, the feigned ones last. What a trigger consults, the catalog does not say. `blamed` is the bare
/// name of a table whose constraint has refused a write.
pub fn candidates<'a>(
    conn: &mut PgConnection,
    statement: &Statement<'a>,
    blamed: Option<&str>,
) -> Result<Vec<Alternatives<'a>>> {
    let Statement { undo, all, triggers, .. } = *statement;
    let [lifted, feigned] = near::leeways(conn, undo, all, blamed)?;
    let mut real = [lifted, later::leeways(conn, undo, all)?].concat();
    // A deferred trigger would act on the change after it has been taken back.
    real.retain(|alternatives| !triggers.defer(alternatives[0].table));
    Ok([real, feigned].concat())
}

impl<'a> Leeway<'a> {
    pub fn enabling(undo: &'a Undo, triggers: &Triggers) -> Option<Leeway<'a>> {
        let (plan, table, key) = (&undo.plan, undo.plan.tenant_table(), undo.plan.tenant_key());
        let value = (plan.disabled_column()?, sql::expression(plan.policy.tenant.disabled.as_ref()?.no.get_ref()));
        let rows = format!("{} = {}::{}", table.column(&key.name), sql::literal(&undo.tenant), key.base_type).into();
        (!plan.is_erasure() && !triggers.defer(table)).then_some(Leeway {
            table,
            rows,
            values: vec![value],
            kind: Kind::Lifted,
        })
    }

    pub fn is_feigned(&self) -> bool {
        self.kind == Kind::Feigned
    }

    /// Nothing takes that back but a rollback.
    pub fn apply(&self, conn: &mut PgConnection) -> Result<u64> {
        let set = self.values.iter().map(|(column, value)| format!("{} = {value}", sql::ident(&column.name)));
        query(format!("UPDATE {} SET {} WHERE {}", self.table.scan(), set.format(", "), self.applies())).execute(conn)
    }

    fn applies(&self) -> Condition {
        let differs = |(column, value): &(&Column, String)| {
            format!("{}::text IS DISTINCT FROM ({value})::{}::text", self.table.column(&column.name), column.base_type)
        };
        sql::all![&self.rows, sql::any_of(self.values.iter().map(differs))]
    }

    /// Fails if it would leave any trace but a stamp that every update renews. `depth` tells it from those around it.
    fn lifting<T>(
        &self,
        conn: &mut PgConnection,
        (plan, depth): (&Plan, usize),
        tally: &mut Tally,
        work: impl FnOnce(&mut PgConnection, &mut Tally) -> Result<T>,
    ) -> Result<T> {
        let name = |when: &str| format!("{when}{depth}_");
        let early = Version::empty(conn, self.table, &name("early"))?;
        early.add_locked(conn, &self.applies())?;
        tally.aside(conn, |conn| self.quietly(conn, plan, |conn| Ok((0, Some(self.apply(conn)?)))))?;
        let opened = early.lock_present(conn, &name("opened"))?;
        let changed = early.differing(conn, &early.columns())?;
        let outcome = work(conn, tally)?;
        let numbers = self.values.iter().map(|(column, _)| *column).filter(|column| is_number(column)).collect_vec();
        ensure!(opened.differing(conn, &numbers)?.is_empty(), "a trigger counts in it");
        let late = early.lock_present(conn, &name("late"))?;
        let others = late.columns().into_iter().filter(|column| !changed.contains(column)).collect_vec();
        // The way back may set off a trigger that fills in a column anew, as the day on which an invoice was closed.
        for (rows, columns) in [(&early, &changed), (&early, &changed), (&late, &others)] {
            tally.aside(conn, |conn| self.quietly(conn, plan, |conn| Ok((0, Some(rows.reset(conn, columns)?)))))?;
        }
        let stamped = [early.differing(conn, &changed)?, late.differing(conn, &others)?].concat();
        ensure!(self.values.iter().all(|(column, _)| !stamped.contains(column)), "it does not go back");
        tally.note_altered(self.table.name(), if stamped.is_empty() { 0 } else { late.count(conn)? });
        Ok(outcome)
    }

    fn borrowing<T>(
        &self,
        conn: &mut PgConnection,
        plan: &Plan,
        insert: &str,
        tally: &mut Tally,
        work: impl FnOnce(&mut PgConnection, &mut Tally) -> Result<T>,
    ) -> Result<T> {
        let delete = format!("DELETE FROM {} WHERE {}", self.table.scan(), self.rows);
        let both = |conn: &mut PgConnection| query(insert).execute(conn).and_then(|_| query(&delete).execute(conn));
        let counts =
            !self.table.relation.delete_triggers.is_empty() && tally.aside(conn, |conn| is_idle(conn, plan, both))?;
        let updated = (!counts).then_some(0);
        let insert = |conn: &mut PgConnection| Ok((query(insert).execute(conn)? as i64, updated));
        let added = tally.aside(conn, |conn| self.quietly(conn, plan, insert))?;
        let outcome = work(conn, tally)?;
        let delete = |conn: &mut PgConnection| query(&delete).execute(conn).map(|_| (-added, updated));
        tally.aside(conn, |conn| self.quietly(conn, plan, delete)).map(|_| outcome)
    }

    /// Runs a statement that gives how many rows it has added and, unless triggers may too, updated. What they insert
    /// is deleted, since it tells of a change that nobody made. Fails if they do more.
    fn quietly(
        &self,
        conn: &mut PgConnection,
        plan: &Plan,
        write: impl FnOnce(&mut PgConnection) -> Result<(i64, Option<u64>)>,
    ) -> Result<i64> {
        let before: (i64, u64) = query(WRITES).value(conn)?;
        let ((added, updated), is_echo, tables) = echoes::watch(conn, plan, write)?;
        for written in tables.iter().filter(|written| written.inserted > 0 && written.table.id != self.table.id) {
            echoes::delete(conn, written, &Scope::none(), &is_echo)?;
        }
        let after: (i64, u64) = query(WRITES).value(conn)?;
        ensure!(
            after == (before.0 + added, updated.map_or(after.1, |rows| before.1 + rows)),
            "its triggers change other rows"
        );
        Ok(added)
    }
}

/// Runs `work` with all of them. If one is feigned, the caller must roll back.
pub fn with<T>(
    conn: &mut PgConnection,
    plan: &Plan,
    leeways: &[Leeway],
    tally: &mut Tally,
    work: &mut dyn FnMut(&mut PgConnection, &mut Tally) -> Result<T>,
) -> Result<T> {
    let [first, rest @ ..] = leeways else { return work(conn, tally) };
    // In `tgtype`, 12 is INSERT and DELETE, and 16 is UPDATE.
    let events = if matches!(first.kind, Kind::Borrowed(_)) { 12 } else { 16 };
    let notifies = query(include_str!("notifying.sql")).int(first.table.relation.oid).int(events);
    ensure!(first.is_feigned() || !notifies.value::<bool>(conn)?, "other sessions would hear of it");
    let mut within = |conn: &mut PgConnection, tally: &mut Tally| with(conn, plan, rest, tally, work);
    match &first.kind {
        Kind::Lifted => first.lifting(conn, (plan, rest.len()), tally, within),
        Kind::Feigned => first.apply(conn).and_then(|_| within(conn, tally)),
        Kind::Borrowed(insert) => first.borrowing(conn, plan, insert, tally, within),
    }
}

/// Whether `work` leaves the rows that it updates as they were, as when a counter goes up and down again. Rolls back.
fn is_idle(conn: &mut PgConnection, plan: &Plan, work: impl FnOnce(&mut PgConnection) -> Result<u64>) -> Result<bool> {
    let updated: Vec<Version> = db::rehearse(conn, |conn| {
        let (_, is_echo, tables) = echoes::watch(conn, plan, work)?;
        tables.iter().filter(|it| it.is_updated).map(|it| Version::read(conn, it.table, &is_echo)).collect()
    })?;
    for rows in &updated {
        if rows.table.key.is_empty() || !rows.differing(conn, &rows.columns())?.is_empty() {
            return Ok(false);
        }
    }
    Ok(!updated.is_empty())
}

pub fn is_number(column: &Column) -> bool {
    ["smallint", "integer", "bigint", "numeric", "real", "double precision"].contains(&&*column.base_type)
}
