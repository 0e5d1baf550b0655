//! Work that outlives a caller who hangs up, as its transactions would. None of it is left half done for that.

use std::future::Future;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::Mutex;

use super::Server;
use super::refusal::Refusal;
use crate::app::App;
use crate::ledger;

/// Calls that take turns, so that however many there are, they leave connections for the rest.
#[derive(Clone, Default)]
pub struct Lane(Arc<Mutex<()>>);

impl Lane {
    /// Nothing is begun for a caller who hangs up while waiting.
    pub async fn in_turn<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T, Refusal> {
        let turn = self.0.clone().lock_owned().await;
        at_once(async move {
            let _turn = turn;
            work.await
        })
        .await
    }
}

pub async fn at_once<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T, Refusal> {
    Ok(tokio::spawn(work).await.map_err(anyhow::Error::from)??)
}

impl Server {
    /// `work`, after which the daemon is woken, and the ledger is given what was audited.
    pub(super) fn change<T, F, W>(&self, work: W) -> impl Future<Output = Result<T>> + Send + use<T, F, W>
    where
        T: Send,
        F: Future<Output = Result<T>> + Send,
        W: FnOnce(App) -> F,
    {
        let (work, app, nudge) = (work(self.app.clone()), self.app.clone(), self.nudge.clone());
        async move {
            let outcome = work.await?;
            nudge.notify_one();
            app.off_thread(ledger::confirm).await?;
            Ok(outcome)
        }
    }
}
