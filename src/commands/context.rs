//! What all commands share: opening the app, printing a result, and asking the operator.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use anyhow::{Context as _, Result};
use nix::unistd::{User, getuid};
use serde::Serialize;
use tracing::Level;

use crate::app::App;
use crate::db::migrate;
use crate::ledger::Standstill;
use crate::settings::Settings;
use crate::{audit, ledger, logging};

pub struct Context {
    config: Option<PathBuf>,
    json: bool,
    /// The one that `migrated` gave.
    app: OnceLock<App>,
}

impl Context {
    pub fn new(config: Option<PathBuf>, json: bool) -> Context {
        Context { config, json, app: OnceLock::new() }
    }

    /// Loads the settings and starts the log, without connecting.
    pub fn offline(&self, level: Level) -> Result<App> {
        let settings = Settings::load(self.config.as_deref())?;
        logging::start(settings.log.format, level);
        App::new(settings)
    }

    /// The app, on a database that answers, with or without the `offboard` schema.
    pub async fn connected(&self) -> Result<App> {
        let app = self.offline(Level::WARN)?;
        reach(&app).await?;
        Ok(app)
    }

    /// The app, on a database whose `offboard` schema is this binary's.
    pub async fn migrated(&self) -> Result<App> {
        let app = self.connected().await?;
        app.db.transaction(migrate::require_current).await?;
        Ok(self.app.get_or_init(|| app).clone())
    }

    /// As `migrated`, for a command that changes a row or a file: the database has been held against the ledger.
    pub async fn held(&self) -> Result<App> {
        let app = self.migrated().await?;
        app.off_thread(ledger::hold).await.context("nothing was changed")?;
        Ok(app)
    }

    /// For a command whose entries were rolled back, or have to wait.
    pub fn forget_entries(&self) {
        audit::IS_WRITTEN.store(false, Ordering::Relaxed);
    }

    /// For a command that ends one standstill, and may uncover another: says what that one is.
    pub async fn next_for_ledger(&self, app: &App) -> Result<String> {
        self.forget_entries();
        match app.off_thread(ledger::hold).await {
            Err(error) if error.is::<Standstill>() => Ok(format!("\noffboard is still stopped: {error}")),
            held => held.map(|()| String::new()),
        }
    }

    /// Prints `value` as JSON, or else what `text` makes of it, once the ledger has what the command has audited.
    pub fn report<T: Serialize>(&self, value: &T, text: impl FnOnce(&T) -> String) -> Result<ExitCode> {
        if let Some(app) = self.app.get().filter(|_| audit::IS_WRITTEN.load(Ordering::Relaxed)) {
            tokio::task::block_in_place(|| ledger::confirm(app))?;
        }
        print(&if self.json { serde_json::to_string_pretty(value)? } else { text(value) })?;
        Ok(ExitCode::SUCCESS)
    }

    /// As `report`, with exit status 1 unless `is_good`.
    pub fn verdict<T: Serialize>(&self, is_good: bool, value: &T, text: impl FnOnce(&T) -> String) -> Result<ExitCode> {
        self.report(value, text).map(|success| if is_good { success } else { ExitCode::FAILURE })
    }
}

/// Fails at once where the pool would keep trying.
pub async fn reach(app: &App) -> Result<()> {
    app.off_thread(|app| app.connector.open().map(drop).context("cannot connect with database.url")).await
}

/// A reader that has seen enough, as `head` has, is no error.
pub fn print(text: &str) -> Result<()> {
    match writeln!(io::stdout(), "{}", text.trim_end()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// One line from the operator, exactly as typed.
pub fn ask(question: &str) -> Result<String> {
    eprint!("{question} ");
    Ok(io::stdin().lines().next().transpose()?.unwrap_or_default())
}

/// Whether the operator types yes.
pub fn confirm(question: &str) -> Result<bool> {
    Ok(ask(question)?.trim().eq_ignore_ascii_case("yes"))
}

/// Who runs the command, for the audit log: the person behind `sudo`, or else the account.
pub fn actor() -> String {
    let account = User::from_uid(getuid()).ok().flatten().map_or_else(|| format!("uid {}", getuid()), |user| user.name);
    std::env::var("SUDO_USER").map_or(account.clone(), |person| format!("{person} as {account}"))
}

/// Parses a `--reason`, which must say something.
pub fn reason(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("give a reason, for the audit log") } else { Ok(text.to_owned()) }
}
