//! What every job and command works with.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use diesel::PgConnection;
use tokio_util::sync::CancellationToken;

use crate::catalog::Catalog;
use crate::db::{self, Connector, Db, Traffic, locks};
use crate::diagnostic::{Diagnostic, Misfit};
use crate::plan::{self, Plan};
use crate::policy::Policy;
use crate::seal::{self, Seal};
use crate::settings::Settings;
use crate::stores::Stores;
use crate::text_file;

/// Tries of a transaction that meets a lock, before the caller hears of it.
const TRIES: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const CONNECTIONS: u32 = 2;
const SERIALIZATION_FAILURE: &str = "40001";

#[derive(Clone)]
pub struct App {
    pub settings: Arc<Settings>,
    pub connector: Connector,
    pub db: Db,
    pub stores: Stores,
    /// Cancelled when the process is asked to stop.
    pub stop: CancellationToken,
    pub(crate) seal: Arc<OnceLock<Arc<Seal>>>,
    /// Whether every page and marker of the ledger has been found, since the process or the last cleanup began.
    pub(crate) is_ledger_surveyed: Arc<AtomicBool>,
    pub(crate) traffic: Arc<Traffic>,
}

impl App {
    /// Touches neither the database nor a store.
    pub fn new(settings: Settings) -> Result<App> {
        let connector = Connector::new(settings.database.url.expose(), settings.database.password_file.as_deref())?;
        Ok(App {
            db: Db::new(connector.clone(), settings.worker.connections.unwrap_or(CONNECTIONS)),
            connector,
            stores: Stores::open(&settings)?,
            settings: Arc::new(settings),
            stop: CancellationToken::new(),
            seal: Arc::default(),
            is_ledger_surveyed: Arc::default(),
            traffic: Arc::default(),
        })
    }

    /// The key, once it is known to be this database's. The first call asks the database, and so blocks.
    pub fn seal(&self) -> Result<Arc<Seal>> {
        if let Some(seal) = self.seal.get() {
            return Ok(seal.clone());
        }
        let seal = self.db.blocking(|conn| {
            let seal = seal::record::check(conn, &self.settings)?;
            seal::record::put_to_use(conn, &seal).map(|()| seal)
        })?;
        Ok(self.seal.get_or_init(|| Arc::new(seal)).clone())
    }

    /// The policy as its file stands now, so that an edit needs no restart.
    pub fn policy(&self) -> Result<Policy> {
        let (policy, problems) = Policy::read(&text_file::read(&self.settings.policy)?);
        Ok(policy.filter(|_| problems.is_empty()).ok_or(Misfit(problems))?)
    }

    /// Today's policy, compiled against today's schema.
    pub async fn plan(&self) -> Result<Arc<Plan>> {
        self.plan_despite(|_, _| false).await
    }

    /// As `plan`, despite the errors that the caller does not mind. Never for removing rows.
    pub async fn plan_despite(&self, is_harmless: fn(&Policy, &Diagnostic) -> bool) -> Result<Arc<Plan>> {
        let (policy, lock_timeout) = (self.policy()?, self.settings.worker.lock_timeout);
        self.db
            .transaction(move |conn| match plan::draft(&policy, &Catalog::load_for(conn, &policy, lock_timeout)?) {
                (Some(plan), errors) if errors.iter().all(|error| is_harmless(&policy, error)) => Ok(Arc::new(plan)),
                (_, errors) => Err(Misfit(errors).into()),
            })
            .await
    }

    /// How many chunks may run side by side for now. Each keeps a core busy, and only an operator knows that the server
    /// has another for the application.
    pub async fn connections(&self) -> Result<usize> {
        Ok(match self.settings.worker.connections {
            Some(connections) => connections,
            None if self.traffic.is_busy(&self.db).await? => 1,
            None => CONNECTIONS,
        } as usize)
    }

    /// Runs `work` where it may block, as every call to a store does.
    pub async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&App) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let app = self.clone();
        tokio::task::spawn_blocking(move || work(&app)).await?
    }

    /// Runs a long read on one snapshot, giving way to any migration that waits for it.
    pub async fn reading<T, F>(&self, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnOnce(&mut PgConnection) -> Result<T> + Send + 'static,
    {
        self.db.snapshot_giving_way(self.settings.worker.lock_timeout, work).await
    }

    /// As `reading`, for a report. It brings offboard's own records up to date on its snapshot, and starts again if the
    /// daemon has just done the same.
    pub async fn reporting<T, F>(&self, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: FnOnce(&mut PgConnection) -> Result<T> + Clone + Send + 'static,
    {
        for _ in 1..TRIES {
            match self.reading(work.clone()).await {
                Err(error) if db::has_sqlstate(&error, &[SERIALIZATION_FAILURE]) => {}
                outcome => return outcome,
            }
        }
        self.reading(work).await
    }

    /// Ends long work at a safe point once a stop is asked for. The error is one that passes.
    pub fn ensure_running(&self) -> Result<()> {
        anyhow::ensure!(!self.stop.is_cancelled(), db::Conflict("offboard is stopping".to_owned()));
        Ok(())
    }

    /// Runs `work` in a transaction under the lock that orders splits, cleanups, restores and holds.
    /// After a lock timeout, a deadlock or a conflict, it is run again a few times.
    pub async fn exclusively<T, F>(&self, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: Fn(&mut PgConnection) -> Result<T> + Send + Sync + 'static,
    {
        let work = Arc::new(work);
        let lock_timeout = self.settings.worker.lock_timeout;
        let mut tries: u32 = 0;
        loop {
            let work = work.clone();
            let outcome =
                self.db.transaction(move |conn| locks::work(conn, lock_timeout).and_then(|()| work(conn))).await;
            tries += 1;
            match outcome {
                Err(error) if db::is_contention(&error) && tries < TRIES && !self.stop.is_cancelled() => {
                    tracing::info!(error = db::describe(&error), "giving way to the application, then trying again");
                    tokio::time::sleep(FIRST_PAUSE * 2_u32.pow(tries - 1)).await;
                }
                outcome => return outcome,
            }
        }
    }
}
