//! The end of the time in which a split can be undone.

use anyhow::Result;
use chrono::{DateTime, Utc};
use diesel::PgConnection;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::files;
use crate::app::App;
use crate::audit::{self, Entry};
use crate::db::query;
use crate::files::inventory::{self, FORERUNNERS};
use crate::journal::{self, Kind};
use crate::ledger;
use crate::seal::Seal;
use crate::split::decide::pins;
use crate::vault::pieces;
use crate::words::time;

/// The requests that were undone in time, before a backup was restored. Their windows wait for the replay.
pub const UNDOS_TO_REPLAY: &str =
    "SELECT (step ->> 'request')::bigint FROM offboard.replays WHERE step ->> 'do' = 'undo'";
/// A request that has no window can have a journal too: the files that a replay has found for it.
const DUE: &str = "SELECT request_id, tenant_id FROM offboard.undo_windows WHERE until <= now() \
    UNION SELECT id, tenant_key FROM offboard.decommission_requests \
    WHERE state = 'done' AND final_at IS NOT NULL AND id IN (SELECT request_id FROM offboard.journal WHERE kind = 'files')";

/// A request that has a journal.
#[derive(Debug, Serialize, Deserialize)]
pub struct Window {
    pub request_id: i64,
    /// `None` while the request is under way.
    pub until: Option<DateTime<Utc>>,
    pub is_held: bool,
    pub rows: u64,
    pub files: u64,
}

impl Window {
    /// Completes "a copy is kept …".
    pub fn end_in_words(&self) -> String {
        match self.until {
            _ if self.is_held => "while the tenant is under a legal hold".to_owned(),
            Some(until) => format!("until {}", time(until)),
            None => "while the request is under way, and for worker.undo after".to_owned(),
        }
    }
}

/// One tenant's, or everyone's, the first to close first.
pub fn open(conn: &mut PgConnection, tenant: Option<&str>) -> Result<Vec<Window>> {
    query(
        "SELECT request_id, until, tenant_id IN (SELECT tenant_id FROM offboard.held_tenants) AS is_held, \
         coalesce(sum(lines) FILTER (WHERE kind IN ('rows', 'moves', 'tombstones')), 0) AS rows, \
         coalesce(sum(lines) FILTER (WHERE kind = 'files'), 0) AS files \
         FROM offboard.undo_windows LEFT JOIN offboard.journal USING (request_id) \
         WHERE $1 IS NULL OR tenant_id = $1 GROUP BY 1, 2, 3 ORDER BY 2, 1",
    )
    .text(tenant)
    .rows(conn)
}

/// Closes each window whose time is up and that no legal hold covers. True if there was one.
pub async fn close_lapsed(app: &App) -> Result<bool> {
    let closed = close_each(app, DUE).await;
    Ok(close_forerunners(app).await? | closed?)
}

/// Destroys the copies that a lost split has made, where its tenant has since left for good by another request.
pub async fn close_forerunners(app: &App) -> Result<bool> {
    if app.db.transaction(|conn| query(unhindered(FORERUNNERS)).execute(conn)).await? == 0 {
        return Ok(false);
    }
    inventory::recover(app).await?;
    close_each(app, FORERUNNERS).await
}

/// Those of the requests that `due` selects, each with its tenant, that no hold and no replay keeps open.
fn unhindered(due: &str) -> String {
    format!(
        "SELECT request_id FROM ({due}) due (request_id, tenant_id) \
         WHERE tenant_id NOT IN (SELECT tenant_id FROM offboard.held_tenants) AND request_id NOT IN ({UNDOS_TO_REPLAY}) ORDER BY 1"
    )
}

async fn close_each(app: &App, due: &'static str) -> Result<bool> {
    let lapsed: Vec<i64> = app.db.transaction(move |conn| query(unhindered(due)).column(conn)).await?;
    // One journal that does not open keeps no other from closing.
    let mut outcome = Ok(());
    for &id in &lapsed {
        app.off_thread(ledger::hold).await?;
        let seal = app.off_thread(App::seal).await?;
        let still = format!("SELECT FROM ({}) lapsed WHERE request_id = $1", unhindered(due));
        let close_if_still = move |conn: &mut PgConnection| match query(&still).int(id).execute(conn)? {
            0 => Ok(()),
            _ => close(conn, &seal, id, audit::OFFBOARD),
        };
        outcome = outcome.and(app.exclusively(close_if_still).await);
    }
    outcome.map(|()| !lapsed.is_empty())
}

/// Destroys the journal, and lets the `final` hooks go.
pub fn close(conn: &mut PgConnection, seal: &Seal, id: i64, actor: &str) -> Result<()> {
    let close = "UPDATE offboard.decommission_requests SET final_at = now() WHERE id = $1 RETURNING coalesce(tenant_key, tenant_id)";
    let tenant: String = query(close).int(id).value(conn)?;
    destroy(conn, seal, id, &tenant)?;
    let (subject, detail) = (&format!("request {id}"), Some(json!({ "tenant_id": tenant })));
    audit::record(conn, Entry { actor, action: "request.finalised", subject, reason: None, detail })
}

pub(super) fn destroy(conn: &mut PgConnection, seal: &Seal, id: i64, tenant: &str) -> Result<()> {
    for pack in journal::list(conn, id, &[Kind::Files])? {
        files::destroy(conn, seal, &pack, tenant)?;
    }
    let packs = "DELETE FROM offboard.journal WHERE request_id = $1 RETURNING -id";
    let kept: Vec<i64> = query(packs).int(id).column(conn)?;
    pieces::destroy(conn, &kept)?;
    pins::forget(conn, tenant)?;
    query("DELETE FROM offboard.journal_skips WHERE request_id = $1").int(id).execute(conn).map(drop)
}
