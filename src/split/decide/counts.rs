//! The counts that the work tables alone do not give.

use super::executor::{Step, each};
use super::reach::Reach;
use super::work::has_rule;
use crate::plan::{Rule, Table, Tenants};
use crate::policy::Role;
use crate::split::statement::{Counter, Effect, Statement};
use crate::sql;

/// The tenants' rows that stay as they are.
pub fn count_stayed(reach: &Reach) -> Vec<Step> {
    let may_stay = |(table, rule): &(&Table, &Rule)| match rule.role() {
        Role::Record | Role::Part | Role::Staff => true,
        role => role.follows() && !rule.parents.is_empty() && reach.plan.is_or_follows(table, rule, may_be_left),
    };
    let mut statements = Vec::new();
    for (table, rule) in reach.rules().filter(may_stay) {
        // All of theirs less those listed: the first can come from an index alone.
        let count = |sql: String, counter: Counter| {
            Statement::new(format!("count what stays in {}", table.name()), sql).with(Effect::Counts(table.id, counter))
        };
        let is_listed = sql::all!["ob_x.ob_fate <> 'kept'", has_rule("ob_x", table, |other| other.index == rule.index)];

        let is_noted = notes_its_tenant(reach, table, rule);
        for theirs in reach.plan.belongs_under(table, rule, Tenants::Scope) {
            statements.push(count(format!("SELECT count(*) FROM {} WHERE {theirs}", table.scan()), Counter::Theirs));
            if !is_noted {
                let sql = format!(
                    "SELECT count(*) FROM {} WHERE {theirs} AND {}",
                    table.scan(),
                    table.is_listed("ob_x.ob_fate <> 'kept'")
                );
                statements.push(count(sql, Counter::Listed));
            }
        }
        if is_noted {
            let in_scope = reach.plan.is_one_of("ob_x.ob_tenant", reach.plan.tenant_key(), Tenants::Scope);
            statements.push(count(
                format!("SELECT count(*) FROM {} ob_x WHERE {is_listed} AND {in_scope}", table.work()),
                Counter::Listed,
            ));
        }
    }
    each(statements)
}

/// False if the tenant's rows under `rule` are all listed to go, with their followers, once their parents are.
fn may_be_left(rule: &Rule) -> bool {
    match rule.role() {
        Role::Owned => false,
        Role::Object => !rule.owners.is_empty() || rule.spec.claimed.is_some(),
        role => !role.follows() || !rule.tenant.is_empty(),
    }
}

/// Whether a listed row under `rule` is the scope's exactly when its `ob_tenant` says so.
fn notes_its_tenant(reach: &Reach, table: &Table, rule: &Rule) -> bool {
    let may_differ = |rule: &Rule| match rule.role() {
        Role::Part => true,
        Role::Staff => !rule.through.is_empty(),
        role => role.follows() && !rule.tenant.is_empty(),
    };
    rule.role() != Role::Staff && !reach.plan.is_or_follows(table, rule, may_differ)
}
