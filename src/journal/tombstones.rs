//! Journals what becomes of tombstones outside the chunks: later wipes, and the sweep.

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;

use super::watch::watching;
use super::{Change, Journal, Watch};
use crate::db::query;
use crate::plan::{Plan, Sweep, Table};
use crate::sql;
use crate::vault::large_objects;

/// Runs `work`, which may wipe those tombstones of `tenants` that meet `condition` in `offboard.tombstones`.
pub fn wiping<T>(
    conn: &mut PgConnection,
    journal: &Journal,
    plan: &Plan,
    (tenants, condition): (&[String], &str),
    work: impl FnOnce(&mut PgConnection) -> Result<T>,
) -> Result<T> {
    let tenants = tenants.iter().filter(|tenant| journal.of(tenant).is_some()).cloned().collect_vec();
    let mut watches = Vec::new();
    for table in plan.tables_with_tombstones().filter(|_| !tenants.is_empty()) {
        let rows = listed(table, &format!("tenant_id = ANY ($1) AND {condition}"));
        let wipes = table.rules.iter().flat_map(|rule| rule.wipes.iter().chain(&rule.signature));
        let change = Change { is_wipe: true, ..Change::new(plan, table, wipes.map(|wipe| wipe.column.clone()), true) };
        watches.push(Watch::for_changes(table, change, "ob_t.ob_tenant", &rows));
    }
    let oids = |conn: &mut PgConnection, table: &Table| {
        let rows = listed(table, &format!("tenant_id = ANY ($1) AND {condition}"));
        keep_large_objects(conn, journal, table, &rows, |sql| query(sql).texts(&tenants))
    };
    plan.tables_with_tombstones().try_for_each(|table| oids(conn, table))?;
    watching(conn, journal, &watches, |sql| query(sql).texts(&tenants), work)
}

/// Runs `work`, which tries to delete the tombstones `ids` of `tenants`.
pub fn sweeping<T>(
    conn: &mut PgConnection,
    journal: &Journal,
    (plan, table, sweep): (&Plan, &Table, &Sweep),
    (tenants, ids): (&[String], &[i64]),
    work: impl FnOnce(&mut PgConnection) -> Result<T>,
) -> Result<T> {
    let Some(first) = tenants.iter().find(|tenant| journal.of(tenant).is_some()) else { return work(conn) };
    let rows = listed(table, "id = ANY ($1)");
    keep_large_objects(conn, journal, table, &rows, |sql| query(sql).ints(ids))?;
    let detached = sweep.detached.iter().map(|(link, columns, condition)| {
        let (link, child) = (&plan.links[*link], &plan.tables[plan.links[*link].child]);
        let tenant = match tenants {
            [_] => sql::literal(first),
            _ => format!(
                "(SELECT ob_p.ob_tenant FROM (SELECT ob_t.ob_tenant, {} FROM {} {rows}) ob_p WHERE {} LIMIT 1)",
                crate::plan::work::copy_of(table, &link.targets),
                table.scan(),
                link.joins(child.columns(), crate::plan::work::copied("ob_p")),
            ),
        };
        let change = Change::new(plan, child, columns.iter().cloned(), false);
        Watch::for_changes(child, change, &tenant, &format!("WHERE {condition}"))
    });
    let watches = detached.chain([Watch::for_removal(plan, table, None, "ob_t.ob_tenant", &rows)]).collect_vec();
    watching(conn, journal, &watches, |sql| query(sql).ints(ids), work)
}

/// Joins the table to those of its tombstones, as `ob_t`.
fn listed(table: &Table, condition: &str) -> String {
    let tombstones = table.registered("tombstones", "tenant_id AS ob_tenant", condition);
    format!("JOIN {tombstones} ob_t ON {}", table.is_row("ob_t"))
}

/// Those that the journal has already are passed over, since a signature is looked at every night.
fn keep_large_objects(
    conn: &mut PgConnection,
    journal: &Journal,
    table: &Table,
    rows: &str,
    bind: impl Fn(&str) -> crate::db::Query,
) -> Result<()> {
    let columns = large_objects::columns(table);
    if columns.is_empty() {
        return Ok(());
    }
    let select = format!(
        "SELECT json_build_array(ob_t.ob_tenant, array_agg(ob_object::bigint)) FROM {} {rows}, unnest({}) ob_object \
         WHERE ob_object IN (SELECT oid FROM pg_largeobject_metadata) \
         AND ob_object NOT IN (SELECT object FROM offboard.large_objects WHERE block_id < 0) GROUP BY ob_t.ob_tenant",
        table.scan(),
        large_objects::named_in(table, columns),
    );
    let named: Vec<(String, Vec<i64>)> = bind(&select).column(conn)?;
    named.iter().try_for_each(|(tenant, oids)| journal.keep_large_objects(conn, tenant, oids))
}
