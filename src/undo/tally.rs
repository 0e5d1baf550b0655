//! Tells what triggers have written from what an undo has, by the server's counts. Those outlast a rollback.

use std::collections::BTreeMap;

use anyhow::Result;
use diesel::{Connection, PgConnection};

use crate::db::{self, query};

/// Rows by table.
pub type Counts = BTreeMap<String, u64>;

pub fn add(counts: &mut Counts, table: &str, rows: u64) {
    if rows > 0 {
        *counts.entry(table.to_owned()).or_default() += rows;
    }
}

#[derive(Clone, Default)]
pub struct Tally {
    /// The writes that are not the triggers', or were taken back.
    discounted: Counts,
    /// The undo's own rows that triggers have altered.
    altered: Counts,
}

impl Tally {
    pub fn begin(conn: &mut PgConnection) -> Result<Tally> {
        Ok(Tally { discounted: written(conn)?, altered: Counts::new() })
    }

    pub fn discount(&mut self, table: &str, rows: u64) {
        add(&mut self.discounted, table, rows);
    }

    pub fn note_altered(&mut self, table: &str, rows: u64) {
        add(&mut self.altered, table, rows);
    }

    /// Discounts all that `work` writes.
    pub fn aside<T>(
        &mut self,
        conn: &mut PgConnection,
        work: impl FnOnce(&mut PgConnection) -> Result<T>,
    ) -> Result<T> {
        let (before, outcome) = (written(conn)?, work(conn)?);
        self.discount_since(conn, &before).map(|()| outcome)
    }

    /// Runs `work` in a savepoint. The inner error is one that a second try would meet again.
    pub fn attempt<T>(
        &mut self,
        conn: &mut PgConnection,
        work: impl FnOnce(&mut PgConnection, &mut Tally) -> Result<T>,
    ) -> Result<Result<T>> {
        let (before, mut tally) = (written(conn)?, self.clone());
        match conn.transaction(|conn| work(conn, &mut tally)) {
            Ok(outcome) => {
                *self = tally;
                Ok(Ok(outcome))
            }
            Err(error) if db::is_transient(&error) => Err(error),
            Err(error) => self.discount_since(conn, &before).map(|()| Err(error)),
        }
    }

    pub fn by_triggers(mut self, conn: &mut PgConnection) -> Result<Counts> {
        since(conn, &self.discounted)?.for_each(|(table, rows)| add(&mut self.altered, &table, rows));
        Ok(self.altered)
    }

    fn discount_since(&mut self, conn: &mut PgConnection, before: &Counts) -> Result<()> {
        since(conn, before).map(|writes| writes.for_each(|(table, rows)| self.discount(&table, rows)))
    }
}

fn since<'c>(conn: &mut PgConnection, before: &'c Counts) -> Result<impl Iterator<Item = (String, u64)> + use<'c>> {
    Ok(written(conn)?.into_iter().map(|(table, rows)| {
        let earlier = before.get(&table).copied().unwrap_or_default();
        (table, rows.saturating_sub(earlier))
    }))
}

/// How many rows this session has inserted or updated. The counts may include its earlier transactions.
fn written(conn: &mut PgConnection) -> Result<Counts> {
    let select = "SELECT json_build_array(name, sum(n_tup_ins + n_tup_upd)) FROM pg_stat_xact_user_tables \
                  JOIN offboard.relation_names ON oid = coalesce(pg_partition_root(relid)::oid, relid) \
                  WHERE n_tup_ins + n_tup_upd > 0 GROUP BY name";
    Ok(query(select).column::<(String, u64)>(conn)?.into_iter().collect())
}
