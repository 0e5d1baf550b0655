//! What remains of a departed tenant, and why. It reads the live rows and the stores, never the receipt.

use std::sync::Arc;

use anyhow::{Context, Result};
use diesel::PgConnection;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::app::App;
use crate::db::query;
use crate::declined::{Absent, refuse};
use crate::evidence::marks::stored::{self, Departure};
use crate::evidence::search::{Finding, Search, record};
use crate::evidence::statistics;
use crate::plan::{Person, Plan, Table};
use crate::policy::Role;
use crate::scan::Line;
use crate::settings::Settings;
use crate::split::Goal;
use crate::split::decide::{Decision, counts};
use crate::split::job::{self, Job};
use crate::tenants::departed::Scope;
use crate::tenants::{Found, departed, person};
use crate::undo::window;
use crate::vault::{self, census, purge};
use crate::words::{count, days};
use crate::{files, tenants};

#[derive(Debug, Serialize)]
pub struct Remains {
    /// A table, a column or a store.
    pub place: String,
    /// 0 where nothing could be counted.
    pub count: u64,
    /// Why it remains; or if it should not, what is overdue.
    pub reason: String,
    pub explained: bool,
    /// What to do, where the cleanup would not see to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

#[derive(Serialize)]
pub struct Verified {
    pub unexplained: u64,
    pub remains: Vec<Remains>,
    /// False if the search had only the tenant's key and names to go by.
    pub has_marks: bool,
}

impl Verified {
    /// Whether all that remains has a reason.
    pub fn passes(&self) -> bool {
        self.remains.iter().all(|remains| remains.explained)
    }
}

#[derive(Deserialize)]
struct Tombstones {
    rows: u64,
    kept_by: Option<String>,
}

/// The key under which the person left.
pub async fn erased(app: &App, plan: Arc<Plan>, Person { table, key, .. }: Person) -> Result<String> {
    let found = app.db.transaction(move |conn| person::erased(conn, &plan, &table, &key)).await?;
    let why = "nobody with that key has been erased; `offboard plan --person TABLE KEY` shows what an erasure would do";
    found.context(Absent(why.to_owned()))
}

pub async fn remains(app: &App, plan: &Arc<Plan>, id: String) -> Result<Verified> {
    let plan = &plan.about(&id)?;
    vault::unlock(app).await?;
    app.off_thread(crate::ledger::require_caught_up).await?;
    let (for_rows, settings) = (plan.clone(), app.settings.clone());
    let (key, is_held, mut found) = app
        .reporting(move |conn| {
            let Found::Departed(key) = tenants::require(conn, &for_rows, &id)? else {
                refuse!("tenant {id} is live, so all of its rows remain; `offboard plan` shows what a split would do");
            };
            let changed = tenants::changed::list(conn, &for_rows, Some(&key))?;
            if !changed.is_empty() {
                refuse!("{}", changed.iter().map(|changed| changed.advice()).join("\n"));
            }
            let rows = in_database(conn, &for_rows, &settings, &key)?;
            Ok((key.clone(), departed::is_held(conn, &key)?, rows))
        })
        .await?;
    let plan = plan.clone();
    let look = move |app: &App| {
        let session = files::Session::new(app, Some(plan));
        found.extend(files::remaining(&session, &key)?.into_iter().map(|files| Remains {
            place: format!("store {}", files.store),
            count: files.count,
            explained: files.reason.is_some(),
            reason: files.reason.unwrap_or("files that no row names").to_owned(),
            remedy: None,
        }));
        found.retain(|remains| remains.count > 0);
        search(&session, &key, is_held, found)
    };
    let (mut found, has_marks) = app.off_thread(look).await?;
    // A hold is no reason for a trace, since nothing removes one when the hold ends.
    for remains in found.iter_mut().filter(|remains| is_held && !remains.explained && remains.remedy.is_none()) {
        (remains.explained, remains.reason) = (true, "the tenant is under a legal hold".to_owned());
    }
    let unexplained = found.iter().filter(|remains| !remains.explained).map(|remains| remains.count).sum();
    Ok(Verified { unexplained, remains: found, has_marks })
}

/// `known`, with what the data itself shows, whatever the policy says; and whether there were marks to search for.
fn search(session: &files::Session, key: &str, is_held: bool, known: Vec<Remains>) -> Result<(Vec<Remains>, bool)> {
    let (app, plan, seal) = (session.app, session.plan()?, session.app.seal()?);
    let (began, Departure { request, marks, has_marks }, stale) = app.db.blocking(|conn| {
        let departure = stored::of_departed(conn, plan, &seal, key)?;
        Ok((query("SELECT now()").value(conn)?, departure, statistics::stale(conn, plan, Some(key), &[])?))
    })?;
    let mut search = Search::new(&mut Line::Pool(app), plan, vec![marks])?;
    while search.step(session)? {}
    let findings = search.findings().remove(0);
    let overdue = known.iter().filter(|it| !it.explained).map(|it| (it.place.clone(), it.count)).collect_vec();
    // What a hold keeps is no failure, and yet the search has not cleared the tenant.
    let is_undecided = is_held && !overdue.is_empty() && findings.is_clean();
    if has_marks && !is_undecided {
        app.db.blocking(|conn| record::put(conn, request, began, &findings, if is_held { &[] } else { &overdue }))?;
    }
    let found = findings.0.into_iter().map(|Finding { place, count, reason, remedy, .. }| Remains {
        place,
        count: count.unwrap_or_default(),
        reason,
        explained: remedy.is_none(),
        remedy,
    });
    let stale = statistics::in_words(&stale).into_iter().map(|why| explained("pg_stats", 0, why));
    Ok((known.into_iter().chain(found).chain(stale).collect(), has_marks))
}

fn in_database(conn: &mut PgConnection, plan: &Plan, settings: &Settings, key: &str) -> Result<Vec<Remains>> {
    let scope = job::scope_of(conn, plan, key)?;
    let job = Job { plan, settings, scope: &scope, request: None };
    let look = |conn: &mut PgConnection, decision: &mut Decision| {
        decision.run(conn, &counts::count_stayed(&decision.reach))?;
        decision.receipt(conn)
    };
    let repeat = job.rehearse(conn, Goal::Repeat, look)?;
    let mut found = Vec::new();
    for table in &plan.tables {
        let counts = repeat.tables[table.name()];
        let overdue = [
            (counts.moved, "moved"),
            (counts.blocked, "blocked"),
            (counts.deleted, "deleted"),
            (counts.anonymised, "anonymised"),
        ];
        found.extend(
            overdue
                .map(|(rows, fate)| unexplained(table.name(), rows, format!("no reason: they are due to be {fate}"))),
        );
        found.push(explained(table.name(), counts.stayed, why_they_stay(table)));
    }
    found.extend(repeat.held.iter().map(|held| explained(&held.table, held.rows, format!("held by {}", held.by))));
    found.extend(shared(conn, plan, &scope)?);
    found.extend(job.rehearse(conn, Goal::Sweep, |conn, _| tombstones(conn, plan, key))?);

    let windows = window::open(conn, Some(key))?;
    for window in &windows {
        let why = format!("for `offboard undo {}`, kept {}", window.request_id, window.end_in_words());
        found.push(explained("journal", window.rows, format!("a sealed copy {why}")));
        found.push(explained("journal's files", window.files, format!("an unencrypted copy {why}")));
    }

    purge::foresee_expiries(conn, plan, job.settings)?;
    for blocked in census::blocked(conn, key)? {
        let (blocks, dates) = (count(blocked.blocks, "block"), days(blocked.first, blocked.last));
        let reason = match (blocked.is_held, blocked.is_lapsed) {
            (true, _) => format!("blocked (in {blocks}) under a legal hold"),
            (_, false) => format!("blocked (in {blocks}) until {dates}"),
            _ if !windows.is_empty() => {
                format!("blocked (in {blocks}), lapsed {dates}: purged once the undo window closes")
            }
            (_, true) => format!("blocked (in {blocks}), lapsed {dates}: the next cleanup purges them"),
        };
        found.push(explained(&blocked.table, blocked.rows, reason));
    }
    Ok(found)
}

/// The rows that name the tenant, and that the policy leaves alone.
pub(super) fn shared(conn: &mut PgConnection, plan: &Plan, scope: &Scope) -> Result<Vec<Remains>> {
    let mut found = Vec::new();
    for (table, rule) in plan.rules() {
        if let (Some(theirs), Some(reason)) = (plan.names_tenant(table, rule), &rule.spec.reason) {
            let rows: u64 =
                scope.query(&format!("SELECT count(*) FROM {} WHERE {theirs}", table.scan())).value(conn)?;
            found.push(explained(table.name(), rows, format!("shared: {reason}")));
        }
    }
    Ok(found)
}

/// What holds each tombstone today, by a rehearsal of the sweep.
fn tombstones(conn: &mut PgConnection, plan: &Plan, key: &str) -> Result<Vec<Remains>> {
    let mut found = Vec::new();
    for table in plan.tables_with_tombstones() {
        for group in query(plan.tombstones_by_obstacle(table)).text(key).rows::<Tombstones>(conn)? {
            found.push(match group.kept_by {
                Some(obstacle) => explained(table.name(), group.rows, format!("anonymised, and kept by {obstacle}")),
                None => unexplained(
                    table.name(),
                    group.rows,
                    "no reason: anonymised, and nothing keeps them from being swept".to_owned(),
                ),
            });
        }
    }
    Ok(found)
}

fn why_they_stay(table: &Table) -> String {
    let reasons = table.rules.iter().filter_map(|rule| match rule.role() {
        Role::Record => Some("records on objects that someone else looks after"),
        Role::Follows | Role::Session => Some("they follow rows that remain"),
        Role::Part => Some("parts of rows that remain"),
        Role::Staff => Some("accounts that are in use again, or by a live tenant"),
        _ => None,
    });
    format!("stay: {}", reasons.unique().join("; or "))
}

fn explained(place: &str, count: u64, reason: String) -> Remains {
    Remains { place: place.to_owned(), count, reason, explained: true, remedy: None }
}

fn unexplained(place: &str, count: u64, reason: String) -> Remains {
    Remains { explained: false, ..explained(place, count, reason) }
}
