//! The request table.
//!
//! ```text
//! pending ─→ running ─→ finishing ─→ done
//!    │ ↑      │   │         └──────────┴─→ undoing ─→ undone
//!    │ └ failed   │
//!    └────────────┴─→ rejected, cancelled
//! ```
//!
//! The row is the only authority, and no daemon owns it. Each step is one transaction that reads
//! the state under the work lock, so any daemon may take the next step, and a crash costs nothing.

pub mod admission;
pub mod disabling;
pub mod erasure;
mod flag;
pub mod intake;
mod sessions;
mod state;
pub mod steps;
pub mod stopped;
pub mod suspension;
pub mod undoing;
pub mod verification;
mod wording;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use diesel::dsl::{now, sql};
use diesel::expression::SqlLiteral;
use diesel::prelude::*;
use diesel::sql_types::{Nullable, Timestamptz};
use serde::Serialize;
use serde_json::Value;
pub use state::State;

use crate::audit::{self, Entry};
use crate::db::schema::decommission_requests::{self as requests, dsl};
use crate::declined::{Absent, refuse};
use crate::plan::Successor;
use crate::split::receipt::Receipt;

type Time = Nullable<Timestamptz>;

#[derive(Debug, Clone, Queryable, Selectable, Serialize)]
#[diesel(table_name = requests)]
pub struct Request {
    pub id: i64,
    pub tenant_id: String,
    pub tenant_name: String,
    pub display_name: String,
    pub successor_id: Option<String>,
    pub successor_name: Option<String>,
    pub reason: Option<String>,
    pub requested_by: Option<String>,
    pub api_key: Option<String>,
    #[diesel(deserialize_as = String)]
    pub state: State,
    pub error: Option<String>,
    pub receipt: Option<Value>,
    pub not_before: Option<DateTime<Utc>>,
    pub created_at: DateTime<Utc>,
    pub suspended_at: Option<DateTime<Utc>>,
    pub started_at: Option<DateTime<Utc>>,
    pub split_at: Option<DateTime<Utc>>,
    pub finished_at: Option<DateTime<Utc>>,
    /// The end of the undo window, from `done` for as long as the journal exists. A legal hold keeps it past this.
    #[diesel(select_expression = sql::<Time>("CASE WHEN final_at IS NULL THEN finished_at + undo_for END"))]
    #[diesel(select_expression_type = SqlLiteral<Time>)]
    pub undo_until: Option<DateTime<Utc>>,
    /// Since when nothing of the split can be taken back.
    pub final_at: Option<DateTime<Utc>>,
    pub rows_done: i64,
    pub rows_left: i64,
    /// Since when a lock or a refusal has kept it from going on.
    pub stalled_at: Option<DateTime<Utc>>,
    #[serde(skip)]
    pub logged_out_at: Option<DateTime<Utc>>,
    #[serde(skip)]
    pub cut_at: Option<DateTime<Utc>>,
    /// When its last chunk had committed.
    #[serde(skip)]
    pub left_at: Option<DateTime<Utc>>,
    #[serde(skip)]
    pub swept_at: Option<DateTime<Utc>>,
    #[serde(skip)]
    pub tenant_key: Option<String>,
    #[serde(skip)]
    pub disabled_before: Option<String>,
    #[serde(skip)]
    pub disabled_from: Option<Value>,
    /// Who has asked for it to be cancelled, while that is still to be done.
    #[serde(skip)]
    pub withdrawn_by: Option<String>,
}

#[derive(Debug, Clone, Default, Insertable)]
#[diesel(table_name = requests)]
pub struct NewRequest {
    pub tenant_id: String,
    pub tenant_name: String,
    pub display_name: String,
    pub successor_id: Option<String>,
    pub successor_name: Option<String>,
    pub reason: Option<String>,
    pub requested_by: Option<String>,
    pub not_before: Option<DateTime<Utc>>,
    pub api_key: Option<String>,
}

impl Request {
    /// The tenant's key, which every request past `pending` has.
    pub fn tenant(&self) -> &str {
        self.tenant_key.as_deref().unwrap_or(&self.tenant_id)
    }

    /// `None` too if it gives only one of the two texts, for which it is rejected.
    pub fn successor(&self) -> Option<Successor> {
        self.successor_id.clone().zip(self.successor_name.clone()).map(|(id, name)| Successor { id, name })
    }

    /// Whether some of its chunks have committed, and not all.
    pub fn is_half_split(&self) -> bool {
        self.state == State::Finishing && self.left_at.is_none()
    }

    /// Whether it only waits for the daemon to cancel it.
    pub fn is_withdrawn(&self) -> bool {
        self.withdrawn_by.is_some() && matches!(self.state, State::Pending | State::Running)
    }

    pub fn read_receipt(&self) -> Result<Receipt> {
        Ok(self.receipt.clone().map(serde_json::from_value).transpose()?.unwrap_or_default())
    }
}

pub fn insert(conn: &mut PgConnection, request: &NewRequest) -> Result<i64> {
    Ok(diesel::insert_into(requests::table).values(request).returning(dsl::id).get_result(conn)?)
}

pub fn find(conn: &mut PgConnection, id: i64) -> Result<Option<Request>> {
    Ok(requests::table.find(id).select(Request::as_select()).first(conn).optional()?)
}

pub fn get(conn: &mut PgConnection, id: i64) -> Result<Request> {
    find(conn, id)?.with_context(|| {
        Absent(format!(
            "there is no request {id}; `offboard audit --action request.created` lists those that there are"
        ))
    })
}

/// Oldest first.
pub fn in_states(conn: &mut PgConnection, states: &[State]) -> Result<Vec<Request>> {
    let states = states.iter().map(State::to_string);
    Ok(requests::table.filter(dsl::state.eq_any(states)).order(dsl::id).select(Request::as_select()).load(conn)?)
}

/// Queues a failed request again, to be verified and counted by the brake afresh. One that has stalled is tried at once.
pub fn retry(conn: &mut PgConnection, id: i64, actor: &str) -> Result<Request> {
    let never: Option<DateTime<Utc>> = None;
    let queued = diesel::update(requests::table.find(id).filter(dsl::state.eq(State::Failed.to_string())))
        .set((
            dsl::state.eq(State::Pending.to_string()),
            dsl::error.eq(None::<String>),
            // The journal of a half split is filed under it.
            dsl::tenant_key.eq(diesel::dsl::case_when(dsl::split_at.is_not_null(), dsl::tenant_key)),
            (
                dsl::started_at.eq(never),
                dsl::finished_at.eq(never),
                dsl::braked_at.eq(never),
                dsl::approved_at.eq(never),
                dsl::suspended_at.eq(never),
                dsl::logged_out_at.eq(never),
                dsl::cut_at.eq(never),
                dsl::stalled_at.eq(never),
            ),
        ))
        .execute(conn)?;
    let stalled = requests::table.find(id).filter(dsl::stalled_at.is_not_null());
    let anew = diesel::dsl::case_when(dsl::state.ne(State::Pending.to_string()), now.into_sql::<Timestamptz>());
    if queued + diesel::update(stalled).set(dsl::stalled_at.eq(anew)).execute(conn)? == 0 {
        refuse!("request {id} is {}, and only a failed one can be retried", get(conn, id)?.state);
    }
    let subject = &format!("request {id}");
    audit::record(conn, Entry { actor, action: "request.retried", subject, ..Entry::default() })?;
    get(conn, id)
}

/// Takes the request from one state to a final one. False if it was not in the first.
pub(super) fn end(
    conn: &mut PgConnection,
    id: i64,
    from: State,
    to: State,
    error: Option<&str>,
    actor: &str,
) -> Result<bool> {
    let ended = diesel::update(requests::table.find(id).filter(dsl::state.eq(from.to_string())))
        .set((
            dsl::state.eq(to.to_string()),
            dsl::error.eq(error),
            dsl::finished_at.eq(now),
            dsl::stalled_at.eq(None::<DateTime<Utc>>),
        ))
        .execute(conn)?;
    if ended > 0 {
        // What was to come before its split is dropped at its next try, and would be a problem until then.
        crate::outbox::retry_for(conn, id)?;
        let (action, subject) = (&format!("request.{to}"), &format!("request {id}"));
        audit::record(conn, Entry { actor, action, subject, reason: error, detail: None })?;
        tracing::info!(request = id, error, "the request is {to}");
    }
    Ok(ended > 0)
}

/// Says why open requests are waiting, or that they no longer are.
pub(super) fn explain(conn: &mut PgConnection, ids: &[i64], why: Option<&str>) -> Result<()> {
    let requests = set_error(conn, ids, why)?;
    if let Some(why) = why.filter(|_| requests > 0) {
        tracing::warn!(request = ids[0], requests, why, "waiting");
    }
    Ok(())
}

/// As `explain`, for a request that waits for something that is expected to pass, and so has not stalled.
fn wait(conn: &mut PgConnection, id: i64, why: Option<&str>) -> Result<()> {
    unstall(conn, id)?;
    explain(conn, &[id], why)
}

/// As `wait`, where waiting is the usual course and so no cause for a warning.
fn wait_quietly(conn: &mut PgConnection, id: i64, why: &str) -> Result<()> {
    unstall(conn, id)?;
    if set_error(conn, &[id], Some(why))? > 0 {
        tracing::info!(request = id, why, "waiting");
    }
    Ok(())
}

/// As `explain`, for a request that cannot go on, which `status` then counts as a problem.
fn stall(conn: &mut PgConnection, id: i64, why: &str) -> Result<()> {
    let open = requests::table.find(id).filter(dsl::state.eq_any(State::open_names()));
    diesel::update(open.filter(dsl::stalled_at.is_null())).set(dsl::stalled_at.eq(now)).execute(conn)?;
    explain(conn, &[id], Some(why))
}

/// Returns for how many of the requests that is news.
fn set_error(conn: &mut PgConnection, ids: &[i64], why: Option<&str>) -> Result<usize> {
    let open = requests::table.filter(dsl::id.eq_any(ids)).filter(dsl::state.eq_any(State::open_names()));
    Ok(diesel::update(open.filter(dsl::error.is_distinct_from(why))).set(dsl::error.eq(why)).execute(conn)?)
}

fn unstall(conn: &mut PgConnection, id: i64) -> Result<()> {
    let stalled = requests::table.find(id).filter(dsl::stalled_at.is_not_null());
    Ok(diesel::update(stalled).set(dsl::stalled_at.eq(None::<DateTime<Utc>>)).execute(conn).map(drop)?)
}
