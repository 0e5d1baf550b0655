//! How many blocks there are and when they expire. Never what is in them.

use anyhow::Result;
use chrono::{DateTime, NaiveDate, Utc};
use diesel::PgConnection;
use serde::{Deserialize, Serialize};

use crate::db::query;
use crate::vault::purge::is_lapsed;

#[derive(Debug, Serialize, Deserialize)]
pub struct Blocks {
    pub count: u64,
    /// Under a legal hold.
    pub held: u64,
    /// Past their expiry and under no hold: the next cleanup purges them.
    pub overdue: u64,
    pub oldest_overdue_seconds: Option<f64>,
    /// Those that lapse in the next 30 days, soonest first.
    pub lapsing: Vec<Lapsing>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Lapsing {
    pub table: String,
    pub blocks: u64,
    pub first: DateTime<Utc>,
}

#[derive(Debug, Deserialize)]
pub struct Month {
    pub first_day: NaiveDate,
    pub blocks: u64,
    /// How many of them are under a legal hold.
    pub held: u64,
}

impl Blocks {
    pub fn lapsing_count(&self) -> u64 {
        self.lapsing.iter().map(|lapsing| lapsing.blocks).sum()
    }
}

pub(super) fn read(conn: &mut PgConnection) -> Result<Blocks> {
    Ok(query(include_str!("blocks.sql").replace("{lapsed}", &is_lapsed(&[], &Default::default())))
        .rows(conn)?
        .remove(0))
}

/// The months in which blocks expire, in order.
pub fn by_month(conn: &mut PgConnection) -> Result<Vec<Month>> {
    query(include_str!("by_month.sql")).rows(conn)
}
