//! Writes and forgets the entries of rows that outlast their manifest. [`crate::plan::entries`] says how they are used.

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::decide::{Reach, pins};
use super::manifest::pack::Pack;
use super::manifest::rows::Binder;
use super::statement::Statement;
use super::{Fate, Goal, values};
use crate::db::query;
use crate::plan::{Plan, Rule, Table, Tenants};
use crate::policy::Role;
use crate::sql::{self, Condition};
use crate::tenants::departed::Scope;

/// What the entries of a pack's rows say.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Memory {
    /// Its `where`, its role and its index.
    rule: Option<(String, Role, usize)>,
    has_date: bool,
    pub is_claimed: bool,
    is_theirs: bool,
    /// The pack's column of each result, and its expression.
    results: Vec<(String, String)>,
}

/// `None` if a later round can tell all of it from the row.
pub fn memory(plan: &Plan, table: &Table, rule: &Rule, fate: Fate) -> Option<Memory> {
    let results = values::of(plan, table, rule, fate).into_iter().enumerate().filter(|(_, value)| value.is_remembered);
    let memory = Memory {
        rule: plan.remembers_rule(table, rule).then(|| (rule.filter_text().to_owned(), rule.role(), rule.index)),
        has_date: plan.remembers_date(table, rule),
        is_claimed: fate == Fate::Move && plan.remembers_claim(table, rule),
        is_theirs: fate != Fate::Move && plan.remembers_tenant(table, rule),
        results: results.map(|(at, value)| (values::name(at), value.text.to_owned())).collect(),
    };
    (fate != Fate::Tombstone && memory != Memory::default()).then_some(memory)
}

impl Memory {
    /// True for a work row `ob_w` whose entry says all this already.
    pub fn is_kept(&self, table: &Table) -> String {
        let key = if table.key.is_empty() { "ARRAY[ob_w.ob_basis::text]".to_owned() } else { table.stored_key("ob_w") };
        let says = [
            Some(format!(
                "{} AND ob_e.key = {key} AND ob_e.tenant_id = ob_w.ob_tenant::text",
                table.is_named_by("ob_e.table_name")
            )),
            self.rule.as_ref().map(|(text, ..)| format!("ob_e.rule = {}", sql::literal(text))),
            self.has_date.then(|| "(ob_w.ob_date IS NULL OR ob_e.dated_at >= ob_w.ob_date)".to_owned()),
            self.is_theirs.then(|| "ob_e.is_theirs".to_owned()),
            (!self.results.is_empty()).then(|| {
                let names = sql::literals(self.results.iter().map(|(_, text)| text));
                format!("ob_e.results ?& {names} AND ob_e.basis IS NOT DISTINCT FROM ob_w.ob_basis")
            }),
        ];
        format!("EXISTS (SELECT FROM offboard.entries ob_e WHERE {})", sql::all_of(says.into_iter().flatten()))
    }
}

pub fn keep(conn: &mut PgConnection, pack: &Pack) -> Result<()> {
    keeping(pack, false).map_or(Ok(()), |statement| statement.run(conn, &Scope::only(&pack.tenant)).map(drop))
}

pub fn keeping(pack: &Pack, is_wiped: bool) -> Option<Statement> {
    let (memory, binder) = (pack.memory.as_ref().filter(|_| pack.rows.count > 0)?, Binder::default());
    let results = memory.results.iter().map(|(column, _)| column.as_str());
    let columns = pack.key.iter().map(String::as_str).chain(["ob_basis"]).chain(memory.has_date.then_some("ob_date"));
    let sql = format!(
        include_str!("keep.sql"),
        table = sql::literal(&pack.table),
        key = stored_key(pack),
        tenant = sql::literal(&pack.tenant),
        rule = match &memory.rule {
            Some((text, role, index)) => format!("{}, '{role}', {index}", sql::literal(text)),
            None => "NULL, NULL, NULL::integer".to_owned(),
        },
        date = if memory.has_date { "ob_date" } else { "NULL::timestamptz" },
        flags = [memory.is_claimed, memory.is_theirs, is_wiped].iter().join(", "),
        names = sql::literals(memory.results.iter().map(|(_, text)| text)),
        results = results.clone().join(", "),
        rows = binder.select(&pack.rows, columns.chain(results)),
    );
    Some(binder.statement(format!("keep the entries of {}", pack.table), sql))
}

/// For rows that have gone or moved, and staff who are tombstones now.
pub fn forgetting(table: &Table, pack: &Pack) -> Statement {
    let binder = Binder::default();
    let sql = format!(
        "DELETE FROM offboard.entries WHERE {} AND key IN (SELECT {} FROM ({}) ob_w)",
        table.is_named_by("table_name"),
        stored_key(pack),
        binder.select(&pack.rows, &pack.key)
    );
    binder.statement(format!("forget the entries of {}", pack.table), sql)
}

fn stored_key(pack: &Pack) -> String {
    format!("ARRAY[{}]", pack.key.iter().map(|name| format!("{name}::text")).join(", "))
}

/// The tables that have any entry.
pub fn tables<'a>(conn: &mut PgConnection, plan: &'a Plan) -> Result<Vec<&'a Table>> {
    let names = plan.tables.iter().flat_map(|table| table.names.clone()).collect_vec();
    let used = "SELECT name FROM unnest($1) name WHERE (SELECT true FROM offboard.entries WHERE table_name = name ORDER BY key LIMIT 1)";
    let used: Vec<String> = query(used).texts(&names).column(conn)?;
    Ok(plan.tables.iter().filter(|table| table.names.iter().any(|name| used.contains(name))).collect())
}

/// After deciding, selects the entries whose row has gone, is a part that has found a new owner, or is a moved object
/// whose claim has outlasted the split.
pub fn spent(reach: &Reach, table: &Table) -> String {
    let plan = reach.plan;
    if table.key.is_empty() {
        return format!(
            "SELECT id FROM offboard.entries ob_e WHERE {} AND tenant_id = ANY ($1) \
             AND NOT EXISTS (SELECT FROM {} ob_w WHERE ARRAY[ob_w.ob_basis::text] = ob_e.key)",
            table.is_named_by("table_name"),
            table.work()
        );
    }
    let is_owned_again =
        sql::all![table.under(|rule| rule.role() == Role::Part), format!("NOT {}", table.is_listed(Condition::Always))];
    let claims = table.rules.iter().filter(|rule| reach.goal == Goal::Repeat && plan.remembers_claim(table, rule));
    let is_still_claimed = claims.map(|rule| {
        let claimed = rule.spec.claimed.as_ref().map(|claimed| sql::expression(claimed.get_ref()));
        let has_moved = sql::any_of(
            [Tenants::System, Tenants::Destination].map(|to| plan.has_own(table, rule, to)).into_iter().unique(),
        );
        sql::all![&rule.condition, has_moved, claimed]
    });
    format!(
        "SELECT ob_entry FROM {} ob_t WHERE NOT EXISTS (SELECT FROM {} WHERE {} AND {})",
        table.registered(
            "entries",
            "id AS ob_entry",
            sql::any![
                "tenant_id = ANY ($1)",
                (!plan.is_erasure()).then(|| format!("tenant_id = {}::text", plan.system_key()))
            ]
        ),
        table.scan(),
        table.is_row("ob_t"),
        sql::not(sql::any![is_owned_again, is_still_claimed.collect_vec()]),
    )
}

/// Forgets what rounds that changed nothing have noted of a tenant. Parts may have been let go of with its sessions.
pub fn start_afresh(conn: &mut PgConnection, plan: &Plan, tenant: &str) -> Result<()> {
    let parts =
        plan.tables.iter().filter(|table| table.has(Role::Part)).flat_map(|table| table.names.clone()).collect_vec();
    pins::forget(conn, tenant)?;
    query("DELETE FROM offboard.entries WHERE tenant_id = $1 AND table_name <> ALL ($2)")
        .text(tenant)
        .texts(&parts)
        .execute(conn)
        .map(drop)
}

/// Once a tenant's request is over, the people whom it left in place are no longer its to wipe.
pub fn forget_staff(conn: &mut PgConnection, plan: &Plan, tenant: &str) -> Result<()> {
    for (table, rule) in plan.rules().filter(|(_, rule)| rule.role() == Role::Staff) {
        let theirs = table.registered("entries", "id AS ob_entry", "tenant_id = $1");
        let staff = format!(
            "SELECT ob_entry FROM {} JOIN {theirs} ob_t ON {} WHERE {}",
            table.scan(),
            table.is_row("ob_t"),
            rule.condition
        );
        query(format!("DELETE FROM offboard.entries WHERE id IN ({staff})")).text(tenant).execute(conn)?;
    }
    Ok(())
}

/// By table, how many followers were deleted ahead of the tenant's rows that have stayed after all.
pub fn went_ahead(conn: &mut PgConnection, tenant: &str) -> Result<Vec<(String, u64)>> {
    let select = "SELECT json_build_array(table_name, sum(went_ahead)) FROM offboard.entries \
                  WHERE tenant_id = $1 AND went_ahead > 0 GROUP BY table_name";
    query(select).text(tenant).column(conn)
}
