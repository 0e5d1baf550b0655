//! The problems that belong to requests: which requests have each, why, and what to do.

use anyhow::Result;
use diesel::PgConnection;
use diesel::dsl::sql;
use diesel::prelude::*;
use diesel::sql_types::Bool;
use itertools::Itertools;
use strum::{Display, EnumIter, EnumString, IntoEnumIterator};

use super::problems::{Case, Kind, Problem};
use super::queue::{IS_BRAKED, IS_RECENT_FAILURE};
use crate::db::schema::decommission_requests::{self as requests, dsl};
use crate::evidence::doubts;
use crate::evidence::search::record;
use crate::outbox;
use crate::requests::Request;
use crate::requests::admission::AWAITED_TENANTS;
use crate::tenants::changed;
use crate::words::{count, shell_word};

const CASES_SHOWN: i64 = 3;

const IS_HELD: &str = "coalesce(tenant_key, tenant_id) IN (SELECT tenant_id FROM offboard.held_tenants)";

#[derive(Debug, Clone, Copy, PartialEq, Display, EnumString, EnumIter)]
#[strum(serialize_all = "lowercase")]
pub enum Concern {
    Braked,
    Held,
    Doubted,
    Stalled,
    Failed,
    Rejected,
    Stuck,
    Traces,
}

impl Concern {
    /// Of a row of the request table.
    pub fn condition(self) -> String {
        let is_doubted = format!("id IN (SELECT request_id {})", doubts::WAITING);
        let condition = match self {
            Concern::Braked => IS_BRAKED.to_owned(),
            Concern::Held => {
                format!(
                    "state IN ('pending', 'running', 'finishing') AND (not_before > now()) IS NOT TRUE \
                     AND ({IS_HELD} OR EXISTS ({AWAITED_TENANTS} INTERSECT SELECT tenant_id FROM offboard.held_tenants))"
                )
            }
            Concern::Doubted => is_doubted,
            Concern::Stalled => format!("stalled_at IS NOT NULL AND NOT {is_doubted}"),
            Concern::Failed => format!("state IN ('failed', 'cancelled') AND {IS_RECENT_FAILURE}"),
            Concern::Rejected => format!("state = 'rejected' AND {IS_RECENT_FAILURE}"),
            Concern::Stuck => format!("id IN ({})", outbox::stuck_requests()),
            Concern::Traces => format!("id IN ({})", record::FAILED),
        };
        format!("({condition})")
    }

    /// What is the matter with `subject`, which is one request or several.
    pub fn headline(self, subject: &str) -> String {
        match self {
            Concern::Braked => format!("The brake has stopped {subject}"),
            Concern::Held => format!("A legal hold keeps back {subject}"),
            Concern::Doubted => format!("Doubts about the policy have stopped {subject}"),
            Concern::Stalled => format!("A lock or a refusal has stalled {subject}"),
            Concern::Failed => format!("{subject} failed in the last 7 days"),
            Concern::Rejected => format!("Verification rejected {subject} in the last 7 days"),
            Concern::Stuck => format!("The outbox is stuck on the work of {subject}"),
            Concern::Traces => format!("The search for traces has not cleared {subject}"),
        }
    }

    /// The next step for that request, or for any.
    pub fn remedy(self, request: Option<&Request>) -> String {
        let id = request.map_or("REQUEST".to_owned(), |request| request.id.to_string());
        let key = request.map_or("TENANT", Request::tenant);
        let person = request.and_then(Request::person);
        match self {
            Concern::Braked => "see `offboard approve`".to_owned(),
            Concern::Held => {
                // A person is held through the system tenant.
                let tenant = shell_word(if person.is_some() { "TENANT" } else { key });
                format!("once the hold may end, run `offboard hold lift --tenant {tenant} --reason TEXT`")
            }
            Concern::Doubted => {
                format!("mend the policy or the rows, or review with `offboard approve {}`", changed::typed_item(key))
            }
            Concern::Stalled => format!("mend the cause; `offboard retry {id}` then tries at once"),
            Concern::Failed | Concern::Rejected if request.is_some_and(|request| request.split_at.is_some()) => {
                format!("it is half split; `offboard undo {id}` takes that back, and a new request finishes it")
            }
            Concern::Failed => format!("mend the cause, and then run `offboard retry {id}`"),
            Concern::Rejected => "correct what is wrong, and ask again".to_owned(),
            Concern::Stuck => "see `offboard outbox list`".to_owned(),
            Concern::Traces => {
                let of = person.map_or(shell_word(key), |it| {
                    format!("--person {} {}", shell_word(&it.table), shell_word(&it.key))
                });
                format!("`offboard verify {of}` gives the remedy")
            }
        }
    }

    pub fn cause(self, conn: &mut PgConnection, request: &Request) -> Result<String> {
        let cause = match self {
            Concern::Doubted => Some(doubts::of_request(conn, request.id)?.iter().join(". ")),
            Concern::Stuck => outbox::last_error(conn, request.id)?,
            Concern::Traces => record::last(conn, request.id)?.map(|search| {
                let what = if search.traces > 0 { "has left traces" } else { "could not be searched for everywhere" };
                format!("{what}: {}", search.places.join(", "))
            }),
            _ => None,
        };
        Ok(cause.unwrap_or_else(|| request.progress()))
    }

    fn kind(self) -> Kind {
        match self {
            Concern::Braked => Kind::Brake,
            Concern::Held => Kind::Hold,
            Concern::Doubted => Kind::Doubt,
            Concern::Stalled => Kind::Stall,
            Concern::Failed => Kind::Failure,
            Concern::Rejected => Kind::Rejection,
            Concern::Stuck => Kind::Outbox,
            Concern::Traces => Kind::Trace,
        }
    }
}

/// A problem for each concern that some request has, with the latest few of them.
pub(super) fn problems(conn: &mut PgConnection) -> Result<Vec<Problem>> {
    let mut problems = Vec::new();
    for concern in Concern::iter() {
        let concerned = requests::table.filter(sql::<Bool>(&concern.condition()));
        let total = concerned.clone().count().get_result::<i64>(conn)? as u64;
        if total == 0 {
            continue;
        }
        let latest: Vec<Request> =
            concerned.order(dsl::id.desc()).limit(CASES_SHOWN).select(Request::as_select()).load(conn)?;
        let remedy = concern.remedy(latest.first().filter(|_| total == 1));
        let text = format!("{}; {remedy}", concern.headline(&count(total, "request")));
        let cases = latest.iter().map(|request| concern.cause(conn, request).map(|cause| Case::new(request, cause)));
        let cases = cases.collect::<Result<_>>()?;
        problems.push(Problem { kind: concern.kind(), count: total, text, concern: Some(concern), cases });
    }
    Ok(problems)
}

pub fn of_request(conn: &mut PgConnection, id: i64) -> Result<Vec<Concern>> {
    let mut found = Vec::new();
    for concern in Concern::iter() {
        let concerned = requests::table.find(id).filter(sql::<Bool>(&concern.condition()));
        found.extend((concerned.count().get_result::<i64>(conn)? > 0).then_some(concern));
    }
    Ok(found)
}
