//! Takes each open request as far as it can go for now.

mod doubting;
mod finish;
mod split;
mod stalls;
mod start;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use itertools::Itertools;
pub use stalls::Stalls;

use self::split::Splitting;
pub use self::split::owner;
use crate::app::App;
use crate::db::{self, SchemaChanged};
use crate::evidence::doubts;
use crate::plan::Plan;
use crate::requests::{Request, State, admission, suspension, undoing};
use crate::split::{End, manifest, turn};
use crate::undo::window;
use crate::{audit, check, ledger, requests};

/// After this long a round starts no more requests, so that those under way end without waiting for a whole queue.
const STARTING_FOR: Duration = Duration::from_secs(1);

/// A turn for every request that can take one, so that a large tenant keeps no other waiting.
/// True if anything moved on, and another round may find more to do.
pub async fn round(app: &App, stalls: &Stalls) -> Result<bool> {
    let mut moved = match window::close_lapsed(app).await {
        // The cleanup meets it too, and reports it.
        Err(error) if !db::is_transient(&error) && !error.is::<crate::ledger::Standstill>() => false,
        closed => closed?,
    };
    let settings = app.settings.clone();
    if !app.db.transaction(move |conn| admission::has_work(conn, &settings.worker)).await? {
        return Ok(moved);
    }
    hold(app).await?;
    moved |= suspension::cancel_withdrawn(app).await?;
    let plan = match check::fit(app).await {
        Ok(plan) => plan,
        Err(error) if db::is_transient(&error) => return Err(error),
        Err(error) => return make_all_wait(app, db::describe(&error)).await.map(|()| moved),
    };

    // The brake should count only the requests that are sound.
    while verify_some(app, plan.clone()).await? {
        moved = true;
    }
    let settings = app.settings.clone();
    let (under_way, doubted, admitted) = app
        .exclusively(move |conn| {
            Ok((
                requests::in_states(conn, &[State::Running, State::Finishing, State::Undoing])?,
                doubting::sent_back(conn)?,
                admission::ready(conn, &settings.worker)?,
            ))
        })
        .await?;
    for request in under_way.iter().filter(|request| stalls.is_due(request, &plan, app.settings.worker.poll)) {
        moved |= advance(app, &plan, request.id, stalls).await?;
    }
    let began = Instant::now();
    for id in admitted.into_iter().filter(|id| !stalls.is_still_doubted(*id, &doubted, &plan)) {
        moved |= advance(app, &plan, id, stalls).await?;
        if moved && began.elapsed() > STARTING_FOR {
            break;
        }
    }
    Ok(moved)
}

/// Holds the database against the ledger. If that stops the work, each request is told why.
pub async fn hold(app: &App) -> Result<()> {
    let held = app.off_thread(ledger::hold).await;
    if let Some(error) = held.as_ref().err().filter(|error| error.is::<ledger::Standstill>()) {
        make_all_wait(app, db::describe(error)).await?;
    }
    held
}

async fn verify_some(app: &App, plan: Arc<Plan>) -> Result<bool> {
    app.ensure_running()?;
    app.exclusively(move |conn| {
        let were_any = admission::verify_new(conn, &plan)?;
        // Afterwards, so that a request made after an upgrade is never taken by the daemon from before it.
        db::migrate::require_current(conn).map(|()| were_any)
    })
    .await
}

/// Returns whether the request moved on.
async fn advance(app: &App, plan: &Arc<Plan>, id: i64, stalls: &Stalls) -> Result<bool> {
    let mut moved = false;
    while !app.stop.is_cancelled() {
        let request = app.db.transaction(move |conn| requests::get(conn, id)).await?;
        hold(app).await?;
        match step(app, plan, request, &mut moved).await {
            Ok(true) => moved = true,
            Ok(false) => break,
            Err(error) => {
                stalls.note(id, plan);
                if let Some(found) = doubts::behind(&error) {
                    return doubting::stop(app, id, found.to_vec(), db::describe(&error)).await.map(|()| moved);
                }
                return Ok(recover(app, plan, id, error).await? || moved);
            }
        }
    }
    Ok(moved)
}

/// Returns whether the next step can follow at once. Each reads the request again under a lock, since another daemon
/// may have taken it meanwhile.
async fn step(app: &App, plan: &Arc<Plan>, request: Request, moved: &mut bool) -> Result<bool> {
    let plan = &request.plan(plan)?;
    let (id, for_step, settings, seal) = (request.id, plan.clone(), app.settings.clone(), app.seal()?);
    match request.state {
        _ if request.is_withdrawn() => Ok(false),
        State::Pending if request.suspended_at.is_none() => {
            app.exclusively(move |conn| suspension::suspend(conn, &for_step, &settings.worker, id)).await
        }
        State::Pending => match app.exclusively(move |conn| start::start(conn, &seal, &for_step, &settings, id)).await?
        {
            false if request.logged_out_at.or(request.cut_at).is_none() => {
                suspension::log_out(app, plan, &request).await.map(|()| true)
            }
            has_started => Ok(has_started),
        },
        State::Running if request.cut_at.is_none() => start::cut(app, plan, &request).await.map(|()| true),
        State::Running | State::Finishing if request.left_at.is_none() => {
            let turn =
                turn::take(app, plan, Arc::new(Splitting { id, settings: settings.clone(), seal: seal.clone() })).await;
            *moved |= !turn.changes.is_empty() || matches!(turn.end, Ok(End::Yielded));
            match turn.end? {
                End::Done => app
                    .exclusively(move |conn| split::conclude(conn, &seal, &for_step, &settings, id))
                    .await
                    .map(|()| true),
                End::Yielded => Ok(false),
                End::Waits(why) => {
                    app.db.transaction(move |conn| requests::wait(conn, id, why.as_deref())).await.map(|()| false)
                }
            }
        }
        State::Finishing => {
            finish::finish(app, plan, request).await.map(|has_moved| *moved |= has_moved).map(|()| false)
        }
        State::Undoing => {
            undoing::go_on(app, plan, &request).await.map(|has_moved| *moved |= has_moved).map(|()| false)
        }
        _ => Ok(false),
    }
}

/// A passing error leaves the request where it is. Any other fails it, unless a chunk of it has committed or its
/// suspension cannot be lifted.
async fn recover(app: &App, plan: &Arc<Plan>, id: i64, error: anyhow::Error) -> Result<bool> {
    let (plan, why, is_transient, seal) = (plan.clone(), db::describe(&error), db::is_transient(&error), app.seal()?);
    let cause = why.clone();
    let fail = move |conn: &mut diesel::PgConnection| {
        plan.catalog.require_current(conn)?;
        let request = requests::get(conn, id)?;
        if is_transient || request.is_withdrawn() || !matches!(request.state, State::Pending | State::Running) {
            return Ok(false);
        }
        suspension::lift(conn, &plan, &request)?;
        suspension::retract(conn, &seal, &plan, &request)?;
        requests::end(conn, id, request.state, State::Failed, Some(&cause), audit::OFFBOARD)
    };
    let (why, is_transient) = match app.exclusively(fail).await {
        Ok(true) => return manifest::abandon_for(app, owner(id)).await.map(|()| true),
        Ok(false) => (why, is_transient),
        Err(error) if error.is::<SchemaChanged>() => return Ok(true),
        Err(error) => ([why, db::describe(&error)].into_iter().dedup().join("; and "), db::is_transient(&error)),
    };
    if !app.stop.is_cancelled() {
        let why = format!("{why}; it will be tried again");
        let note = move |conn: &mut diesel::PgConnection| match requests::get(conn, id)?.state {
            // A pending one that has stalled is seldom tried.
            State::Pending if is_transient => requests::explain(conn, &[id], Some(&why)),
            _ => requests::stall(conn, id, &why),
        };
        app.db.transaction(note).await?;
    }
    Ok(false)
}

async fn make_all_wait(app: &App, why: String) -> Result<()> {
    let settings = app.settings.clone();
    app.db
        .transaction(move |conn| {
            let under_way = requests::in_states(conn, &[State::Running, State::Finishing, State::Undoing])?;
            let ids: Vec<i64> =
                under_way.iter().map(|request| request.id).chain(admission::due(conn, &settings.worker)?).collect();
            requests::explain(conn, &ids, Some(&why))
        })
        .await
}
