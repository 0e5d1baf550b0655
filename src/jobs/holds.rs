//! Legal holds. They are added under the work lock, so each is wholly before or wholly after a purge's batch.

use anyhow::{Context, Result, bail};
use chrono::{DateTime, Utc};
use diesel::prelude::*;
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

use super::audit::{self, Entry};
use super::blocks::{self, Block};
use super::tenants;
use crate::db::schema::legal_holds::{self, dsl};
use crate::db::{locks, query};
use crate::plan::Plan;

#[derive(Clone)]
pub enum Target {
    Block { table: String, key: String },
    Tenant(String),
}

#[derive(Debug, Queryable, Selectable, Serialize)]
#[diesel(table_name = legal_holds)]
pub struct Hold {
    pub id: i64,
    pub tenant_id: Option<String>,
    pub object_table: Option<String>,
    pub object_key: Option<String>,
    pub reason: String,
    pub added_by: String,
    pub added_at: DateTime<Utc>,
}

#[derive(Serialize)]
pub struct Added {
    #[serde(flatten)]
    pub hold: Hold,
    /// The tenant's blocks that a purge destroyed while the hold waited for its turn.
    pub too_late_for: u64,
}

impl Hold {
    pub fn subject(&self) -> String {
        match (&self.tenant_id, &self.object_table, &self.object_key) {
            (Some(tenant), ..) => format!("tenant {tenant}"),
            (_, table, key) => format!("block {}", table.iter().chain(key).join(" ")),
        }
    }
}

/// The audit entry of the latest purge to have committed.
pub fn purges_so_far(conn: &mut PgConnection) -> Result<i64> {
    query("SELECT coalesce(max(id), 0) FROM offboard.audit_log WHERE action = 'blocks.purged'").value(conn)
}

/// `purges_before` is what `purges_so_far` gave before the lock was awaited.
pub fn add(
    conn: &mut PgConnection,
    plan: Option<&Plan>,
    target: &Target,
    actor: &str,
    reason: &str,
    purges_before: i64,
) -> Result<Added> {
    let insert = diesel::insert_into(legal_holds::table);
    let why = (dsl::reason.eq(reason), dsl::added_by.eq(actor));
    let hold: Hold = match target {
        Target::Block { table, key } => {
            let block: Block = blocks::find(conn, plan, table, key)?.with_context(|| {
                format!("there is no block `{table} {key}`, so nothing is held: if there was one, it has been purged or restored, and the hold came too late")
            })?;
            let what = (
                dsl::block_id.eq(block.id),
                dsl::object_table.eq(block.object_table),
                dsl::object_key.eq(block.object_key),
            );
            insert.values((what, why)).returning(Hold::as_returning()).get_result(conn)?
        }
        Target::Tenant(id) => {
            let key: String = tenant_key(conn, plan, id)?;
            insert.values((dsl::tenant_id.eq(key), why)).returning(Hold::as_returning()).get_result(conn)?
        }
    };
    // So that no file of the tenant's is deleted once this has returned.
    locks::wait_for_file_deletes(conn)?;
    let too_late_for: u64 =
        query("SELECT coalesce(sum((detail -> 'blocks_by_tenant' ->> $1)::bigint), 0) FROM offboard.audit_log WHERE action = 'blocks.purged' AND id > $2")
            .text(hold.tenant_id.as_deref())
            .int(purges_before)
            .value(conn)?;
    record(conn, "hold.added", &hold, actor, reason)?;
    Ok(Added { hold, too_late_for })
}

/// Lifts the one hold on `target`; of several, the one with that `id`.
pub fn lift(
    conn: &mut PgConnection,
    plan: Option<&Plan>,
    target: &Target,
    id: Option<i64>,
    actor: &str,
    reason: &str,
) -> Result<Hold> {
    let subjects: Vec<String> = match target {
        Target::Block { table, key } => {
            let key: String = blocks::find(conn, plan, table, key)?.map_or(key.clone(), |block| block.object_key);
            blocks::names_of(plan, table).iter().map(|table| format!("block {table} {key}")).collect()
        }
        // The hold may have outlived its tenant.
        Target::Tenant(id) => vec![format!("tenant {}", tenant_key(conn, plan, id).unwrap_or(id.clone()))],
    };
    let on_it = in_force(conn)?
        .into_iter()
        .filter(|hold| subjects.contains(&hold.subject()) && id.is_none_or(|id| id == hold.id));
    let hold: Hold = match on_it.at_most_one() {
        Ok(Some(hold)) => hold,
        Ok(None) => bail!("there is no such hold on {}; `offboard hold list` shows those in force", subjects[0]),
        Err(holds) => {
            bail!("{} has several holds ({}); choose one with --id", subjects[0], holds.map(|hold| hold.id).join(", "))
        }
    };
    diesel::update(legal_holds::table.find(hold.id)).set(dsl::lifted_at.eq(diesel::dsl::now)).execute(conn)?;
    record(conn, "hold.lifted", &hold, actor, reason)?;
    Ok(hold)
}

pub fn in_force(conn: &mut PgConnection) -> Result<Vec<Hold>> {
    Ok(legal_holds::table.filter(dsl::lifted_at.is_null()).order(dsl::id).select(Hold::as_select()).load(conn)?)
}

fn tenant_key(conn: &mut PgConnection, plan: Option<&Plan>, id: &str) -> Result<String> {
    let plan: &Plan = plan.context("the policy does not name a usable tenant table; `offboard check` says why")?;
    Ok(tenants::require(conn, plan, id)?.key().to_owned())
}

fn record(conn: &mut PgConnection, action: &str, hold: &Hold, actor: &str, reason: &str) -> Result<()> {
    audit::record(
        conn,
        Entry {
            actor,
            action,
            subject: &hold.subject(),
            reason: Some(reason),
            detail: Some(json!({ "hold": hold.id })),
        },
    )
}
