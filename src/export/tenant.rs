//! Which rows are a tenant's: those that lead to it, its people, their parts, and what follows those that it has alone.

use crate::plan::{Plan, Rule, Table, TableId, Tenants};
use crate::policy::Role;
use crate::sql::{self, Condition};

/// Conditions that do not overlap.
pub fn own_rows(plan: &Plan, table: &Table, rule: &Rule) -> Vec<Condition> {
    let theirs = plan.belongs_under(table, rule, Tenants::Scope);
    let following = (rule.role() == Role::Follows).then(|| is_theirs_alone(plan, table, rule, &[]));
    let following = following.map(|following| sql::all![following, sql::not(sql::any_of(&theirs))]);
    let is_no_guests = sql::not(is_a_guests(plan, table, rule, &[]));
    let all = theirs.iter().map(|condition| sql::all![condition, &is_no_guests]).chain(following);
    all.filter(|condition| !condition.is_never()).collect()
}

/// Someone who works here by a membership may have an account that is another tenant's, and so are its parts.
fn is_a_guests(plan: &Plan, table: &Table, rule: &Rule, path: &[TableId]) -> Condition {
    let path = [path, &[table.id]].concat();
    let owners = plan.links_of(&rule.of).filter(|link| !path.contains(&link.child)).filter_map(|link| {
        let owners = &plan.tables[link.child];
        let under = |rule: &Rule| sql::all![&rule.condition, is_a_guests(plan, owners, rule, &path)];
        let is_guest = sql::any_of(owners.rules.iter().map(under));
        (!is_guest.is_never()).then(|| plan.is_pointed_at(link, is_guest))
    });
    let has_a_home = (!rule.through.is_empty()).then(|| sql::not(plan.none_set(table, &rule.tenant)));
    sql::all![sql::any![has_a_home, sql::any_of(owners)], sql::not(plan.has_own(table, rule, Tenants::Scope))]
}

/// True for a row that goes with the tenant although no link leads from it to one. What follows an account or a part
/// that another tenant shares may be that tenant's.
fn is_theirs_alone(plan: &Plan, table: &Table, rule: &Rule, path: &[TableId]) -> Condition {
    let is_theirs = || sql::any_of(own_rows(plan, table, rule));
    match rule.role() {
        Role::Staff if !rule.through.is_empty() => {
            sql::all![is_theirs(), sql::not(sql::any_of(plan.live_memberships(rule, Tenants::Scope)))]
        }
        Role::Part => sql::all![is_theirs(), sql::not(plan.has_other_owner(rule))],
        Role::Follows if !path.contains(&table.id) => {
            let path = [path, &[table.id]].concat();
            let parents = plan.deciding(table, &rule.parents).filter_map(|(link, decides)| {
                let parent = &plan.tables[link.parent];
                let is_theirs = sql::any_of(parent.rules.iter().map(|rule| is_theirs_alone(plan, parent, rule, &path)));
                (!is_theirs.is_never()).then(|| plan.has_parent(link, decides, is_theirs))
            });
            sql::all![&rule.condition, plan.none_set(table, &rule.tenant), sql::any_of(parents)]
        }
        _ => Condition::Never,
    }
}
