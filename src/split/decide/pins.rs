//! Keeps what a journal's rows refer to from the cleanup, which would otherwise make their undo a conflict.

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;
use serde_json::Value;

use super::work::{goes, has_fate, uses_link};
use super::{Decision, Reach};
use crate::db::query;
use crate::plan::work::copied;
use crate::plan::{Link, Table, Tenants};
use crate::split::statement::Statement;
use crate::split::{Fate, Goal};
use crate::sql::{self, Condition};

const PER_PAGE: usize = 10_000;

/// Visits, a page at a time, the rows of earlier leavers that the rows which go refer to.
pub fn find(
    conn: &mut PgConnection,
    decision: &Decision,
    mut visit: impl FnMut(&mut PgConnection, Vec<Value>) -> Result<()>,
) -> Result<()> {
    let (reach, scope) = (&decision.reach, decision.scope);
    let others_left = "SELECT EXISTS (SELECT FROM offboard.departed_tenants WHERE tenant_id <> ALL ($1))";
    if reach.goal != Goal::Split || !scope.query(others_left).value(conn)? {
        return Ok(());
    }
    let has_rows = |link: &&Link| decision.count(reach.ends(link).0, &Fate::LOSING_FILES) > 0;
    let mut links = reach.plan.links.iter().filter(|link| may_lead_out(reach, link)).filter(has_rows);
    links.try_for_each(|link| scope.query(&select(reach, link)).pages(conn, PER_PAGE, &mut visit))
}

/// Whether a row that goes can refer to another leaver's by `link`.
pub fn may_lead_out(reach: &Reach, link: &Link) -> bool {
    let (child, parent) = reach.ends(link);
    let says_whose = child.rules.iter().all(|rule| rule.lineage().first() == Some(&link.id));
    reach.goal == Goal::Split && !says_whose && !parent.is_left_alone() && !parent.key.is_empty()
}

fn select(reach: &Reach, link: &Link) -> String {
    let ((child, parent), each) = (reach.ends(link), link.each());
    let is_left_over = sql::any![
        reach.plan.belongs(parent, Tenants::Gone),
        parent.tombstone(&parent.key_as_stored(), "true"),
        reach.plan.entry(parent, "true", "ob_e.is_theirs"),
    ];
    format!(
        "SELECT json_build_object('table_name', {}, 'key', {}, 'link', {}) \
         FROM (SELECT DISTINCT {} FROM {} ob_w WHERE {}) ob_w JOIN {} ON {} WHERE {}",
        sql::literal(parent.name()),
        parent.key_as_stored(),
        sql::literal(&link.name),
        each.columns.iter().map(copied("ob_w")).unique().format(", "),
        link.unnested(&child.work()),
        sql::all![has_fate("ob_w", &Fate::LOSING_FILES), uses_link(&each, "ob_w")],
        parent.scan(),
        each.joins(copied("ob_w"), parent.columns()),
        sql::all![reach.is_not_listed(parent, Condition::Always), is_left_over],
    )
}

/// `tenant` is the leaver, whose journal has any other tenant's rows that it takes along.
pub fn store(conn: &mut PgConnection, tenant: &str, pins: Vec<Value>) -> Result<()> {
    let insert = "INSERT INTO offboard.pins SELECT table_name, key, $1, link \
                  FROM jsonb_populate_recordset(NULL::offboard.pins, $2) ON CONFLICT DO NOTHING";
    query(insert).text(tenant).json(pins.into()).execute(conn).map(drop)
}

pub fn forget(conn: &mut PgConnection, tenant: &str) -> Result<()> {
    query("DELETE FROM offboard.pins WHERE tenant_id = $1").text(tenant).execute(conn).map(drop)
}

/// Holds the pinned rows, each by the link that it was pinned by.
pub fn hold(reach: &Reach, table: &Table) -> Option<Statement> {
    let links =
        reach.plan.links_of(&table.incoming).map(|link| format!("WHEN {} THEN {}", sql::literal(&link.name), link.id));
    (!table.key.is_empty() && !table.incoming.is_empty()).then(|| {
        let sql = format!(
            "UPDATE {} ob_p SET ob_fate = 'held', ob_by = CASE ob_pin.link {} END, ob_is_root = true FROM {} \
             WHERE ob_pin.key = {} AND ob_pin.tenant_id <> ob_p.ob_tenant::text AND {}",
            table.work(),
            links.format(" "),
            table.pins(),
            table.stored_key("ob_p"),
            goes("ob_p"),
        );
        let statement = Statement::new(format!("find what journals hold of {}", table.name()), sql);
        statement.when(table, &Fate::GOING).decides(table).hash_joins_only()
    })
}
