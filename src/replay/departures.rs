//! Brings each request to where the ledger left it.

use anyhow::Result;
use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::Deserialize;

use super::Pass;
use super::later::{self, Step};
use super::story::{self, Story};
use crate::db::query;
use crate::diagnostic::Code;
use crate::evidence::doubts;
use crate::files::archives;
use crate::ledger::missed::Missed;
use crate::plan::is_person;
use crate::requests::verification::{self, Claim, Rejection};
use crate::requests::{self, Request, State, disabling};
use crate::tenants::person::Refusal;

const REVIVED: &str = "it was not repeated after a backup was restored, since its tenant had been declared live";
/// The undo was in time, however long ago that was.
const REOPEN: &str = "UPDATE offboard.decommission_requests SET undo_for = now() - finished_at + undo_for WHERE id = $1 AND finished_at IS NOT NULL";
const REJECT: &str = "UPDATE offboard.decommission_requests \
    SET state = 'rejected', error = $2, finished_at = now(), replayed_at = now(), confirm_hash = NULL WHERE id = $1";
const CANCEL: &str = "UPDATE offboard.decommission_requests SET state = 'cancelled' WHERE id = $1";
/// Its split is not repeated, but stays on the record.
const AS_UNDONE: &str = "UPDATE offboard.decommission_requests r SET state = 'undone', finished_at = $3::timestamptz, \
    tenant_key = lost.tenant_key, suspended_at = lost.suspended_at, split_at = lost.split_at \
    FROM jsonb_populate_record(NULL::offboard.decommission_requests, $2) lost \
    WHERE r.id = $1 AND r.state IN ('cancelled', 'undone') AND r.split_at IS NULL";

#[derive(Deserialize)]
struct Asked {
    id: i64,
    tenant_id: String,
    tenant_name: String,
    display_name: String,
    created_at: String,
}

pub(super) fn replay(pass: &mut Pass, missed: &Missed) -> Result<()> {
    let stories = story::all(missed);
    let highest = stories.iter().filter_map(|story| story.about["id"].as_i64()).max();
    let skip = "SELECT setval(s, $1) FROM pg_get_serial_sequence('offboard.decommission_requests', 'id') s
                WHERE $1 > coalesce(pg_sequence_last_value(s::regclass), 0)";
    query(skip).int(highest).execute(pass.conn)?;
    stories.iter().try_for_each(|story| tell(pass, story))
}

pub(super) fn tell(pass: &mut Pass, story: &Story) -> Result<()> {
    let asked = Asked::deserialize(&story.about)?;
    repeat(pass, story, &asked)?;
    let Some(request) = find(pass, &asked)? else { return Ok(()) };
    if let Some((State::Undone, at)) = story.ended {
        query(AS_UNDONE).int(request.id).json(story.about.clone()).text(&*at.to_rfc3339()).execute(pass.conn)?;
    }
    let tenant = story.about["tenant_key"].as_str().unwrap_or(&asked.tenant_id);
    story.archives.iter().try_for_each(|written| archives::recover(pass.conn, request.id, tenant, written))
}

fn find(pass: &mut Pass, asked: &Asked) -> Result<Option<Request>> {
    let same =
        "SELECT max(id) FROM offboard.decommission_requests WHERE tenant_id = $1 AND created_at = $2::timestamptz";
    let found: Option<i64> = query(same).text(&*asked.tenant_id).text(&*asked.created_at).value(pass.conn)?;
    found.map(|id| requests::get(pass.conn, id)).transpose()
}

fn repeat(pass: &mut Pass, story: &Story, asked: &Asked) -> Result<()> {
    let found = find(pass, asked)?;
    let name = match is_person(&asked.tenant_id) {
        true => format!("request {} (person {} {})", asked.id, asked.tenant_name, asked.display_name),
        false => format!("request {} (tenant {}, {})", asked.id, asked.tenant_id, asked.tenant_name),
    };
    let revived = story.is_revived.then(|| (State::Cancelled, Utc::now()));
    let effect = match (story.ended.or(revived), found) {
        (Some((state, at)), None) => {
            insert(pass, story, state, story.is_revived.then_some(REVIVED), Some(at))?;
            format!("Record {name} as {state}{}.", if story.is_revived { ", since its tenant came back" } else { "" })
        }
        (Some(_), Some(request)) if matches!(request.state, State::Pending | State::Running) => {
            // The real cancellation comes before the real pass. This one lets a later request be foreseen.
            query(CANCEL).int(request.id).execute(pass.conn)?;
            pass.withdrawn.push(request.id);
            format!("Cancel {name}, which has ended with its tenant in place.")
        }
        (Some((State::Undone, at)), Some(request))
            if request.split_at.is_some() && !matches!(request.state, State::Undoing | State::Undone) =>
        {
            query(REOPEN).int(request.id).execute(pass.conn)?;
            let tenant = request.tenant().to_owned();
            later::add(
                pass.conn,
                &Step::Undo { request: request.id, tenant, skips_conflicts: story.skips_conflicts, at },
            )?;
            format!("Undo {name} again.")
        }
        (Some(_), Some(request)) if request.is_half_split() => {
            disabling::stop_half_way(pass.conn, request.id, pass.actor)?;
            format!("Stop {name}, which has ended half split with its tenant in place.")
        }
        (Some(_), Some(_)) => return Ok(()),
        (None, None) if query(later::request_waits("$1")).json(story.about.clone()).value(pass.conn)? => {
            later::add(pass.conn, &Step::Queue { story: story.clone() })?;
            format!("Queue {name} again, once what came before it has ended.")
        }
        (None, found) => match go_on(pass, story, asked, found, &name)? {
            Some(effect) => effect,
            None => return Ok(()),
        },
    };
    pass.effects.push(effect);
    Ok(())
}

/// For a request that was open, or done. Returns what is done about it, in a sentence with its `name`.
fn go_on(pass: &mut Pass, story: &Story, asked: &Asked, found: Option<Request>, name: &str) -> Result<Option<String>> {
    let (id, is_queued) = match &found {
        Some(request) if request.state == State::Failed && (story.is_retried || story.has_split) => {
            (requests::retry(pass.conn, request.id, pass.actor)?.id, true)
        }
        // It may have been cancelled in the restored database, which does not take the departure back.
        Some(request) if !story.has_split || request.state.is_open() || request.split_at.is_some() => {
            (request.id, false)
        }
        _ if is_person(&asked.tenant_id) => {
            // Its confirmation is in its row. Whatever else is amiss may be mended by a departure that comes first.
            let id = insert(pass, story, State::Pending, None, None)?;
            let request = requests::get(pass.conn, id)?;
            if let Err(rejection @ Rejection::Person(Refusal::Differs(_))) =
                verification::verify(pass.conn, pass.plan, &request.claim())?
            {
                query(REJECT).int(id).text(&*rejection.to_string()).execute(pass.conn)?;
                return Ok(Some(format!(
                    "Do not repeat {name}: {rejection}. If it is the same person, erase them again."
                )));
            }
            (id, true)
        }
        _ => {
            let claim = Claim {
                request: None,
                id: &asked.tenant_id,
                name: &asked.tenant_name,
                display_name: &asked.display_name,
                successor: ["successor_id", "successor_name"].map(|name| story.about[name].as_str()),
            };
            if let Err(rejection) = verification::verify(pass.conn, pass.plan, &claim)? {
                let id = insert(pass, story, State::Rejected, Some(&rejection.to_string()), Some(Utc::now()))?;
                if story.has_split {
                    query(REJECT).int(id).text(&*rejection.to_string()).execute(pass.conn)?;
                }
                let advice = match rejection {
                    Rejection::Differs { .. } => ". If it is the same tenant under another name, request it again",
                    Rejection::Successor(_) => ". Request it again once its successor is there",
                    _ => "",
                };
                return Ok(Some(format!("Do not repeat {name}: {rejection}{advice}.")));
            }
            (insert(pass, story, State::Pending, None, None)?, true)
        }
    };
    let carry_over = "UPDATE offboard.decommission_requests
                      SET approved_at = coalesce(approved_at, now()), replayed_at = CASE WHEN $2 = 1 THEN now() ELSE replayed_at END,
                          earlier_terms = coalesce(earlier_terms, CASE WHEN $2 = 1 AND left_at IS NULL THEN $3 END)
                      WHERE id = $1 AND state IN ('pending', 'running', 'finishing')";
    let carry_over =
        query(carry_over).int(id).int(i64::from(story.has_split)).json(serde_json::to_value(&story.terms)?);
    let is_carried_over = (story.has_split || story.is_approved) && carry_over.execute(pass.conn)? > 0;
    // What the first split deleted is no longer there.
    let gone = story.has_split.then(|| <&str>::from(Code::MissingFiles).to_owned());
    doubts::accept(pass.conn, id, &story.doubts.iter().cloned().chain(gone).unique().collect_vec())?;
    if story.is_final {
        later::add(pass.conn, &Step::Finalise { request: id })?;
    }
    let effect = match () {
        () if is_carried_over && story.has_split => format!("Repeat the departure of {name}"),
        () if is_queued => format!("Queue {name} again"),
        () if is_carried_over => format!("Approve {name} again"),
        () if story.is_final => format!("Finalise {name} again"),
        () => return Ok(None),
    };
    Ok(Some(format!("{effect}{}.", if id == asked.id { "" } else { ", under a new number" })))
}

fn insert(
    pass: &mut Pass,
    story: &Story,
    state: State,
    error: Option<&str>,
    ended: Option<DateTime<Utc>>,
) -> Result<i64> {
    let insert = query(include_str!("add_request.sql")).json(story.about.clone()).text(&*state.to_string()).text(error);
    insert.text(ended.map(|at| at.to_rfc3339()).as_deref()).value(pass.conn)
}
