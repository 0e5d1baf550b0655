//! A request's page: what it waits for, how far it is, and whether it can be undone. Once it is done, its certificate.

use anyhow::Result;
use axum::extract::rejection::PathRejection;
use axum::extract::{self, Path};
use axum::http::StatusCode;
use diesel::PgConnection;
use maud::{Markup, html};
use serde_json::Value;

use super::{Failure, badge, page, prose};
use crate::app::App;
use crate::evidence::doubts;
use crate::http::Server;
use crate::http::auth::Viewer;
use crate::http::refusal::Refusal;
use crate::report::certificate;
use crate::report::overview::concerns::{self, Concern};
use crate::requests::{self, Request, State, undoing};
use crate::words::{count, time};

pub async fn show(
    _: Viewer,
    extract::State(Server { app, .. }): extract::State<Server>,
    id: Result<Path<i64>, PathRejection>,
) -> Result<Markup, Failure> {
    let unknown = || Refusal::new(StatusCode::NOT_FOUND, "There is no such request");
    let Path(id) = id.map_err(|_| unknown())?;
    let shared = app.clone();
    let render = move |conn: &mut PgConnection| {
        requests::find(conn, id)?.map(|request| whole(conn, &shared, &request)).transpose()
    };
    Ok(app.db.snapshot(render).await?.ok_or_else(unknown)?)
}

fn whole(conn: &mut PgConnection, app: &App, request: &Request) -> Result<Markup> {
    let way_back = way_back(conn, request);
    let concerns = concerns::of_request(conn, request.id)?;
    let notices: Vec<Markup> =
        concerns.into_iter().map(|concern| notice(conn, request, concern)).collect::<Result<_>>()?;
    let (title, article) = match request.state {
        State::Done => (certificate::page::TITLE, certificate::page::article(&certificate::read(conn, app, request)?)),
        _ => {
            let title = if request.person().is_some() { "Erasure request" } else { "Decommission request" };
            (title, not_done(app, request, title)?)
        }
    };
    let body = html! {
        aside {
            @for notice in notices { (notice) }
            @if let Some(words) = way_back { section #undo { (prose(&sentence(&words))) } }
        }
        (article)
    };
    Ok(page(&format!("{title} no. {}", request.id), body))
}

fn notice(conn: &mut PgConnection, request: &Request, concern: Concern) -> Result<Markup> {
    let cause = match concern {
        Concern::Doubted => html! {
            ul {
                @for doubt in doubts::of_request(conn, request.id)? {
                    li {
                        span .badge { (<&str>::from(doubt.code)) } " " (prose(&sentence(&doubt.message)))
                        p .quiet { (prose(&sentence(&doubt.help))) }
                    }
                }
            }
        },
        _ => html! { p { (prose(&concern.cause(conn, request)?)) } },
    };
    Ok(html! {
        section .unwell {
            h2 { (capital(&concern.headline("this request"))) }
            (cause)
            p { strong { "Next: " } (prose(&concern.remedy(Some(request)))) "." }
        }
    })
}

/// What `offboard undo` would answer, for a request that may have changed something.
fn way_back(conn: &mut PgConnection, request: &Request) -> Option<String> {
    let has_split = request.split_at.is_some() && !matches!(request.state, State::Undoing | State::Undone);
    if !has_split && !matches!(request.state, State::Pending | State::Running) {
        return None;
    }
    let window = match request.undo_until {
        Some(until) if until <= chrono::Utc::now() => "while the legal hold lasts".to_owned(),
        Some(until) => format!("until {}", time(until)),
        None => "now, and for worker.undo after it is done".to_owned(),
    };
    Some(match undoing::require_undoable(conn, request.id) {
        Ok(_) => format!("it can be undone {window}: `offboard undo {} --reason TEXT`", request.id),
        Err(refusal) => refusal.to_string(),
    })
}

fn not_done(app: &App, request: &Request, title: &str) -> Result<Markup> {
    let receipt = request.read_receipt()?;
    let words = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    Ok(html! {
        article {
            header {
                p .quiet { "Request no. " (request.id) " " (badge(request.state)) }
                h1 { (title) }
                p { "This is not a certificate: only a request that is done has one." }
            }
            dl .facts {
                @for (role, name, ids) in request.parties() {
                    dt { (role) }
                    dd .wraps { bdi { (name) } @for id in ids { " " bdi .quiet { (id) } } }
                }
                @for (name, value) in request.facts() { dt { (name) } dd .wraps { @if name == "state" { (prose(&value)) } @else { bdi { (value) } } } }
            }
            @if request.state.is_open() && request.state != State::Undoing { (progress(app, request)) }
            @if request.split_at.is_some() {
                h2 { "What the split did to the rows" }
                (certificate::page::rows(&receipt.tables))
            }
            @for line in receipt.undone.iter().flat_map(|undone| undone.in_words()) { p .wraps { (line) } }
            @for item in receipt.files.get("dismissed").and_then(Value::as_array).into_iter().flatten() {
                p .notice {
                    "Not done: an operator dismissed " (words(&item["task"])) " for " (words(&item["target"]))
                    ", giving the reason “" bdi { (words(&item["reason"])) } "”."
                }
            }
        }
    })
}

fn progress(app: &App, request: &Request) -> Markup {
    let steps = [
        ("Verified", request.tenant_key.is_some()),
        ("Suspended", request.suspended_at.is_some() || request.state != State::Pending),
        ("Rows decided", request.rows_left > 0 || request.split_at.is_some()),
        ("Rows split", request.left_at.is_some()),
        ("Files and hooks", false),
    ];
    let grace = chrono::TimeDelta::from_std(app.settings.worker.grace).ok().filter(|grace| !grace.is_zero());
    let grace_ends = request.suspended_at.zip(grace).and_then(|(since, grace)| since.checked_add_signed(grace));
    let (done, left) = (request.rows_done, request.rows_left);
    html! {
        h2 { "Progress" }
        ol .steps { @for (step, is_past) in steps { li .past[is_past] { (step) } } }
        @if let Some(end) = grace_ends.filter(|_| request.state == State::Pending) {
            p { "Its grace lasts until " (time(end)) "." }
        }
        @if left > 0 {
            p { progress value=(done) max=(done + left) {} " " (count(done as u64, "row")) " done and " (left) " left" }
        }
    }
}

fn sentence(words: &str) -> String {
    capital(words) + "."
}

fn capital(words: &str) -> String {
    let mut letters = words.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}
