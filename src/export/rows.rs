//! Which rows and columns are the tenant's to take away.

use anyhow::{Result, ensure};
use diesel::PgConnection;
use itertools::{Either, Itertools};
use serde_json::{Value, json};

use crate::db::{self, Conflict, query};
use crate::plan::{Plan, Rule, Table};
use crate::policy::Role;
use crate::sql::Condition;

pub struct Selection<'a> {
    pub table: &'a Table,
    /// Conditions on the tenants in `$1`, which do not overlap.
    pub conditions: Vec<(&'a Rule, Condition)>,
    pub columns: Vec<&'a str>,
    pub left_out: Vec<Value>,
}

const ROWS_PER_FETCH: usize = 2000;
/// Whether someone waits for a lock of ours, or has rewritten a table, which the snapshot would then see as empty.
const MUST_START_AGAIN: &str = "
    SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid)))
        OR EXISTS (SELECT FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
                   WHERE l.pid = pg_backend_pid() AND c.relfilenode NOT IN (0, pg_relation_filenode(c.oid)))";

/// The tables that are exported, and the manifest's entries for the others.
pub fn select(plan: &Plan) -> (Vec<Selection<'_>>, Vec<Value>) {
    plan.tables.iter().partition_map(|table| {
        let is_session = |rule: &Rule| plan.is_or_follows(table, rule, |rule| rule.role() == Role::Session);
        let rules = table.rules.iter().filter(|rule| !rule.role().is_left_alone() && !is_session(rule));
        let conditions: Vec<(&Rule, Condition)> =
            rules.flat_map(|rule| own_rows(plan, table, rule).into_iter().map(move |rows| (rule, rows))).collect();
        if conditions.is_empty() {
            let why = if table.rules.iter().any(is_session) {
                "sessions"
            } else if plan.is_erasure() {
                "not the person's own"
            } else {
                "not the tenant's own"
            };
            return Either::Right(json!({ "name": table.name(), "why": why }));
        }
        let (columns, left_out) =
            table.relation.columns.iter().partition_map(|column| match table.why_secret(column) {
                None => Either::Left(column.name.as_str()),
                Some(why) => Either::Right(json!({ "name": column.name, "why": why })),
            });
        Either::Left(Selection { table, conditions, columns, left_out })
    })
}

fn own_rows(plan: &Plan, table: &Table, rule: &Rule) -> Vec<Condition> {
    if plan.is_erasure() {
        super::person::own_rows(plan, table, rule)
    } else {
        super::tenant::own_rows(plan, table, rule)
    }
}

impl Selection<'_> {
    pub fn count(&self, conn: &mut PgConnection, tenants: &[String]) -> Result<u64> {
        let count = |(_, condition): &(&Rule, Condition)| {
            let select = query(format!("SELECT count(*) FROM {} WHERE {condition}", self.table.scan()));
            db::rehearse(conn, |conn| select.texts(tenants).value::<u64>(conn))
        };
        self.conditions.iter().map(count).sum()
    }

    pub fn each_row(
        &self,
        conn: &mut PgConnection,
        tenants: &[String],
        mut visit: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let columns = self.columns.iter().map(|name| self.table.column(name)).join(", ");
        self.conditions.iter().try_for_each(|(_, condition)| {
            let rows = format!("SELECT {columns} FROM {} WHERE {condition}", self.table.scan());
            read(conn, &format!("SELECT to_json(ob_row.*)::text AS json FROM ({rows}) ob_row"), tenants, &mut visit)
        })
    }
}

/// Hands over the `json` column of each row. Its locks end with it, and it is a [`Conflict`] as soon as they are in
/// someone's way.
pub fn read(
    conn: &mut PgConnection,
    select: &str,
    tenants: &[String],
    mut visit: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    db::rehearse(conn, |conn| {
        query("SET LOCAL cursor_tuple_fraction = 1").execute(conn)?;
        query(format!("DECLARE ob_rows NO SCROLL CURSOR FOR {select}")).texts(tenants).execute(conn)?;
        loop {
            let is_in_the_way: bool = query(MUST_START_AGAIN).value(conn)?;
            ensure!(!is_in_the_way, Conflict("the export gave way to a migration; try again".to_owned()));
            if query(format!("FETCH {ROWS_PER_FETCH} FROM ob_rows")).stream(conn, &mut visit)? < ROWS_PER_FETCH {
                return Ok(());
            }
        }
    })
}
