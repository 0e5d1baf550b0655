//! Takes a split back, for as long as its window is open.
//!
//! ```text
//! conflicts ─→ large objects ─→ rows, step by step ─→ blocks ─→ files ─→ strays
//! ```
//!
//! [`conflicts`] tries the whole journal on temporary tables, and commits nothing. After that each pack leaves the
//! journal in the transaction that undoes it, so a crash costs nothing and any process can go on.

mod blocks;
pub mod conflicts;
mod files;
mod insisting;
mod leeway;
mod lines;
mod resetting;
mod rows;
mod search;
mod side_effects;
mod sieve;
mod statements;
pub mod strays;
mod tally;
mod triggers;
mod unwiped;
pub mod window;
mod write;

use std::sync::Arc;

use anyhow::Result;
use diesel::PgConnection;
use futures::TryStreamExt;
use futures::stream::FuturesUnordered;
use itertools::Itertools;

pub use self::insisting::Refused;
use self::side_effects::Mirrored;
use self::triggers::Triggers;
use crate::app::App;
use crate::db::{self, locks, pause, query};
use crate::journal::{self, Kind, Listed};
use crate::plan::Plan;
use crate::seal::Seal;
use crate::split::receipt::{self, Undone};
use crate::{ledger, outbox, sql, vault};

/// One request's undo.
#[derive(Clone)]
pub struct Undo {
    pub request: i64,
    pub tenant: String,
    pub plan: Arc<Plan>,
    pub seal: Arc<Seal>,
    pub mirrored: Arc<Mirrored>,
}

impl Undo {
    /// Cancels the outbox's work, and puts back all that the journal has. Returns why it has paused, if it has.
    pub async fn put_back(&self, app: &App, moved: &mut bool) -> Result<Option<String>> {
        let undo = self.clone();
        app.off_thread(move |app| ledger::hold(app).and_then(|()| undo.cancel_tasks(app))).await?;
        let plan = self.plan.clone();
        let read = move |conn: &mut PgConnection| {
            plan.catalog.require_current(conn)?;
            Ok(Triggers::read(conn)?.see_inserts(&plan))
        };
        let has_triggers = app.db.transaction(read).await?;
        for kinds in [&[Kind::Objects][..], &Kind::OF_ROWS, &[Kind::Blocks], &[Kind::Files]] {
            let request = self.request;
            let packs = app.db.transaction(move |conn| journal::list(conn, request, kinds)).await?;
            let is_of_rows = kinds == Kind::OF_ROWS;
            let steps =
                packs.chunk_by(|one, next| is_of_rows && one.step == next.step).map(<[Listed]>::to_vec).collect_vec();
            // A trigger may read or write any row.
            let are_independent = |one: &Vec<Listed>, next: &Vec<Listed>| {
                is_of_rows && !has_triggers && one[0].level.is_some() && one[0].level == next[0].level
            };
            for level in steps.chunk_by(are_independent).collect_vec() {
                let (mut waiting, mut running) = (level.iter().cloned(), FuturesUnordered::new());
                loop {
                    let room = app.connections().await?.saturating_sub(running.len());
                    running.extend(waiting.by_ref().take(room).map(|step| self.take_step(app, step, level.len() > 1)));
                    match running.try_next().await? {
                        None => break,
                        Some(None) => *moved = true,
                        Some(pause) => return Ok(pause),
                    }
                }
            }
        }
        Ok(None)
    }

    /// Returns why it must wait instead, if it must.
    async fn take_step(&self, app: &App, step: Vec<Listed>, has_company: bool) -> Result<Option<String>> {
        app.ensure_running()?;
        let settings = app.settings.clone();
        if let Some(reason) = app.db.transaction(move |conn| pause::reason(conn, &settings.worker)).await? {
            return Ok(Some(reason));
        }
        let (undo, first) = (self.clone(), step[0].clone());
        match first.kind {
            Kind::Objects => app.exclusively(move |conn| rows::put_back_large_objects(conn, &undo, &first)).await,
            Kind::Blocks => blocks::give_up(app, undo, first).await,
            Kind::Files => app.off_thread(move |app| files::put_back(app, &undo, &first)).await,
            _ => self.put_rows_back(app, step, has_company).await,
        }?;
        Ok(None)
    }

    /// A step that fails beside others is tried again alone, and then in a way that triggers mind less.
    async fn put_rows_back(&self, app: &App, step: Vec<Listed>, has_company: bool) -> Result<()> {
        let work = |has_refused| {
            let (undo, step) = (self.clone(), step.clone());
            move |conn: &mut PgConnection| {
                undo.require_no_loss_under_a_hold(conn)?;
                rows::put_back(conn, &undo, &step, has_refused)
            }
        };
        if has_company {
            let (work, timeout) = (work(false), app.settings.worker.lock_timeout);
            let shared = app.db.transaction(move |conn| locks::share_work(conn, timeout).and_then(|()| work(conn)));
            if shared.await.is_ok() {
                return Ok(());
            }
        }
        match app.exclusively(work(false)).await {
            Err(error) if !db::is_transient(&error) => app.exclusively(work(true)).await,
            outcome => outcome,
        }
    }

    /// True for the outbox's items that are the request's, or the cleanup's for its tenant.
    fn is_its_task(&self) -> String {
        format!("(request_id = {} OR request_id IS NULL AND tenant_id = {})", self.request, sql::literal(&self.tenant))
    }

    /// None is started while the request is being undone. Those that fill the vault wait, for the blocks that stay.
    fn cancel_tasks(&self, app: &App) -> Result<()> {
        let is_its = self.is_its_task();
        outbox::wait_for(app, &format!("{is_its} AND task <> 'restore'"), None)?;
        let delete = format!(
            "DELETE FROM offboard.outbox WHERE {is_its} AND task NOT IN ('copy', 'restore') \
             AND (data ->> 'of' IN ('originals', 'own')) IS NOT TRUE \
             AND EXISTS (SELECT FROM offboard.decommission_requests WHERE id = $1 AND state = 'undoing')"
        );
        app.db.blocking(|conn| query(delete).int(self.request).execute(conn).map(drop))
    }

    /// Call it in the transaction that takes a pack, which has the only copy of the lines that are skipped.
    fn require_no_loss_under_a_hold(&self, conn: &mut PgConnection) -> Result<()> {
        let select = "SELECT FROM offboard.decommission_requests \
                      WHERE id = $1 AND tenant_key IN (SELECT tenant_id FROM offboard.held_tenants) AND receipt #> '{undone,skipped}' <> '[]' \
                      AND EXISTS (SELECT FROM offboard.journal_skips s JOIN offboard.journal j ON j.id = pack WHERE s.request_id = $1)";
        anyhow::ensure!(
            query(select).int(self.request).execute(conn)? == 0,
            "the tenant has come under a legal hold, and going on would destroy what the undo skips; \
             it waits until the hold is lifted"
        );
        Ok(())
    }

    /// Why some files are not back yet, if they are not.
    pub fn awaited_files(&self, conn: &mut PgConnection) -> Result<Option<String>> {
        let select = format!(
            "SELECT coalesce('a file cannot go back (outbox item ' || id || '): ' || error, 'files are on their way back') \
             FROM offboard.outbox WHERE {} AND task = 'restore' ORDER BY error NULLS LAST LIMIT 1",
            self.is_its_task()
        );
        Ok(query(select).column(conn)?.pop())
    }

    /// Once all is back: takes the strays along, and removes what is left of the journal.
    pub fn conclude(&self, conn: &mut PgConnection) -> Result<()> {
        strays::adopt(conn, self)?;
        vault::purge::forget_needs(conn)?;
        let mut kept = 0;
        self.count(conn, |undone| kept = undone.blocks_kept)?;
        if kept == 0 {
            query("DELETE FROM offboard.outbox WHERE request_id = $1").int(self.request).execute(conn)?;
        }
        window::destroy(conn, &self.seal, self.request, &self.tenant)
    }

    fn count(&self, conn: &mut PgConnection, change: impl FnOnce(&mut Undone)) -> Result<()> {
        receipt::amend(conn, self.request, |receipt| change(receipt.undone.get_or_insert_default()))
    }
}
