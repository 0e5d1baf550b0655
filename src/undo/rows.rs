//! Undoes one step of the journal in one transaction, statement by statement, the last first.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use diesel::PgConnection;
use diesel::connection::SimpleConnection;
use itertools::Itertools;

use super::lines::{self, Lines};
use super::side_effects::Insertion;
use super::statements::{self, Work};
use super::triggers::{Triggers, as_enabled};
use super::write::{self, Outcome};
use super::{Undo, unwiped};
use crate::db::query;
use crate::journal::{Kind, Listed, Part};
use crate::plan::TableId;
use crate::split::views;
use crate::vault::{pieces, restore};

/// Rows by table.
pub type Counts = BTreeMap<String, u64>;

/// Once the database `has_refused` the step, it is made easier on triggers: swept rows return with the values from before
/// their wipe, and the tenant is enabled, unless that would set off other triggers.
pub fn put_back(conn: &mut PgConnection, undo: &Undo, step: &[Listed], has_refused: bool) -> Result<()> {
    undo.require_no_loss_under_a_hold(conn)?;
    let (mut before, mut own, mut dropped) = (written(conn)?, Counts::new(), Vec::new());
    let (refilled, triggers, tenants) = (refilled(conn, undo)?, Triggers::read(conn)?, undo.plan.tenant_table());
    let [mut back, mut rewritten, mut not_found, mut newer] = [(); 4].map(|()| Counts::new());
    let has_flag = undo.plan.policy.tenant.disabled.is_some() && !undo.plan.is_erasure();
    let (enables, mut switches) = (has_refused && has_flag && !triggers.watch(tenants), 0);
    conn.batch_execute("SET CONSTRAINTS ALL DEFERRED")?;
    for listed in step {
        let (all, mut together) = (lines::of(listed, &listed.take(conn, &undo.seal)?)?, Vec::new());
        for lines in &all {
            match statements::fit(conn, undo, lines)? {
                Some(Ok(fitted)) if has_refused => together.push(unwiped::with_old_values(conn, undo, fitted)?),
                Some(Ok(fitted)) => together.push(fitted),
                Some(Err((table, why))) if lines.left(conn)? > 0 => bail!("cannot put rows of {table} back: {why}"),
                None if matches!(lines.part, Part::Entries) => remember(conn, undo, lines)?,
                _ => {}
            }
        }
        for fitted in &together {
            dropped.extend(fitted.stored.dropped().map(|column| format!("{}.{}", fitted.stored.name, column.name)));
        }
        together.retain(|fitted| !matches!(&fitted.work, Work::Revert(revert) if revert.written().next().is_none()));
        let is_written = |id: &TableId| together.iter().any(|fitted| fitted.table.id == *id);
        let inserts = together.iter().any(|fitted| matches!(fitted.work, Work::Insert(_)));
        let others = refilled.iter().copied().filter(|id| !is_written(id)).collect_vec();
        let enables = enables && !together.is_empty() && !is_written(&tenants.id);
        switches += u64::from(enables);
        let outcomes = as_enabled(conn, undo, enables, |conn| {
            let (plan, mirrored, unlisted) = (&*undo.plan, &*undo.mirrored, &mut before);
            match inserts && triggers.see_inserts(plan) {
                true => Insertion { plan, all: &together, triggers: &triggers, refilled: &others, mirrored, unlisted }
                    .run(conn),
                false => write::together(conn, plan, &together, &triggers),
            }
        })?;
        for (fitted, Outcome { lines, rows, differing, .. }) in together.iter().zip(outcomes) {
            let name = fitted.table.name();
            add(&mut own, name, rows);
            // A tombstone counts when its first wipe is undone.
            if listed.kind != Kind::Tombstones || !fitted.table.has_tombstones() {
                add(&mut back, name, rows);
            }
            add(&mut not_found, name, lines.saturating_sub(rows));
            add(if matches!(fitted.work, Work::Insert(_)) { &mut rewritten } else { &mut newer }, name, differing);
        }
    }
    as_enabled(conn, undo, enables, |conn| Ok(conn.batch_execute("SET CONSTRAINTS ALL IMMEDIATE")?))
        .map_err(|error| triggers.blame(error, own.keys().filter_map(|name| undo.plan.table(name)), true))
        .context("cannot meet the deferred constraints")?;
    add(&mut before, tenants.name(), 2 * (switches + u64::from(enables)));
    let after = written(conn)?;
    views::mark_stale(conn, &undo.plan)?;
    undo.plan.catalog.require_current(conn)?;
    undo.count(conn, |undone| {
        for (table, rows) in after {
            let known: u64 = [&before, &own].iter().filter_map(|counts| counts.get(&table)).sum();
            add(&mut rewritten, &table, rows.saturating_sub(known));
        }
        for (total, counts) in [
            (&mut undone.written_by_triggers, rewritten),
            (&mut undone.writes, back),
            (&mut undone.not_found, not_found),
            (&mut undone.newer_values, newer),
        ] {
            counts.iter().for_each(|(table, rows)| add(total, table, *rows));
        }
        undone.dropped_columns.extend(dropped);
    })
}

pub fn add(counts: &mut Counts, table: &str, rows: u64) {
    if rows > 0 {
        *counts.entry(table.to_owned()).or_default() += rows;
    }
}

/// The tables that get rows back.
fn refilled(conn: &mut PgConnection, undo: &Undo) -> Result<Vec<TableId>> {
    let select = "SELECT jsonb_array_elements_text(receipt -> 'undone' -> 'refilled') FROM offboard.decommission_requests WHERE id = $1";
    let names: Vec<String> = query(select).int(undo.request).column(conn)?;
    Ok(names.iter().filter_map(|name| Some(undo.plan.table(name)?.id)).collect())
}

fn remember(conn: &mut PgConnection, undo: &Undo, lines: &Lines) -> Result<()> {
    let insert = format!(
        "INSERT INTO offboard.entries OVERRIDING SYSTEM VALUE SELECT entry.* \
         FROM {}, jsonb_populate_record(NULL::offboard.entries, {}::jsonb) entry WHERE tenant_id <> $2 \
         AND tenant_id IN (SELECT tenant_id FROM offboard.departed_tenants UNION SELECT tenant_id FROM offboard.splitting_requests) \
         ON CONFLICT DO NOTHING",
        lines.select(1),
        lines.field(1)
    );
    lines.query(insert).text(&*undo.tenant).execute(conn).map(drop)
}

/// How many rows this session has inserted or updated. The counts may include its earlier transactions.
pub fn written(conn: &mut PgConnection) -> Result<Counts> {
    let select = "SELECT json_build_array(name, sum(n_tup_ins + n_tup_upd)) FROM pg_stat_xact_user_tables \
                  JOIN offboard.relation_names ON oid = coalesce(pg_partition_root(relid)::oid, relid) \
                  WHERE n_tup_ins + n_tup_upd > 0 GROUP BY name";
    Ok(query(select).column::<(String, u64)>(conn)?.into_iter().collect())
}

pub fn put_back_large_objects(conn: &mut PgConnection, undo: &Undo, listed: &Listed) -> Result<()> {
    let kept = [-listed.id];
    let spare = "DELETE FROM offboard.released_large_objects WHERE object IN (SELECT object FROM offboard.large_objects WHERE block_id = $1)";
    query(spare).int(kept[0]).execute(conn)?;
    // One that is there and differs was spared for a remaining row, and has been written to since.
    for (_, needless) in restore::large_objects::put_back(conn, &undo.seal, &kept)? {
        query("SELECT lo_unlink($1::oid)").int(needless).execute(conn)?;
    }
    pieces::destroy(conn, &kept)?;
    listed.take(conn, &undo.seal).map(drop)
}
