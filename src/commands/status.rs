use std::process::ExitCode;

use anyhow::Result;
use itertools::Itertools;

use super::context::Context;
use super::text;
use crate::app::App;
use crate::jobs::requests::{self, Request, State};

/// Show whether all is well, or one request with its receipt
#[derive(clap::Args)]
pub struct Args {
    /// The request's id
    request: Option<i64>,
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let app: App = context.migrated().await?;
    match args.request {
        Some(id) => context.report(&app.db.transaction(move |conn| requests::get(conn, id)).await?, describe_request),
        None => context.report(&app.db.transaction(|conn| requests::in_states(conn, &State::OPEN)).await?, |open| {
            let row = |request: &Request| vec![request.id.to_string(), request.tenant_name.clone(), progress(request)];
            text::table(&["request", "tenant", "state"], open.iter().map(row))
        }),
    }
}

/// The state, how far along it is, and what it waits for.
pub fn progress(request: &Request) -> String {
    let batches = (request.batches_done < request.batches_total)
        .then(|| format!(", batch {} of {}", request.batches_done + 1, request.batches_total));
    format!(
        "{}{}{}",
        request.state,
        batches.unwrap_or_default(),
        request.error.as_ref().map_or(String::new(), |error| format!(": {error}"))
    )
}

pub fn describe_request(request: &Request) -> String {
    let facts: [(&str, Option<String>); 9] = [
        ("tenant", Some(format!("{} ({}, {})", request.display_name, request.tenant_name, request.tenant_id))),
        ("state", Some(progress(request))),
        ("reason", request.reason.clone()),
        ("by", request.api_key.as_ref().map(|key| format!("key {key}")).or(request.requested_by.clone())),
        ("requested", Some(text::time(request.created_at))),
        ("not before", request.not_before.map(text::time)),
        ("started", request.started_at.map(text::time)),
        ("split", request.split_at.map(text::time)),
        ("ended", request.finished_at.map(text::time)),
    ];
    let facts: String = facts
        .iter()
        .filter_map(|(name, value)| Some(format!("{name:<11}{}", text::printable(value.as_ref()?))))
        .join("\n");
    format!(
        "request    {}\n{facts}\n\n{}",
        request.id,
        request.read_receipt().map(|receipt| text::receipt(&receipt)).unwrap_or_default()
    )
}
