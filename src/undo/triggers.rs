//! The application's triggers, which may alter or refuse what an undo writes.

use anyhow::{Result, anyhow};
use diesel::PgConnection;
use diesel::connection::SimpleConnection;
use itertools::Itertools;
use serde::Deserialize;

use crate::db::{self, query};
use crate::plan::{Plan, Table};
use crate::sql;

pub const REMEDY: &str = "have it let offboard's role pass, or disable it until the undo ends";

/// In `tgtype`, 1 is FOR EACH ROW, 2 is BEFORE, 4 is INSERT, 8 is DELETE and 16 is UPDATE.
const SELECT: &str = "SELECT DISTINCT coalesce(pg_partition_root(tgrelid)::oid, tgrelid)::bigint AS relation, \
    tgname::text AS name, tgtype & 7 = 7 AS intercepts, tgtype & 4 > 0 AS is_on_insert, tgdeferrable AS is_deferred, \
    tgtype & 20 > 0 AS is_on_write FROM pg_trigger WHERE NOT tgisinternal AND tgenabled IN ('O', 'A') ORDER BY name";

#[derive(Deserialize)]
struct Trigger {
    relation: i64,
    name: String,
    intercepts: bool,
    is_on_insert: bool,
    is_deferred: bool,
    is_on_write: bool,
}

pub struct Triggers(Vec<Trigger>);

impl Triggers {
    pub fn read(conn: &mut PgConnection) -> Result<Triggers> {
        Ok(Triggers(query(SELECT).rows(conn)?))
    }

    /// Whether one learns of a row that is put into any table of the plan's.
    pub fn see_inserts(&self, plan: &Plan) -> bool {
        plan.tables.iter().any(|table| self.see_inserts_into(table))
    }

    pub fn see_inserts_into(&self, table: &Table) -> bool {
        self.on(table).any(|trigger| trigger.is_on_insert)
    }

    /// Whether one can change a row on its way in.
    pub fn intercept(&self, table: &Table) -> bool {
        self.on(table).any(|trigger| trigger.intercepts)
    }

    /// The error for rows that one of those has done `what` to.
    pub fn spoilt(&self, table: &Table, what: &str) -> anyhow::Error {
        let names = self.on(table).filter(|trigger| trigger.intercepts).map(|trigger| &trigger.name).join(", ");
        anyhow!("a trigger ({names} on {}) {what}; {REMEDY}", table.name())
    }

    pub fn are_on(&self, table: &Table) -> bool {
        self.on(table).next().is_some()
    }

    /// Whether one can wait for the commit.
    pub fn defer(&self, table: &Table) -> bool {
        table.relation.has_deferred_triggers || self.on(table).any(|trigger| trigger.is_deferred)
    }

    /// Fires those that wait for the commit. One that refuses waits on, since a later statement may bring what it lacks.
    pub fn hasten(&self, conn: &mut PgConnection, plan: &Plan) -> Result<()> {
        for trigger in self.0.iter().filter(|trigger| trigger.is_deferred) {
            if let Some(table) = plan.tables.iter().find(|table| table.relation.oid == trigger.relation) {
                let set =
                    format!("SET CONSTRAINTS {}.{}", sql::ident(&table.relation.schema), sql::ident(&trigger.name));
                db::attempt(conn, |conn| Ok(conn.batch_execute(&format!("{set} IMMEDIATE; {set} DEFERRED"))?))?;
            }
        }
        Ok(())
    }

    pub fn names(&self, table: &Table) -> String {
        format!("{} on {}", self.on(table).map(|trigger| &trigger.name).join(", "), table.name())
    }

    /// Names those on `tables`, if one may have raised the error. `is_at_end` leaves only those that can be deferred.
    pub fn blame<'t>(
        &self,
        error: anyhow::Error,
        tables: impl Iterator<Item = &'t Table>,
        is_at_end: bool,
    ) -> anyhow::Error {
        let tables = tables.collect_vec();
        let is_elsewhere =
            db::table_of(&error).is_some_and(|name| tables.iter().all(|table| table.relation.bare_name != name));
        let cause = match () {
            () if db::has_sqlstate(&error, &["42501"]) => "it runs with the grants of offboard's role",
            () if db::is_raised(&error) => "it takes old rows for new ones",
            () if is_elsewhere => "the refused row is in another table",
            () => return error,
        };
        let of = |table: &'t Table| {
            let suspects = self.on(table).filter(move |trigger| trigger.is_deferred || !is_at_end);
            suspects.map(|trigger| format!("{} on {}", trigger.name, table.name())).collect_vec()
        };
        match tables.into_iter().flat_map(of).unique().join(", ") {
            names if names.is_empty() => error,
            names => error.context(format!("a trigger ({names}) may be in the way, as {cause}; {REMEDY}")),
        }
    }

    fn on(&self, table: &Table) -> impl Iterator<Item = &Trigger> {
        let relation = table.relation.oid;
        self.0.iter().filter(move |trigger| trigger.relation == relation && trigger.is_on_write)
    }
}
