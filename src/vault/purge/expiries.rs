//! Moves blocks' expiries out. They never move in, not even when a restored backup has a split repeated.

use std::collections::BTreeMap;

use anyhow::Result;
use diesel::PgConnection;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::db::query;
use crate::plan::{OUTLAST_NEEDERS, Plan, Retention};

/// What a lost split's expiries rested on, and the restored database may not have.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Terms {
    pub retentions: Vec<Retention>,
    /// The dates that a row newer than the backup may have given, by `offboard.digest`, in seconds since 1970.
    pub dates: BTreeMap<String, i64>,
}

/// To what today's `retain` gives.
pub fn extend(conn: &mut PgConnection, plan: &Plan) -> Result<()> {
    extend_to(conn, &plan.retentions_by_table(), None)
}

/// Call it after the request's last chunk. It does nothing unless that is a repeat.
pub fn outlast_the_first(conn: &mut PgConnection, plan: &Plan, request: i64, tenant: &str) -> Result<()> {
    let select = "SELECT earlier_terms FROM offboard.decommission_requests WHERE id = $1";
    let Some(Terms { retentions, dates }) = query(select).int(request).value(conn)? else { return Ok(()) };
    let first = "to_timestamp(($1 ->> offboard.digest(object_table, object_key))::bigint)";
    let redate =
        format!("UPDATE offboard.blocks SET dated_at = {first} WHERE $2 = ANY (tenants) AND dated_at < {first}");
    query(redate).json(json!(dates)).text(tenant).execute(conn)?;
    extend_to(conn, &[retentions, plan.retentions_by_table()].concat(), Some(tenant))?;
    let forget = "UPDATE offboard.decommission_requests SET earlier_terms = NULL WHERE id = $1";
    query(forget).int(request).execute(conn).map(drop)
}

fn extend_to(conn: &mut PgConnection, retentions: &[Retention], tenant: Option<&str>) -> Result<()> {
    let extended = query(include_str!("extend.sql")).json(json!(retentions)).text(tenant).execute(conn)?;
    // A split dates the blocks that it needs, so this long statement can matter only now, or before one is purged.
    let is_due = "SELECT FROM offboard.blocks WHERE needed AND expires_at <= now() LIMIT 1";
    if extended > 0 || query(is_due).execute(conn)? > 0 {
        query(OUTLAST_NEEDERS).execute(conn)?;
    }
    Ok(())
}
