//! Gives a blocked object to a live tenant, with its history, its files and the rows that it needs.

pub mod adjustments;
pub mod large_objects;
mod namesakes;
mod needed;
mod rows;
mod statements;
mod totals;
mod unnamed;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use diesel::PgConnection;
use serde::Serialize;
use serde_json::json;

use self::adjustments::{Adjustments, backfills, given, settle_renames};
use self::rows::Rows;
use self::statements::Restore;
use crate::app::App;
use crate::audit::{self, Entry};
use crate::catalog::Column;
use crate::db::{locks, query};
use crate::files::restore::Receiver;
use crate::files::{self, BlockedFile};
use crate::outbox::Drain;
use crate::plan::{Plan, Stored};
use crate::seal::Seal;
use crate::tenants::departed::{self, Departed, Scope};
use crate::tenants::{self, Found, Tenant};
use crate::vault::{Access, Block, Name, get, ids, needed_by, pieces, shapes, unlock};
use crate::words::count;

/// A successor's rows raise no doubt, and an operator may have approved one.
const MAY_CROSS: &str = "SELECT EXISTS (SELECT FROM offboard.decommission_requests WHERE tenant_key = ANY ($1) AND (\
    successor_id IS NOT NULL OR id IN (SELECT request_id FROM offboard.doubts WHERE key LIKE 'crosses%')))";
/// A replay's step fails if it finds no block, so the restore that does its work ends it, an operator's too.
const END_STEPS: &str = "DELETE FROM offboard.replays WHERE step ->> 'block' = ANY ($1) AND step -> 'was' ->> 'to' = $2 \
    AND (step -> 'was' -> 'from' ?| $3 OR step -> 'was' -> 'from' = '[]')";

#[derive(Serialize)]
pub struct Restored {
    pub to: String,
    /// The block asked for, and then those that it needs.
    pub blocks: Vec<Block>,
    /// Those of them whose rows did not go to the receiving tenant.
    pub stay_with_departed: Vec<needed::Staying>,
    pub rows: u64,
    pub files: usize,
    /// False while some of them wait in the outbox.
    pub files_are_back: bool,
    /// Files that no row names any more.
    pub unnamed_files: usize,
    /// Stored columns that their table no longer has.
    pub dropped_columns: BTreeSet<String>,
}

/// Restores the rows in one transaction, and then puts their files back.
pub async fn restore(
    app: &App,
    access: Access,
    to: String,
    adjustments: Adjustments,
    drain: Drain,
    mark_views_stale: fn(&mut PgConnection, &Plan) -> Result<()>,
) -> Result<Restored> {
    let (seal, plan) = (unlock(app).await?, app.plan().await?);
    let (for_files, for_rows, access) = (plan.clone(), plan.clone(), Arc::new(access));
    let asked = access.clone();
    let check_files = move |app: &App| {
        let is_replayed = app
            .db
            .blocking(|conn| get(conn, Some(&for_files), &asked.block).and_then(|block| is_replayed(conn, &block)))?;
        files::restore::check(&app.stores, files_of(app, &for_files, &asked.block)?, is_replayed)
    };
    let turned_up = app.off_thread(check_files).await.context("nothing was restored")?;
    let rows = move |conn: &mut PgConnection| {
        mark_views_stale(conn, &for_rows)?;
        restore_rows(conn, &seal, &for_rows, &turned_up, &access, &to, &adjustments)
    };
    let mut restored = app.exclusively(rows).await.context("nothing was restored")?;
    if !restored.files_are_back {
        const LATER: &str = "the rows are back, and the daemon will put their files back";
        let blocks = ids(&restored.blocks);
        let put_back = move |app: &App| drain(app).and_then(|_| files::restore::are_back(app, &blocks));
        restored.files_are_back = app.off_thread(put_back).await.context(LATER)?;
    }
    Ok(restored)
}

/// Leaves the block as a restore to `tenant` and that tenant's departure did: it is theirs, and its copies have the
/// names that their split gave them.
pub async fn as_if_blocked_again(app: &App, name: Name, tenant: String) -> Result<()> {
    let plan = app.plan().await?;
    app.off_thread(move |app| {
        let add = "UPDATE offboard.blocks SET tenants = tenants || $2 WHERE id = $1 AND $2 <> ALL (tenants)";
        app.db.blocking(|conn| {
            locks::work(conn, app.settings.worker.lock_timeout)?;
            query(add).int(name.id).text(&*tenant).execute(conn)?;
            hand_over_held(conn, &plan, &name, &tenant)
        })?;
        files::restore::follow_copies(app, files_of(app, &plan, &name)?, &tenant)
    })
    .await
}

/// A held object is still in its table. It finds its files' copies only if it is blocked as the same tenant's again.
fn hand_over_held(conn: &mut PgConnection, plan: &Plan, name: &Name, to: &str) -> Result<()> {
    // The repeated departure may have come first, and left no row to point at.
    if query(plan.select_tenants(&plan.is_tenant())).text(to).execute(conn)? == 0 {
        return Ok(());
    }
    let (block, none) = (get(conn, Some(plan), name)?, &Default::default());
    let restore = Restore { plan, shapes: &[], to, given: none, backfills: none, may_cross: true };
    let scope = departed::among_all(conn, vec![to.to_owned()])?;
    for held in needed_by(conn, &block, true)?.iter().chain([&block]).filter(|block| block.awaits_object) {
        if let Some(sql) = plan.table(&held.object_table).and_then(|table| restore.hand_over(table)) {
            scope.query(&sql).text(&*held.object_key).execute(conn)?;
        }
    }
    Ok(())
}

/// With those of the blocks that it needs.
fn files_of(app: &App, plan: &Plan, name: &Name) -> Result<Vec<BlockedFile>> {
    app.db.blocking(|conn| {
        let block = get(conn, Some(plan), name)?;
        let blocks = [vec![block.id], ids(&needed_by(conn, &block, true)?)].concat();
        files::blocked_files(conn, &*app.seal()?, &blocks)
    })
}

fn restore_rows(
    conn: &mut PgConnection,
    seal: &Seal,
    plan: &Plan,
    turned_up: &HashSet<String>,
    access: &Access,
    to: &str,
    adjustments: &Adjustments,
) -> Result<Restored> {
    let departed = departed::refresh(conn, plan)?;
    let Tenant { key: to, name: to_name, .. } = receiver(conn, plan, to)?;
    let block = get(conn, Some(plan), &access.block)?;
    ensure!(
        !block.needed,
        "{} is kept only because other blocks need it; restore one of those, and it comes along",
        block.subject()
    );
    let blocks = [vec![block.clone()], needed_by(conn, &block, true)?].concat();
    let splitting = "SELECT tenant_id FROM offboard.splitting_requests \
                     UNION SELECT tenant_key FROM offboard.decommission_requests WHERE state = 'undoing'";
    let splitting: Vec<String> = query(splitting).column(conn)?;
    ensure!(
        !blocks.iter().flat_map(|block| &block.tenants).any(|tenant| splitting.contains(tenant)),
        "its tenant is still being split, or brought back; try again when that request is done"
    );
    // A restore that is replayed was allowed in its time, though the holds have been replayed ahead of it.
    let is_replayed = is_replayed(conn, &block)?;
    if !is_replayed {
        require_holds_follow(conn, &blocks, &to)?;
    }

    let table = |name: &str| {
        plan.table(name)
            .with_context(|| format!("the table `{name}` is gone; if it was renamed, add was = {name:?} to its rule, or else use `offboard blocks export`"))
    };
    let object_table = table(&block.object_table)?;
    blocks.iter().try_for_each(|block| table(&block.object_table).map(drop))?;
    let mut stored = shapes(conn, Some(plan), Some(&ids(&blocks)))?;
    for stored in &mut stored {
        table(&stored.name)?;
        settle_renames(stored, object_table, &adjustments.renamed)?;
    }
    let restore = Restore {
        plan,
        shapes: &stored,
        to: &to,
        given: &given(&stored, object_table, &adjustments.set)?,
        backfills: &backfills(conn, &stored)?,
        may_cross: query(MAY_CROSS).texts(&block.tenants).value(conn)?,
    };

    // A tenant under a legal hold is as unable to look after an object as any other departed one.
    let departed: Vec<Departed> = departed.into_iter().map(|tenant| Departed { is_held: false, ..tenant }).collect();
    let rows = Rows::new(conn, seal, &restore, &blocks, Scope::among(vec![to.clone()], &departed, false))?;
    let put_back = |conn: &mut PgConnection, given: &[i64]| {
        Ok(rows.put_back(conn, given)? + unnamed::count(conn, seal, plan, turned_up, &ids(&blocks))?)
    };
    let given = needed::givable(conn, &blocks, put_back)?;
    let unnamed_files = put_back(conn, &given)?;
    let stay_with_departed = needed::staying(conn, &restore, &blocks, &given)?;
    let rows: u64 = blocks.iter().map(|block| block.rows).sum();
    ensure!(
        unnamed_files == 0 || adjustments.allows_unnamed_files,
        "no row would name {} any more, so a cleanup could delete the only copy: the key is built from the tenant, \
         or its column is secret, dropped or changed by --set. Give the column its old key with --set; or save the \
         files with `offboard blocks export`, and pass --allow-unnamed-files",
        count(unnamed_files as u64, "file"),
    );

    let keys = namesakes::keys_now(conn, &restore, &blocks)?;
    let files = forget(conn, seal, &ids(&blocks), &keys, Receiver { tenant: &to, is_replayed })?;
    plan.catalog.require_current(conn)?;
    let subjects: Vec<String> = blocks.iter().map(Block::subject).collect();
    query(END_STEPS).texts(&subjects).text(&*to).texts(&block.tenants).execute(conn)?;
    let detail = Some(json!({
        "block": block.id, "from": block.tenants, "to": to, "to_name": to_name, "adjusted": adjustments.is_any(),
        "rows": rows, "files": files, "unnamed_files": unnamed_files, "blocks": subjects,
    }));
    let (Access { actor, reason, .. }, subject) = (access, &block.subject());
    audit::record(conn, Entry { actor, action: "block.restored", subject, reason: Some(reason), detail })?;
    let dropped_columns = stored
        .iter()
        .flat_map(|stored| stored.dropped().map(|column| format!("{}.{}", stored.name, column.name)))
        .collect();
    Ok(Restored {
        to,
        blocks,
        stay_with_departed,
        rows,
        files,
        files_are_back: files == 0,
        unnamed_files,
        dropped_columns,
    })
}

/// Each of today's columns that gets a value when a stored row goes back as it was, with the SQL for that from `fields`.
/// The error is a column that needs one and has none.
pub fn as_stored<'a>(
    conn: &mut PgConnection,
    plan: &Plan,
    stored: &Stored<'a>,
) -> Result<Result<Vec<(&'a Column, String)>, &'a Column>> {
    let shapes = std::slice::from_ref(stored);
    let backfills = backfills(conn, shapes)?;
    Ok(Restore { plan, shapes, to: "", given: &Default::default(), backfills: &backfills, may_cross: true }
        .values(stored, None))
}

/// Ends blocks whose rows are back as they were. Returns how many files will follow.
pub fn end(conn: &mut PgConnection, seal: &Seal, blocks: &[i64], to: Receiver) -> Result<usize> {
    let select = "SELECT object_key FROM unnest($1) WITH ORDINALITY given (id, place) JOIN offboard.blocks USING (id) ORDER BY place";
    let keys = query(select).ints(blocks).column(conn)?;
    forget(conn, seal, blocks, &keys, to)
}

fn forget(conn: &mut PgConnection, seal: &Seal, blocks: &[i64], keys: &[String], to: Receiver) -> Result<usize> {
    let files = files::restore::queue(conn, seal, blocks, to)?;
    query(include_str!("forget.sql")).ints(blocks).texts(keys).execute(conn)?;
    pieces::destroy(conn, blocks).map(|()| files)
}

fn is_replayed(conn: &mut PgConnection, block: &Block) -> Result<bool> {
    query("SELECT EXISTS (SELECT FROM offboard.replays WHERE step ->> 'block' = $1)")
        .text(&*block.subject())
        .value(conn)
}

/// A hold on a tenant does not cover what is given to another. A block's own does, and so takes its place.
fn require_holds_follow(conn: &mut PgConnection, blocks: &[Block], to: &str) -> Result<()> {
    let select = "SELECT tenant_id FROM offboard.held_tenants WHERE tenant_id = ANY ($1) AND tenant_id <> $2 \
                  AND NOT EXISTS (SELECT FROM offboard.block_holds WHERE block_id = $3)";
    let (block, tenants): (_, Vec<String>) = (&blocks[0], blocks.iter().flat_map(|one| one.tenants.clone()).collect());
    let select = query(select).texts(&tenants).text(to).int(block.id);
    let Some(held) = select.column::<String>(conn)?.pop() else { return Ok(()) };
    bail!(
        "tenant {held} is under a legal hold, which would not follow the block to another tenant; \
         first hold the block itself, with `offboard hold add {} {}`",
        block.object_table,
        block.object_key
    )
}

fn receiver(conn: &mut PgConnection, plan: &Plan, id: &str) -> Result<Tenant> {
    let Found::Live(tenant) = tenants::require(conn, plan, id)? else {
        bail!("tenant {id} has left; restore to a live tenant")
    };
    ensure!(
        !tenant.is_system,
        "the system tenant looks after nothing unclaimed, so the next cleanup would block it again; restore to another tenant"
    );
    let is_leaving: bool = query(
        "SELECT EXISTS (SELECT FROM offboard.decommission_requests WHERE tenant_key = $1 AND state = 'running') \
         OR EXISTS (SELECT FROM offboard.splitting_requests WHERE tenant_id = $1)",
    )
    .text(tenant.key.as_str())
    .value(conn)?;
    ensure!(!is_leaving, "tenant {id} is leaving; restore to a tenant that stays");
    Ok(tenant)
}
