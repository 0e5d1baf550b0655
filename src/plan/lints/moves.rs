//! What can go wrong when rows move to the system tenant.

use crate::catalog::{Action, Index};
use crate::diagnostic::{Code, Diagnostic};
use crate::plan::Plan;
use crate::plan::model::{Link, Rule, Table};
use crate::policy::Role;

pub fn no_system_tenant(plan: &Plan) -> Vec<Diagnostic> {
    let mover = plan.rules().find(|(_, rule)| rule.spec.can_move()).filter(|_| plan.policy.tenant.system.is_none());
    let error = |table: &Table| {
        let message = format!("rows of `{}` move to the system tenant, and [tenant] names none", table.name());
        let help = format!(
            "add system = \"KEY\" to [tenant], and this to the application's migrations:\n{}",
            plan.system_tenant_insert()
        );
        Diagnostic::error(Code::SystemTenant, message, help).at(plan.policy.tenant.row.table.span())
    };
    mover.map(|(table, _)| error(table)).into_iter().collect()
}

/// A row that has its tenant through a parent that does not move, and no `move` to point it elsewhere.
pub fn stuck(plan: &Plan) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    for (table, rule) in plan.rules().filter(|(table, rule)| rule.spec.can_move() && plan.can_move(table, rule)) {
        for (link, _) in
            plan.deciding(table, &rule.tenant).filter(|(link, _)| !link.names_tenant && !rule.repoints(link))
        {
            let parent = &plan.tables[link.parent];
            if !parent.rules.iter().any(|rule| plan.can_move(parent, rule)) {
                let message = format!(
                    "rows of `{}` have their tenant through `{}`, which does not move with them",
                    table.name(),
                    parent.name()
                );
                let help = format!(
                    "point them at a row of the system tenant, as in move = {{ {} = \"…\" }}",
                    link.columns[0].name
                );
                errors.push(Diagnostic::error(Code::CannotMove, message, help).at(rule.span()));
            }
        }
    }
    errors
}

/// A row that moves with the old number of a parent to which `move` gives a new one.
pub fn renumbered(plan: &Plan) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    for (table, rule) in plan.rules().filter(|(table, rule)| plan.can_move(table, rule)) {
        let is_settled = |link: &Link| {
            rule.detach(link).is_some() || plan.is_carried(rule, link) || plan.points_elsewhere(rule, link)
        };
        for link in plan.links_of(&table.outgoing).filter(|link| !is_settled(link)) {
            if let Some(column) = plan.renumbered(link).find(|column| !plan.writes(rule, column)) {
                let (name, parent) = (&column.name, plan.tables[link.parent].name());
                let message = format!(
                    "`move` changes what `{}.{name}` refers to in `{parent}`, so a row that moves would lose its parent or find another tenant's",
                    table.name()
                );
                let help = format!("give it the same value as its parent with move = {{ {name} = \"…\" }}");
                errors.push(Diagnostic::error(Code::CannotMove, message, help).at(rule.span()));
            }
        }
    }
    errors
}

/// A row that stays, tied by its key to one that moves.
pub fn tied(plan: &Plan) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for link in plan.links.iter().filter(|link| plan.is_tied(link)) {
        let (child, parent) = (&plan.tables[link.child], plan.tables[link.parent].name());
        let stays = |role: Role| matches!(role, Role::Record | Role::Shared | Role::Staff | Role::Tenant);
        let is_tied = |rule: &&Rule| stays(rule.role()) && rule.detach(link).is_none() && !rule.wipes_link(link);
        for rule in child.rules.iter().filter(is_tied) {
            let help = "give it the role `follows`, list its column under `detach`, \
                        or make the key leave out the columns that move";
            let diagnostic = if link.on_update == Action::Refuse {
                let message = format!(
                    "{} ties rows of `{}` to rows of `{parent}` that move, and a split with such a row will fail",
                    link.name,
                    child.name()
                );
                Diagnostic::warning(Code::TiedRecord, message, help)
            } else {
                let message = format!(
                    "when a row of `{parent}` moves, ON UPDATE on {} would change rows of `{}` that must stay as they are",
                    link.name,
                    child.name()
                );
                Diagnostic::error(Code::CarriedUpdate, message, help)
            };
            found.push(diagnostic.at(rule.span()));
        }
    }
    found
}

/// A unique index per tenant, which rows from two tenants can both match once they share the system tenant.
pub fn collisions(plan: &Plan) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for (table, rule) in plan.rules() {
        let moved = plan.moved_columns(table, rule);
        let says_whose = |name: &str| plan.says_whose(rule, name);
        let is_within =
            |inner: &Index, outer: &Index| inner.uses.iter().all(|name| outer.uses.contains(name) && !says_whose(name));
        // A reference to a moving row that is unique across tenants keeps the tenants' rows apart.
        let sets_apart = |link: &Link, index: &Index| {
            let parent = &plan.tables[link.parent];
            let is_global = parent.key.iter().all(|column| link.has_target(&column.name)) && !plan.is_tied(link);
            is_global
                && rule.parents.contains(&link.id)
                && link.columns.iter().all(|column| index.uses.contains(&column.name))
        };
        for index in table.relation.indexes.iter().filter(|index| index.unique) {
            let changed: Vec<&String> = index.uses.iter().filter(|name| moved.contains(name.as_str())).collect();
            let is_safe = table
                .relation
                .indexes
                .iter()
                .any(|other| other.unique && other.predicate.is_none() && is_within(other, index))
                || plan.links_of(&table.outgoing).any(|link| sets_apart(link, index));
            if !changed.is_empty() && changed.iter().all(|name| says_whose(name)) && !is_safe {
                let column = index.uses.iter().find(|name| !says_whose(name)).map_or("COLUMN", String::as_str);
                let message = format!(
                    "rows of `{}` from two tenants can collide on {} in the system tenant, which stops the request",
                    table.name(),
                    index.name
                );
                let help = format!(
                    "for a number or a label, give them distinct values with move = {{ {column} = \"…\" }}; \
                     for what a person logs in with, add allow = [\"move-collision\"], \
                     and merge the two accounts when a split finds such a pair"
                );
                warnings.push(Diagnostic::warning(Code::MoveCollision, message, help).at(rule.span()));
            }
        }
    }
    warnings
}
