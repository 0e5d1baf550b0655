//! The long-running process: three loops and the listener, which share nothing but the database and a nudge.

mod cron;
mod systemd;
pub mod tasks;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;
use tokio::task::JoinSet;

use crate::app::App;
use crate::db::{self, migrate};
use crate::requests::steps::{self, Stalls};
use crate::{http, ledger, outbox, replay, vault};

/// How long a transaction may take to finish at shutdown. After that it is rolled back, which loses nothing.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(3);
/// Whoever queues an item nudges or drains the outbox, so its own polls find only retries. A short `worker.poll` would
/// spend a tenth of a core on them, which a running split misses.
const SHORTEST_OUTBOX_POLL: Duration = Duration::from_millis(500);

/// Does the requests and the outbox work that are due, until neither has more.
pub async fn run_once(app: &App) -> Result<()> {
    steps::hold(app).await?;
    vault::unlock(app).await?;
    let stalls = Stalls::default();
    loop {
        app.off_thread(tasks::drain).await?;
        if !round(app, &stalls).await? && !app.off_thread(outbox::outwait_the_dead).await? {
            return app.off_thread(ledger::flush).await;
        }
    }
}

/// True if anything moved on.
async fn round(app: &App, stalls: &Stalls) -> Result<bool> {
    Ok(replay::later::resume(app, tasks::drain).await? | steps::round(app, stalls).await?)
}

/// Runs until SIGTERM or SIGINT, or until the `offboard` schema is not this binary's, or the key not this database's.
pub async fn run(app: App) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut tasks = JoinSet::new();
    let for_requests: Arc<Notify> = Arc::default();
    if let Some(settings) = &app.settings.http {
        tasks.spawn(http::serve(http::listen(settings).await?, app.clone(), for_requests.clone(), tasks::drain));
    }
    tasks.spawn(work(app.clone(), for_requests));
    tasks.spawn(systemd::keep_alive(app.stop.clone()));

    let outcome = tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        Some(ended) = tasks.join_next() => ended?,
    };
    systemd::stopping();
    app.stop.cancel();
    let _ = tokio::time::timeout(SHUTDOWN_GRACE, async { while tasks.join_next().await.is_some() {} }).await;
    tracing::info!("stopped");
    outcome
}

async fn work(app: App, for_requests: Arc<Notify>) -> Result<()> {
    // An unreachable database is waited for; a wrong schema or key is not.
    require_schema_and_key(&app).await?;
    systemd::ready();
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "ready");
    let poll = app.settings.worker.poll;
    let mut last_error = None;
    while let Err(error) = vault::convert::finish(&app).await {
        let error = Some(db::describe(&error));
        if error != last_error {
            tracing::warn!(error, "no work can begin, and this will be tried again");
        }
        last_error = error;
        if app.stop.run_until_cancelled(tokio::time::sleep(poll)).await.is_none() {
            return Ok(());
        }
        require_schema_and_key(&app).await?;
    }
    cron::first_cleanup(&app).await;

    let (for_outbox, stalls) = (Notify::new(), Stalls::default());
    let requests = repeat(&app, "requests", poll, &for_requests, || async {
        while round(&app, &stalls).await? {
            for_outbox.notify_one();
        }
        app.off_thread(ledger::flush).await
    });
    let outbox = repeat(&app, "outbox", poll.max(SHORTEST_OUTBOX_POLL), &for_outbox, || async {
        app.off_thread(tasks::drain).await?;
        for_requests.notify_one();
        Ok(())
    });
    tokio::try_join!(requests, outbox, cron::run(&app)).map(drop)
}

/// Runs `job` after each `pause` and whenever it is nudged. Its errors are logged when they change.
async fn repeat<F: Future<Output = Result<()>>>(
    app: &App,
    name: &str,
    pause: Duration,
    nudge: &Notify,
    job: impl Fn() -> F,
) -> Result<()> {
    let mut last_error: Option<String> = None;
    while !app.stop.is_cancelled() {
        require_schema_and_key(app).await?;
        let error = job().await.err().map(|error| db::describe(&error));
        if error != last_error && !app.stop.is_cancelled() {
            match &error {
                Some(error) => tracing::warn!(job = name, error, "failed, and will be tried again"),
                None => tracing::info!(job = name, "working again"),
            }
        }
        last_error = error;
        tokio::select! {
            () = nudge.notified() => {}
            () = tokio::time::sleep(pause) => {}
            () = app.stop.cancelled() => {}
        }
    }
    Ok(())
}

async fn require_schema_and_key(app: &App) -> Result<()> {
    app.off_thread(|app| app.db.blocking(migrate::require_current).and_then(|()| app.seal().map(drop)))
        .await
        .or_else(|error| if db::is_transient(&error) { Ok(()) } else { Err(error) })
}
