use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

/// Write the man pages, one for each command
#[derive(clap::Args)]
pub struct Args {
    /// The folder to write them to
    #[arg(long, value_name = "FOLDER")]
    to: PathBuf,
}

pub fn run(args: Args, cli: clap::Command) -> Result<ExitCode> {
    std::fs::create_dir_all(&args.to)
        .and_then(|()| clap_mangen::generate_to(cli, &args.to))
        .with_context(|| format!("cannot write to {}", args.to.display()))?;
    Ok(ExitCode::SUCCESS)
}
