//! Rows that the application's triggers insert while offboard removes or wipes, as an audit trail does.
//!
//! They are deleted in the transaction that caused them, so no copy of a blocked or wiped row is ever seen. Only there
//! can a row that a trigger wrote inside a savepoint be told from a neighbour's.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use diesel::PgConnection;
use diesel::connection::SimpleConnection;
use itertools::Itertools;
use serde::Deserialize;

use super::Suspicion;
use crate::db::query;
use crate::diagnostic::Code;
use crate::plan::{Plan, Table, Tenants, graph};
use crate::policy::Echoes;
use crate::sql::{self, Condition};
use crate::tenants::departed::Scope;

/// New rows are mostly at a table's end, so it is read backwards, this many pages at a time.
const PAGES: u64 = 1024;

/// What this session has written to one table. The counts may include its earlier transactions.
#[derive(Clone, Copy, Default, Deserialize)]
pub struct Writes {
    oid: i64,
    inserted: u64,
    updated: u64,
    pub deleted: u64,
}

/// What some work wrote to one table.
#[derive(Clone, Copy)]
pub struct Written<'a> {
    pub table: &'a Table,
    pub inserted: u64,
    pub is_updated: bool,
    pub deleted: u64,
}

/// Runs `work`, and then does with its echoes what the policy says. Where that is silent, the echoes are a doubt about
/// each tenant of the scope, unless they are those tenants' rows and so go anyway. Also returns where some are left.
pub fn around<'a, T>(
    conn: &mut PgConnection,
    plan: &'a Plan,
    scope: &Scope,
    work: impl FnOnce(&mut PgConnection) -> Result<T>,
) -> Result<(T, Vec<&'a Table>)> {
    if plan.tables.iter().all(|table| table.relation.triggers.is_empty()) {
        return Ok((work(conn)?, Vec::new()));
    }
    let (outcome, is_echo, written) = watch(conn, plan, work)?;
    let (mut doubts, mut left) = (Vec::new(), Vec::new());
    for written in written.iter().filter(|written| written.inserted > 0) {
        let table = written.table;
        match table.rules.iter().find_map(|rule| rule.spec.echoes) {
            Some(Echoes::Keep) => left.push(table),
            Some(Echoes::Delete) => delete(conn, written, scope, &is_echo)?,
            None if scope.tenants.is_empty() => {}
            None => {
                let strays = count_strays(conn, plan, table, scope, &is_echo, written.inserted)?;
                let tenants = scope.tenants.iter().filter(|_| strays > 0);
                doubts.extend(tenants.map(|tenant| suspicion(table).raised_by(tenant, strays)));
                left.push(table);
            }
        }
    }
    super::require_none(conn, doubts).map(|()| (outcome, left))
}

/// The outcome of `work`, a test for the rows that it wrote, and their tables, children first.
pub fn watch<'a, T>(
    conn: &mut PgConnection,
    plan: &'a Plan,
    work: impl FnOnce(&mut PgConnection) -> Result<T>,
) -> Result<(T, Condition, Vec<Written<'a>>)> {
    let (before, since) = (writes(conn)?, command_id(conn)?);
    let (outcome, after) = (work(conn)?, writes(conn)?);
    let groups = graph::ordered(0..plan.tables.len(), plan.links.iter().map(|link| (link.child, link.parent)));
    let written = groups.iter().flat_map(|group| &group.tables).map(|id| {
        let table = &plan.tables[*id];
        let [before, after] = [&before, &after].map(|all| all.get(&table.relation.oid).copied().unwrap_or_default());
        let inserted = after.inserted.saturating_sub(before.inserted);
        Written {
            table,
            inserted,
            is_updated: after.updated > before.updated,
            deleted: after.deleted.saturating_sub(before.deleted),
        }
    });
    let is_echo = format!("age(xmin) <= 0 AND cmin::text::bigint > {since} AND offboard.is_own(xmin)");
    Ok((
        outcome,
        is_echo.into(),
        written.filter(|written| written.inserted + written.deleted > 0 || written.is_updated).collect(),
    ))
}

fn suspicion(table: &Table) -> Suspicion {
    let cause = "would be written by triggers while rows are removed or wiped, and may be copies of them".to_owned();
    let mend = "to have them deleted, add echoes = \"delete\" to its rule".to_owned();
    Suspicion::new(Code::Echo, table, None, cause, mend)
}

pub fn delete(conn: &mut PgConnection, written: &Written, scope: &Scope, is_echo: &Condition) -> Result<()> {
    let Written { table, inserted, is_updated, .. } = *written;
    ensure!(
        !is_updated,
        "triggers update rows of `{}` as well as insert them, and the two cannot be told apart; give it echoes = \"keep\"",
        table.name()
    );
    let delete = |pages: Condition| format!("DELETE FROM {} WHERE {pages} AND {is_echo} RETURNING true", table.scan());
    backwards(conn, table, scope, inserted, delete)
        .with_context(|| format!("cannot delete the echoes in {}", table.name()))
        .map(drop)
}

/// How many of the new rows are not the tenants'.
fn count_strays(
    conn: &mut PgConnection,
    plan: &Plan,
    table: &Table,
    scope: &Scope,
    is_echo: &Condition,
    inserted: u64,
) -> Result<u64> {
    let theirs = sql::any_of(plan.belongs(table, Tenants::Scope));
    if theirs.is_never() {
        return Ok(inserted);
    }
    let select =
        |pages: Condition| format!("SELECT {} FROM {} WHERE {pages} AND {is_echo}", sql::not(&theirs), table.scan());
    backwards(conn, table, scope, inserted, select)
}

/// Runs a statement that gives a boolean for each new row, on more and more pages, until it has met `rows` of them.
/// Returns how many were true.
fn backwards(
    conn: &mut PgConnection,
    table: &Table,
    scope: &Scope,
    rows: u64,
    statement: impl Fn(Condition) -> String,
) -> Result<u64> {
    let parts: Vec<(i64, u64)> = query(
        "SELECT ARRAY[part::bigint, pg_relation_size(part) / current_setting('block_size')::bigint] \
         FROM (SELECT $1::oid UNION SELECT relid FROM pg_partition_tree($1::oid)) parts(part) \
         WHERE pg_stat_get_xact_tuples_inserted(part) > 0",
    )
    .int(table.relation.oid)
    .column(conn)?;
    let steps = parts.iter().map(|(_, pages)| pages.div_ceil(PAGES)).max().unwrap_or_default();
    let (mut met, mut true_ones) = (0, 0);
    for (step, (part, pages)) in (0..steps).cartesian_product(&parts) {
        let end = pages.saturating_sub(step * PAGES);
        let place = format!("tableoid = {part} AND ctid >= '({},0)' AND ctid < '({end},0)'", end.saturating_sub(PAGES));
        let found: Vec<bool> = scope.query(&statement(place.into())).column(conn)?;
        (met, true_ones) = (met + found.len() as u64, true_ones + found.iter().filter(|is| **is).count() as u64);
        if met >= rows {
            break;
        }
    }
    Ok(true_ones)
}

pub fn writes(conn: &mut PgConnection) -> Result<BTreeMap<i64, Writes>> {
    let all: Vec<Writes> = query(
        "SELECT coalesce(pg_partition_root(oid)::oid, oid)::bigint AS oid, sum(pg_stat_get_xact_tuples_inserted(oid)) AS inserted, \
         sum(pg_stat_get_xact_tuples_updated(oid)) AS updated, sum(pg_stat_get_xact_tuples_deleted(oid)) AS deleted FROM pg_class \
         WHERE relkind = 'r' AND pg_stat_get_xact_tuples_inserted(oid) + pg_stat_get_xact_tuples_updated(oid) \
         + pg_stat_get_xact_tuples_deleted(oid) > 0 GROUP BY 1",
    )
    .rows(conn)?;
    Ok(all.into_iter().map(|writes| (writes.oid, writes)).collect())
}

/// Rows that the transaction writes from now on have a higher `cmin`.
fn command_id(conn: &mut PgConnection) -> Result<i64> {
    conn.batch_execute("CREATE TEMP TABLE IF NOT EXISTS pg_temp.ob_commands () ON COMMIT DROP")?;
    query("INSERT INTO pg_temp.ob_commands DEFAULT VALUES RETURNING cmin::text::bigint").value(conn)
}
