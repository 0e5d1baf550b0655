use std::process::ExitCode;

use anyhow::Result;

use super::context::{Context, actor};
use crate::requests;

/// Queue a failed request again
#[derive(clap::Args)]
pub struct Args {
    /// The request's id
    request: i64,
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let request =
        context.migrated().await?.db.transaction(move |conn| requests::retry(conn, args.request, &actor())).await?;
    context.report(&request, |request| format!("Request {} will be tried again.", request.id))
}
