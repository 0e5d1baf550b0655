//! Seals some of the names that 0.1.0 recorded in clear. Its copies keep the random names that it gave them.

use anyhow::Result;
use diesel::PgConnection;

use super::{archives, blocked_prefixes, record};
use crate::db::query;
use crate::outbox::PARTS_PER_ITEM;
use crate::seal::Seal;

pub fn seal_some(conn: &mut PgConnection, seal: &Seal, size: i64) -> Result<()> {
    let take = |table: &str| {
        let next = format!("SELECT number FROM offboard.{table} ORDER BY number LIMIT $1");
        query(format!("DELETE FROM offboard.{table} WHERE number IN ({next}) RETURNING *"))
            .int(size.min(PARTS_PER_ITEM as i64))
    };
    let (files, prefixes) = (take("unsealed_files").rows(conn)?, take("unsealed_prefixes").rows(conn)?);
    record::insert(conn, seal, &files)?;
    blocked_prefixes::insert(conn, seal, None, &prefixes)?;
    archives::seal_some(conn, seal, size)
}
