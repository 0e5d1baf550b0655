//! A request's first effect, which loses nothing: the tenant is disabled and its staff are logged out.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use diesel::dsl::now;
use diesel::prelude::*;
use serde_json::json;

use super::{Request, State, admission, flag, sessions, steps};
use crate::app::App;
use crate::audit::{self, Entry};
use crate::db::schema::decommission_requests::{self as table, dsl};
use crate::db::{self, locks};
use crate::declined::{Refused, refuse};
use crate::plan::Plan;
use crate::policy::When;
use crate::seal::Seal;
use crate::settings::Worker;
use crate::split::{entries, manifest, receipt};
use crate::{outbox, tenants};

/// One that is to be finalised again cannot be undone, so only a cancellation keeps its rows.
const IS_REPEAT: &str = "SELECT FROM offboard.decommission_requests \
    WHERE id = $1 AND state IN ('pending', 'running') AND replayed_at IS NOT NULL AND withdrawn_by IS NULL \
    AND id NOT IN (SELECT (step ->> 'request')::bigint FROM offboard.replays WHERE step ->> 'do' = 'finalise')";

/// Returns whether the request moved on.
pub(super) fn suspend(conn: &mut PgConnection, plan: &Plan, worker: &Worker, id: i64) -> Result<bool> {
    // A hold, or a flood that sets off the brake, may have come since the round began.
    if !admission::admit(conn, worker)?.contains(&id) {
        return Ok(false);
    }
    let request = super::get(conn, id)?;
    let Some(tenant) = admission::verify_or_reject(conn, plan, &request)? else { return Ok(true) };
    flag::set(conn, plan, id, &tenant.key)?;
    let suspended = (dsl::suspended_at.eq(now), dsl::error.eq(None::<String>));
    diesel::update(table::table.find(id)).set((suspended, dsl::tenant_key.eq(&tenant.key))).execute(conn)?;
    // The outbox counts into the receipt, so there must be one.
    receipt::amend(conn, id, |_| ())?;
    tracing::info!(request = id, tenant = tenant.key, "suspended");
    let (subject, detail) = (&format!("request {id}"), Some(json!({ "tenant_id": tenant.key })));
    let entry = Entry { actor: audit::OFFBOARD, action: "request.suspended", subject, reason: None, detail };
    audit::record(conn, entry).map(|()| true)
}

/// For a request that has to wait. One that starts at once logs them out as it does so.
pub(super) async fn log_out(app: &App, plan: &Arc<Plan>, request: &Request) -> Result<()> {
    sessions::cut(app, plan, request.tenant(), Some(request.id)).await?;
    let note = diesel::update(table::table.find(request.id)).set(dsl::logged_out_at.eq(now));
    app.db.transaction(move |conn| Ok(note.execute(conn).map(drop)?)).await
}

/// Puts the flag back, for a request that ends before its split. Returns why the tenant stays disabled, if it does.
pub(super) fn lift(conn: &mut PgConnection, plan: &Plan, request: &Request) -> Result<Option<String>> {
    if request.suspended_at.is_none() {
        return Ok(None);
    }
    if request.split_at.is_none() {
        entries::start_afresh(conn, plan, request.tenant())?;
    }
    flag::restore(conn, plan, request)
}

/// Tells the outside services that the tenant stays, if they may have heard that it is leaving.
pub(super) fn retract(conn: &mut PgConnection, seal: &Seal, plan: &Plan, request: &Request) -> Result<()> {
    if request.cut_at.is_some() && plan.policy.hooks.iter().any(|hook| hook.when == When::Before) {
        outbox::hooks::queue(conn, seal, plan, When::Undone, request.id, request.tenant())?;
    }
    Ok(())
}

/// Cancels the requests that are withdrawn. True if it has cancelled any.
pub(super) async fn cancel_withdrawn(app: &App) -> Result<bool> {
    let withdrawn = table::table
        .filter(dsl::withdrawn_by.is_not_null())
        .filter(dsl::state.eq_any([State::Pending, State::Running].map(|state| state.to_string())))
        .select((dsl::id, dsl::withdrawn_by.assume_not_null()))
        .order(dsl::id);
    let mut moved = false;
    for (id, role) in app.db.transaction(move |conn| Ok(withdrawn.load::<(i64, String)>(conn)?)).await? {
        // One that cannot end says why itself, and must keep no other waiting.
        moved |= end_withdrawn(app, id, role).await.is_ok();
    }
    Ok(moved)
}

/// As `withdraw`, but not for a repeated departure that an undo would serve better: its first split has taken the files.
pub async fn cancel(app: &App, id: i64, actor: String) -> Result<Request> {
    let is_repeat = db::query(IS_REPEAT).int(id);
    if !app.settings.worker.undo.is_zero() && app.db.transaction(|conn| is_repeat.execute(conn)).await? > 0 {
        let policy = app.policy()?;
        if !policy.tenant.containers.is_empty() || policy.rules.iter().any(|rule| !rule.files.is_empty()) {
            refuse!(
                "request {id} repeats a split that has taken the tenant's files already, and cancelling would not bring \
                 them back; let it finish, and then run `offboard undo {id}`"
            );
        }
    }
    withdraw(app, id, actor).await
}

/// Withdraws a request of which no row has been split. That commits first, so it holds even if the rest fails.
pub async fn withdraw(app: &App, id: i64, actor: String) -> Result<Request> {
    let withdrawer = actor.clone();
    let note = move |conn: &mut PgConnection| {
        let state = super::get(conn, id)?.state;
        if !matches!(state, State::Pending | State::Running) {
            let remedy = matches!(state, State::Finishing | State::Done).then(|| format!("; see `offboard undo {id}`"));
            refuse!(
                "request {id} is {state}, and only one that is under way and has split no row can be cancelled{}",
                remedy.unwrap_or_default()
            );
        }
        let unnoted = table::table.find(id).filter(dsl::withdrawn_by.is_null());
        Ok(diesel::update(unnoted).set(dsl::withdrawn_by.eq(&withdrawer)).execute(conn)?)
    };
    app.exclusively(note).await?;
    end_withdrawn(app, id, actor).await?;
    app.db.transaction(move |conn| super::get(conn, id)).await
}

/// Lifts the suspension and cancels the request, or else stalls it.
async fn end_withdrawn(app: &App, id: i64, actor: String) -> Result<()> {
    // A request that has done nothing can be withdrawn whatever the policy says.
    let plan = app.plan_despite(tenants::spares_the_tenant_row).await.map_err(|error| db::describe(&error));
    let (for_ending, shared) = (plan.clone(), app.clone());
    let end = move |conn: &mut PgConnection| {
        let request = super::get(conn, id)?;
        if !request.is_withdrawn() {
            return Ok(None);
        }
        let mut note = None;
        if request.suspended_at.is_some() {
            let plan = for_ending.as_ref().map_err(|why| anyhow!("{why}"))?;
            note = lift(conn, plan, &request)?;
            retract(conn, &*shared.seal()?, plan, &request)?;
        }
        super::end(conn, id, request.state, State::Cancelled, note.as_deref(), &actor).map(|_| Some(request))
    };
    let ended = app.exclusively(end).await.context(Refused(format!(
        "request {id} is withdrawn and will not split, but its tenant is still suspended; \
         once this is mended, the daemon or `offboard cancel {id}` ends that"
    )));
    if let Err(error) = &ended {
        let why = db::describe(error);
        // The caller must get the first error, which says that the withdrawal holds.
        _ = app.db.transaction(move |conn| super::stall(conn, id, &why)).await;
    }
    if let (Some(was), Ok(plan)) = (ended?.filter(|was| was.cut_at.is_some()), plan) {
        // A daemon may be deciding just now.
        let _turn = locks::Turn::wait(&app.db).await?;
        manifest::abandon_for(app, steps::owner(id)).await?;
        if was.split_at.is_none() {
            app.db.transaction(move |conn| entries::start_afresh(conn, &plan, was.tenant())).await?;
        }
    }
    Ok(())
}
