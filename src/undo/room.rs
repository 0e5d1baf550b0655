//! Makes room for a trigger that takes from a stock a second time, where a CHECK would refuse that.
//!
//! A trial in which the stock is far off shows how much it takes. That much is given back first, so a made-up value
//! is never committed, or copied by a trigger.

use anyhow::Result;
use diesel::PgConnection;
use diesel::result::{DatabaseErrorKind, Error};
use itertools::{Itertools, iproduct};

use super::resetting::Version;
use super::statements::Fitted;
use crate::catalog::Column;
use crate::db::query;
use crate::plan::{Plan, Table};
use crate::sql::{self, Condition};

const NUMBERS: &str = "SELECT json_build_array(coalesce(pg_partition_root(conrelid)::oid, conrelid)::bigint, attname) \
    FROM pg_constraint JOIN pg_class c ON c.oid = conrelid JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey) \
    JOIN pg_type t ON t.oid = atttypid WHERE conname = $1 AND relname = $2 AND typcategory = 'N'";

pub struct Room<'a> {
    table: &'a Table,
    /// The numbers that the CHECK reads.
    columns: Vec<&'a Column>,
    /// True for the rows that the trigger may take from.
    is_near: Condition,
    shifted: &'a Column,
    shift: i64,
}

impl<'a> Room<'a> {
    /// Those worth trying against `error`. Which way a CHECK leans, and how far a type reaches, shows only then.
    pub fn against(
        conn: &mut PgConnection,
        plan: &'a Plan,
        all: &[Fitted<'a>],
        error: &anyhow::Error,
    ) -> Result<Vec<Self>> {
        let Some(Error::DatabaseError(DatabaseErrorKind::CheckViolation, info)) = error.downcast_ref() else {
            return Ok(Vec::new());
        };
        let read: Vec<(i64, String)> =
            query(NUMBERS).text(info.constraint_name()).text(info.table_name()).column(conn)?;
        let is_read = |table: &&Table| !table.key.is_empty() && read.iter().any(|(oid, _)| *oid == table.relation.oid);
        let Some(table) = plan.tables.iter().find(is_read) else { return Ok(Vec::new()) };
        let columns = read.iter().filter_map(|(_, name)| table.relation.column(name)).collect_vec();
        let near = all.iter().filter_map(|fitted| Version::near(plan, table, fitted)).enumerate();
        let near: Vec<_> = near.map(|(at, rows)| rows.note_all(conn, at)).try_collect()?;
        let is_near = sql::any_of(near);
        let room = |(power, sign, shifted)| Room {
            table,
            columns: columns.clone(),
            is_near: is_near.clone(),
            shifted,
            shift: sign * 10_i64.pow(power),
        };
        Ok(iproduct!((0..10).rev(), [1_i64, -1], columns.clone()).map(room).collect())
    }

    /// The caller must roll back.
    pub fn feign(&self, conn: &mut PgConnection) -> Result<()> {
        let Room { table, shifted, is_near, shift, .. } = self;
        let update =
            format!("UPDATE {} SET {1} = {1} + {shift} WHERE {is_near}", table.scan(), sql::ident(&shifted.name));
        query(update).execute(conn).map(drop)
    }

    /// Gives back what the trial took from the `tried` rows, in the columns that are `moving`. Returns how many rows.
    pub fn make(&self, conn: &mut PgConnection, tried: &Version, moving: &[&Column]) -> Result<u64> {
        let give_back = |column: &&Column| {
            let (name, shift) = (sql::ident(&column.name), if *column == self.shifted { self.shift } else { 0 });
            format!("{name} = 2 * {}::numeric + {shift} - ob_s.{name}::numeric", self.table.column(&column.name))
        };
        let set = self.columns.iter().filter(|column| moving.contains(column)).map(give_back).join(", ");
        if tried.table.id != self.table.id || set.is_empty() { Ok(0) } else { tried.update(conn, &set, &self.is_near) }
    }
}
