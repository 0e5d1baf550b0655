//! Decides, and stores the result. One connection reads; another writes in short transactions as the packs arrive.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use diesel::PgConnection;
use tokio::sync::mpsc::{self, Receiver};

use super::packing::{self, Item, Sink};
use super::{Header, Manifest, Outdated, binding, fingerprint};
use crate::app::App;
use crate::db::query;
use crate::evidence::doubts::{self, Doubted, Findings};
use crate::evidence::marks::stored;
use crate::plan::Plan;
use crate::seal::Seal;
use crate::settings::Worker;
use crate::split::decide::{Decision, counts, marks, pins};
use crate::split::{Goal, Order, chunk, entries, schedule};
use crate::tenants::rekey;

/// Packs on their way from the one connection to the other.
const IN_FLIGHT: usize = 2;

/// `None` if there is nothing to apply.
pub async fn write(app: &App, plan: &Arc<Plan>, owner: String, order: Order) -> Result<Option<Manifest>> {
    if order.is_first {
        let (plan, tenant) = (plan.clone(), order.scope.tenants[0].clone());
        app.db.transaction(move |conn| entries::start_afresh(conn, &plan, &tenant)).await?;
    }
    let (sender, items) = mpsc::channel(IN_FLIGHT);
    let (for_deciding, shared) = (plan.clone(), app.clone());
    let decide = app.reading(move |conn| {
        let mut sink = |_: &mut PgConnection, item| {
            shared
                .ensure_running()
                .and_then(|()| sender.blocking_send(item).ok().context("the manifest is not being stored"))
        };
        decide(conn, &for_deciding, order, &shared.settings.worker, &mut sink)
    });
    let (decided, id) = tokio::join!(decide, store(app, owner, items));
    let (id, (header, findings)) = (id?, decided?);
    let doubts = doubts::settle(app, findings).await?;
    ensure!(doubts.is_empty(), Doubted(doubts));
    // Without one, it stopped at doubts that have been approved since.
    let header = header.context(Outdated)?;
    let Some(id) = id else { return Ok(None) };

    let (plan, stored, rows) = (plan.clone(), serde_json::to_value(&header)?, header.decided.rows());
    let complete = query("UPDATE offboard.manifests SET header = $2, rows_left = $3, touched_at = now() WHERE id = $1");
    let complete = complete.int(id).json(stored).int(rows as i64);
    app.db.transaction(move |conn| rekey::note_tables(conn, &plan).and_then(|()| complete.execute(conn))).await?;
    Ok(Some(Manifest { id, header, has_begun: false, has_spared: false }))
}

fn decide(
    conn: &mut PgConnection,
    plan: &Plan,
    order: Order,
    worker: &Worker,
    sink: Sink,
) -> Result<(Option<Header>, Findings)> {
    let (Order { goal, scope, is_first }, size) = (order, worker.rows_per_transaction);
    let mut decision = Decision::take(conn, plan, &scope, goal)?;
    chunk::require_still_departed(conn, plan, &scope)?;
    let findings = decision.look_for_doubts(conn, is_first)?;
    if !findings.doubts.is_empty() {
        return Ok((None, findings));
    }
    if is_first {
        decision.run(conn, &counts::count_stayed(&decision.reach))?;
    }
    if is_first && goal == Goal::Split {
        let marks = marks::take(conn, &decision)?;
        sink(conn, Item::Marks(marks))?;
    }
    if !worker.undo.is_zero() {
        pins::find(conn, &decision, |conn, pins| sink(conn, Item::Pins(scope.tenants[0].clone(), pins)))?;
    }
    let decided = decision.receipt(conn)?;
    packing::outlasting(conn, &decision, size, sink)?;
    let mut postpones_wipes = false;
    if decided.rows() > 0 {
        let schedule = schedule::make(conn, &mut decision, size)?;
        packing::chunks(conn, &decision, &schedule, sink)?;
        postpones_wipes = is_first && goal == Goal::Split && !schedule.slots[0].has_wipes && plan.reads_other_rows();
    }
    Ok((Some(Header { goal, scope, fingerprint: fingerprint(plan), decided, is_first, postpones_wipes }), findings))
}

/// Returns the manifest's id, if any pack has come.
async fn store(app: &App, owner: String, mut items: Receiver<Item>) -> Result<Option<i64>> {
    let mut id = None;
    loop {
        let (mut batch, owner, seal) = (Vec::new(), owner.clone(), app.seal()?);
        if items.recv_many(&mut batch, IN_FLIGHT).await == 0 {
            return Ok(id);
        }
        id = app
            .db
            .transaction(move |conn| batch.into_iter().try_fold(id, |id, item| put(conn, &seal, &owner, id, item)))
            .await?;
    }
}

pub fn put(conn: &mut PgConnection, seal: &Seal, owner: &str, id: Option<i64>, item: Item) -> Result<Option<i64>> {
    match item {
        Item::Keep(pack) => entries::keep(conn, &pack).map(|()| id),
        Item::Marks(marks) => stored::put(conn, seal, &marks).map(|()| id),
        Item::Pins(tenant, page) => pins::store(conn, &tenant, page).map(|()| id),
        Item::Forget(ids) => {
            query("DELETE FROM offboard.entries WHERE id = ANY ($1)").ints(&ids).execute(conn).map(|_| id)
        }
        Item::Pack { slot, is_alone, body } => {
            let create =
                || query("INSERT INTO offboard.manifests (owner) VALUES ($1) RETURNING id").text(owner).value(conn);
            let id = id.map_or_else(create, Ok)?;
            query(
                "INSERT INTO offboard.packs (manifest_id, chunk, first_level, last_level, has_wipes, is_alone, sealed) \
                 VALUES ($1, $2, $3, $4, $5 = 1, $6 = 1, $7)",
            )
            .int(id)
            .int(slot.chunk)
            .int(slot.first_level)
            .int(slot.last_level)
            .int(i64::from(slot.has_wipes))
            .int(i64::from(is_alone))
            .bytes(seal.close(&binding(id, slot.chunk), &rmp_serde::to_vec_named(&body)?)?)
            .execute(conn)?;
            Ok(Some(id))
        }
    }
}
