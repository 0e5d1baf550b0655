use std::process::ExitCode;

use anyhow::Result;

use super::context::{Context, actor};
use crate::requests;

/// Withdraw a request of which no row has been split, and enable its tenant again
#[derive(clap::Args)]
pub struct Args {
    /// The request's id
    request: i64,
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let request = requests::suspension::cancel(&context.migrated().await?, args.request, actor()).await?;
    context.report(&request, |request| {
        let note = request.error.as_ref().map(|note| format!(", but {note}"));
        format!("Request {} is {}{}.", request.id, request.state, note.unwrap_or_default())
    })
}
