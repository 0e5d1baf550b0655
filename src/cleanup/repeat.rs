//! Splits or sweeps all departed tenants at once, and fewer only if one of them fails it.

use std::collections::HashSet;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use anyhow::Result;
use diesel::PgConnection;

use super::Report;
use crate::app::App;
use crate::db;
use crate::evidence::doubts;
use crate::plan::Plan;
use crate::split::job::Job;
use crate::split::receipt::{self, Receipt};
use crate::split::{Applied, Client, End, Goal, Order, turn};
use crate::tenants::departed::{self, Scope};
use crate::tenants::successor;

/// Some departed tenants, and the request whose receipt is to have the result.
#[derive(Clone)]
pub struct Tenants {
    pub keys: Vec<String>,
    pub request: Option<i64>,
}

struct Cleaning(Tenants, Goal);

impl Tenants {
    pub fn owner(&self) -> String {
        self.request.map_or("cleanup".to_owned(), |id| format!("cleanup after request {id}"))
    }

    /// Those of them that may be touched at this moment.
    pub fn scope(&self, conn: &mut PgConnection, plan: &Plan) -> Result<Scope> {
        let (departed, wanted) = (departed::refresh(conn, plan)?, self.keys.iter().collect::<HashSet<_>>());
        let open = departed.iter().filter(|tenant| tenant.is_open() && wanted.contains(&tenant.tenant_id));
        let scope =
            Scope::among(open.map(|tenant| tenant.tenant_id.clone()).collect(), &departed, self.request.is_none());
        departed::refresh_tombstones(conn, plan, &scope).map(|()| scope)
    }

    /// Adds what it changes to `report`, even if it then fails. The nightly job can wait out a pause; a request must
    /// let the others go on.
    pub async fn split(&self, app: &App, plan: &Arc<Plan>, goal: Goal, report: &mut Report) -> Result<()> {
        let turn = turn::to_the_end(app, plan, Arc::new(Cleaning(self.clone(), goal)), self.request.is_none()).await;
        report.receipt.add_changes(&counted(&turn.changes, goal));
        turn.end.map(drop)
    }
}

fn counted(changes: &Receipt, goal: Goal) -> Receipt {
    if goal == Goal::Sweep { changes.as_swept() } else { changes.clone() }
}

impl Client for Cleaning {
    fn owner(&self) -> String {
        self.0.owner()
    }

    fn request(&self) -> Option<i64> {
        self.0.request
    }

    fn order(&self, conn: &mut PgConnection, plan: &Plan) -> Result<ControlFlow<End, Order>> {
        let scope = self.0.scope(conn, plan)?;
        Ok(if scope.tenants.is_empty() {
            Break(End::Done)
        } else {
            Continue(Order { goal: self.1, scope, is_first: false })
        })
    }

    fn after_chunk(&self, conn: &mut PgConnection, plan: &Plan, applied: &Applied) -> Result<()> {
        for table in plan.tables_with_tombstones().filter(|_| self.1 == Goal::Sweep) {
            applied.header.scope.query(&plan.forget_missing(table)).execute(conn)?;
        }
        let add = |id| receipt::amend(conn, id, |total| total.add_changes(&counted(applied.changes, self.1)));
        self.0.request.map_or(Ok(()), add)
    }
}

/// Late writes, holds that have ended, objects that have lost their owner, and signatures no longer needed.
pub(super) async fn split_again(app: &App, plan: &Arc<Plan>, tenants: Tenants, report: &mut Report) -> Result<()> {
    tenants.split(app, plan, Goal::Repeat, report).await?;
    let (plan, settings, seal) = (plan.clone(), app.settings.clone(), app.seal()?);
    let unsign = move |conn: &mut PgConnection| {
        let scope = tenants.scope(conn, &plan)?;
        Job { plan: &plan, settings: &settings, scope: &scope, request: tenants.request }.wipe_signatures(conn, &seal)
    };
    report.signatures_wiped += app.exclusively(unsign).await?;
    Ok(())
}

/// Halves the tenants until the one that fails is alone, so that it keeps no other from being cleaned up.
pub(super) async fn for_all(app: &App, plan: &Arc<Plan>, report: &mut Report, goal: Goal) -> Result<()> {
    let mut groups = by_destination(app, plan, open_tenants(app, plan).await?).await?;
    while let Some((plan, mut keys)) = groups.pop() {
        let tenants = Tenants { keys: keys.clone(), request: None };
        let (what, outcome) = match goal {
            Goal::Sweep => ("sweep", super::sweep::together(app, &plan, tenants, report).await),
            _ => ("split again", split_again(app, &plan, tenants, report).await),
        };
        match outcome {
            Err(error) if keys.len() > 1 && !super::is_passing(&error) => {
                groups.extend([(plan.clone(), keys.split_off(keys.len() / 2)), (plan, keys)])
            }
            outcome => {
                let has_failed = outcome.as_ref().is_err_and(|error| doubts::behind(error).is_none());
                report.unsplit.extend((has_failed && goal == Goal::Repeat).then(|| keys[0].clone()));
                report.settled.extend(keys.iter().filter(|_| outcome.is_ok() && goal == Goal::Repeat).cloned());
                report.note(&format!("{what} for tenant {}", keys[0]), outcome)?;
            }
        }
    }
    Ok(())
}

/// The tenants in groups, each with the plan that sends its late rows to the right place.
async fn by_destination(app: &App, plan: &Arc<Plan>, keys: Vec<String>) -> Result<Vec<(Arc<Plan>, Vec<String>)>> {
    let for_grouping = plan.clone();
    let groups = app.db.transaction(move |conn| successor::group(conn, &for_grouping, keys)).await?;
    Ok(groups.into_iter().map(|(successor, keys)| (plan.towards(successor), keys)).collect())
}

pub(super) async fn forget_old_keys(app: &App, unsettled: Vec<String>) -> Result<()> {
    let delete = include_str!("forget_old_keys.sql");
    let seconds = app.settings.cleanup.remember.as_secs() as i64;
    app.db.transaction(move |conn| db::query(delete).int(seconds).texts(&unsettled).execute(conn).map(drop)).await
}

pub(super) async fn open_tenants(app: &App, plan: &Arc<Plan>) -> Result<Vec<String>> {
    let plan = plan.clone();
    app.exclusively(move |conn| departed::open(conn, &plan)).await
}
