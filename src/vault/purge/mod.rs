//! Destroys the blocks whose retention has lapsed and that are under no legal hold.

pub mod dates;
pub mod expiries;

use std::ops::RangeInclusive;
use std::sync::Arc;

use anyhow::Result;
use diesel::PgConnection;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::dates::Undated;
use self::expiries::extend;
use super::{large_objects, pieces};
use crate::app::App;
use crate::audit::Entry;
use crate::db::{pause, query};
use crate::plan::Plan;
use crate::seal::Seal;
use crate::settings::Settings;
use crate::{audit, files, sql};

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Purged {
    pub blocks: u64,
    pub rows: u64,
}

#[derive(Deserialize)]
struct Batch {
    ids: Vec<i64>,
    rows: u64,
    tenants: Value,
}

/// True for a block that may be purged now. It waits while its tenant is `spared`, is half split and may still add
/// rows that it needs, or can be undone, while it is `undated`, and while a replay has yet to restore it.
pub fn is_lapsed(spared: &[String], undated: &Undated) -> String {
    let waits = format!(
        "tenants && {} OR tenants && ARRAY(\
         SELECT tenant_id FROM offboard.splitting_requests UNION SELECT tenant_id FROM offboard.undo_windows) \
         OR EXISTS (TABLE offboard.replays) AND \
         'block ' || object_table || ' ' || object_key IN (SELECT step ->> 'block' FROM offboard.replays WHERE step ? 'block')",
        sql::literals(spared)
    );
    format!(include_str!("is_lapsed.sql"), waits = sql::any![waits, undated.condition()])
}

/// Leaves the blocks of the `spared` tenants.
pub async fn lapsed(app: &App, plan: &Arc<Plan>, spared: &[String], total: &mut Purged) -> Result<()> {
    large_objects::catch_up(app, plan).await?;
    let for_dating = plan.clone();
    let undated = app.off_thread(move |app| dates::catch_up(app, &for_dating)).await?;
    let for_extending = plan.clone();
    let newest: i64 = app
        .exclusively(move |conn| {
            extend(conn, &for_extending)?;
            forget_lost_objects(conn, &for_extending)?;
            query("SELECT coalesce(max(id), 0) FROM offboard.blocks").value(conn)
        })
        .await?;
    let rows = u64::from(app.settings.worker.rows_per_transaction);
    // A needed block goes after those that need it.
    for needed in [false, true] {
        let (mut after, mut blocks) = (0, rows);
        let lapsed = format!("needed = {needed} AND {}", is_lapsed(spared, &undated));
        loop {
            wait_for_replicas(app).await?;
            app.off_thread(crate::ledger::hold).await?;
            let (seal, most, lapsed) = (app.seal()?, Purged { blocks, rows }, lapsed.clone());
            let batch =
                app.exclusively(move |conn| purge_batch(conn, &seal, most, &lapsed, after + 1..=newest)).await?;
            let Some(last) = batch.ids.iter().max() else { break };
            (total.blocks, total.rows, after) = (total.blocks + batch.ids.len() as u64, total.rows + batch.rows, *last);
            // Looking at many more blocks than will fit would take as long as purging them.
            blocks = rows * batch.ids.len() as u64 / batch.rows.max(1) + 1;
        }
    }
    app.exclusively(forget_needs).await?;
    undated.into_result()
}

/// Of the blocks that have ended.
pub fn forget_needs(conn: &mut PgConnection) -> Result<()> {
    query(include_str!("forget_needs.sql")).execute(conn).map(drop)
}

/// Gives the blocks the expiries that the next purge will go by, for a report that rolls back.
pub fn foresee_expiries(conn: &mut PgConnection, plan: &Plan, settings: &Settings) -> Result<Undated> {
    let undated = dates::foresee(conn, plan, settings)?;
    extend(conn, plan).map(|()| undated)
}

/// Notes which blocks' objects have gone some other way, so that no later row with the key joins their history.
fn forget_lost_objects(conn: &mut PgConnection, plan: &Plan) -> Result<()> {
    let names: Vec<String> =
        query("SELECT DISTINCT object_table FROM offboard.blocks WHERE awaits_object").column(conn)?;
    for table in names.iter().filter_map(|name| plan.table(name)).filter(|table| !table.key.is_empty()) {
        let sql = format!(
            "UPDATE offboard.blocks SET awaits_object = false WHERE id IN (\
             SELECT id FROM offboard.blocks WHERE awaits_object AND {} EXCEPT SELECT ob_b.id FROM offboard.blocks ob_b JOIN {} ON {})",
            table.is_named_by("object_table"),
            table.scan(),
            table.is_awaited(),
        );
        query(sql).execute(conn)?;
    }
    Ok(())
}

fn purge_batch(
    conn: &mut PgConnection,
    seal: &Seal,
    most: Purged,
    lapsed: &str,
    ids: RangeInclusive<i64>,
) -> Result<Batch> {
    let purge = format!(include_str!("purge_batch.sql"), lapsed = lapsed);
    let purge = query(purge).about("purge blocks").int(*ids.start()).int(*ids.end());
    let batch: Batch = purge.int(most.rows as i64).int(most.blocks as i64).load(conn)?.remove(0);
    if !batch.ids.is_empty() {
        files::release_blocks(conn, seal, &batch.ids)?;
        pieces::destroy(conn, &batch.ids)?;
        let detail =
            serde_json::json!({ "blocks": batch.ids.len(), "rows": batch.rows, "blocks_by_tenant": batch.tenants });
        let entry = Entry {
            actor: audit::OFFBOARD,
            action: "blocks.purged",
            subject: "blocks",
            reason: Some("their retention lapsed"),
            detail: Some(detail),
        };
        audit::record(conn, entry)?;
    }
    Ok(batch)
}

async fn wait_for_replicas(app: &App) -> Result<()> {
    loop {
        app.ensure_running()?;
        let settings = app.settings.clone();
        let Some(reason) = app.db.transaction(move |conn| pause::reason(conn, &settings.worker)).await? else {
            return Ok(());
        };
        tracing::info!("the purge waits: {reason}");
        app.stop.run_until_cancelled(tokio::time::sleep(app.settings.worker.poll)).await;
    }
}
