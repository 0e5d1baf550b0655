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
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    request: Request,
    /// What kept the undo from beginning.
    conflicts: Vec<Conflict>,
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
    let report = Report { request: app.db.transaction(move |conn| requests::get(conn, id)).await?, conflicts };
    context.verdict(report.request.state == State::Undone, &report, describe)
}

/// Whether a trigger refuses more rows like those that the operator has had left out.
async fn is_skipped_already(app: &App, id: i64, error: &anyhow::Error) -> Result<bool> {
    let Some(Refused { why, .. }) = error.downcast_ref() else { return Ok(false) };
    let receipt = app.db.transaction(move |conn| requests::get(conn, id)).await?.read_receipt()?;
    Ok(receipt.undone.is_some_and(|undone| undone.skipped.iter().any(|conflict| conflict.why == *why)))
}

fn describe(Report { request, conflicts }: &Report) -> String {
    if !conflicts.is_empty() {
        let row = |conflict: &Conflict| vec![conflict.place.clone(), conflict.count.to_string(), conflict.why.clone()];
        let table = text::table(&["where", "count", "conflict"], conflicts.iter().map(row));
        return format!("{table}\n\nNothing was changed. Mend these, or pass --skip-conflicts to restore the rest.");
    }
    let undone = request.read_receipt().ok().and_then(|receipt| receipt.undone).unwrap_or_default();
    let lines = [format!("Request {} is {}.", request.id, request.progress())].into_iter().chain(undone.in_words());
    text::printable_lines(&lines.format("\n").to_string())
}
