//! Asks whether a chunk's rows, now locked, are still the leaver's.

use itertools::Itertools;

use crate::plan::tenancy::Way;
use crate::plan::tombstones::is_tombstone;
use crate::plan::{Link, Plan, Rule, Table, TableId, Tenants};
use crate::policy::Role;
use crate::split::Fate;
use crate::split::manifest::pack::Placed;
use crate::split::manifest::rows::{Binder, UNIT};
use crate::split::statement::Statement;
use crate::sql::{self, Condition};

/// Rows that a live tenant has now, by way of another row; and objects that someone has claimed.
pub fn no_longer_theirs(plan: &Plan, pack: &Placed) -> Option<Statement> {
    let Placed { table, rule, .. } = *pack;
    let is_indirect = plan.links_of(&rule.tenant).any(|link| !link.names_tenant);
    let mut reasons = Vec::new();
    match rule.role() {
        Role::Staff if is_indirect || !rule.through.is_empty() => {
            reasons.push(sql::not(sql::any![plan.works_nowhere_else(table, rule), plan.is_unrevived(table)]))
        }
        _ if is_indirect => {
            let is_stranded = plan
                .successor
                .as_ref()
                .and(plan.way_to_stranded(table, rule))
                .map(|_| plan.has_own(table, rule, Tenants::Destination));
            reasons.push(sql::not(sql::any![plan.is_no_neighbours(table, rule), is_stranded]))
        }
        _ => {}
    }
    // Nothing but the application gives the system tenant such a row.
    let may_be_given = is_indirect || pack.pack.is_apart && rule.tenant.is_empty();
    if may_be_given && pack.fate() == Fate::Delete && !plan.is_erasure() && never_moves(plan, table, rule, &[]) {
        reasons.extend(plan.ways(table, &rule.lineage(), Tenants::System, &[]).iter().map(Way::test));
    }
    match (rule.role(), pack.fate()) {
        (Role::Staff | Role::Tenant, Fate::Delete) => reasons.push(format!("NOT {}", is_tombstone(table)).into()),
        (Role::Object, Fate::Block | Fate::Held) => {
            reasons.extend(rule.spec.claimed.iter().map(|claimed| sql::expression(claimed.get_ref()).into()));
            let is_back = |link: &Link| {
                plan.has_parent(link, link.is_set(table), sql::not(has_left(plan, &plan.tables[link.parent]))).into()
            };
            reasons.extend(plan.links_of(&rule.owners).map(is_back));
        }
        (Role::Follows, Fate::Block | Fate::Delete) if pack.pack.is_apart => {
            for (link, decides) in plan.deciding(table, &rule.parents) {
                reasons.push(plan.has_parent(link, &decides, is_live(plan, &plan.tables[link.parent], &[])).into());
            }
        }
        _ => {}
    }
    (!reasons.is_empty()).then(|| select(plan, pack, &sql::any_of(reasons)))
}

/// True for a row whose followers must stay with it.
fn is_live(plan: &Plan, table: &Table, path: &[TableId]) -> Condition {
    let path = [path, &[table.id]].concat();
    let under = |rule: &Rule| {
        let is_of = |tenants| sql::any_of(plan.ways(table, &rule.lineage(), tenants, &[]).iter().map(Way::test));
        let is_live = match rule.role() {
            Role::Staff => sql::not(plan.works_nowhere_else(table, rule)),
            // Its own parent may be someone whose sessions are cut although they stay.
            _ if plan.is_or_follows(table, rule, |rule| rule.role() == Role::Session) => Condition::Never,
            // It only seems the successor's.
            _ if plan.successor.is_some() && plan.is_or_follows(table, rule, |rule| plan.can_be_stranded(rule)) => {
                sql::all![is_of(Tenants::Live), sql::not(is_of(Tenants::Destination))]
            }
            // No way to a tenant leads through a membership.
            Role::Follows
                if rule.tenant.is_empty() && plan.is_or_follows(table, rule, |rule| !rule.through.is_empty()) =>
            {
                let upwards = plan.deciding(table, &rule.parents).filter(|(link, _)| !path.contains(&link.parent));
                let parents = upwards.map(|(link, decides)| {
                    plan.has_parent(link, decides, is_live(plan, &plan.tables[link.parent], &path))
                });
                sql::any![is_of(Tenants::Live), parents.collect_vec()]
            }
            _ => is_of(Tenants::Live),
        };
        sql::all![&rule.condition, is_live]
    };
    sql::all![sql::any_of(table.rules.iter().map(under)), sql::not(plan.is_unrevived(table))]
}

/// Whether rows under `rule` are `owned`, or merely follow such rows, all the way to their tenant.
fn never_moves(plan: &Plan, table: &Table, rule: &Rule, path: &[TableId]) -> bool {
    let path = [path, &[table.id]].concat();
    let stays = |link: &Link| {
        let parent = &plan.tables[link.parent];
        link.names_tenant
            || path.contains(&parent.id)
            || parent.rules.iter().all(|rule| never_moves(plan, parent, rule, &path))
    };
    (rule.role() == Role::Owned || rule.role() == Role::Follows && rule.tenant.is_empty())
        && plan.links_of(&rule.lineage()).all(stays)
}

/// True for someone who is, or is about to be, a tombstone.
fn has_left(plan: &Plan, people: &Table) -> Condition {
    let leaving = people.rules.iter().filter(|rule| rule.role().becomes_tombstone());
    let leaving = leaving.map(|rule| sql::all![&rule.condition, plan.works_nowhere_else(people, rule)]);
    sql::any![leaving.collect_vec(), plan.is_unrevived(people)]
}

fn select(plan: &Plan, pack: &Placed, condition: &Condition) -> Statement {
    // A tree is walked from its roots, which must be done once and not for each row.
    let binder = Binder::showing_size(plan.leads_through_a_tree(pack.rule));
    // As a test on each row, it cannot lead the planner to read the neighbours'.
    let sql = format!("SELECT DISTINCT {UNIT} FROM {} WHERE ({condition}) IS TRUE", pack.joined(&binder, &[UNIT]));
    binder.statement(format!("check whose are the rows of {}", pack.table.name()), sql)
}
