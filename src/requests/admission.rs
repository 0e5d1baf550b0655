//! Which pending requests may suspend their tenant: verified, due, under no legal hold, and past the brake.
//! And which of those have waited out the grace.

use anyhow::Result;
use diesel::prelude::*;
use itertools::Itertools;

use super::verification::verify;
use super::{Request, State, end, explain, suspension};
use crate::audit;
use crate::audit::Entry;
use crate::db::schema::decommission_requests::{self as requests, dsl};
use crate::db::{Query, query};
use crate::plan::Plan;
use crate::settings::Worker;
use crate::tenants::Tenant;

pub const HELD: &str = "the tenant is under a legal hold; `offboard hold list` shows it";

/// Requests verified in one transaction, so that a flood of them keeps no hold or split waiting.
const VERIFIED_AT_ONCE: i64 = 200;

/// When its next step falls due: the suspension, or the start. A departure that is repeated has had its grace.
const DUE_AT: &str =
    "coalesce(replayed_at, suspended_at + $1 * interval '1 millisecond', greatest(not_before, created_at))";
const IS_LOGGED_IN: &str = "suspended_at IS NOT NULL AND logged_out_at IS NULL AND cut_at IS NULL";
const IS_HELD: &str = "tenant_key IN (SELECT tenant_id FROM offboard.held_tenants)";

/// The tenants of the replayed departures that an erasure waits for, since they may bring the person to the system tenant.
pub const AWAITED_TENANTS: &str = "SELECT coalesce(t.tenant_key, t.tenant_id) FROM offboard.decommission_requests t \
    WHERE decommission_requests.confirm_column IS NOT NULL AND decommission_requests.tenant_key IS NULL \
    AND t.confirm_column IS NULL AND t.replayed_at IS NOT NULL AND t.left_at IS NULL \
    AND t.state IN ('pending', 'running', 'finishing') AND t.created_at < decommission_requests.created_at";

/// A request that takes the place of a withdrawn one would be rejected as a second, so it waits until that is cancelled.
const FOLLOWS_NO_WITHDRAWAL: &str = "NOT EXISTS (SELECT FROM offboard.decommission_requests w WHERE w.withdrawn_by IS NOT NULL \
    AND w.state IN ('pending', 'running') \
    AND (w.tenant_name, w.display_name) = (decommission_requests.tenant_name, decommission_requests.display_name))";

/// The pending requests whose time has come, oldest first.
pub fn due(conn: &mut PgConnection, worker: &Worker) -> Result<Vec<i64>> {
    due_and("true", worker).column(conn)
}

/// Whether there is anything for the daemon to look at.
pub fn has_work(conn: &mut PgConnection, worker: &Worker) -> Result<bool> {
    let open = format!(
        "state IN ('running', 'finishing', 'undoing') OR (state = 'pending' AND (tenant_key IS NULL OR withdrawn_by IS NOT NULL OR {IS_LOGGED_IN} OR {DUE_AT} <= now()))"
    );
    query(format!("SELECT EXISTS (SELECT FROM offboard.decommission_requests WHERE {open})"))
        .int(grace(worker))
        .value(conn)
}

/// Whether a request other than `id` could take a step: one that is due or under way, and waits for nothing.
pub fn has_work_besides(conn: &mut PgConnection, worker: &Worker, id: i64) -> Result<bool> {
    let is_ready =
        format!("error IS NULL AND (state IN ('running', 'finishing') OR (state = 'pending' AND {DUE_AT} <= now()))");
    query(format!("SELECT EXISTS (SELECT FROM offboard.decommission_requests WHERE id <> $2 AND {is_ready})"))
        .int(grace(worker))
        .int(id)
        .value(conn)
}

/// How many seconds ago the oldest request fell due that has not split yet, and that no legal hold keeps back.
pub fn longest_wait(conn: &mut PgConnection, worker: &Worker) -> Result<Option<f64>> {
    query(format!(
        "SELECT extract(epoch FROM now() - min({DUE_AT}))::float8 FROM offboard.decommission_requests \
         WHERE state IN ('pending', 'running') AND (state = 'running' OR stalled_at IS NULL) AND {DUE_AT} <= now() AND ({IS_HELD}) IS NOT TRUE"
    ))
    .int(grace(worker))
    .value(conn)
}

/// Verifies some of the requests that are new, due or not, so that a mistake shows at once. True if there were any.
pub fn verify_new(conn: &mut PgConnection, plan: &Plan) -> Result<bool> {
    let pending = requests::table.filter(dsl::state.eq(State::Pending.to_string())).filter(dsl::tenant_key.is_null());
    let pending = pending.filter(diesel::dsl::sql::<diesel::sql_types::Bool>(&format!(
        "NOT EXISTS ({AWAITED_TENANTS}) AND {FOLLOWS_NO_WITHDRAWAL}"
    )));
    let new: Vec<Request> = pending.order(dsl::id).limit(VERIFIED_AT_ONCE).select(Request::as_select()).load(conn)?;
    for request in &new {
        if let Some(tenant) = verify_or_reject(conn, plan, request)? {
            diesel::update(requests::table.find(request.id)).set(dsl::tenant_key.eq(tenant.key)).execute(conn)?;
        }
    }
    Ok(!new.is_empty())
}

pub fn verify_or_reject(conn: &mut PgConnection, plan: &Plan, request: &Request) -> Result<Option<Tenant>> {
    let verdict = verify(conn, plan, &request.claim())?;
    if let Err(rejection) = &verdict {
        suspension::lift(conn, plan, request)?;
        end(conn, request.id, State::Pending, State::Rejected, Some(&rejection.to_string()), audit::OFFBOARD)?;
    }
    Ok(verdict.ok())
}

/// The requests that may suspend their tenant now. Those that are due and may not are told why.
pub fn admit(conn: &mut PgConnection, worker: &Worker) -> Result<Vec<i64>> {
    let held: Vec<i64> = due_and(IS_HELD, worker).column(conn)?;
    explain(conn, &held, Some(HELD))?;

    // A tenant whose departure is repeated has lost its files, so a hold keeps its rows but does not keep it live.
    let free = format!("suspended_at IS NULL AND (replayed_at IS NOT NULL OR ({IS_HELD}) IS NOT TRUE)");
    // Requests that are not verified yet count too: the brake must see a flood whole.
    let waiting: Vec<i64> = due_and(&free, worker).column(conn)?;
    let recent: usize = query(
        "SELECT count(*) FROM offboard.decommission_requests \
         WHERE state = 'running' OR (state = 'pending' AND suspended_at > now() - interval '1 hour') \
         OR (state IN ('finishing', 'done') AND split_at > now() - interval '1 hour')",
    )
    .value(conn)?;
    if recent + waiting.len() > worker.max_per_hour as usize {
        let unapproved = requests::table
            .filter(dsl::id.eq_any(&waiting))
            .filter(dsl::approved_at.is_null().and(dsl::braked_at.is_null()));
        diesel::update(unapproved).set(dsl::braked_at.eq(diesel::dsl::now)).execute(conn)?;
    }
    let braked: Vec<i64> =
        due_and(&format!("{free} AND braked_at IS NOT NULL AND approved_at IS NULL"), worker).column(conn)?;
    let why = format!(
        "the brake is on: more than worker.max_per_hour ({}) tenants would leave within an hour; check them with `offboard approve`",
        worker.max_per_hour,
    );
    explain(conn, &braked, Some(&why))?;
    due_and(&format!("{free} AND tenant_key IS NOT NULL AND (braked_at IS NULL OR approved_at IS NOT NULL)"), worker)
        .column(conn)
}

/// The suspended requests that may start now.
pub fn startable(conn: &mut PgConnection, worker: &Worker) -> Result<Vec<i64>> {
    due_and(&format!("suspended_at IS NOT NULL AND ({IS_HELD}) IS NOT TRUE"), worker).column(conn)
}

/// The pending requests that can take a step, oldest first.
pub fn ready(conn: &mut PgConnection, worker: &Worker) -> Result<Vec<i64>> {
    let logged_in = format!("SELECT id FROM offboard.decommission_requests WHERE state = 'pending' AND {IS_LOGGED_IN}");
    let all = [admit(conn, worker)?, startable(conn, worker)?, query(logged_in).column(conn)?];
    Ok(all.into_iter().flatten().sorted().dedup().collect())
}

/// The requests that the brake has stopped. They stay stopped until approved, however much time passes.
pub fn braked(conn: &mut PgConnection) -> Result<Vec<Request>> {
    let stopped =
        dsl::state.eq(State::Pending.to_string()).and(dsl::braked_at.is_not_null()).and(dsl::approved_at.is_null());
    Ok(requests::table.filter(stopped).order(dsl::id).select(Request::as_select()).load(conn)?)
}

/// Lets exactly these requests past the brake: those that the operator was shown.
pub fn approve(conn: &mut PgConnection, ids: &[i64], actor: &str) -> Result<()> {
    let pending = requests::table.filter(dsl::id.eq_any(ids)).filter(dsl::state.eq(State::Pending.to_string()));
    let changes = (dsl::approved_at.eq(diesel::dsl::now), dsl::error.eq(None::<String>));
    for id in diesel::update(pending).set(changes).returning(dsl::id).get_results::<i64>(conn)? {
        audit::record(
            conn,
            Entry { actor, action: "request.approved", subject: &format!("request {id}"), ..Entry::default() },
        )?;
    }
    Ok(())
}

fn due_and(condition: &str, worker: &Worker) -> Query {
    query(format!("SELECT id FROM offboard.decommission_requests WHERE state = 'pending' AND {DUE_AT} <= now() AND {condition} ORDER BY id"))
        .int(grace(worker))
}

fn grace(worker: &Worker) -> i64 {
    worker.grace.as_millis() as i64
}
