//! The request table in short.

use std::collections::BTreeMap;

use anyhow::Result;
use diesel::dsl::{count_star, sql};
use diesel::prelude::*;
use diesel::sql_types::Bool;
use serde::Serialize;
use strum::IntoEnumIterator;

use crate::db::query;
use crate::db::schema::decommission_requests::{self as requests, dsl};
use crate::requests::{Request, State, admission};
use crate::settings::Worker;

const OPEN_SHOWN: i64 = 5;
const FAILURES_SHOWN: i64 = 3;

pub(super) const IS_RECENT_FAILURE: &str = include_str!("recent_failure.sql");
pub(super) const IS_BRAKED: &str = "state = 'pending' AND braked_at IS NOT NULL AND approved_at IS NULL";

const LONGEST_STALL: &str = "SELECT extract(epoch FROM now() - stalled_at) FROM offboard.decommission_requests \
     WHERE stalled_at IS NOT NULL ORDER BY stalled_at LIMIT 1";

#[derive(Debug, Serialize)]
pub struct Queue {
    pub by_state: BTreeMap<State, u64>,
    /// The oldest few.
    pub open: Vec<Request>,
    /// The latest few that failed or were rejected.
    pub recent_failures: Vec<Request>,
    pub recently_failed: u64,
    pub recently_rejected: u64,
    /// How many the brake has stopped.
    pub braked: u64,
    pub oldest_due_seconds: Option<f64>,
    pub longest_stall_seconds: Option<f64>,
}

impl Queue {
    pub fn open_count(&self) -> u64 {
        State::OPEN.iter().map(|state| self.by_state[state]).sum()
    }
}

pub(super) fn read(conn: &mut PgConnection, worker: &Worker) -> Result<Queue> {
    let open = requests::table.filter(dsl::state.eq_any(State::open_names()));
    let failures = requests::table.filter(sql::<Bool>(IS_RECENT_FAILURE));
    let recent = count_by_state(conn, IS_RECENT_FAILURE)?;
    Ok(Queue {
        by_state: count_by_state(conn, "true")?,
        open: open.order(dsl::id).limit(OPEN_SHOWN).select(Request::as_select()).load(conn)?,
        recent_failures: failures
            .order(dsl::id.desc())
            .limit(FAILURES_SHOWN)
            .select(Request::as_select())
            .load(conn)?,
        recently_failed: recent[&State::Failed] + recent[&State::Cancelled],
        recently_rejected: recent[&State::Rejected],
        braked: count_by_state(conn, IS_BRAKED)?[&State::Pending],
        oldest_due_seconds: admission::longest_wait(conn, worker)?,
        longest_stall_seconds: query(LONGEST_STALL).column(conn)?.pop(),
    })
}

fn count_by_state(conn: &mut PgConnection, condition: &str) -> Result<BTreeMap<State, u64>> {
    let counts = requests::table.filter(sql::<Bool>(condition)).group_by(dsl::state).select((dsl::state, count_star()));
    let mut by_state: BTreeMap<State, u64> = State::iter().map(|state| (state, 0)).collect();
    for (state, count) in counts.load::<(String, i64)>(conn)? {
        by_state.insert(state.parse()?, count as u64);
    }
    Ok(by_state)
}
