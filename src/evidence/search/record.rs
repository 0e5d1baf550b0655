//! Each departure's last search, for `status` and the certificate.

use anyhow::Result;
use chrono::{DateTime, Utc};
use diesel::PgConnection;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Findings;
use crate::db::query;

#[derive(Debug, Serialize, Deserialize)]
pub struct Searched {
    pub tenant_id: String,
    /// When it began.
    pub searched_at: DateTime<Utc>,
    /// In how many rows and files it found a trace that the policy does not allow.
    pub traces: u64,
    /// How many tables and stores it did not read.
    pub unread: u64,
    /// The columns and stores that make `verify` fail.
    pub places: Vec<String>,
}

const SELECT: &str = "SELECT tenant_key AS tenant_id, searched_at, traces, unread, places \
                      FROM offboard.searches JOIN offboard.decommission_requests ON id = request_id";

/// The departures whose last search failed, and whose marks are still kept.
pub const FAILED: &str = "SELECT request_id FROM offboard.searches WHERE places <> '{}' \
    AND request_id IN (SELECT request_id FROM offboard.departed_tenants JOIN offboard.marks USING (tenant_id))";

/// Of two searches that overlap, the one that began later stands. `overdue` has the places and the numbers of the
/// tenant's own rows and files that should have gone.
pub fn put(
    conn: &mut PgConnection,
    request: i64,
    began: DateTime<Utc>,
    findings: &Findings,
    overdue: &[(String, u64)],
) -> Result<()> {
    let failing = findings.failing().map(|finding| (finding.place.clone(), finding.count.unwrap_or_default()));
    let failing = failing.chain(overdue.iter().cloned()).collect_vec();
    let traces: u64 = failing.iter().map(|(_, count)| count).sum();
    let allowed: u64 = findings.0.iter().filter(|finding| finding.is_allowed).filter_map(|finding| finding.count).sum();
    let unread = findings.0.iter().filter(|finding| finding.count.is_none()).count();
    let places = failing.into_iter().map(|(place, _)| place).unique().collect_vec();
    query(
        "INSERT INTO offboard.searches VALUES ($1, $2::timestamptz, $3, $4, $5, $6) ON CONFLICT (request_id) DO UPDATE \
         SET searched_at = excluded.searched_at, traces = $3, unread = $4, places = $5, allowed = $6 \
         WHERE searches.searched_at <= excluded.searched_at",
    )
    .int(request)
    .text(&*began.to_rfc3339())
    .int(traces as i64)
    .int(unread as i64)
    .texts(&places)
    .int(allowed as i64)
    .execute(conn)
    .map(drop)
}

pub fn last(conn: &mut PgConnection, request: i64) -> Result<Option<Searched>> {
    Ok(query(format!("{SELECT} WHERE id = $1")).int(request).rows(conn)?.pop())
}

/// The first few of [`FAILED`].
pub fn failed(conn: &mut PgConnection) -> Result<Vec<Searched>> {
    query(format!("{SELECT} WHERE id IN ({FAILED}) ORDER BY id LIMIT 10")).rows(conn)
}
