use std::process::ExitCode;

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;

use super::context::{self, Context, actor};
use super::text;
use crate::app::App;
use crate::daemon::tasks;
use crate::requests::undoing::{self, Order};
use crate::requests::{self, Request, State};
use crate::split::receipt::Conflict;
use crate::undo::Refused;

/// Take a split back: its rows, its blocks and its files
#[derive(clap::Args)]
pub struct Args {
    /// The request's id
    request: i64,
    /// Why, for the audit log
    #[arg(long, value_parser = context::reason)]
    reason: String,
    /// Leave out what cannot come back, and restore the rest
    #[arg(long)]
    skip_conflicts: bool,
    /// With each conflict, show up to 20 of the values in question. This is audited
    #[arg(long, conflicts_with = "skip_conflicts")]
    show_values: bool,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    request: Request,
    /// What kept the undo from beginning.
    conflicts: Vec<Conflict>,
    /// For each of those, if they were asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    values: Option<Vec<Vec<String>>>,
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let (app, id) = (context.held().await?, args.request);
    let plan = undoing::plan(&app).await?;
    let order = Order { id, actor: actor(), reason: args.reason, skips_conflicts: args.skip_conflicts };
    let conflicts = loop {
        let conflicts = undoing::begin(&app, &plan, order.clone()).await?;
        if !conflicts.is_empty() {
            break conflicts;
        }
        match undoing::see_through(&app, &plan, id, tasks::drain).await {
            Err(error) if order.skips_conflicts && is_skipped_already(&app, id, &error).await? => {}
            outcome => break outcome.map(|()| conflicts)?,
        }
    };
    let values = match args.show_values {
        true => Some(undoing::reveal(&app, order, &conflicts).await?),
        false => None,
    };
    let report = Report { request: app.db.transaction(move |conn| requests::get(conn, id)).await?, conflicts, values };
    context.verdict(report.request.state == State::Undone, &report, describe)
}

/// Whether a trigger refuses more rows like those that the operator has had left out.
async fn is_skipped_already(app: &App, id: i64, error: &anyhow::Error) -> Result<bool> {
    let Some(Refused { why, .. }) = error.downcast_ref() else { return Ok(false) };
    let receipt = app.db.transaction(move |conn| requests::get(conn, id)).await?.read_receipt()?;
    Ok(receipt.undone.is_some_and(|undone| undone.skipped.iter().any(|conflict| conflict.why == *why)))
}

fn describe(Report { request, conflicts, values }: &Report) -> String {
    if !conflicts.is_empty() {
        let row = |conflict: &Conflict| vec![conflict.place.clone(), conflict.count.to_string(), conflict.why.clone()];
        let table = text::table(&["where", "count", "conflict"], conflicts.iter().map(row));
        let shown = conflicts.iter().zip(values.iter().flatten()).filter(|(_, values)| !values.is_empty());
        let shown = shown.map(|(Conflict { place, why, .. }, values)| {
            let values = values.iter().map(|value| format!("\n  {}", text::printable(value))).join("");
            format!("\n\n{}:{values}", text::printable(&format!("{place}, {why}")))
        });
        let has_more = values.is_none() && conflicts.iter().any(|conflict| !conflict.values.is_empty());
        return format!(
            "{table}{}\n\nNothing was changed. Mend these, or pass --skip-conflicts to restore the rest.{}",
            shown.format(""),
            if has_more { " --show-values says which rows they are." } else { "" }
        );
    }
    let undone = request.read_receipt().ok().and_then(|receipt| receipt.undone).unwrap_or_default();
    let lines = [format!("Request {} is {}.", request.id, request.progress())].into_iter().chain(undone.in_words());
    text::printable_lines(&lines.format("\n").to_string())
}
