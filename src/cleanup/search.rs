//! Searches for the traces of all who have left since the last time, for as long as `cleanup.search_budget` allows,
//! and destroys the marks that have served.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use diesel::PgConnection;
use serde::Deserialize;

use crate::app::App;
use crate::db::query;
use crate::evidence::marks::{Marks, stored};
use crate::evidence::search::{Progress, Search, record};
use crate::files::Session;
use crate::scan::Line;

/// Some 25 MB of memory. Tenants beyond that get the next pass.
const MOST_MARKS: usize = 500_000;
/// So that a crash loses little.
const SAVE_EVERY: Duration = Duration::from_secs(60);

/// One search of everything, which may take several nights.
struct Pass {
    started_at: DateTime<Utc>,
    requests: Vec<i64>,
    progress: Progress,
    marks: Vec<Marks>,
}

/// `open` are the departed tenants that the cleanup may touch, and has split again.
pub(super) fn all(session: &Session, mut open: Vec<String>) -> Result<()> {
    let (app, began) = (session.app, Instant::now());
    let has_time = || began.elapsed() < app.settings.cleanup.search_budget;
    let remember = app.settings.cleanup.remember.as_secs() as i64;
    app.db.blocking(|conn| query(include_str!("forget_marks.sql")).int(remember).execute(conn))?;
    while let Some(Pass { started_at, requests, progress, marks }) = next_pass(session, &open)? {
        let searched: HashSet<&String> = marks.iter().map(|marks| &marks.tenant).collect();
        open.retain(|tenant| !searched.contains(tenant));
        let mut search = Search::new(&mut Line::Pool(app), session.plan()?, marks)?;
        search.progress = progress;
        let mut saved = Instant::now();
        loop {
            let outcome = search.step(session);
            if let Ok(false) = outcome {
                break;
            }
            let stops = outcome.is_err() || !has_time();
            if stops || saved.elapsed() > SAVE_EVERY {
                save(app, started_at, &requests, &search.progress)?;
                saved = Instant::now();
            }
            if stops {
                return outcome.map(drop);
            }
        }
        app.db.blocking(|conn| conclude(conn, started_at, &requests, &search))?;
        if !has_time() {
            break;
        }
    }
    Ok(())
}

/// The one that was interrupted, if all of its tenants are still due, or else a new one.
fn next_pass(session: &Session, open: &[String]) -> Result<Option<Pass>> {
    #[derive(Deserialize)]
    struct Saved {
        started_at: DateTime<Utc>,
        requests: Vec<i64>,
        sealed: String,
    }
    let (plan, seal) = (session.plan()?, session.app.seal()?);
    session.app.db.blocking(|conn| {
        let mut due: Vec<(i64, String)> = query(include_str!("due_for_search.sql")).texts(open).column(conn)?;
        let select = "SELECT started_at, requests, encode(sealed, 'hex') AS sealed FROM offboard.search_progress";
        let saved = query(select).rows::<Saved>(conn)?.pop();
        let mut pass = Pass {
            started_at: query("SELECT now()").value(conn)?,
            requests: Vec::new(),
            progress: Progress::default(),
            marks: Vec::new(),
        };
        if let Some(saved) = saved {
            let resumed = saved.requests.iter().map(|id| due.iter().find(|(request, _)| request == id).cloned());
            if let Some(resumed) = resumed.collect() {
                let opened = seal.open(&bound_to(&saved.requests), &hex::decode(saved.sealed)?);
                pass.progress = serde_json::from_slice(&opened.context("cannot open the search's progress")?)?;
                (pass.started_at, due) = (saved.started_at, resumed);
            } else {
                query("DELETE FROM offboard.search_progress").execute(conn)?;
            }
        }
        let mut marks = 0;
        for (request, tenant) in due {
            let departure = stored::of_departed(conn, plan, &seal, &tenant)?;
            marks += departure.marks.count();
            pass.requests.push(request);
            pass.marks.push(departure.marks);
            if marks >= MOST_MARKS {
                break;
            }
        }
        Ok((!pass.requests.is_empty()).then_some(pass))
    })
}

fn bound_to(requests: &[i64]) -> String {
    format!("search for requests {requests:?}")
}

fn save(app: &App, started_at: DateTime<Utc>, requests: &[i64], progress: &Progress) -> Result<()> {
    let sealed = app.seal()?.close(&bound_to(requests), &serde_json::to_vec(progress)?)?;
    let upsert = "INSERT INTO offboard.search_progress VALUES (true, $1::timestamptz, $2, $3) \
                  ON CONFLICT (only_row) DO UPDATE SET started_at = excluded.started_at, requests = $2, sealed = excluded.sealed";
    app.db.blocking(|conn| query(upsert).text(&*started_at.to_rfc3339()).ints(requests).bytes(sealed).execute(conn))?;
    Ok(())
}

fn conclude(conn: &mut PgConnection, started_at: DateTime<Utc>, requests: &[i64], search: &Search) -> Result<()> {
    let mut clean = Vec::new();
    for (request, findings) in requests.iter().zip(search.findings()) {
        record::put(conn, *request, started_at, &findings, &[])?;
        clean.extend(findings.is_clean().then_some(*request));
    }
    let theirs = "offboard.decommission_requests r WHERE r.id = ANY ($1) AND r.tenant_key = marks.tenant_id";
    for (sql, requests) in [
        (format!("DELETE FROM offboard.marks USING {theirs} AND r.final_at <= $2::timestamptz"), &clean[..]),
        (format!("UPDATE offboard.marks SET searched_at = $2::timestamptz FROM {theirs}"), requests),
    ] {
        query(sql).ints(requests).text(&*started_at.to_rfc3339()).execute(conn)?;
    }
    query("DELETE FROM offboard.search_progress").execute(conn).map(drop)
}
