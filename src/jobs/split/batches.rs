//! A split too large for one transaction.
//!
//! The first transaction decides everything, moves and anonymises, and stores a schedule of the
//! rows that go. Each batch decides again for its own rows only, so the whole stays linear. The
//! last batch is a full pass, which takes whatever changed in between.

use std::collections::BTreeSet;

use anyhow::Result;
use diesel::prelude::*;

use super::waits_for_hold;
use crate::db::query;
use crate::db::schema::decommission_requests::{self as table, dsl};
use crate::jobs::departed::{self, Scope};
use crate::jobs::executor::Executor;
use crate::jobs::passes::{self, Job};
use crate::jobs::receipt::{Blocks, Receipt};
use crate::jobs::requests::{self, Request, State};
use crate::jobs::{approval, audit, outbox, replicas};
use crate::plan::{Kind, Pass, Plan, TableId};
use crate::settings::Settings;

const EDITED: &str = "the policy was edited in a way that could destroy more; review it with `offboard approve`";

/// Returns what the first transaction did, and how many batches follow.
pub fn begin(
    conn: &mut PgConnection,
    job: &Job,
    pass: &Pass,
    executor: &mut Executor,
    request: i64,
) -> Result<(Receipt, i32)> {
    executor.run(conn, &pass.schedule(request, job.settings.worker.rows_per_transaction))?;
    let mut receipt: Receipt = job.apply(conn, executor, &pass.apply_but_remove_later())?;
    receipt.blocks = Blocks::default();
    for counts in receipt.tables.values_mut() {
        (counts.blocked, counts.deleted) = (0, 0);
        if job.plan.moves_after_batches() {
            counts.moved = 0;
        }
    }
    let scheduled: i32 =
        query("SELECT count(DISTINCT number) FROM offboard.batches WHERE request_id = $1").int(request).value(conn)?;
    Ok((receipt, scheduled + 1))
}

pub fn next(conn: &mut PgConnection, plan: &Plan, settings: &Settings, request: &Request) -> Result<bool> {
    if waits_for_hold(conn, request)? {
        return Ok(false);
    }
    if replicas::are_behind(conn, &settings.worker)? {
        return requests::explain(conn, &[request.id], Some(replicas::BEHIND)).map(|()| false);
    }
    let scope: Scope = passes::scope_of(conn, plan, request.tenant())?;
    let job: Job = Job { plan, settings, scope: &scope, request: Some(request.id) };
    if !departed::is_departed(conn, plan, request.tenant())? {
        return give_up(conn, request);
    }
    if !approval::risky_edits(conn, &plan.policy)?.is_empty() {
        return requests::explain(conn, &[request.id], Some(EDITED)).map(|()| false);
    }
    let done: i32 = request.batches_done + 1;
    let receipt: Receipt = if done < request.batches_total {
        let tables: BTreeSet<TableId> = take_batch(conn, plan, request.id)?;
        job.run(conn, Kind::Batch(tables))?
    } else {
        let receipt: Receipt = job.run(conn, Kind::Repeat)?;
        job.wipe_signatures(conn)?;
        outbox::queue_containers(conn, plan, job.request, &scope.tenants)?;
        receipt
    };
    requests::amend_receipt(conn, request.id, |total| total.add_changes(&receipt))?;
    diesel::update(table::table.find(request.id))
        .set((dsl::batches_done.eq(done), dsl::error.eq(None::<String>)))
        .execute(conn)?;
    tracing::info!(
        request = request.id,
        batch = done,
        of = request.batches_total,
        rows = receipt.changed(),
        "split a batch"
    );
    Ok(true)
}

/// The tenant's key is live again, so what is left of its rows is no longer offboard's to remove.
fn give_up(conn: &mut PgConnection, request: &Request) -> Result<bool> {
    query("DELETE FROM offboard.batches WHERE request_id = $1").int(request.id).execute(conn)?;
    diesel::update(table::table.find(request.id))
        .set((dsl::batches_done.eq(0), dsl::batches_total.eq(0)))
        .execute(conn)?;
    let why: String = format!(
        "the tenant came back into use after {} of {} batches, so the rest of its rows remain; the receipt has what was done",
        request.batches_done, request.batches_total,
    );
    requests::end(conn, request.id, State::Finishing, State::Failed, Some(&why), audit::OFFBOARD)
}

/// Moves the next batch into `ob_batch`, and returns its tables.
fn take_batch(conn: &mut PgConnection, plan: &Plan, request: i64) -> Result<BTreeSet<TableId>> {
    query("CREATE TEMP TABLE pg_temp.ob_batch (table_name text, rows jsonb) ON COMMIT DROP").execute(conn)?;
    query(
        "WITH taken AS (DELETE FROM offboard.batches WHERE request_id = $1 \
         AND number = (SELECT min(number) FROM offboard.batches WHERE request_id = $1) RETURNING table_name, rows) \
         INSERT INTO pg_temp.ob_batch SELECT * FROM taken",
    )
    .int(request)
    .execute(conn)?;
    let names: Vec<String> = query("SELECT DISTINCT table_name FROM pg_temp.ob_batch").column(conn)?;
    Ok(names.iter().filter_map(|name| plan.table(name)).map(|table| table.id).collect())
}
