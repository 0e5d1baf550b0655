//! Legal holds. They are added under the work lock, so each is wholly before or wholly after a purge's batch.

use anyhow::{Context, Result, bail};
use chrono::{DateTime, Utc};
use diesel::prelude::*;
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

use crate::app::App;
use crate::audit::{self, Entry};
use crate::catalog::Catalog;
use crate::db::schema::legal_holds::{self, dsl};
use crate::db::{self, query};
use crate::declined::Absent;
use crate::plan::Plan;
use crate::tenants::approval;
use crate::{files, sql, vault};

pub enum Target {
    Block(vault::Name),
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
    /// Nothing says which table has the tenants, so the id was taken as given.
    pub is_unchecked: bool,
}

impl Hold {
    pub fn subject(&self) -> String {
        match (&self.tenant_id, &self.object_table, &self.object_key) {
            (Some(tenant), ..) => format!("tenant {tenant}"),
            (_, table, key) => format!("block {}", table.iter().chain(key).join(" ")),
        }
    }
}

/// Who adds or lifts a hold on what, and why.
pub struct Order {
    pub target: Target,
    pub actor: String,
    pub reason: String,
}

pub async fn add(app: &App, order: Order) -> Result<Added> {
    // Asked before the lock is awaited, to tell which purges ran meanwhile.
    let (purges_before, shared) = (app.db.transaction(latest_purge).await?, app.clone());
    let insert = move |conn: &mut PgConnection| {
        vault::draft_plan(conn, &shared).and_then(|plan| insert(conn, plan.as_ref(), &order, purges_before))
    };
    let added = app.exclusively(insert).await?;
    if let Some(tenant) = added.hold.tenant_id.clone() {
        let waited = app.off_thread(move |app| files::wait_for_deletes(app, &tenant)).await;
        waited.context("the hold is in force, but a delete of files that began before it may still be under way")?;
    }
    Ok(added)
}

/// Lifts the one hold on the target; of several, the one with that `id`.
pub async fn lift(app: &App, order: Order, id: Option<i64>) -> Result<Hold> {
    let shared = app.clone();
    app.exclusively(move |conn| vault::draft_plan(conn, &shared).and_then(|plan| end(conn, plan.as_ref(), &order, id)))
        .await
}

/// Lifts the hold with that number, whatever it is on.
pub async fn lift_numbered(app: &App, id: i64, actor: String, reason: String) -> Result<Hold> {
    app.exclusively(move |conn| {
        let hold = in_force(conn)?.into_iter().find(|hold| hold.id == id);
        release(conn, hold.with_context(|| Absent(format!("no hold {id} is in force")))?, &actor, &reason)
    })
    .await
}

/// The audit entry of the latest purge to have committed, or 0.
fn latest_purge(conn: &mut PgConnection) -> Result<i64> {
    query("SELECT coalesce(max(id), 0) FROM offboard.audit_log WHERE action = 'blocks.purged'").value(conn)
}

fn insert(conn: &mut PgConnection, plan: Option<&Plan>, order: &Order, purges_before: i64) -> Result<Added> {
    let Order { target, actor, reason } = order;
    let mut is_unchecked = false;
    let insert = diesel::insert_into(legal_holds::table);
    let why = (dsl::reason.eq(reason), dsl::added_by.eq(actor));
    let hold: Hold = match target {
        Target::Block(name) => {
            let Some(block) = vault::find(conn, plan, name)? else {
                vault::require_table(conn, plan, &name.table).context("nothing is held")?;
                bail!(Absent(no_such_block(name, latest_purge(conn)? > 0)));
            };
            let what = (
                dsl::block_id.eq(block.id),
                dsl::object_table.eq(block.object_table),
                dsl::object_key.eq(block.object_key),
            );
            insert.values((what, why)).returning(Hold::as_returning()).get_result(conn)?
        }
        Target::Tenant(id) => {
            let key = tenant_key(conn, plan, id)?;
            is_unchecked = key.is_none();
            let key = key.unwrap_or_else(|| id.clone());
            insert.values((dsl::tenant_id.eq(key), why)).returning(Hold::as_returning()).get_result(conn)?
        }
    };
    let purged = "SELECT coalesce(sum((detail -> 'blocks_by_tenant' ->> $1)::bigint), 0) FROM offboard.audit_log \
                  WHERE action = 'blocks.purged' AND id > $2";
    let too_late_for = query(purged).text(hold.tenant_id.as_deref()).int(purges_before).value(conn)?;
    record(conn, "hold.added", &hold, actor, reason)?;
    Ok(Added { hold, too_late_for, is_unchecked })
}

fn no_such_block(name: &vault::Name, any_purged: bool) -> String {
    let table = &name.table;
    let late = if any_purged { ". If it was a block and has been purged, the hold came too late" } else { "" };
    format!(
        "there is no block {name}, so nothing is held. For a row inside a block, find that block with \
         `offboard blocks list --match {table}.COLUMN=VALUE`; for a live or restored row, hold its tenant with --tenant{late}"
    )
}

fn end(conn: &mut PgConnection, plan: Option<&Plan>, order: &Order, id: Option<i64>) -> Result<Hold> {
    let Order { target, actor, reason } = order;
    let mut on_block: Option<Vec<i64>> = None;
    let subjects: Vec<String> = match target {
        Target::Block(name) => {
            // A hold's own number is choice enough, and it may have outlived its block.
            let block = match (id, name.id) {
                (Some(_), None) => None,
                (_, Some(_)) => Some(vault::get(conn, plan, name)?),
                (None, None) => vault::find(conn, plan, name)?,
            };
            if let Some(block) = block.filter(|_| name.id.is_some()) {
                let select = "SELECT hold_id FROM offboard.block_holds WHERE block_id = $1";
                on_block = Some(query(select).int(block.id).column(conn)?);
            }
            let names = vault::names_of(plan, &name.table).into_iter().cartesian_product(name.keys());
            names.map(|(table, key)| format!("block {table} {key}")).collect()
        }
        // The hold may have outlived its tenant.
        Target::Tenant(id) => {
            vec![format!("tenant {}", tenant_key(conn, plan, id).ok().flatten().unwrap_or(id.clone()))]
        }
    };
    let on_it = in_force(conn)?
        .into_iter()
        .filter(|hold| subjects.contains(&hold.subject()) && id.is_none_or(|id| id == hold.id))
        .filter(|hold| on_block.as_ref().is_none_or(|holds| holds.contains(&hold.id)));
    let hold = match on_it.at_most_one() {
        Ok(Some(hold)) => hold,
        Ok(None) => bail!("there is no such hold on {}; `offboard hold list` shows those in force", subjects[0]),
        Err(holds) => {
            bail!("{} has several holds ({}); choose one with --id", subjects[0], holds.map(|hold| hold.id).join(", "))
        }
    };
    release(conn, hold, actor, reason)
}

fn release(conn: &mut PgConnection, hold: Hold, actor: &str, reason: &str) -> Result<Hold> {
    diesel::update(legal_holds::table.find(hold.id)).set(dsl::lifted_at.eq(diesel::dsl::now)).execute(conn)?;
    record(conn, "hold.lifted", &hold, actor, reason)?;
    Ok(hold)
}

pub fn in_force(conn: &mut PgConnection) -> Result<Vec<Hold>> {
    Ok(legal_holds::table.filter(dsl::lifted_at.is_null()).order(dsl::id).select(Hold::as_select()).load(conn)?)
}

/// The id as the tenant table spells it. That takes no more of the policy than the table's name, which the database
/// remembers too. `None` if neither has it.
fn tenant_key(conn: &mut PgConnection, plan: Option<&Plan>, id: &str) -> Result<Option<String>> {
    let table = match (plan, approval::tenant_table(conn)?) {
        (Some(plan), _) => Some(plan.tenant_table().relation.clone()),
        (None, Some(name)) => Catalog::load(conn)?.relation(&name).cloned(),
        (None, None) => None,
    };
    let Some(table) = table else { return Ok(None) };
    let Some(&[key]) = table.key().as_deref() else { return Ok(None) };
    let (column, value) = (sql::ident(&key.name), format!("$1::{}", key.base_type));
    let select = format!(
        "SELECT coalesce((SELECT {column}::text FROM {} WHERE {column} = {value} LIMIT 1), \
                         (SELECT tenant_id FROM offboard.departed_tenants WHERE tenant_id = {value}::text), \
                         (SELECT min(tenant_id) FROM offboard.undo_windows WHERE tenant_id = {value}::text))",
        table.sql()
    );
    let found: Option<String> = db::unless_malformed(conn, |conn| query(select).text(id).value(conn))?.flatten();
    let absent = || Absent(format!("no tenant has the id {id:?}; give the value of {}.{}", table.name, key.name));
    found.map(Some).with_context(absent)
}

fn record(conn: &mut PgConnection, action: &str, hold: &Hold, actor: &str, reason: &str) -> Result<()> {
    let detail = Some(json!({ "hold": hold.id }));
    audit::record(conn, Entry { actor, action, subject: &hold.subject(), reason: Some(reason), detail })
}
