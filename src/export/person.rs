//! Which rows are one person's: their account, their objects, the records on those, and what follows any of them.

use anyhow::Result;
use diesel::PgConnection;
use itertools::Itertools;
use serde_json::Value;

use crate::db::query;
use crate::plan::work::{copied, copy_of};
use crate::plan::{Link, Person, Plan, Rule, Table, TableId, Tenants};
use crate::policy::Role;
use crate::sql::{self, Condition};

/// Conditions that do not overlap, under an erasure's plan.
pub fn own_rows(plan: &Plan, table: &Table, rule: &Rule) -> Vec<Condition> {
    rows(plan, table, rule, &[])
}

fn rows(plan: &Plan, table: &Table, rule: &Rule, path: &[TableId]) -> Vec<Condition> {
    match rule.role() {
        _ if rule.is_customer => return plan.belongs_under(table, rule, Tenants::Scope),
        Role::Staff | Role::Tenant | Role::Shared | Role::View | Role::Session => return Vec::new(),
        _ => {}
    }
    let path = [path, &[table.id]].concat();
    let theirs = |id: TableId| {
        let other = &plan.tables[id];
        other.rules.iter().filter(|_| !path.contains(&id)).flat_map(|rule| rows(plan, other, rule, &path)).collect_vec()
    };
    let is_follower = rule.role() == Role::Follows;
    // Each with whether a row that it leads from may be another customer's.
    let parents = plan.deciding(table, &rule.parents).map(|(link, decides)| (link, decides, is_follower));
    let tenants = plan.deciding(table, &rule.tenant).map(|(link, decides)| (link, decides, true));
    // What they wrote under another parent is theirs too.
    let authors = plan.links_of(&rule.parents).skip(1).filter(|link| is_follower && is_to_customers(plan, link));
    let owners = plan.links_of(&rule.owners).chain(authors).map(|link| (link, link.filter(), false));
    let mut found = Vec::new();
    for (link, decides, may_be_anothers) in parents.chain(tenants).chain(owners) {
        let is_theirs_alone = may_be_anothers.then(|| names_nobody_else(plan, table, link));
        let under = |parent| sql::all![plan.has_parent(link, &decides, parent), is_theirs_alone.clone()];
        found.extend(theirs(link.parent).into_iter().map(under));
    }
    for link in plan.links_of(&rule.of) {
        // A record on their object may have an earlier owner's address.
        let owners = &plan.tables[link.child];
        let is_no_record = sql::not(owners.under(|rule| rule.role() == Role::Record));
        let is_theirs_alone = sql::any![is_no_record, names_nobody_else(plan, owners, link)];
        let of = |owner| plan.is_pointed_at(link, sql::all![owner, &is_theirs_alone]).into();
        found.extend(theirs(link.child).into_iter().map(of));
    }
    if rule.role() == Role::Object && rule.spec.claimed.is_some() {
        found.extend(plan.ways_to_possessions(table, rule, false).iter().map(|way| way.test()));
    }
    for link in plan.links_of(&rule.parents).filter(|link| link.parent == table.id) {
        found.push(below(plan, table, link, &sql::all![&rule.condition, sql::any_of(&found)]));
    }
    let apart =
        found.iter().enumerate().map(|(at, own)| sql::all![&rule.condition, own, sql::not(sql::any_of(&found[..at]))]);
    apart.collect()
}

/// True for the rows that hang from `roots`, at any depth, in a table that follows itself.
fn below(plan: &Plan, table: &Table, link: &Link, roots: &Condition) -> Condition {
    let (keys, scan) = (copy_of(table, &link.targets), table.scan());
    let down =
        sql::all![link.joins(table.columns(), copied("ob_d")), link.filter(), names_nobody_else(plan, table, link)];
    format!(
        "EXISTS (WITH RECURSIVE ob_d AS (SELECT {keys} FROM {scan} WHERE {roots} UNION SELECT {keys} FROM {scan} JOIN ob_d ON {down}) \
         SELECT FROM ob_d WHERE {down})"
    )
    .into()
}

fn is_to_customers(plan: &Plan, link: &Link) -> bool {
    plan.tables[link.parent].rules.iter().any(|rule| rule.is_customer)
}

/// What follows a shared object may be another customer's, as their claim to it or their comment is.
fn names_nobody_else(plan: &Plan, table: &Table, followed: &Link) -> Condition {
    if is_to_customers(plan, followed) {
        return Condition::Always;
    }
    let others = plan.links_of(&table.outgoing).filter(|link| is_to_customers(plan, link)).map(|link| {
        let people = &plan.tables[link.parent];
        let is_another = sql::all![
            people.under(|rule| rule.is_customer),
            sql::not(sql::any_of(plan.belongs(people, Tenants::Scope)))
        ];
        plan.has_parent(link, link.filter(), is_another)
    });
    sql::not(sql::any_of(others))
}

/// The name and the expiry of each block that has a row which refers to the person.
pub fn blocks(conn: &mut PgConnection, plan: &Plan, person: &Person) -> Result<Value> {
    let table = plan.table(&person.table).expect("the person has been found");
    let needs =
        plan.needs_of(table, table.columns()).into_iter().map(|needs| format!("SELECT unnest(ob_n.block_ids) {needs}"));
    query(format!(
        "SELECT coalesce(json_agg(json_build_object('table', object_table, 'key', object_key, 'kept_until', expires_at) \
                                  ORDER BY id), '[]') \
         FROM offboard.blocks WHERE id IN (SELECT ob_block FROM {}, LATERAL ({}) ob_needs (ob_block) WHERE {})",
        table.scan(),
        needs.format(" UNION ALL "),
        person.is_row(table),
    ))
    .value(conn)
}
