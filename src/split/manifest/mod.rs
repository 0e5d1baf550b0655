//! What one round has decided, stored until its chunks have been applied.

pub mod pack;
pub mod packing;
pub mod rows;
mod write;

use anyhow::{Context, Result};
use diesel::PgConnection;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
pub use write::{put, write};

use self::pack::Body;
use super::receipt::Receipt;
use super::schedule::Slot;
use super::{Goal, Order, entries};
use crate::app::App;
use crate::db::{Blob, query};
use crate::plan::Plan;
use crate::policy::Accepted;
use crate::seal::Seal;
use crate::tenants::departed::Scope;

#[derive(Debug, Clone, Deserialize)]
pub struct Manifest {
    pub id: i64,
    pub header: Header,
    pub has_begun: bool,
    pub has_spared: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Header {
    pub goal: Goal,
    pub scope: Scope,
    fingerprint: String,
    /// Its counts, of which those of the rows that are left in place go into the receipt.
    pub decided: Receipt,
    /// It is the first round of a tenant's split.
    pub is_first: bool,
    /// The wipes are left to another round, which sees the rows that came while the chunks were applied.
    pub postpones_wipes: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("the manifest is out of date")]
pub struct Outdated;

/// A chunk that is still to be applied.
#[derive(Debug, Clone, Copy, Deserialize)]
pub struct Pending {
    #[serde(flatten)]
    pub slot: Slot,
    pub is_alone: bool,
}

/// Packs name rules by their place, so they mean something only under the same policy and schema.
fn fingerprint(plan: &Plan) -> String {
    let inputs = format!(
        "{} {:?} {:?} {:?}",
        env!("CARGO_PKG_VERSION"),
        Accepted::of(&plan.policy),
        plan.catalog.relations,
        (&plan.successor, &plan.subject)
    );
    hex::encode(Sha256::digest(inputs))
}

/// The owner's manifest, if it can still be applied. Any other that is about the same tenants, or that has lain for
/// an hour, is abandoned.
pub async fn resume(app: &App, plan: &Plan, owner: String, order: &Order) -> Result<Option<Manifest>> {
    #[derive(Deserialize)]
    struct Stored {
        id: i64,
        owner: String,
        /// Another version's need not be readable.
        header: Option<serde_json::Value>,
        has_begun: bool,
        has_spared: bool,
        is_fresh: bool,
    }

    let select = "SELECT id, owner, header, has_begun, has_spared, touched_at > now() - interval '1 hour' AS is_fresh FROM offboard.manifests";
    let mut resumed = None;
    for stored in app.db.transaction(move |conn| query(select).rows::<Stored>(conn)).await? {
        let header = stored.header.filter(|_| stored.is_fresh).and_then(|header| Header::deserialize(header).ok());
        let is_same = |header: &Header| {
            (header.goal == order.goal || header.goal.is_whole() && order.goal.is_whole())
                && header.scope.tenants == order.scope.tenants
                && header.fingerprint == fingerprint(plan)
        };
        let overlaps = |header: &Header| header.scope.tenants.iter().any(|tenant| order.scope.tenants.contains(tenant));
        match header {
            Some(header) if stored.owner == owner && is_same(&header) => {
                resumed =
                    Some(Manifest { id: stored.id, header, has_begun: stored.has_begun, has_spared: stored.has_spared })
            }
            Some(header) if stored.owner != owner && !overlaps(&header) => {}
            _ => abandon(app, stored.id).await?,
        }
    }
    Ok(resumed)
}

/// The next few chunks, in order.
pub fn pending(conn: &mut PgConnection, manifest: i64) -> Result<Vec<Pending>> {
    query(
        "SELECT chunk, first_level, last_level, has_wipes, bool_or(is_alone) AS is_alone FROM offboard.packs \
         WHERE manifest_id = $1 AND chunk < (SELECT min(chunk) + 1000 FROM offboard.packs WHERE manifest_id = $1) \
         GROUP BY 1, 2, 3, 4 ORDER BY 1",
    )
    .int(manifest)
    .rows(conn)
}

/// Takes a chunk out of the manifest.
pub fn take(conn: &mut PgConnection, seal: &Seal, manifest: i64, chunk: i64) -> Result<Vec<Body>> {
    let take = "WITH taken AS (DELETE FROM offboard.packs WHERE manifest_id = $1 AND chunk = $2 RETURNING id, sealed) \
                SELECT id, sealed AS bytes FROM taken ORDER BY id";
    let open = |pack: Blob| {
        let body = seal.open(&binding(manifest, chunk), &pack.bytes);
        Ok(rmp_serde::from_slice(&body.with_context(|| format!("cannot open chunk {chunk} of manifest {manifest}"))?)?)
    };
    query(take).int(manifest).int(chunk).all(conn)?.into_iter().map(open).collect()
}

fn binding(manifest: i64, chunk: i64) -> String {
    format!("manifest\n{manifest}\n{chunk}")
}

/// Removes a manifest. If any of it was applied, the entries of its other rows are kept for the next round.
pub async fn abandon(app: &App, id: i64) -> Result<()> {
    let seal = app.off_thread(App::seal).await?;
    let step = move |conn: &mut PgConnection| {
        let close = "UPDATE offboard.manifests SET header = NULL WHERE id = $1 RETURNING has_begun";
        let has_begun = query(close).int(id).column::<bool>(conn)?.contains(&true);
        let Some(next) = pending(conn, id)?.first().copied() else {
            return query("DELETE FROM offboard.manifests WHERE id = $1").int(id).execute(conn).map(|_| false);
        };
        for body in take(conn, &seal, id, next.slot.chunk)? {
            match body {
                Body::Rows(pack) if has_begun => entries::keep(conn, &pack)?,
                _ => {}
            }
        }
        Ok(true)
    };
    while app.db.transaction(step.clone()).await? {}
    Ok(())
}

/// Abandons the owner's manifest, if it has one.
pub async fn abandon_for(app: &App, owner: String) -> Result<()> {
    let select = query("SELECT id FROM offboard.manifests WHERE owner = $1").text(owner.as_str());
    match app.db.transaction(|conn| select.column(conn)).await?.pop() {
        Some(id) => abandon(app, id).await,
        None => Ok(()),
    }
}
