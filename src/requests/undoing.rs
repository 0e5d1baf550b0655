//! From `finishing` or `done`, through `undoing`, to `undone`; or to the early end of the window.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use diesel::{Connection, PgConnection};
use serde_json::json;

use super::{Request, State, flag};
use crate::app::App;
use crate::audit::{self, Entry};
use crate::db::{self, locks, query};
use crate::declined::refuse;
use crate::outbox::{self, Drain};
use crate::plan::Plan;
use crate::policy::When;
use crate::split::receipt::{self, Conflict};
use crate::split::{manifest, views};
use crate::tenants::{self, departed};
use crate::undo::window::{self, UNDOS_TO_REPLAY};
use crate::undo::{Undo, conflicts};
use crate::words::{shell_word, time};

/// Changes whenever what was tried for conflicts does.
const STAMP: &str = "SELECT json_build_array(count(*), max(id), (SELECT count(*) FROM offboard.blocks), (SELECT sum(size) FROM offboard.blocks))::text \
    FROM offboard.journal WHERE request_id = $1 AND kind <> 'files'";

#[derive(Clone)]
pub struct Order {
    pub id: i64,
    pub actor: String,
    pub reason: String,
    pub skips_conflicts: bool,
}

/// Makes the request `undoing`, unless it has conflicts that are not to be skipped. Returns those.
pub async fn begin(app: &App, plan: &Arc<Plan>, order: Order) -> Result<Vec<Conflict>> {
    let id = order.id;
    // So that it has counted the application's writes by the time that the conflicts are listed.
    app.connections().await?;
    loop {
        let request = app.db.transaction(move |conn| require_undoable(conn, id)).await?;
        let undo = Arc::new(undo_of(app, plan, &request).await?);
        let for_files = undo.clone();
        let taken = app.off_thread(move |app| conflicts::taken(app, &for_files)).await?;
        // No round is then under way that counts the tenant as gone.
        let _turn = locks::Turn::wait(&app.db).await?;
        let read = move |conn: &mut PgConnection| Ok((query(STAMP).int(id).value(conn)?, super::get(conn, id)?));
        let (stamp, request): (String, Request) = app.db.transaction(read).await?;
        let (is_resumed, plan) = (request.state == State::Undoing, undo.plan.clone());
        let enable = move |conn: &mut PgConnection, scan: &str| {
            flag::restore_in(conn, &plan, &request, scan).map(Option::unwrap_or_default)
        };
        let found = conflicts::find(app, &undo, taken, is_resumed, Arc::new(enable)).await?;
        if !found.conflicts.is_empty() && !order.skips_conflicts {
            return Ok(found.conflicts.clone());
        }
        let order = order.clone();
        let start = move |conn: &mut PgConnection| {
            require_undoable(conn, id)?;
            if query(STAMP).int(id).value::<String>(conn)? != stamp {
                return Ok(None);
            }
            if !found.conflicts.is_empty() && departed::is_held(conn, &undo.tenant)? {
                refuse!(
                    "the tenant is under a legal hold, and what an undo skips is destroyed, so nothing was changed; \
                     mend the conflicts, or skip them once the hold is lifted, if the window is still open then"
                );
            }
            found.accept(conn, &undo)?;
            start(conn, &undo.tenant, &order).map(Some)
        };
        if let Some(manifests) = app.exclusively(start).await? {
            for manifest in manifests {
                manifest::abandon(app, manifest).await?;
            }
            return Ok(Vec::new());
        }
    }
}

/// The conflicts' values. The read is in the audit log before any is shown.
pub async fn reveal(app: &App, order: Order, conflicts: &[Conflict]) -> Result<Vec<Vec<String>>> {
    let values: Vec<Vec<String>> = conflicts.iter().map(|conflict| conflict.values.clone()).collect();
    let count = values.iter().map(Vec::len).sum::<usize>();
    let record = move |conn: &mut PgConnection| {
        let (subject, detail) = (&format!("request {}", order.id), Some(json!({ "values": count })));
        let (actor, reason) = (&order.actor, Some(order.reason.as_str()));
        audit::record(conn, Entry { actor, action: "journal.values_read", subject, reason, detail })
    };
    if count > 0 {
        app.db.transaction(record).await?;
    }
    Ok(values)
}

/// Returns the manifests that it has made void.
fn start(conn: &mut PgConnection, tenant: &str, order: &Order) -> Result<Vec<i64>> {
    let update = "UPDATE offboard.decommission_requests \
                  SET state = 'undoing', finished_at = NULL, error = NULL, stalled_at = NULL, rows_left = 0, \
                  skips_conflicts = skips_conflicts IS TRUE OR $2 = 1 WHERE id = $1";
    query(update).int(order.id).int(i64::from(order.skips_conflicts)).execute(conn)?;
    departed::release(conn, tenant)?;
    let (subject, reason) = (&format!("request {}", order.id), Some(order.reason.as_str()));
    let detail = Some(json!({ "tenant_id": tenant, "skips_conflicts": order.skips_conflicts }));
    audit::record(conn, Entry { actor: &order.actor, action: "request.undoing", subject, reason, detail })?;
    let void = "UPDATE offboard.manifests SET header = NULL WHERE header -> 'scope' -> 'gone' ? $1 RETURNING id";
    query(void).text(tenant).column(conn)
}

/// The plan that an undo needs. It asks little of the policy, which may be what was wrong.
pub async fn plan(app: &App) -> Result<Arc<Plan>> {
    app.plan_despite(tenants::spares_the_tenant_row).await
}

/// Takes an undo that has begun to its end, without a daemon. Blocked files go back through the outbox, which `drain` runs.
pub async fn see_through(app: &App, plan: &Arc<Plan>, id: i64, drain: Drain) -> Result<()> {
    let stopped =
        || format!("request {id} is half undone; once the cause is mended, run this again or let the daemon go on");
    // The first pass queues the blocked files, and the second finds them back.
    for _ in 0..2 {
        let request = app.db.transaction(move |conn| super::get(conn, id)).await?;
        if request.state == State::Undoing {
            if let Err(error) = go_on(app, plan, &request).await {
                let why = format!("{}; once that is mended, `offboard undo {id}` goes on", db::describe(&error));
                // There may be no daemon to say so. The first error is the one to report.
                _ = app.db.transaction(move |conn| super::stall(conn, id, &why)).await;
                return Err(error).with_context(stopped);
            }
            app.off_thread(move |app| drain(app).and_then(|_| outbox::wait_for(app, "task = 'restore'", None))).await?;
        }
    }
    Ok(())
}

/// Goes as far as it can for now. True if it has moved on.
pub async fn go_on(app: &App, plan: &Arc<Plan>, request: &Request) -> Result<bool> {
    let undo = undo_of(app, plan, request).await?;
    let mut moved = false;
    let pause = undo.put_back(app, &mut moved).await?;
    let end = move |conn: &mut PgConnection| {
        let (request, plan) = (super::get(conn, undo.request)?, &undo.plan);
        if request.state != State::Undoing {
            return Ok(true);
        }
        if let Some(why) = &pause {
            return super::wait(conn, request.id, Some(why)).map(|()| false);
        }
        // The outbox warns of a file that cannot go back.
        if let Some(why) = undo.awaited_files(conn)? {
            return super::wait_quietly(conn, request.id, &why).map(|()| false);
        }
        // First, since a trigger may refuse the strays to a disabled tenant.
        enable(conn, plan, &request)?;
        undo.conclude(conn)?;
        departed::release(conn, &undo.tenant)?;
        views::mark_stale(conn, plan)?;
        outbox::hooks::queue(conn, &undo.seal, plan, When::Undone, request.id, &undo.tenant)?;
        query("UPDATE offboard.decommission_requests SET undo_for = NULL WHERE id = $1")
            .int(request.id)
            .execute(conn)?;
        super::end(conn, request.id, State::Undoing, State::Undone, None, audit::OFFBOARD)
    };
    let is_undone = app.exclusively(end).await?;
    if is_undone {
        views::refresh_stale(app, plan).await?;
    }
    Ok(is_undone || moved)
}

/// Puts the flag back. If the database refuses that, an undo that skips conflicts leaves the tenant disabled.
fn enable(conn: &mut PgConnection, plan: &Plan, request: &Request) -> Result<()> {
    let skips = query("SELECT skips_conflicts IS TRUE FROM offboard.decommission_requests WHERE id = $1");
    let why = match conn.transaction(|conn| flag::restore(conn, plan, request)) {
        Ok(None) => return Ok(()),
        Ok(Some(note)) => note,
        Err(error) if db::is_transient(&error) => return Err(error),
        Err(error) if skips.int(request.id).value(conn)? => {
            format!("{}; mend that, and run `offboard enable {}`", db::describe(&error), shell_word(request.tenant()))
        }
        Err(error) => {
            return Err(error.context("the rows are back, and --skip-conflicts would leave the tenant disabled"));
        }
    };
    let skipped = Conflict { place: plan.tenant_table().name().to_owned(), count: 1, why, values: Vec::new() };
    receipt::amend(conn, request.id, |receipt| receipt.undone.get_or_insert_default().skipped.push(skipped))
}

/// Closes the window now.
pub async fn finalise(app: &App, id: i64, actor: String) -> Result<()> {
    let seal = app.off_thread(App::seal).await?;
    app.exclusively(move |conn| {
        let request = super::get(conn, id)?;
        if let Some(since) = request.final_at {
            bail!("request {id} has been final since {}, and has no journal", time(since));
        }
        ensure!(
            request.undo_until.is_some(),
            "request {id} is {}, and only one that is done can be finalised",
            request.state
        );
        ensure!(
            !departed::is_held(conn, request.tenant())?,
            "the tenant is under a legal hold, so its journal is kept; `offboard hold list` shows it"
        );
        window::close(conn, &seal, id, &actor)
    })
    .await?;
    window::close_forerunners(app).await.map(drop)
}

async fn undo_of(app: &App, plan: &Arc<Plan>, request: &Request) -> Result<Undo> {
    let seal = app.off_thread(App::seal).await?;
    Ok(Undo {
        request: request.id,
        tenant: request.tenant().to_owned(),
        plan: plan.about(request.tenant())?,
        seal,
        mirrored: Arc::default(),
    })
}

/// Fails with the reason why it is not.
pub fn require_undoable(conn: &mut PgConnection, id: i64) -> Result<Request> {
    let request = super::get(conn, id)?;
    match request.state {
        State::Finishing | State::Done | State::Undoing => {}
        // `enable` has ended it half done, and it may have been retried since.
        State::Failed | State::Rejected | State::Cancelled if request.split_at.is_some() => {}
        State::Pending | State::Running if request.split_at.is_some() => {
            refuse!("request {id} is being tried again; run `offboard cancel {id}` first")
        }
        State::Undone => refuse!("request {id} has been undone already"),
        State::Pending | State::Running => {
            refuse!("request {id} has split no row yet; `offboard cancel {id}` withdraws it")
        }
        state => refuse!("request {id} is {state}, and only one that is finishing or done can be undone"),
    }
    let select = format!(
        "SELECT json_build_array(undo_for IS NOT NULL, finished_at + undo_for <= now() AND id NOT IN ({UNDOS_TO_REPLAY}), (\
                  SELECT min(id) FROM offboard.decommission_requests later WHERE later.tenant_key = r.tenant_key AND later.id > r.id \
                  AND state IN ('pending', 'running', 'finishing', 'done', 'undoing'))) FROM offboard.decommission_requests r WHERE id = $1"
    );
    let (has_journal, has_lapsed, later): (bool, Option<bool>, Option<i64>) = query(select).int(id).value(conn)?;
    if !has_journal {
        refuse!(
            "request {id} cannot be undone: it has no journal, since it was split with worker.undo = \"0s\" or by 0.1"
        );
    }
    // Nothing else can read a journal that a hold keeps.
    let has_closed = has_lapsed == Some(true) && !departed::is_held(conn, request.tenant())?;
    if let Some(end) = request.final_at.or(request.undo_until.filter(|_| has_closed)) {
        refuse!("request {id} can no longer be undone: its window closed at {}", time(end));
    }
    if let Some(later) = later {
        refuse!("request {later} is about the same tenant's key; cancel or undo that one first");
    }
    Ok(request)
}
