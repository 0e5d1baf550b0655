//! The nightly job: sweep, split again and purge, until a pass changes nothing.

pub mod history;
mod repeat;
pub mod rewipe;
mod search;
pub mod sweep;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use serde::Serialize;

use self::history::Outcome;
use crate::app::App;
use crate::db::{self, query};
use crate::evidence::doubts::{self, Doubt};
use crate::evidence::statistics;
use crate::outbox::{Drain, Lease};
use crate::plan::Plan;
use crate::split::receipt::Receipt;
use crate::split::turn::Restless;
use crate::split::{Goal, views};
use crate::tenants::{approval, person, rekey};
use crate::undo::window;
use crate::vault::inspection::{self, Depth};
use crate::vault::purge::{self, Purged};
use crate::{check, files, ledger, vault};

/// Only a trigger that writes a row for each one deleted could need more.
const MOST_PASSES: u32 = 25;

#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// What the repeat split changed, and under `swept` what the sweep removed.
    #[serde(flatten)]
    pub receipt: Receipt,
    pub purged: Purged,
    pub signatures_wiped: u64,
    /// The work that failed, and that the next cleanup tries again.
    pub problems: BTreeSet<String>,
    /// What keeps departed tenants from being split again.
    #[serde(skip)]
    doubts: Vec<Doubt>,
    /// The tenants whose repeat split was refused. A late record of theirs may yet lengthen a block's life.
    #[serde(skip)]
    unsplit: Vec<String>,
    /// Those whose last repeat split succeeded. The search passes over a departed tenant's rows, so it can clear no other.
    #[serde(skip)]
    settled: HashSet<String>,
}

impl Report {
    fn changed(&self) -> u64 {
        self.receipt.changed() + self.purged.blocks + self.signatures_wiped
    }

    /// A lasting error is noted and the cleanup goes on. A passing one ends it, and it stays due.
    fn note(&mut self, what: &str, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(error) if is_passing(&error) => return Err(error),
            Err(error) => {
                self.doubts.extend_from_slice(doubts::behind(&error).unwrap_or_default());
                self.problems.insert(format!("cannot {what}: {}", db::describe(&error)));
            }
            Ok(()) => {}
        }
        Ok(())
    }
}

fn is_passing(error: &anyhow::Error) -> bool {
    db::is_transient(error) && !error.is::<Restless>() || error.is::<ledger::Standstill>()
}

/// Runs a cleanup now, after any other has finished.
pub async fn run(app: &App, drain: Drain) -> Result<Report> {
    let _lease = Lease::on_cleanup(app).await?;
    run_and_record(app, drain).await
}

/// Runs a cleanup if a scheduled time has passed since the last one.
pub async fn run_if_due(app: &App, drain: Drain) -> Result<Option<Report>> {
    if !history::is_due(app).await? {
        return Ok(None);
    }
    let _lease = Lease::on_cleanup(app).await?;
    // Another daemon may have done it meanwhile.
    if history::is_due(app).await? { run_and_record(app, drain).await.map(Some) } else { Ok(None) }
}

/// The purge alone, out of schedule.
pub async fn purge_now(app: &App) -> Result<()> {
    let _lease = Lease::on_cleanup(app).await?;
    purge::lapsed(app, &approved_plan(app).await?, &[], &mut Purged::default()).await
}

/// The sweep and the repeat split for one request's tenant, with their results in its receipt.
pub async fn after_split(app: &App, plan: &Arc<Plan>, request: i64, tenant: &str) -> Result<()> {
    let (tenant, mut report) =
        (repeat::Tenants { keys: vec![tenant.to_owned()], request: Some(request) }, Report::default());
    for _ in 0..MOST_PASSES {
        let before = report.changed();
        sweep::one(app, plan, tenant.clone(), &mut report).await?;
        repeat::split_again(app, plan, tenant.clone(), &mut report).await?;
        if report.changed() == before {
            break;
        }
    }
    let for_noting = plan.clone();
    app.exclusively(move |conn| rewipe::take_fingerprints(conn, &for_noting, &tenant.keys)).await?;
    vault::large_objects::finish(app, plan).await
}

async fn run_and_record(app: &App, drain: Drain) -> Result<Report> {
    ledger::survey_again(app);
    app.off_thread(ledger::hold).await.context("the cleanup is stopped")?;
    let started: DateTime<Utc> = app.db.transaction(|conn| query("SELECT now()").value(conn)).await?;
    let plan = match approved_plan(app).await {
        Err(error) if !db::is_transient(&error) => {
            history::record(app, started, Outcome::Stopped, Some(db::describe(&error)), None).await?;
            return Err(error.context("the cleanup is stopped"));
        }
        plan => plan?,
    };
    let report = work(app, &plan, drain).await?;
    let problem = report.problems.first().cloned();
    let outcome = if problem.is_some() { Outcome::Incomplete } else { Outcome::Done };
    history::record(app, started, outcome, problem, Some(serde_json::to_value(&report)?)).await?;
    tracing::info!(
        rows = report.receipt.changed(),
        blocks = report.purged.blocks,
        problems = report.problems.len(),
        "cleaned up"
    );
    Ok(report)
}

async fn approved_plan(app: &App) -> Result<Arc<Plan>> {
    vault::unlock(app).await?;
    let plan = check::fit(app).await?;
    let for_approval = plan.clone();
    let accept = move |conn: &mut diesel::PgConnection| {
        // 0.1.0 did not note the tables' keys, and a rename or a reload outdates the note.
        if query("SELECT FROM offboard.table_names LIMIT 1").execute(conn)? > 0 {
            rekey::note_tables(conn, &for_approval)?;
        }
        approval::accept_if_safe(conn, &for_approval.policy)
    };
    let edits = app.exclusively(accept).await?;
    ensure!(
        edits.is_empty(),
        "the policy or the schema was changed in a way that could destroy more of the departed tenants' data ({}); review it with `offboard approve`",
        edits.join("; "),
    );
    Ok(plan)
}

async fn work(app: &App, plan: &Arc<Plan>, drain: Drain) -> Result<Report> {
    let mut report = Report::default();
    report.note("close the undo windows", window::close_lapsed(app).await.map(drop))?;
    let mut plans = vec![plan.clone()];
    if app.db.transaction(person::any_erased).await? {
        let added = plan.erasing(None).map(|plan| plans.push(plan));
        report.note("look after the erased persons", added.map_err(Into::into))?;
    }
    for pass in 1.. {
        let before = report.changed();
        // Each is tried whatever became of the others.
        for plan in &plans {
            let swept = sweep::all(app, plan, &mut report).await;
            report.note("sweep", swept)?;
        }
        app.off_thread(ledger::hold).await?;
        report.settled.clear();
        for plan in &plans {
            let repeated = repeat::for_all(app, plan, &mut report, Goal::Repeat).await;
            report.note("split again", repeated)?;
        }
        // Last, since a late record can lengthen its block's life.
        let purged = purge::lapsed(app, plan, &report.unsplit, &mut report.purged).await;
        report.note("purge", purged)?;
        if report.changed() == before {
            break;
        }
        if pass == MOST_PASSES {
            report.problems.insert(format!(
                "rows were still changing after {MOST_PASSES} passes; a trigger may be writing new ones"
            ));
            report.settled.clear();
            break;
        }
    }
    let found = std::mem::take(&mut report.doubts);
    let unsettled = found.iter().map(|doubt| &doubt.tenant).chain(&report.unsplit).cloned().collect();
    app.db.transaction(move |conn| doubts::forget_departed(conn).and_then(|()| doubts::record(conn, &found))).await?;
    report.note("forget old keys", repeat::forget_old_keys(app, unsettled).await)?;
    report.note("refresh the views", views::refresh_stale(app, plan).await)?;
    let (for_adopting, for_stores, for_inspecting) = (plan.clone(), plan.clone(), plan.clone());
    let adopt = move |app: &App| vault::adopt_declared_files(app, &for_adopting);
    report.note("look after the stores", app.off_thread(adopt).await)?;
    report.note("look after the stores", app.off_thread(|app| files::nightly(app, for_stores)).await)?;
    if app.off_thread(drain).await? > 0 {
        let problem = "some files or hooks failed and will be retried; `offboard status` shows them";
        report.problems.insert(problem.to_owned());
    }
    let inspect = move |app: &App| inspection::inspect(app, Some(&for_inspecting), Depth::Nightly).map(drop);
    report.note("inspect the vault", app.off_thread(inspect).await)?;
    report.note("analyse", analyse(app, plan, &report.receipt).await)?;
    // Last, so that what this cleanup removes is no trace.
    let mut open = Vec::new();
    for plan in &plans {
        open.extend(repeat::open_tenants(app, plan).await?.into_iter().filter(|key| report.settled.contains(key)));
    }
    // An erasure's plan takes tenants' keys too.
    let plan = plans.pop();
    let searched = app.off_thread(move |app| search::all(&files::Session::new(app, plan), open)).await;
    report.note("search for traces", searched)?;
    app.ensure_running()?;
    Ok(report)
}

async fn analyse(app: &App, plan: &Arc<Plan>, changes: &Receipt) -> Result<()> {
    let lost = changes.tables.iter().filter(|(_, counts)| counts.blocked + counts.deleted + counts.anonymised > 0);
    let changed: Vec<String> = lost.map(|(name, _)| name).chain(changes.swept.keys()).cloned().collect();
    let plan = plan.clone();
    app.off_thread(move |app| statistics::refresh(app, &plan, &changed)).await
}
