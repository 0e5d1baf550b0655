//! From `running` back to `pending`, when the rows cast doubt on the policy. The tenant stays suspended.

use anyhow::Result;
use diesel::PgConnection;

use super::owner;
use crate::app::App;
use crate::db::query;
use crate::evidence::doubts::{self, Doubt};
use crate::requests;
use crate::split::manifest;

/// A request that has split some rows stalls where it is.
pub async fn stop(app: &App, id: i64, found: Vec<Doubt>, why: String) -> Result<()> {
    app.exclusively(move |conn| {
        doubts::record(conn, &found)?;
        query(
            "UPDATE offboard.decommission_requests SET stalled_at = coalesce(stalled_at, now()), \
             state = CASE WHEN state = 'running' THEN 'pending' ELSE state END WHERE id = $1 AND state IN ('running', 'finishing')",
        )
        .int(id)
        .execute(conn)?;
        requests::explain(conn, &[id], Some(&why))
    })
    .await?;
    manifest::abandon_for(app, owner(id)).await
}

/// The pending requests that a doubt or a refusal has stopped, and that nobody has approved or retried since.
pub fn sent_back(conn: &mut PgConnection) -> Result<Vec<i64>> {
    query("SELECT id FROM offboard.decommission_requests WHERE state = 'pending' AND stalled_at IS NOT NULL")
        .column(conn)
}
