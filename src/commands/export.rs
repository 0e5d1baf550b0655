use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, bail};
use diesel::PgConnection;
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::context::{Context, actor};
use super::text::count;
use crate::app::App;
use crate::jobs::audit::{self, Entry};
use crate::jobs::export::{self, Exported};
use crate::jobs::tenants::{self, Found};
use crate::plan::Plan;

/// Write a tenant's rows and files to a zip archive
#[derive(clap::Args)]
pub struct Args {
    /// The tenant's key
    tenant: String,
    /// The archive to create
    #[arg(long, value_name = "FILE")]
    to: PathBuf,
}

pub async fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let app: App = context.migrated().await?;
    let plan: Arc<Plan> = app.plan().await?;
    let style: ProgressStyle = ProgressStyle::with_template("{bar:40} {human_pos}/{human_len} {msg}")?;
    let progress: ProgressBar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    stop_on_signal(app.stop.clone())?;

    let (shared, path): (App, PathBuf) = (app.clone(), args.to.clone());
    let write = move |conn: &mut PgConnection| {
        let Found::Live(tenant) = tenants::require(conn, &plan, &args.tenant)? else {
            bail!("tenant {} has left, so its data is no longer its own to export; see `offboard verify`", args.tenant);
        };
        let exported = export::to_file(&path, |out| export::tenant(conn, &shared, &plan, &tenant.key, out, &progress))?;
        Ok((format!("tenant {}", tenant.key), exported))
    };
    let (subject, exported): (String, Exported) = app.db.snapshot(write).await?;
    let detail = Some(serde_json::to_value(&exported)?);
    let record = move |conn: &mut PgConnection| {
        audit::record(
            conn,
            Entry { actor: &actor(), action: "tenant.exported", subject: &subject, reason: None, detail },
        )
    };
    app.db.transaction(record).await?;

    context.report(&exported, |Exported { rows, files, files_left_out, bytes, .. }| {
        let (rows, files, size) = (count(*rows, "row"), count(*files, "file"), HumanBytes(*bytes));
        let left_out: String = match files_left_out {
            0 => String::new(),
            _ => format!("\nLeft out: {}; manifest.json says which, and why.", count(*files_left_out, "file")),
        };
        format!("Wrote {rows} and {files} to {} ({size}).{left_out}", args.to.display())
    })
}

/// The first signal lets the unfinished archive be removed. The second does not wait for that.
fn stop_on_signal(stop: CancellationToken) -> Result<()> {
    let (mut interrupt, mut terminate): (Signal, Signal) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::spawn(async move {
        loop {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            if stop.is_cancelled() {
                std::process::exit(1);
            }
            stop.cancel();
        }
    });
    Ok(())
}
