//! Gives a blocked object to a live tenant, with its history, its files and the rows that it needs.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, bail, ensure};
use diesel::PgConnection;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::read::Access;
use super::{Block, get, ids, needed_by, shapes};
use crate::db::query;
use crate::jobs::audit::{self, Entry};
use crate::jobs::departed::{self, Departed, Scope};
use crate::jobs::requests::{self, State};
use crate::jobs::tenants::{self, Found};
use crate::jobs::{outbox, views};
use crate::plan::{Plan, Restore, Stored, Table, TableId, Values};
use crate::policy::Role;
use crate::stores::Stores;

/// What the operator says where the schema has changed too much to tell.
#[derive(Clone)]
pub struct Adjustments {
    /// `[table.]column`, and its value.
    pub set: Vec<(String, String)>,
    /// `[table.]column` as it was stored, and its name today; empty if it was dropped.
    pub renamed: Vec<(String, String)>,
}

#[derive(Serialize)]
pub struct Restored {
    pub to: String,
    /// The block asked for, and then those that it needs.
    pub blocks: Vec<Block>,
    pub rows: u64,
    pub files: usize,
    /// Stored columns that their table no longer has.
    pub dropped_columns: BTreeSet<String>,
}

#[derive(Deserialize)]
struct Backfill {
    name: String,
    value: String,
}

/// Call it under the work lock, and work off the outbox after the commit.
pub fn restore(
    conn: &mut PgConnection,
    plan: &Plan,
    stores: &Stores,
    access: &Access,
    to: &str,
    adjustments: &Adjustments,
) -> Result<Restored> {
    let departed: Vec<Departed> = departed::refresh(conn, plan)?;
    let to: String = receiver(conn, plan, to)?;
    let block: Block = get(conn, Some(plan), access.table, access.key)?;
    ensure!(
        !block.needed,
        "{} is kept only because other blocks need it; restore one of those, and it comes along",
        block.subject()
    );
    let blocks: Vec<Block> = [vec![block.clone()], needed_by(conn, &block, true)?].concat();
    let is_splitting = |tenant: &String| departed.iter().any(|other| other.tenant_id == *tenant && other.is_splitting);
    ensure!(
        !blocks.iter().flat_map(|block| &block.tenants).any(is_splitting),
        "its tenant is still being split; try again when that request is done"
    );

    let table = |name: &str| {
        plan.table(name)
            .with_context(|| format!("the table `{name}` is gone; if it was renamed, add was = {name:?} to its rule"))
    };
    let object_table: &Table = table(&block.object_table)?;
    let mut stored: Vec<Stored> = shapes(conn, Some(plan), Some(&ids(&blocks)))?;
    for stored in &mut stored {
        table(&stored.name)?;
        settle_renames(stored, object_table, &adjustments.renamed)?;
    }
    let restore: Restore = Restore {
        plan,
        shapes: &stored,
        to: &to,
        given: &given(&stored, object_table, &adjustments.set)?,
        backfills: &backfills(conn, &stored)?,
    };

    let heads: Vec<(&Table, &Block)> = blocks
        .iter()
        .filter(|block| !block.needed)
        .map(|block| Ok((table(&block.object_table)?, block)))
        .collect::<Result<_>>()?;
    // Among its records, only one that heads a block of its own changes hands.
    let is_alone = |head: &Table| !head.has(Role::Record) || heads.iter().all(|(other, _)| other.id == head.id);
    let head_tables: BTreeSet<TableId> =
        heads.iter().filter(|(head, _)| is_alone(head)).map(|(head, _)| head.id).collect();
    let staging: Vec<String> = restore.stage(&head_tables).map_err(|(table, column)| {
        anyhow!(
            "`{0}.{1}` needs a value that the block does not have; give one with --set {0}.{1}=VALUE",
            table.name(),
            column.name
        )
    })?;
    for sql in staging {
        query(sql)
            .ints(&ids(&blocks))
            .execute(conn)
            .context("cannot read a stored value as today's type; override it with --set")?;
    }
    for sql in restore.detach() {
        query(sql).execute(conn)?;
    }
    let mut rows: u64 = 0;
    for sql in restore.insert() {
        rows += query(sql)
            .load::<u64>(conn)
            .context("cannot put the rows back; --set TABLE.COLUMN=VALUE gives a column another value")?
            .iter()
            .sum::<u64>();
    }
    ensure!(rows == blocks.iter().map(|block| block.rows).sum::<u64>(), "a trigger swallowed some of the rows");
    // A tenant under a legal hold is as unable to look after an object as any other departed one.
    let all_departed: Vec<Departed> =
        departed.iter().map(|tenant| Departed { is_held: false, ..tenant.clone() }).collect();
    for (head, block) in heads {
        hand_over(conn, &restore, &Scope::among(vec![to.clone()], &all_departed, false), head, block)?;
    }

    let files: usize = outbox::restore_files(conn, stores, &ids(&blocks), &to)?;
    query(include_str!("forget.sql")).ints(&ids(&blocks)).execute(conn)?;
    views::mark_stale(conn, plan)?;
    plan.catalog.require_current(conn)?;
    let detail: Value = json!({ "to": to, "rows": rows, "files": files, "blocks": blocks.iter().map(Block::subject).collect::<Vec<String>>() });
    audit::record(
        conn,
        Entry {
            actor: access.actor,
            action: "block.restored",
            subject: &block.subject(),
            reason: Some(access.reason),
            detail: Some(detail),
        },
    )?;
    let dropped_columns = stored
        .iter()
        .flat_map(|stored| stored.dropped().map(|column| format!("{}.{}", stored.name, column.name)))
        .collect();
    Ok(Restored { to, blocks, rows, files, dropped_columns })
}

fn receiver(conn: &mut PgConnection, plan: &Plan, id: &str) -> Result<String> {
    let Found::Live(tenant) = tenants::require(conn, plan, id)? else {
        bail!("tenant {id} has left; restore to a live tenant")
    };
    ensure!(
        !tenant.is_system,
        "the system tenant looks after nothing unclaimed, so the next cleanup would block it again; restore to another tenant"
    );
    let is_leaving: bool =
        requests::in_states(conn, &[State::Running])?.iter().any(|request| request.tenant() == tenant.key);
    ensure!(!is_leaving, "tenant {id} is leaving; restore to a tenant that stays");
    Ok(tenant.key)
}

/// The object may have stayed visible, held by another tenant's record.
fn hand_over<'a>(
    conn: &mut PgConnection,
    restore: &Restore<'a>,
    scope: &Scope,
    table: &'a Table,
    block: &Block,
) -> Result<()> {
    if let Some(sql) = restore.hand_over(table) {
        scope.query(&sql).text(block.object_key.as_str()).execute(conn)?;
    }
    let Some(sql) = restore.is_handed_over(table) else { return Ok(()) };
    let is_theirs: Vec<bool> = scope.query(&sql).text(block.object_key.as_str()).column(conn)?;
    // A key that includes the tenant has changed with it.
    let has_new_key: bool =
        is_theirs.is_empty() && restore.shapes.iter().any(|stored| stored.table_name() == table.name());
    ensure!(
        is_theirs == [true] || has_new_key,
        "the object of {} would not be the tenant's: another live tenant has it today, or it has its tenant through a \
         column that --set must point at one of the tenant's rows",
        block.subject(),
    );
    Ok(())
}

/// Whether `spelling` is `column` or `table.column`. Alone, a column is the object's.
fn column_in<'s>(spelling: &'s str, stored: &Stored, object_table: &Table) -> Option<&'s str> {
    let qualified =
        [&stored.name, stored.table_name()].into_iter().find_map(|name| spelling.strip_prefix(name)?.strip_prefix('.'));
    qualified.or((stored.table_name() == object_table.name()).then_some(spelling))
}

/// After a dump, a rename looks like a drop and an add, and guessing wrong would lose the column's values.
fn settle_renames(stored: &mut Stored, object_table: &Table, renamed: &[(String, String)]) -> Result<()> {
    let relation = &stored.table.expect("the caller has checked").relation;
    let mut settled: Vec<&str> = Vec::new();
    for (then, now) in renamed {
        let Some((name, at)) =
            column_in(then, stored, object_table).and_then(|name| Some((name, stored.position(name)?)))
        else {
            continue;
        };
        ensure!(now.is_empty() || relation.column(now).is_some(), "`{}` has no column `{now}`", relation.name);
        stored.columns[at - 1] = relation.column(now);
        settled.push(name);
    }
    for then in
        stored.dropped().filter(|then| relation.oid != stored.shape.oid && !settled.contains(&then.name.as_str()))
    {
        if let Some(now) = stored.added().find(|now| now.declared_type == then.declared_type) {
            let then: String = format!("{}.{}", relation.name, then.name);
            bail!(
                "`{then}` is gone, and may be `{0}` today; say so with --renamed {then}={0}, or with --renamed {then}= that it was dropped",
                now.name
            );
        }
    }
    Ok(())
}

fn given(stored: &[Stored], object_table: &Table, set: &[(String, String)]) -> Result<Values> {
    let mut values: Values = BTreeMap::new();
    for (spelling, value) in set {
        let place = |stored: &Stored| {
            Some((
                stored.table?.id,
                stored.table?.relation.column(column_in(spelling, stored, object_table)?)?.name.clone(),
            ))
        };
        let tables: String = stored.iter().map(Stored::table_name).unique().join(", ");
        values.insert(
            stored
                .iter()
                .find_map(place)
                .with_context(|| format!("--set names `{spelling}`, which is no column of {tables}"))?,
            value.clone(),
        );
    }
    Ok(values)
}

/// PostgreSQL remembers the default that a column was added with, even once that default is dropped.
fn backfills(conn: &mut PgConnection, stored: &[Stored]) -> Result<Values> {
    let sql: &str = "SELECT attname AS name, (attmissingval::text::text[])[1] AS value FROM pg_attribute WHERE attrelid = $1::oid AND atthasmissing";
    let mut values: Values = BTreeMap::new();
    for table in stored.iter().filter_map(|stored| stored.table).unique_by(|table| table.id) {
        values.extend(
            query(sql)
                .int(table.relation.oid)
                .rows::<Backfill>(conn)?
                .into_iter()
                .map(|backfill| ((table.id, backfill.name), backfill.value)),
        );
    }
    Ok(values)
}
