//! The reversible alternative to leaving: the policy's `disabled` column, and the staff's sessions.

use anyhow::{Context, Result, ensure};
use diesel::prelude::*;
use serde::Serialize;
use serde_json::json;

use super::{Request, State, flag, intake, sessions, steps};
use crate::app::App;
use crate::audit::{self, Entry};
use crate::check;
use crate::plan::Plan;
use crate::split::manifest;
use crate::tenants::{self, Found, Tenant, changed};

pub struct Switch {
    pub id: String,
    pub is_disabled: bool,
    pub actor: String,
    pub reason: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Switched {
    pub tenant_id: String,
    pub is_disabled: bool,
    /// False if it was so already.
    pub changed: bool,
    pub sessions_cut: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(
        "the policy does not say how a tenant is disabled; add a line such as \
         disabled = {{ column = \"is_disabled\", yes = \"true\", no = \"false\" }} to its [tenant]"
    )]
    NoColumn,
    #[error("no tenant has that id; give the value of {0}")]
    Unknown(String),
    #[error("the tenant has left, so it can be neither enabled nor disabled")]
    Departed,
    #[error("the system tenant cannot be disabled: the customers of every tenant that has left depend on it")]
    System,
    #[error(
        "the tenant is leaving, by request {0}; until its first row is split, `offboard cancel {0}` withdraws it, and after that `offboard undo {0}`"
    )]
    Leaving(i64),
}

pub async fn switch(app: &App, switch: Switch) -> Result<Result<Switched, Refusal>> {
    // Disabling deletes sessions and what follows them, which takes the whole policy. Enabling writes one column.
    let plan = match switch.is_disabled {
        true => check::fit(app).await?,
        false => app.plan_despite(tenants::spares_the_tenant_row).await?,
    };
    let for_flag = plan.clone();
    let switched = app.exclusively(move |conn| match admit(conn, &for_flag, &switch)? {
        Ok((tenant, leaving)) => apply(conn, &for_flag, &switch, tenant, leaving).map(Ok),
        Err(refusal) => Ok(Err(refusal)),
    });
    match switched.await? {
        Ok(switched) if switched.is_disabled => {
            let cut = sessions::cut(app, &plan, &switched.tenant_id, None).await;
            let sessions_cut =
                cut.context("the tenant is disabled, but its staff are still logged in; disable it again")?;
            Ok(Ok(Switched { sessions_cut, ..switched }))
        }
        other => Ok(other),
    }
}

/// As `switch`, for an operator, whose word also makes live a tenant whose tombstone has changed or whose split has stalled.
pub async fn enable(app: &App, id: String, actor: String, reason: Option<String>) -> Result<Switched> {
    let plan = app.plan_despite(tenants::spares_the_tenant_row).await?;
    let switch = Switch { id, is_disabled: false, actor, reason };
    let enable = move |conn: &mut PgConnection| {
        let declared = changed::declare_tenant_live(conn, &plan, &switch.id, &switch.actor, switch.reason.as_deref())?;
        let given_up = give_up(conn, &plan, &switch, declared.is_some())?;
        let declared = declared.or(given_up.as_ref().map(|request| request.tenant().to_owned()));
        let switched = match (admit(conn, &plan, &switch)?, declared) {
            (Err(Refusal::NoColumn), Some(tenant_id)) => {
                Switched { tenant_id, is_disabled: false, changed: true, sessions_cut: 0 }
            }
            (admitted, declared) => {
                let (tenant, leaving) = admitted?;
                let switched = apply(conn, &plan, &switch, tenant, leaving)?;
                Switched { changed: switched.changed || declared.is_some(), ..switched }
            }
        };
        Ok((switched, given_up))
    };
    let (switched, given_up) = app.exclusively(enable).await?;
    if let Some(request) = given_up {
        manifest::abandon_for(app, steps::owner(request.id)).await?;
    }
    Ok(switched)
}

/// Fails the request that has half split the tenant, if it cannot go on.
fn give_up(conn: &mut PgConnection, plan: &Plan, switch: &Switch, is_declared_live: bool) -> Result<Option<Request>> {
    let Found::Live(tenant) = tenants::find(conn, plan, &switch.id)? else { return Ok(None) };
    let is_stuck = |request: &Request| request.is_half_split() && (is_declared_live || request.stalled_at.is_some());
    let Some(request) = intake::open_for(conn, &tenant.key)?.into_iter().find(is_stuck) else { return Ok(None) };
    stop_half_way(conn, request.id, &switch.actor).map(|()| Some(request))
}

pub fn stop_half_way(conn: &mut PgConnection, request: i64, actor: &str) -> Result<()> {
    let why = "the tenant came back into use when it was half split, so the rest of its rows remain; the receipt has what was done";
    super::end(conn, request, State::Finishing, State::Failed, Some(why), actor).map(drop)
}

/// The tenant, and the request by which it is leaving.
fn admit(conn: &mut PgConnection, plan: &Plan, switch: &Switch) -> Result<Result<(Tenant, Option<Request>), Refusal>> {
    let tenant = match tenants::find(conn, plan, &switch.id)? {
        _ if plan.policy.tenant.disabled.is_none() => return Ok(Err(Refusal::NoColumn)),
        Found::Live(tenant) => tenant,
        Found::Departed(_) => return Ok(Err(Refusal::Departed)),
        Found::Unknown | Found::Malformed => {
            return Ok(Err(Refusal::Unknown(format!("{}.{}", plan.tenant_table().name(), plan.tenant_key().name))));
        }
    };
    // One that is past its last chunk was for an earlier tenant with this key.
    let leaving = intake::open_for(conn, &tenant.key)?.into_iter().find(|request| request.left_at.is_none());
    Ok(match leaving {
        _ if switch.is_disabled && tenant.is_system => Err(Refusal::System),
        Some(request) if !switch.is_disabled => Err(Refusal::Leaving(request.id)),
        leaving => Ok((tenant, leaving)),
    })
}

fn apply(
    conn: &mut PgConnection,
    plan: &Plan,
    switch: &Switch,
    tenant: Tenant,
    leaving: Option<Request>,
) -> Result<Switched> {
    let key = &tenant.key;
    let changed = tenant.is_disabled != switch.is_disabled;
    // Otherwise the column is left alone: it may say since when, or hold a third state.
    if changed {
        tenants::set_disabled(conn, plan, key, switch.is_disabled)?;
        ensure!(
            matches!(tenants::find(conn, plan, key)?, Found::Live(now) if now.is_disabled == switch.is_disabled),
            "the `disabled` column did not take its new value, so nothing was changed; look for a trigger on {}",
            plan.tenant_table().name()
        );
    }
    if let Some(request) = leaving.filter(|request| request.suspended_at.is_some()) {
        // If that request fails or is cancelled it puts its saved value back, which must not undo this.
        flag::set(conn, plan, request.id, key)?;
    }
    let action = if switch.is_disabled { "tenant.disabled" } else { "tenant.enabled" };
    let detail = Some(json!({ "changed": changed, "name": tenant.name }));
    let subject = &format!("tenant {key}");
    audit::record(conn, Entry { actor: &switch.actor, action, subject, reason: switch.reason.as_deref(), detail })?;
    Ok(Switched { tenant_id: tenant.key, is_disabled: switch.is_disabled, changed, sessions_cut: 0 })
}
