//! Seals what 0.1.0 stored in clear. Each step is one short transaction that moves some of it, so a crash loses nothing.
//!
//! Nothing else reads the old form: whatever opens the vault or the outbox calls [`finish`] first.

use anyhow::{Context, Result};
use diesel::connection::SimpleConnection;
use diesel::sql_types::{BigInt, Integer};
use diesel::{PgConnection, QueryableByName};
use itertools::Itertools;
use serde_json::json;

use super::cover::COLUMNS;
use super::rows::{self, NEXT_NUMBER, Writer};
use super::wire::{Fields, Line};
use crate::app::App;
use crate::audit::{self, Entry};
use crate::db::{migrate, query};
use crate::seal::Seal;
use crate::{files, outbox};

/// Of rows as the server stores them, in one step.
const STEP_BYTES: i64 = 32 << 20;
const ITEMS_PER_STEP: usize = 10;

#[derive(QueryableByName)]
struct Unsealed {
    #[diesel(sql_type = BigInt)]
    block_id: i64,
    #[diesel(sql_type = Integer)]
    shape_id: i32,
    #[diesel(sql_type = Fields)]
    fields: Line,
}

pub fn is_due(conn: &mut PgConnection) -> Result<bool> {
    query("SELECT EXISTS (TABLE offboard.unsealed)").value(conn)
}

pub async fn finish(app: &App) -> Result<()> {
    while app.db.transaction(is_due).await? {
        app.ensure_running()?;
        let (seal, size) = (app.off_thread(App::seal).await?, i64::from(app.settings.worker.rows_per_transaction));
        app.exclusively(move |conn| step(conn, &seal, size)).await.context("cannot seal what offboard 0.1 stored")?;
    }
    Ok(())
}

fn step(conn: &mut PgConnection, seal: &Seal, size: i64) -> Result<()> {
    files::convert::seal_some(conn, seal, size)?;
    for _ in 0..ITEMS_PER_STEP {
        if !outbox::seal_next(conn, seal)? {
            break;
        }
    }
    let rows = seal_rows(conn, seal, size)?;
    if rows > 0 {
        // What was in clear could have been edited, so the log says when each row began to be vouched for.
        let detail = Some(json!({ "rows": rows }));
        let entry = Entry { actor: audit::OFFBOARD, action: "blocks.sealed", subject: "blocks", reason: None, detail };
        audit::record(conn, entry)?;
    }
    if !is_due(conn)? {
        forget(conn)?;
    }
    Ok(())
}

fn seal_rows(conn: &mut PgConnection, seal: &Seal, size: i64) -> Result<usize> {
    let next: Vec<(i64, i64)> = query(include_str!("next_unsealed.sql")).int(size).int(STEP_BYTES).column(conn)?;
    let (ids, blocks): (Vec<_>, Vec<_>) = next.into_iter().unzip();
    let (headings, blocks) = (rows::headings(conn)?, blocks.into_iter().dedup().collect_vec());
    let select = format!("SELECT {COLUMNS}, {NEXT_NUMBER} AS number FROM offboard.blocks b WHERE id = ANY ($1)");
    let mut writer = Writer::new(conn, seal, query(select).ints(&blocks))?;
    let take = "WITH taken AS (DELETE FROM offboard.unsealed_rows WHERE id = ANY ($1) RETURNING *) \
                SELECT block_id, shape_id, fields FROM taken WHERE block_id IN (SELECT id FROM offboard.blocks) \
                ORDER BY block_id, shape_id, id";
    let taken = query(take).about("seal the vault's rows").ints(&ids).each(conn, |row: Unsealed| {
        let heading = headings.get(&row.shape_id.into()).context("a blocked row has no shape")?;
        writer.push(row.block_id, row.shape_id.into(), heading, &row.fields.0)
    })?;
    writer.finish(conn).map(|()| taken)
}

/// Deleted rows stay in a table's files until it is truncated, which only its owner is sure to be allowed.
fn forget(conn: &mut PgConnection) -> Result<()> {
    let truncate = "SELECT format('TRUNCATE %s', oid::regclass) FROM pg_class \
                    WHERE relnamespace = 'offboard'::regnamespace AND relkind = 'r' AND starts_with(relname, 'unsealed_') \
                    AND has_table_privilege(oid, 'TRUNCATE')";
    for statement in query(truncate).column::<String>(conn)? {
        conn.batch_execute(&statement)?;
    }
    migrate::mend(conn)
}
