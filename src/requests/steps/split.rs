//! From `running`, through the first chunk to `finishing`, and on to the last chunk.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use diesel::dsl::now;
use diesel::prelude::*;

use crate::audit::{self, Entry};
use crate::db::query;
use crate::db::schema::decommission_requests::{self as table, dsl};
use crate::db::schema::departed_tenants;
use crate::journal::{Journal, strays};
use crate::plan::Plan;
use crate::policy::When;
use crate::requests::verification::{self, Rejection};
use crate::requests::{self, Request, State, admission, flag};
use crate::seal::Seal;
use crate::settings::Settings;
use crate::split::job::{self, Job};
use crate::split::turn::FAIR_TURN;
use crate::split::{Applied, Client, End, Goal, Order, receipt};
use crate::tenants::person::Refusal;
use crate::tenants::{self, approval, departed};
use crate::vault::purge::expiries;
use crate::{files, outbox};

const EDITED: &str = "the policy was edited in a way that could destroy more; review it with `offboard approve`";

pub struct Splitting {
    pub id: i64,
    pub settings: Arc<Settings>,
    pub seal: Arc<Seal>,
}

impl Client for Splitting {
    fn owner(&self) -> String {
        owner(self.id)
    }

    fn request(&self) -> Option<i64> {
        Some(self.id)
    }

    fn order(&self, conn: &mut PgConnection, plan: &Plan) -> Result<ControlFlow<End, Order>> {
        let request = requests::get(conn, self.id)?;
        let tenant = request.tenant();
        if let Some(end) = obstacle(conn, plan, &request)? {
            return Ok(Break(end));
        }
        if request.state == State::Running {
            if outbox::outstanding(conn, self.id)? > 0 {
                return Ok(Break(End::Waits(outbox::last_error(conn, self.id)?)));
            }
            // The policy or the settings may have changed while it waited.
            outbox::hooks::queue(conn, &self.seal, plan, When::Before, self.id, tenant)?;
            files::renew_archive(conn, &self.seal, &self.settings, self.id, tenant)?;
            if outbox::outstanding(conn, self.id)? > 0 {
                return Ok(Break(End::Yielded));
            }
        }
        let goal = require_leaving(conn, plan, &request)?;
        approval::accept_if_safe(conn, &plan.policy)?;
        Ok(Continue(Order { goal, scope: job::scope_of(conn, plan, tenant)?, is_first: request.split_at.is_none() }))
    }

    fn before_chunk(&self, conn: &mut PgConnection, plan: &Plan, elapsed: Duration) -> Result<ControlFlow<End>> {
        let request = requests::get(conn, self.id)?;
        let tenant = request.tenant();
        if let Some(end) = obstacle(conn, plan, &request)? {
            return Ok(Break(end));
        } else if elapsed > FAIR_TURN && admission::has_work_besides(conn, &self.settings.worker, self.id)? {
            return Ok(Break(End::Yielded));
        }
        if request.state == State::Running {
            tenants::lock(conn, plan, tenant)?;
            require_leaving(conn, plan, &request)?;
            // From now on, a tenant that is enabled is one that somebody wants back.
            flag::renew(conn, plan, &request)?;
            files::containers::remember(conn, plan, tenant)?;
            outbox::queue_after_hooks(conn, &self.seal, plan, self.id, tenant)?;
            let detail = serde_json::json!({ "tenant_id": tenant, "retentions": plan.retentions_by_table() });
            let (subject, detail) = (&owner(self.id), Some(detail));
            audit::record(
                conn,
                Entry { actor: audit::OFFBOARD, action: "request.split", subject, reason: None, detail },
            )?;
            // A split that has begun without a journal cannot be undone by one of the rest.
            let open = "UPDATE offboard.decommission_requests SET final_at = NULL, undo_for = CASE \
                WHEN split_at IS NULL THEN nullif($2, 0) * interval '1 millisecond' WHEN final_at IS NULL THEN undo_for END WHERE id = $1";
            query(open).int(self.id).int(self.settings.worker.undo.as_millis() as i64).execute(conn)?;
            let journal = Journal::open(conn, &self.seal, Some(self.id))?;
            strays::note(conn, &journal, plan, tenant)?;
        } else {
            require_leaving(conn, plan, &request)?;
        }
        Ok(Continue(()))
    }

    fn after_chunk(&self, conn: &mut PgConnection, plan: &Plan, applied: &Applied) -> Result<()> {
        let Applied { header, changes, rows_left } = *applied;
        query(
            "WITH mended AS (DELETE FROM offboard.doubts WHERE request_id = $1 AND approved_at IS NULL) \
             UPDATE offboard.decommission_requests SET split_at = CASE WHEN state = 'running' THEN now() ELSE split_at END, \
             state = 'finishing', rows_done = rows_done + $2, rows_left = $3, error = NULL, stalled_at = NULL WHERE id = $1",
        )
        .int(self.id)
        .int(changes.rows() as i64)
        .int(rows_left)
        .execute(conn)?;
        if changes.tables.get(plan.tenant_table().name()).is_some_and(|counts| counts.anonymised > 0) {
            depart(conn, self.id, &header.scope.tenants[0])?;
        }
        tracing::debug!(request = self.id, rows = changes.rows(), rows_left, "applied a chunk");
        receipt::amend(conn, self.id, |total| {
            total.add_changes(changes);
            if header.goal == Goal::Split {
                total.set_remaining(&header.decided, header.is_first);
            }
        })
    }
}

pub fn owner(request: i64) -> String {
    format!("request {request}")
}

/// What keeps the request from its next chunk for now.
fn obstacle(conn: &mut PgConnection, plan: &Plan, request: &Request) -> Result<Option<End>> {
    let waits = |why: &str| Some(End::Waits(Some(why.to_owned())));
    Ok(match request.state {
        // Another daemon has got further meanwhile.
        state if state != State::Running && !request.is_half_split() => Some(End::Yielded),
        _ if request.is_withdrawn() => Some(End::Yielded),
        _ if departed::is_held(conn, request.tenant())? => waits(admission::HELD),
        State::Finishing if !approval::risky_edits(conn, &plan.policy)?.is_empty() => waits(EDITED),
        _ => None,
    })
}

/// Fails unless the tenant is still the one that was asked for. Returns what is left to do about it.
fn require_leaving(conn: &mut PgConnection, plan: &Plan, request: &Request) -> Result<Goal> {
    let verdict = verification::verify_leaver(conn, plan, &request.claim())?;
    if request.state == State::Running {
        return verdict.map(|_| Goal::Split).context("the tenant changed after the request started");
    }
    let change = match verdict {
        Err(Rejection::Left) => {
            return departed::is_surely_departed(conn, plan, request.tenant()).map(|_| Goal::Repeat);
        }
        // The application has deleted its row, or an earlier chunk has anonymised the person.
        Err(Rejection::Unknown | Rejection::Person(Refusal::Unknown(_) | Refusal::Erased)) => return Ok(Goal::Split),
        Ok(tenant) if tenant.is_disabled || plan.policy.tenant.disabled.is_none() => return Ok(Goal::Split),
        Ok(_) => "it is enabled again".to_owned(),
        Err(rejection) => rejection.to_string(),
    };
    bail!(
        "the tenant changed when it was half split ({change}). Put its row back as it was, or declare it live with \
         `offboard enable {}`",
        request.tenant()
    )
}

fn depart(conn: &mut PgConnection, request: i64, tenant: &str) -> Result<()> {
    let departure = (departed_tenants::tenant_id.eq(tenant), departed_tenants::request_id.eq(request));
    diesel::insert_into(departed_tenants::table).values(departure).on_conflict_do_nothing().execute(conn)?;
    Ok(())
}

/// After the last chunk, which lets the files and the hooks go ahead.
pub fn conclude(conn: &mut PgConnection, seal: &Seal, plan: &Plan, settings: &Settings, id: i64) -> Result<()> {
    let request = requests::get(conn, id)?;
    if !request.is_half_split() {
        return Ok(());
    }
    depart(conn, id, request.tenant())?;
    expiries::outlast_the_first(conn, plan, id, request.tenant())?;
    query("UPDATE offboard.decommission_requests SET confirm_hash = NULL WHERE id = $1 AND confirm_hash IS NOT NULL")
        .int(id)
        .execute(conn)?;
    approval::accept_if_safe(conn, &plan.policy)?;
    let scope = job::scope_of(conn, plan, request.tenant())?;
    Job { plan, settings, scope: &scope, request: Some(id) }.wipe_signatures(conn, seal)?;
    files::queue_containers(conn, seal, plan, Some(id), &scope.tenants)?;
    let never: Option<chrono::DateTime<chrono::Utc>> = None;
    let done = (dsl::left_at.eq(now), dsl::rows_left.eq(0), dsl::error.eq(None::<String>), dsl::stalled_at.eq(never));
    diesel::update(table::table.find(id)).set(done).execute(conn)?;
    tracing::info!(request = id, tenant = request.tenant(), rows = request.rows_done, "split");
    Ok(())
}
