//! The connection to PostgreSQL, and the `offboard` schema.

pub mod array;
mod connect;
mod errors;
mod giving_way;
pub mod locks;
pub mod migrate;
pub mod pause;
mod query;
pub mod schema;
mod shelf;
mod traffic;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
pub use connect::Connector;
use diesel::connection::SimpleConnection;
use diesel::{Connection, PgConnection};
pub use errors::{
    Conflict, SchemaChanged, describe, has_sqlstate, is_contention, is_raised, is_refusal, is_transient,
    refusing_constraint, sqlstate, table_of,
};
pub use query::{Blob, Query, query};
use r2d2::{Pool, PooledConnection};
pub use shelf::Shelf;
pub use traffic::Traffic;

/// For all but the chunks of a split.
const POOL_SIZE: u32 = 10;
const POOL_WAIT: Duration = Duration::from_secs(5);

/// A pool whose connections are used off the async threads.
#[derive(Clone)]
pub struct Db {
    pool: Pool<Connector>,
}

impl Db {
    /// Connects lazily, so that the daemon can start while the database is down.
    pub fn new(connector: Connector, for_chunks: u32) -> Db {
        let pool = Pool::builder()
            .max_size(POOL_SIZE + for_chunks)
            .min_idle(Some(0))
            .connection_timeout(POOL_WAIT)
            .error_handler(Box::new(r2d2::NopErrorHandler))
            .build_unchecked(connector);
        Db { pool }
    }

    /// Runs `work` in one READ COMMITTED transaction with the session pinned.
    pub async fn transaction<T, F>(&self, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnOnce(&mut PgConnection) -> Result<T> + Send + 'static,
    {
        self.connected(|conn| conn.build_transaction().read_committed().run(|conn| pinned(conn, work))).await
    }

    /// As `transaction`, for code that is off the async threads already.
    pub fn blocking<T>(&self, work: impl FnOnce(&mut PgConnection) -> Result<T>) -> Result<T> {
        let mut conn = self.pool.get().context("cannot reach the database")?;
        conn.build_transaction().read_committed().run(|conn| pinned(conn, work))
    }

    /// As `blocking`, on one snapshot.
    pub fn blocking_snapshot<T>(&self, work: impl FnOnce(&mut PgConnection) -> Result<T>) -> Result<T> {
        let mut conn = self.pool.get().context("cannot reach the database")?;
        conn.build_transaction().repeatable_read().run(|conn| pinned(conn, work))
    }

    /// Runs `work` on one snapshot, and then rolls back whatever it wrote.
    pub async fn snapshot<T, F>(&self, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnOnce(&mut PgConnection) -> Result<T> + Send + 'static,
    {
        self.connected(|conn| {
            conn.build_transaction().repeatable_read().run(|conn| rehearse(conn, |conn| pinned(conn, work)))
        })
        .await
    }

    /// A connection of its own, for a transaction that must stay open across awaits.
    async fn checkout(&self) -> Result<PooledConnection<Connector>> {
        let pool = self.pool.clone();
        tokio::task::spawn_blocking(move || pool.get().context("cannot reach the database")).await?
    }

    async fn connected<T, F>(&self, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnOnce(&mut PgConnection) -> Result<T> + Send + 'static,
    {
        let mut conn = self.checkout().await?;
        tokio::task::spawn_blocking(move || work(&mut conn)).await?
    }
}

/// Runs `work` in a savepoint that is always rolled back.
pub fn rehearse<T>(conn: &mut PgConnection, work: impl FnOnce(&mut PgConnection) -> Result<T>) -> Result<T> {
    let mut outcome: Option<Result<T>> = None;
    let ended: diesel::QueryResult<()> = conn.transaction(|conn| {
        outcome = Some(work(conn));
        Err(diesel::result::Error::RollbackTransaction)
    });
    match (outcome, ended) {
        (Some(Err(error)), _) => Err(error),
        (Some(value), Err(diesel::result::Error::RollbackTransaction)) => value,
        (_, ended) => Err(ended.expect_err("the closure never commits").into()),
    }
}

/// Runs `work` in a savepoint. `None` if a text that it casts is no value of that type.
pub fn unless_malformed<T>(
    conn: &mut PgConnection,
    work: impl FnOnce(&mut PgConnection) -> Result<T>,
) -> Result<Option<T>> {
    match conn.transaction(work) {
        Err(error) if has_sqlstate(&error, &["22"]) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Those of `texts` that the database's encoding can hold. The server refuses the others, and no row has one.
pub fn storable(conn: &mut PgConnection, texts: &[String]) -> Result<Vec<String>> {
    let mut takes = |text: String| unless_malformed(conn, |conn| query("SELECT $1").text(&*text).execute(conn));
    let mut lacking: BTreeSet<char> = texts.iter().flat_map(|text| text.chars()).filter(|c| !c.is_ascii()).collect();
    if lacking.is_empty() || takes(lacking.iter().collect())?.is_some() {
        return Ok(texts.to_vec());
    }
    for character in lacking.clone() {
        if takes(character.into())?.is_some() {
            lacking.remove(&character);
        }
    }
    Ok(texts.iter().filter(|text| !text.contains(|c| lacking.contains(&c))).cloned().collect())
}

/// Runs `work` with the planner's nested loops turned off. After an error, the rollback turns them on.
pub fn without_loops<T>(conn: &mut PgConnection, work: impl FnOnce(&mut PgConnection) -> Result<T>) -> Result<T> {
    conn.batch_execute("SET LOCAL enable_nestloop = off")?;
    let outcome = work(conn)?;
    Ok(conn.batch_execute("SET LOCAL enable_nestloop TO DEFAULT").map(|()| outcome)?)
}

/// In a savepoint. `None` if the server refuses it, as for a privilege, a constraint or a trigger.
pub fn attempt<T>(conn: &mut PgConnection, work: impl FnOnce(&mut PgConnection) -> Result<T>) -> Result<Option<T>> {
    match conn.transaction(work) {
        Err(error) if is_refusal(&error) => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn pinned<T>(conn: &mut PgConnection, work: impl FnOnce(&mut PgConnection) -> Result<T>) -> Result<T> {
    conn.batch_execute(include_str!("session.sql"))?;
    work(conn)
}
