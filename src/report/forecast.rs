//! What a split or the next cleanup would do. It runs their own steps on one snapshot, and rolls back.

use std::sync::Arc;

use anyhow::{Result, bail};
use diesel::PgConnection;
use serde::Serialize;
use serde_json::Value;

use super::rehearsal::{Rehearsal, Rehearse};
use crate::app::App;
use crate::db::query;
use crate::evidence::doubts::{self, Doubt, Findings};
use crate::plan::{Person, Plan, Successor};
use crate::requests::verification::Rejection;
use crate::settings::Settings;
use crate::split::Goal;
use crate::split::decide::causes::{self, Cause};
use crate::split::decide::{Decision, counts, forecast};
use crate::split::job::{self, Job};
use crate::split::receipt::Receipt;
use crate::tenants::departed::Scope;
use crate::tenants::person::{self, Refusal};
use crate::tenants::{Found, approval, departed, successor};
use crate::vault::purge::{self, Purged};
use crate::{files, tenants};

#[derive(Debug, Default, Serialize)]
pub struct Forecast {
    #[serde(flatten)]
    pub receipt: Receipt,
    /// What would stop it, since nobody has accepted it.
    pub doubts: Vec<Doubt>,
    /// Why rows are held, or blocked instead of deleted.
    pub causes: Vec<Cause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rehearsal: Option<Rehearsal>,
    /// For the cleanup only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub purged: Option<Purged>,
    /// What would keep it from running today.
    pub waits_for: Vec<String>,
    #[serde(skip)]
    findings: Findings,
}

#[derive(Clone)]
pub enum Asked {
    /// By ids as they were typed. Without a successor, it is the one that the tenant's request names, if any.
    Tenant {
        id: String,
        successor: Option<String>,
    },
    Person(Person),
}

impl Forecast {
    /// False if it was rehearsed, and the split would stop or leave something behind.
    pub fn passes(&self) -> bool {
        self.rehearsal.as_ref().is_none_or(|rehearsal| {
            self.doubts.is_empty() && rehearsal.refusal.is_none() && rehearsal.traces.is_clean()
        })
    }
}

/// For one tenant, or with none for the cleanup.
pub async fn of(app: &App, plan: Arc<Plan>, tenant: Option<Asked>, rehearse: Option<Rehearse>) -> Result<Forecast> {
    let settings = app.settings.clone();
    let foresee = move |conn: &mut PgConnection| match tenant {
        Some(tenant) => split(conn, &plan, &settings, &tenant, rehearse),
        None => cleanup(conn, &plan, &settings),
    };
    let mut forecast = app.reporting(foresee).await?;
    forecast.doubts = doubts::settle(app, std::mem::take(&mut forecast.findings)).await?;
    Ok(forecast)
}

impl Asked {
    /// The tenant's key, what would be done about it, and under which plan.
    pub fn resolve(&self, conn: &mut PgConnection, plan: &Arc<Plan>) -> Result<(String, Goal, Arc<Plan>)> {
        let (id, successor) = match self {
            Asked::Tenant { id, successor } => (id, successor),
            Asked::Person(asked) => {
                return match (person::find(conn, plan, asked)?, person::erased(conn, plan, &asked.table, &asked.key)?) {
                    (Err(Refusal::Erased | Refusal::Unknown(_)), Some(key)) => {
                        Ok((key, Goal::Repeat, plan.erasing(None)?))
                    }
                    (Err(refusal), _) => Err(refusal.into()),
                    (Ok(_), _) => Ok((asked.leaver.clone(), Goal::Split, plan.erasing(Some(asked.clone()))?)),
                };
            }
        };
        let (key, goal) = match tenants::require(conn, plan, id)? {
            Found::Live(tenant) if tenant.is_system => bail!(Rejection::System),
            Found::Live(tenant) if tenant.is_protected => bail!(Rejection::Protected),
            Found::Live(tenant) => (tenant.key, Goal::Split),
            Found::Departed(key) => (key, Goal::Repeat),
            Found::Unknown | Found::Malformed => unreachable!("`require` refuses these"),
        };
        let Some(id) = successor.clone() else {
            let named = successor::group(conn, plan, vec![key.clone()])?.remove(0).0;
            return Ok((key.clone(), goal, plan.about(&key)?.towards(named)));
        };
        let name = if let Found::Live(tenant) = tenants::find(conn, plan, &id)? { tenant.name } else { None };
        let named = Successor { id, name: name.unwrap_or_default() };
        successor::verify(conn, plan, &named, &key)??;
        Ok((key, goal, plan.towards(Some(named))))
    }
}

fn split(
    conn: &mut PgConnection,
    plan: &Arc<Plan>,
    settings: &Settings,
    asked: &Asked,
    rehearse: Option<Rehearse>,
) -> Result<Forecast> {
    let (key, goal, plan) = asked.resolve(conn, plan)?;
    let plan = &*plan;
    let scope = job::scope_of(conn, plan, &key)?;
    let job = Job { plan, settings, scope: &scope, request: None };
    let mut forecast = job.rehearse(conn, goal, |conn, decision| {
        let mut forecast = foresee(conn, decision)?;
        forecast.rehearsal = rehearse.map(|rehearse| rehearse.run(conn, &job, decision)).transpose()?;
        forecast.findings.doubts.extend(forecast.rehearsal.iter().flat_map(|rehearsal| rehearsal.echoes.clone()));
        Ok(forecast)
    })?;
    forecast.waits_for.extend(departed::is_held(conn, &key)?.then(|| "a legal hold on the tenant".to_owned()));
    Ok(forecast)
}

/// The cleanup's first pass, after its purge. Later passes may find more.
fn cleanup(conn: &mut PgConnection, plan: &Plan, settings: &Settings) -> Result<Forecast> {
    let departed = departed::refresh(conn, plan)?;
    let open: Vec<String> =
        departed.iter().filter(|tenant| tenant.is_open()).map(|tenant| tenant.tenant_id.clone()).collect();
    let scope = Scope::among(open, &departed, true);
    departed::refresh_tombstones(conn, plan, &scope)?;

    let undated = purge::foresee_expiries(conn, plan, settings)?;
    let lapsed = format!(
        "WITH gone AS (DELETE FROM offboard.blocks WHERE {} RETURNING size) \
         SELECT json_build_object('blocks', count(*), 'rows', coalesce(sum(size), 0))::text AS json FROM gone",
        purge::is_lapsed(&[], &undated),
    );
    let purged: Option<Purged> = query(lapsed).load(conn)?.pop();

    let job = Job { plan, settings, scope: &scope, request: None };
    let mut forecast = job.rehearse(conn, Goal::Repeat, foresee)?;
    let swept = job.rehearse(conn, Goal::Sweep, |conn, decision| decision.receipt(conn))?;
    for table in plan.tables_with_tombstones().map(|table| table.name()) {
        let rows = swept.tables[table].deleted.saturating_sub(forecast.receipt.tables[table].deleted);
        forecast.receipt.swept.extend((rows > 0).then(|| (table.to_owned(), rows)));
    }
    let edits =
        approval::risky_edits(conn, &plan.policy)?.into_iter().map(|edit| format!("approval of a policy edit: {edit}"));
    Ok(Forecast { purged, waits_for: edits.collect(), ..forecast })
}

fn foresee(conn: &mut PgConnection, decision: &mut Decision) -> Result<Forecast> {
    let (plan, reach) = (decision.reach.plan, &decision.reach);
    for steps in [counts::count_stayed(reach), forecast::steps(reach)] {
        decision.run(conn, &steps)?;
    }
    let mut receipt = decision.receipt(conn)?;
    if let Value::Object(files) = files::forecast(conn, plan, &|table| forecast::loses_files(&decision.reach, table))? {
        receipt.files = files;
    }
    let findings = decision.look_for_doubts(conn, decision.reach.goal == Goal::Split)?;
    causes::trace(conn, decision)?;
    Ok(Forecast { receipt, findings, causes: causes::groups(conn, decision)?, ..Forecast::default() })
}
