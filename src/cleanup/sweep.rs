//! Deletes the tombstones that nothing refers to, and notes what keeps each of the others.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use diesel::prelude::*;
use itertools::Itertools;
use serde::Deserialize;

use super::repeat::Tenants;
use super::{Report, repeat, rewipe};
use crate::app::App;
use crate::catalog::Reads;
use crate::db::schema::tombstones::{self, dsl};
use crate::db::{self, query};
use crate::evidence::doubts;
use crate::journal::{self, Journal};
use crate::plan::{CREATE_FILE_LIST, Plan, REFUSED_BY_TRIGGER, Sweep, Table};
use crate::seal::Seal;
use crate::split::job::{self, Job};
use crate::split::receipt::{self, Receipt};
use crate::split::{Goal, manifest};
use crate::tenants::departed::{self, Scope};
use crate::vault::large_objects;

/// Each delete is a savepoint, and past 64 in a transaction every other session slows down.
const PER_TRANSACTION: usize = 50;
/// Asking locks none of the application's rows, and a reference without an index costs a scan each time.
const ASKED_AT_ONCE: usize = 10_000;

#[derive(Deserialize)]
struct Attempt {
    id: i64,
    is_refused: bool,
    foreign_key: Option<String>,
}

pub(super) async fn all(app: &App, plan: &Arc<Plan>, report: &mut Report) -> Result<()> {
    if must_decide_first(plan) {
        repeat::for_all(app, plan, report, Goal::Repeat).await?;
    }
    let tenants = repeat::open_tenants(app, plan).await?;
    report.receipt.add_changes(&one_by_one(app, plan, tenants, None).await?);
    if plan.needs_joint_sweep() {
        repeat::for_all(app, plan, report, Goal::Sweep).await?;
    }
    let (for_wiping, settings, seal) = (plan.clone(), app.settings.clone(), app.seal()?);
    app.exclusively(move |conn| rewipe::wipe_late_writes(conn, &seal, &for_wiping, &settings)).await?;
    large_objects::finish(app, plan).await
}

/// The same for a request's tenant.
pub(super) async fn one(app: &App, plan: &Arc<Plan>, tenant: Tenants, report: &mut Report) -> Result<()> {
    if must_decide_first(plan) {
        tenant.split(app, plan, Goal::Repeat, report).await?;
    }
    // What it sweeps alone frees nothing that it has not seen to, so it does not count as a reason to go round again.
    one_by_one(app, plan, tenant.keys.clone(), tenant.request).await?;
    if plan.needs_joint_sweep() { together(app, plan, tenant, report).await } else { Ok(()) }
}

/// The joint sweep takes late rows too, and the policy's SQL may need those to tell what other late rows are.
fn must_decide_first(plan: &Plan) -> bool {
    plan.needs_joint_sweep() && plan.catalog.readings.any(Reads::reads_other_rows)
}

/// The tombstones and what is left around them, as one split, since they may refer to each other.
pub(super) async fn together(app: &App, plan: &Arc<Plan>, tenants: Tenants, report: &mut Report) -> Result<()> {
    match tenants.split(app, plan, Goal::Sweep, report).await {
        // With several tenants, the caller finds out whose it is.
        Err(error) if is_refusal(&error) && tenants.keys.len() == 1 => {
            let (for_note, refused, settings) = (plan.clone(), tenants.clone(), app.settings.clone());
            app.exclusively(move |conn| {
                let scope = refused.scope(conn, &for_note)?;
                note_refusal(conn, &Job { plan: &for_note, settings: &settings, scope: &scope, request: None })
            })
            .await?;
            manifest::abandon_for(app, tenants.owner()).await?;
            tenants.split(app, plan, Goal::Sweep, report).await
        }
        outcome => outcome,
    }
}

/// No row keeps these tombstones, so it was a trigger, or a row that one wrote. The joint sweep then leaves them out.
fn note_refusal(conn: &mut PgConnection, job: &Job) -> Result<()> {
    let refused: Vec<Vec<i64>> = job.rehearse(conn, Goal::Sweep, |conn, _| {
        let tables = job.plan.tables_with_tombstones();
        tables.map(|table| query(job.plan.sweepable_tombstones(table)).column(conn)).collect()
    })?;
    note_kept(conn, &refused.concat(), REFUSED_BY_TRIGGER)
}

fn note_kept(conn: &mut PgConnection, ids: &[i64], obstacle: &str) -> Result<()> {
    let changed = tombstones::table.filter(dsl::id.eq_any(ids)).filter(dsl::kept_by.is_distinct_from(obstacle));
    diesel::update(changed).set((dsl::kept_by.eq(obstacle), dsl::kept_since.eq(diesel::dsl::now))).execute(conn)?;
    Ok(())
}

/// False for a passing error, for a doubt, and for a fault in the SQL or the privileges.
fn is_refusal(error: &anyhow::Error) -> bool {
    !db::is_transient(error) && doubts::behind(error).is_none() && !db::has_sqlstate(error, &["42"])
}

async fn one_by_one(app: &App, plan: &Arc<Plan>, tenants: Vec<String>, request: Option<i64>) -> Result<Receipt> {
    let mut swept = Receipt::default();
    for table in plan.sweeping_order() {
        let waiting = tombstones::table
            .filter(dsl::tenant_id.eq_any(tenants.clone()))
            .filter(dsl::table_name.eq_any(table.names.clone()));
        let waiting = waiting.filter(dsl::revived_at.is_null()).order(dsl::id).select(dsl::id);
        let ids: Vec<i64> = app.db.transaction(move |conn| Ok(waiting.load(conn)?)).await?;
        let mut free = Vec::new();
        for chunk in ids.chunks(ASKED_AT_ONCE) {
            let (sweep, chunk) = (plan.sweep(table), chunk.to_vec());
            // It walks past all the rows that have gone, so it must neither write nor keep others waiting.
            let sorted = app.reading(move |conn| Sorted::of(conn, &sweep, chunk)).await?;
            free.extend(app.exclusively(move |conn| sorted.note(conn)).await?);
        }
        for chunk in free.chunks(PER_TRANSACTION.min(app.settings.worker.rows_per_transaction as usize)) {
            app.ensure_running()?;
            let (plan, settings, id, chunk) = (plan.clone(), app.settings.clone(), table.id, chunk.to_vec());
            let seal = app.seal()?;
            let work = move |conn: &mut PgConnection| {
                let job = Job { plan: &plan, settings: &settings, scope: &Scope::none(), request };
                sweep_some(conn, &seal, &job, &plan.tables[id], &chunk)
            };
            swept.add_changes(&app.exclusively(work).await?);
        }
    }
    Ok(swept)
}

fn sweep_some(conn: &mut PgConnection, seal: &Seal, job: &Job, table: &Table, ids: &[i64]) -> Result<Receipt> {
    let sweep = job.plan.sweep(table);
    let tenants: Vec<String> =
        tombstones::table.filter(dsl::id.eq_any(ids)).select(dsl::tenant_id).distinct().load(conn)?;
    let ids = still_sweepable(conn, job.plan, &tenants, ids)?;
    query(&sweep.lock).ints(&ids).execute(conn)?;
    if !job.plan.file_sources().is_empty() {
        query(CREATE_FILE_LIST).execute(conn)?;
    }
    // What was written before the lock shows only now.
    let intact = query(&sweep.intact).ints(&ids).column(conn)?;
    let free = Sorted::of(conn, &sweep, intact)?.note(conn)?;
    let statements = [sweep.prepare.clone(), vec![sweep.delete.clone(), sweep.remains.clone()]].concat();
    let journal = Journal::open(conn, seal, job.request)?;
    let attempts: Vec<Attempt> =
        journal::tombstones::sweeping(conn, &journal, (job.plan, table, &sweep), (&tenants, &free), |conn| {
            job::write_tombstones(conn, job.plan, &tenants, |conn| {
                query("SELECT * FROM offboard.try_each($1, $2)").ints(&free).texts(&statements).rows(conn)
            })
        })?;
    let (refused, gone): (Vec<Attempt>, Vec<Attempt>) = attempts.into_iter().partition(|attempt| attempt.is_refused);
    let obstacle = |attempt: Attempt| (attempt.foreign_key.filter(|name| !name.is_empty()), attempt.id);
    for (foreign_key, ids) in refused.into_iter().map(obstacle).into_group_map() {
        note_kept(conn, &ids, foreign_key.as_deref().unwrap_or(REFUSED_BY_TRIGGER))?;
    }
    diesel::delete(tombstones::table.filter(dsl::id.eq_any(gone.iter().map(|attempt| attempt.id)))).execute(conn)?;
    let mut swept = Receipt::default();
    swept.swept.extend((!gone.is_empty()).then(|| (table.name().to_owned(), gone.len() as u64)));
    if swept.changed() > 0 {
        job.follow_up(conn, seal, &swept)?;
        job.plan.catalog.require_current(conn)?;
        job.request.map_or(Ok(()), |id| receipt::amend(conn, id, |receipt| receipt.add_changes(&swept)))?;
    }
    Ok(swept)
}

/// Some tombstones, by what keeps them.
struct Sorted {
    kept: Vec<(String, Vec<i64>)>,
    free: Vec<i64>,
}

impl Sorted {
    fn of(conn: &mut PgConnection, sweep: &Sweep, ids: Vec<i64>) -> Result<Sorted> {
        let mut sorted = Sorted { kept: Vec::new(), free: ids.into_iter().sorted().collect() };
        for (obstacle, select) in &sweep.obstacles {
            if sorted.free.is_empty() {
                break;
            }
            let kept: HashSet<i64> = query(select).ints(&sorted.free).column(conn)?.into_iter().collect();
            sorted.free.retain(|id| !kept.contains(id));
            sorted.kept.extend((!kept.is_empty()).then(|| (obstacle.clone(), kept.into_iter().collect())));
        }
        Ok(sorted)
    }

    /// Returns the free ones.
    fn note(&self, conn: &mut PgConnection) -> Result<Vec<i64>> {
        self.kept.iter().try_for_each(|(obstacle, ids)| note_kept(conn, ids, obstacle))?;
        Ok(self.free.clone())
    }
}

/// Without those whose tenant has come under a legal hold, or is no longer departed, since they were listed.
fn still_sweepable(conn: &mut PgConnection, plan: &Plan, tenants: &[String], ids: &[i64]) -> Result<Vec<i64>> {
    let returned = departed::no_longer(conn, plan, tenants)?;
    let select = "SELECT id FROM offboard.tombstones WHERE id = ANY ($1) AND tenant_id <> ALL ($2) \
                  AND tenant_id NOT IN (SELECT tenant_id FROM offboard.held_tenants)";
    query(select).ints(ids).texts(&returned).column(conn)
}
