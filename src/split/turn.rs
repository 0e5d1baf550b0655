//! One client's turn: it decides or resumes a manifest, and applies chunks until they end or something else must go first.

use std::collections::VecDeque;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use diesel::PgConnection;
use tokio::task::JoinSet;

use super::Goal;
use super::chunk::{self, Caution, Round};
use super::manifest::{self, Header, Outdated, Pending};
use super::receipt::Receipt;
use crate::app::App;
use crate::db::{self, Conflict, locks, pause};
use crate::plan::Plan;
use crate::tenants::departed::Scope;

/// After this long a turn ends if another is waited for.
pub const FAIR_TURN: Duration = Duration::from_millis(500);
/// After this long it ends anyway, so that the policy is read again.
const LONGEST_TURN: Duration = Duration::from_secs(30);
const ROUNDS_PER_TURN: usize = 6;
/// Each costs a lock timeout, during which other tenants wait.
const STALLS_PER_TURN: usize = 2;

/// Whoever wants rows split. Each call is made inside one of the turn's transactions.
pub trait Client: Send + Sync + 'static {
    /// Names its manifest.
    fn owner(&self) -> String;

    /// The request whose receipt counts the files.
    fn request(&self) -> Option<i64>;

    /// What to decide. Asked before each round, under the work lock.
    fn order(&self, conn: &mut PgConnection, plan: &Plan) -> Result<ControlFlow<End, Order>>;

    fn before_chunk(&self, _: &mut PgConnection, _: &Plan, _: Duration) -> Result<ControlFlow<End>> {
        Ok(Continue(()))
    }

    fn after_chunk(&self, conn: &mut PgConnection, plan: &Plan, applied: &Applied) -> Result<()>;
}

pub struct Order {
    pub goal: Goal,
    pub scope: Scope,
    /// Nothing of the tenant has been split yet.
    pub is_first: bool,
}

pub struct Applied<'a> {
    pub header: &'a Header,
    pub changes: &'a Receipt,
    pub rows_left: i64,
}

pub enum End {
    Done,
    /// There is more to do, after others have had their turn.
    Yielded,
    /// It goes on when this has passed. `None` if nobody needs to be told.
    Waits(Option<String>),
}

/// Unlike other conflicts, it may last, and it is about the tenants in hand alone.
#[derive(Debug, thiserror::Error)]
#[error("the application keeps changing rows between their being decided and applied")]
pub struct Restless;

pub struct Turn {
    /// What its chunks changed, however it ended.
    pub changes: Receipt,
    pub end: Result<End>,
}

pub async fn take(app: &App, plan: &Arc<Plan>, client: Arc<dyn Client>) -> Turn {
    let mut changes = Receipt::default();
    let end = rounds(app, plan, client, &mut changes).await;
    Turn { changes, end }
}

/// Takes turns until the client is done. It sits out a pause only if it `is_patient`.
pub async fn to_the_end(app: &App, plan: &Arc<Plan>, client: Arc<dyn Client>, is_patient: bool) -> Turn {
    let mut changes = Receipt::default();
    let end = loop {
        match rounds(app, plan, client.clone(), &mut changes).await {
            Ok(End::Yielded) => {}
            Ok(End::Waits(reason)) if is_patient => {
                tracing::info!(reason, "waiting");
                app.stop.run_until_cancelled(tokio::time::sleep(app.settings.worker.poll)).await;
            }
            Ok(End::Waits(reason)) => break Err(Conflict(reason.unwrap_or_default()).into()),
            end => break end,
        }
    };
    Turn { changes, end }
}

async fn rounds(app: &App, plan: &Arc<Plan>, client: Arc<dyn Client>, changes: &mut Receipt) -> Result<End> {
    let _turn = locks::Turn::wait(&app.db).await?;
    let began = Instant::now();
    // So that it has counted the application's writes by the time that all is decided.
    app.connections().await?;
    for _ in 0..ROUNDS_PER_TURN {
        app.ensure_running()?;
        let (for_order, asked, settings) = (plan.clone(), client.clone(), app.settings.clone());
        let prepare = move |conn: &mut PgConnection| {
            let order = match asked.order(conn, &for_order)? {
                Continue(order) => order,
                Break(end) => return Ok(Break(end)),
            };
            // Deciding writes a manifest, so that waits too.
            Ok(match order.is_first.then(|| pause::reason(conn, &settings.worker)).transpose()?.flatten() {
                Some(reason) => Break(End::Waits(Some(reason))),
                None => for_order.catalog.require_current(conn).map(|()| Continue(order))?,
            })
        };
        let order = match app.exclusively(prepare).await? {
            Continue(order) => order,
            Break(end) => return Ok(end),
        };
        let manifest = match manifest::resume(app, plan, client.owner(), &order).await? {
            None => match manifest::write(app, plan, client.owner(), order).await {
                Err(error) if error.is::<Outdated>() => continue,
                written => written?,
            },
            resumed => resumed,
        };
        let Some(manifest) = manifest else { return Ok(End::Done) };
        let id = manifest.id;
        let round = Round { app: app.clone(), plan: plan.clone(), client: client.clone(), manifest, began };
        match chunks(Arc::new(round), changes).await {
            Ok(Some(End::Done)) => return manifest::abandon(app, id).await.map(|()| End::Done),
            Ok(Some(end)) => return Ok(end),
            Err(error) if !error.is::<Outdated>() => return Err(error),
            Ok(None) | Err(_) => manifest::abandon(app, id).await?,
        }
    }
    Err(Conflict(Restless.to_string())).context(Restless)
}

/// Applies the manifest, several chunks at a time where it may. `None` if it takes another round.
async fn chunks(round: Arc<Round>, changes: &mut Receipt) -> Result<Option<End>> {
    let (app, manifest) = (&round.app, &round.manifest);
    let (mut has_spared, mut has_begun) = (manifest.has_spared, manifest.has_begun);
    loop {
        let id = manifest.id;
        let mut queue = VecDeque::from(app.db.transaction(move |conn| manifest::pending(conn, id)).await?);
        if queue.is_empty() {
            return Ok((!has_spared).then_some(End::Done));
        }
        let (mut tasks, mut running) = (JoinSet::new(), Vec::<Pending>::new());
        let (mut stalled, mut stop) = (Vec::<(Pending, anyhow::Error)>::new(), None);
        loop {
            // An error must not leave chunks running, and the next of them will meet its cause.
            let connections = app.connections().await.unwrap_or(1);
            while let Some(&next) = queue.front().filter(|_| stop.is_none() && stalled.len() < STALLS_PER_TURN) {
                let mut unfinished = running.iter().chain(stalled.iter().map(|(chunk, _)| chunk));
                let is_ready = unfinished.all(|earlier| earlier.slot.first_level == next.slot.last_level);
                // A tenant's first chunk commits what must come before any change.
                let has_room = running.len() < connections
                    && running.iter().all(|other| has_begun && !other.is_alone && !next.is_alone);
                if !is_ready || !has_room {
                    break;
                } else if next.slot.has_wipes && (has_spared || manifest.header.postpones_wipes) {
                    stop = Some(Ok(None));
                } else if has_begun
                    && (round.began.elapsed() > LONGEST_TURN && !changes.is_empty() || app.stop.is_cancelled())
                {
                    stop = Some(Ok(Some(End::Yielded)));
                } else {
                    let (round, has_had_one) = (round.clone(), !changes.is_empty());
                    let caution = Caution { expects_references: has_spared, ..Caution::default() };
                    tasks.spawn(async move { (next, chunk::apply(round, next, has_had_one, caution).await) });
                    running.extend(queue.pop_front());
                }
            }
            let Some(ended) = tasks.join_next().await else { break };
            let (chunk, outcome) = ended?;
            running.retain(|other| other.slot.chunk != chunk.slot.chunk);
            match outcome {
                Ok(Continue(done)) => {
                    changes.add_changes(&done.changes);
                    (has_spared, has_begun) = (has_spared || done.has_spared, true);
                }
                Ok(Break(end)) => _ = stop.get_or_insert(Ok(Some(end))),
                Err(error) if db::is_contention(&error) => stalled.push((chunk, error)),
                Err(error) => stop = Some(Err(error)),
            }
        }
        match (stop, stalled.into_iter().next()) {
            (Some(Err(error)), _) | (_, Some((_, error))) => return Err(error),
            (Some(stop), None) => return stop,
            (None, None) => {}
        }
    }
}
