//! From `pending` to `running`: the grace is over, and what comes before the split is queued.

use std::sync::Arc;

use anyhow::Result;
use chrono::{DateTime, Utc};
use diesel::prelude::*;

use crate::app::App;
use crate::db::query;
use crate::db::schema::decommission_requests::{self as table, dsl};
use crate::files;
use crate::plan::Plan;
use crate::requests::{self, Request, State, admission, flag, sessions, suspension};
use crate::seal::Seal;
use crate::settings::Settings;

pub fn start(conn: &mut PgConnection, seal: &Seal, plan: &Plan, settings: &Settings, id: i64) -> Result<bool> {
    if !admission::startable(conn, &settings.worker)?.contains(&id) {
        return Ok(false);
    }
    let request = requests::get(conn, id)?;
    let Some(tenant) = admission::verify_or_reject(conn, plan, &request)? else {
        return suspension::retract(conn, seal, plan, &request).map(|()| true);
    };
    flag::renew(conn, plan, &request)?;
    let running = (
        dsl::state.eq(State::Running.to_string()),
        dsl::error.eq(None::<String>),
        dsl::stalled_at.eq(None::<DateTime<Utc>>),
    );
    diesel::update(table::table.find(id)).set((running, dsl::started_at.eq(diesel::dsl::now))).execute(conn)?;
    tracing::info!(request = id, tenant = tenant.key, "started");
    Ok(true)
}

/// Logs the staff out, and then queues what comes before the split.
pub async fn cut(app: &App, plan: &Arc<Plan>, request: &Request) -> Result<()> {
    let (id, tenant) = (request.id, request.tenant().to_owned());
    sessions::cut(app, plan, &tenant, Some(id)).await?;
    let (plan, settings, seal) = (plan.clone(), app.settings.clone(), app.seal()?);
    app.exclusively(move |conn| {
        let cut = "UPDATE offboard.decommission_requests SET cut_at = now(), before_hooks = NULL \
                   WHERE id = $1 AND state = 'running' AND cut_at IS NULL";
        match query(cut).int(id).execute(conn)? {
            0 => Ok(()),
            _ => files::queue_before_split(conn, &seal, &plan, &settings, id, &tenant),
        }
    })
    .await
}
