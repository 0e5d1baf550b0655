//! What a replay leaves for after its own transaction. Each step can be taken twice, but for a restore, which
//! ends its step as it commits.

use std::fmt;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use diesel::PgConnection;
use serde::{Deserialize, Serialize};

use super::Pass;
use super::departures;
use super::story::Story;
use crate::app::App;
use crate::db::{self, query};
use crate::files::inventory;
use crate::outbox::Drain;
use crate::requests::disabling::{self, Switch};
use crate::requests::undoing::{self, Order};
use crate::requests::{self, State};
use crate::split::views;
use crate::tenants::{self, Found};
use crate::vault::restore::adjustments::Adjustments;
use crate::vault::{self, Access, Name};
use crate::{audit, cleanup, ledger};

const REASON: &str = "replayed from the ledger";
const NO_BLOCK: &str = "there is no such block. If a cleanup had made it, run `offboard cleanup` and replay again; \
                        otherwise give its rows to that tenant yourself, and pass --skip";
/// Under a legal hold the journal stays, and the lapsed window closes by itself once that is lifted.
const LAPSE: &str = "WITH lapsed AS (UPDATE offboard.decommission_requests SET undo_for = least(undo_for, now() - finished_at) \
    WHERE id = (SELECT request_id FROM offboard.undo_windows WHERE request_id = $1 AND until IS NOT NULL) RETURNING tenant_key) \
    SELECT to_json(EXISTS (SELECT FROM lapsed WHERE tenant_key NOT IN (SELECT tenant_id FROM offboard.held_tenants)))::text AS json";

#[derive(Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub(super) enum Step {
    Undo {
        request: i64,
        tenant: String,
        skips_conflicts: bool,
        at: DateTime<Utc>,
    },
    /// A request that waits for an undo, or for an earlier departure.
    Queue {
        story: Story,
    },
    Finalise {
        request: i64,
    },
    Switch {
        tenant: String,
        name: Option<String>,
        is_disabled: bool,
    },
    Restore {
        block: String,
        was: Restored,
        /// Its receiver has left since, so it stays in the vault, as that tenant's too.
        is_blocked_again: bool,
        at: DateTime<Utc>,
    },
    Purge,
    /// Gives the journals the deleted files that they have lost.
    Files,
}

/// The detail of a `block.restored` entry. 0.1.0's has only `to`.
#[derive(Serialize, Deserialize)]
pub(super) struct Restored {
    #[serde(default)]
    block: i64,
    to: String,
    to_name: Option<String>,
    /// The block's tenants, which tell it from another of its name.
    #[serde(default)]
    from: Vec<String>,
    #[serde(default)]
    adjusted: bool,
}

#[derive(Deserialize)]
struct Stored {
    id: i64,
    step: Step,
    error: Option<String>,
}

impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Step::Undo { request, .. } => write!(out, "Undo request {request}"),
            Step::Queue { story } => write!(out, "Queue request {}", story.about["id"]),
            Step::Finalise { request } => write!(out, "Finalise request {request}"),
            Step::Switch { tenant, is_disabled: true, .. } => write!(out, "Disable tenant {tenant}"),
            Step::Switch { tenant, is_disabled: false, .. } => write!(out, "Enable tenant {tenant}"),
            Step::Restore { block, was, is_blocked_again: true, .. } => {
                write!(out, "Keep {block} for tenant {}", was.to)
            }
            Step::Restore { block, was, .. } => write!(out, "Restore {block} to tenant {}", was.to),
            Step::Purge => write!(out, "Purge the lapsed blocks"),
            Step::Files => write!(out, "Find the copies of deleted files"),
        }
    }
}

pub(super) fn add(conn: &mut PgConnection, step: &Step) -> Result<()> {
    query("INSERT INTO offboard.replays (step) VALUES ($1)").json(serde_json::to_value(step)?).execute(conn).map(drop)
}

/// Each step that has failed, with its error.
pub fn failures(conn: &mut PgConnection) -> Result<Vec<String>> {
    let failed: Vec<Stored> = query("SELECT * FROM offboard.replays WHERE error IS NOT NULL ORDER BY id").rows(conn)?;
    Ok(failed.into_iter().map(|stored| format!("{}: {}", stored.step, stored.error.unwrap_or_default())).collect())
}

/// SQL that tells whether a lost request cannot be queued yet. `about` is the expression for its row, as JSON.
pub(super) fn request_waits(about: &str) -> String {
    format!(include_str!("request_waits.sql"), about = about)
}

/// Takes the steps that wait for no departure. True if there were any.
pub async fn resume(app: &App, drain: Drain) -> Result<bool> {
    let ready = format!(include_str!("ready.sql"), request_waits = request_waits("own.step -> 'story' -> 'about'"));
    let ready: Vec<Stored> = app.db.transaction(|conn| query(ready).rows(conn)).await?;
    for Stored { id, step, .. } in &ready {
        app.off_thread(ledger::hold).await?;
        let settle = match take(app, step, drain).await {
            Ok(()) => query("DELETE FROM offboard.replays WHERE id = $1").int(*id),
            Err(error) if db::is_transient(&error) || error.is::<ledger::Standstill>() => return Err(error),
            Err(error) => {
                query("UPDATE offboard.replays SET error = $2 WHERE id = $1").int(*id).text(&*db::describe(&error))
            }
        };
        app.db.transaction(|conn| settle.execute(conn)).await?;
    }
    Ok(!ready.is_empty())
}

async fn take(app: &App, step: &Step, drain: Drain) -> Result<()> {
    let (actor, reason) = (audit::OFFBOARD.to_owned(), REASON.to_owned());
    match step {
        Step::Undo { request, skips_conflicts, .. } => {
            let id = *request;
            let state = app.db.transaction(move |conn| requests::get(conn, id)).await?.state;
            if matches!(state, State::Undoing | State::Undone) {
                return Ok(());
            }
            let order = Order { id, actor, reason, skips_conflicts: *skips_conflicts };
            let conflicts = undoing::begin(app, &app.plan().await?, order).await?;
            ensure!(conflicts.is_empty(), "it has conflicts now, which `offboard undo {id}` lists");
            Ok(())
        }
        Step::Queue { story } => {
            let (plan, story) = (app.plan().await?, story.clone());
            app.exclusively(move |conn| departures::tell(&mut Pass::new(conn, &plan, &actor), &story)).await?;
            inventory::recover(app).await
        }
        Step::Finalise { request } => {
            let may_close = query(LAPSE).int(*request);
            if app.db.transaction(|conn| may_close.load(conn)).await?[0] {
                undoing::finalise(app, *request, actor).await
            } else {
                Ok(())
            }
        }
        // It is refused for a tenant that has left since, or that the backup does not have.
        Step::Switch { tenant, name, is_disabled } => {
            require_same_tenant(app, tenant, name).await?;
            let switch = Switch { id: tenant.clone(), is_disabled: *is_disabled, actor, reason: Some(reason) };
            disabling::switch(app, switch).await.map(drop)
        }
        Step::Restore { block, was, is_blocked_again, .. } => {
            require_same_tenant(app, &was.to, &was.to_name).await?;
            let find = "SELECT json_build_array(object_table, object_key, id) FROM offboard.blocks
                        WHERE 'block ' || object_table || ' ' || object_key = $1 AND (tenants && $2 OR cardinality($2) = 0)
                        ORDER BY id = $3 DESC, id DESC LIMIT 1";
            let find = query(find).text(&**block).texts(&was.from).int(was.block);
            let (table, key, id) = app.db.transaction(|conn| find.column(conn)).await?.pop().context(NO_BLOCK)?;
            let block = Name { table, key, id };
            if *is_blocked_again {
                return vault::restore::as_if_blocked_again(app, block, was.to.clone()).await;
            }
            ensure!(
                !was.adjusted,
                "it was restored with options that the ledger does not keep; use `offboard blocks restore`"
            );
            let access = Access { block, actor, reason };
            let as_stored = Adjustments::default();
            vault::restore::restore(app, access, was.to.clone(), as_stored, drain, views::mark_stale).await.map(drop)
        }
        Step::Purge => cleanup::purge_now(app).await,
        Step::Files => inventory::recover(app).await,
    }
}

/// A restored backup rewinds the sequences, so the application may have given the key to another tenant.
async fn require_same_tenant(app: &App, id: &str, name: &Option<String>) -> Result<()> {
    let (plan, key) = (app.plan_despite(tenants::spares_the_tenant_row).await?, id.to_owned());
    let found = app.db.transaction(move |conn| tenants::find(conn, &plan, &key)).await?;
    ensure!(
        !matches!(found, Found::Live(tenant) if name.is_some() && tenant.name != *name),
        "tenant {id} had another name then, so its id may be another tenant's now; do this yourself for the right one, \
         and pass --skip"
    );
    Ok(())
}
