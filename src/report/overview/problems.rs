//! The one list of what needs a person. `status` prints it, the console shows it, and the alert rules read its metric.

use std::fmt;

use anyhow::Result;
use chrono::TimeDelta;
use diesel::PgConnection;
use serde::{Serialize, Serializer};

use super::Overview;
use super::concerns::{self, Concern};
use crate::diagnostic::Misfit;
use crate::requests::{Request, State};
use crate::vault::inspection;
use crate::words::{count, time};

/// How late a request or a cleanup may be before someone should look.
const PATIENCE: TimeDelta = TimeDelta::hours(1);

/// In the order of the list. Each has a rule in `deploy/alerts.yml`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Standstill,
    Replay,
    Drift,
    Edit,
    Pause,
    Brake,
    Hold,
    Doubt,
    Stall,
    Failure,
    Rejection,
    LateRequest,
    Outbox,
    Tombstone,
    Trace,
    FailedCleanup,
    LateCleanup,
    Vault,
}

#[derive(Debug)]
pub struct Problem {
    pub kind: Kind,
    /// How many requests, edits, steps or rows it is about; 1 if it is about none.
    pub count: u64,
    /// What is the matter, and the next step.
    pub text: String,
    /// What its requests have in common, if it is about some.
    pub concern: Option<Concern>,
    /// The latest few of those.
    pub cases: Vec<Case>,
}

#[derive(Debug)]
pub struct Case {
    pub request: i64,
    pub subject: String,
    pub cause: String,
}

impl Problem {
    /// How many of its requests are not among the cases.
    pub fn more(&self) -> u64 {
        self.concern.map_or(0, |_| self.count - self.cases.len() as u64)
    }
}

/// As one text, which is what scripts expect.
impl Serialize for Problem {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let cases: String = self.cases.iter().map(|case| format!("; {case}")).collect();
        serializer.serialize_str(&format!("{}{cases}", self.text))
    }
}

impl Case {
    pub fn new(request: &Request, cause: String) -> Case {
        Case { request: request.id, subject: request.subject(), cause }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "request {}, {}: {}", self.request, self.subject, self.cause)
    }
}

pub(super) fn list(conn: &mut PgConnection, overview: &Overview) -> Result<Vec<Problem>> {
    let mut problems = concerns::problems(conn)?;
    let outbox = &overview.outbox;
    // A cleanup's work belongs to no request.
    let ownerless =
        (outbox.stuck_count > 0 && problems.iter().all(|problem| problem.kind != Kind::Outbox)).then(|| {
            let items = count(outbox.stuck_count, "item");
            (Kind::Outbox, outbox.stuck_count, format!("The outbox is stuck on {items}; see `offboard outbox list`"))
        });
    let vault = inspection::problems(conn)?.into_iter().map(|text| (Kind::Vault, 1, text));
    let general = stops(overview).into_iter().chain(delays(overview)).chain(ownerless).chain(vault);
    problems.extend(general.map(|(kind, count, text)| Problem { kind, count, text, concern: None, cases: Vec::new() }));
    problems.sort_by_key(|problem| problem.kind);
    Ok(problems)
}

/// What offboard refuses to do until someone acts.
fn stops(overview: &Overview) -> Vec<(Kind, u64, String)> {
    let Overview { standstill, failed_replays, policy_drift, unapproved_edits, .. } = overview;
    let mut stops = Vec::new();
    stops.extend(standstill.iter().map(|why| (Kind::Standstill, 1, format!("offboard has stopped: {why}"))));
    if let Some(step) = failed_replays.first() {
        let steps = failed_replays.len() as u64;
        let failed = format!("`offboard replay` has failed at {}", count(steps, "step"));
        stops.push((Kind::Replay, steps, format!("{failed}; mend the cause, and run it again. {step}")));
    }
    stops.extend(policy_drift.iter().map(|drift| (Kind::Drift, 1, format!("No split or cleanup can run: {drift}"))));
    // The daemon reads its settings once, so it can refuse a policy that passes with today's.
    let mut errors = overview.requests.open.iter().filter_map(|request| request.error.as_ref());
    if let Some(error) = errors.find(|error| policy_drift.is_none() && error.starts_with(Misfit::HEAD)) {
        let remedy =
            "The policy passes here, but not when the daemon last tried; restart it if the settings have changed";
        stops.push((Kind::Drift, 1, format!("{remedy}. It said that {error}")));
    }
    if !unapproved_edits.is_empty() {
        let edits = unapproved_edits.len() as u64;
        let waits = format!("The cleanup waits for `offboard approve` after {}", count(edits, "risky edit"));
        stops.push((Kind::Edit, edits, format!("{waits}: {}", unapproved_edits.join("; "))));
    }
    if let Some(first) = overview.changed_tombstones.first() {
        let rows = overview.changed_tombstone_count;
        let more = match rows - first.rows {
            0 => String::new(),
            others => format!(". `offboard approve` lists {}", count(others, "other")),
        };
        stops.push((Kind::Tombstone, rows, format!("Changed tombstones are left alone: {}{more}", first.advice())));
    }
    stops
}

/// What should have happened by now.
fn delays(overview: &Overview) -> Vec<(Kind, u64, String)> {
    let Overview { requests, cleanup, blocks, .. } = overview;
    let mut delays = Vec::new();
    let mut note = |kind, text| delays.push((kind, 1, text));
    if let Some(pause) = &overview.pause {
        if blocks.overdue > 0 {
            note(Kind::Pause, format!("The purge of {} waits: {pause}", count(blocks.overdue, "lapsed block")));
        }
        if [State::Running, State::Finishing, State::Undoing].iter().any(|state| requests.by_state[state] > 0) {
            note(Kind::Pause, format!("The requests under way are paused: {pause}"));
        }
    }
    // The brake or the drift would explain a long wait.
    let waited = requests.oldest_due_seconds.unwrap_or_default();
    if waited > PATIENCE.as_seconds_f64() && requests.braked == 0 && overview.policy_drift.is_none() {
        let text = "A request has been due for over an hour and has not split; is the daemon running?";
        note(Kind::LateRequest, text.to_owned());
    }
    if let Some(last) = cleanup.failure() {
        let error = last.error.as_deref().unwrap_or_default();
        note(Kind::FailedCleanup, format!("The last cleanup was {}: {error}", last.outcome));
    }
    let late = match cleanup.next_due {
        Some(due) if overview.at - due > PATIENCE => Some(format!("The cleanup due at {} has not finished", time(due))),
        None if blocks.overdue > 0 => Some("Blocks have lapsed and no cleanup has ever run".to_owned()),
        _ => None,
    };
    if let Some(late) = late {
        note(Kind::LateCleanup, format!("{late}; is the daemon running?"));
    }
    delays
}
