//! The choices that the policy must make about references and triggers.

use itertools::Itertools;

use crate::diagnostic::{Code, Diagnostic};
use crate::plan::Plan;
use crate::plan::model::{Link, Rule, Table};
use crate::policy::{Role, is_listed};
use crate::spelling;

/// A row that can stay visible must say whether it holds the `owned` row that it refers to, or lets go.
pub fn undecided(plan: &Plan) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    for (table, rule) in plan.rules().filter(|(table, rule)| can_stay(plan, table, rule)) {
        let is_decided = |link: &Link| {
            let holds = rule.spec.holds.iter().any(|name| link.has_column(name.get_ref()));
            holds
                || rule.detach(link).is_some()
                || rule.lineage().contains(&link.id)
                || rule.wipes_link(link)
                || rule.repoints(link)
        };
        for link in
            plan.links_of(&table.outgoing).filter(|link| plan.tables[link.parent].has(Role::Owned) && !is_decided(link))
        {
            let column = plan.telling_column(rule, link);
            let (name, parent) = (&column.name, plan.tables[link.parent].name());
            let message = format!(
                "`{}.{name}` can stay visible while the row of `{parent}` that it refers to is to be deleted",
                table.name()
            );
            let error = |help: String| Diagnostic::error(Code::DetachOrHolds, &message, help).at(rule.span());
            let holds = format!("add holds = [\"{name}\"] to keep that row");
            errors.push(if plan.can_move(table, rule) && plan.can_lose_parent(rule, link) {
                // A row cannot hold what it no longer refers to once it has moved.
                error(plan.ways_to_let_go(rule, link))
            } else if column.required && !link.is_list() {
                error(holds).mended_by(table.name(), "holds", name)
            } else {
                let help = format!("{holds}, or detach = [\"{name}\"] to null the reference");
                error(help).mended_by(table.name(), "holds", name)
            });
        }
    }
    errors
}

fn can_stay(plan: &Plan, table: &Table, rule: &Rule) -> bool {
    let outlives_tenant = |rule: &Rule| match rule.role() {
        Role::Shared => true,
        Role::Record => {
            !rule.tenant.is_empty()
                || plan
                    .links_of(&rule.parents)
                    .flat_map(|link| &plan.tables[link.parent].rules)
                    .any(|object| object.spec.can_move())
        }
        _ => rule.spec.can_move(),
    };
    rule.role() == Role::Staff || plan.is_or_follows(table, rule, outlives_tenant)
}

/// Sessions are cut while the tenant's other rows are still there, so any of those can hold one. A row that outlasts
/// the split would hold it for good.
pub fn held_sessions(plan: &Plan) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    for (table, rule) in plan.rules() {
        let holds_session = |link: &&Link| {
            let follows = rule.role().follows() && rule.parents.contains(&link.id);
            let is_session = rule.role() == Role::Session;
            plan.tables[link.parent].has(Role::Session) && !is_session && !follows && rule.detach(link).is_none()
        };
        for link in plan.links_of(&table.outgoing).filter(holds_session) {
            let (name, sessions) = (&link.columns[0].name, plan.tables[link.parent].name());
            let message = format!(
                "a row of `{sessions}` that `{}.{name}` refers to cannot be deleted, so its user would stay logged in",
                table.name()
            );
            let follow = format!("make this a `follows` with parent = \"{name}\"");
            let help = match link.columns[0].required {
                true => format!("{follow}, or let the column be NULL and add detach = [\"{name}\"]"),
                false => format!("add detach = [\"{name}\"], or {follow}"),
            };
            let stays = rule.role() == Role::Tenant || can_stay(plan, table, rule);
            let diagnostic = match stays && !rule.wipes_link(link) && !rule.repoints(link) {
                true => Diagnostic::error(Code::HeldSession, message, help),
                false => Diagnostic::warning(Code::HeldSession, message, help),
            };
            found.push(diagnostic.at(rule.span()));
        }
    }
    found
}

/// A DELETE trigger could copy a row that is being blocked back into sight.
pub fn unconfirmed_triggers(plan: &Plan) -> Vec<Diagnostic> {
    let blockable = plan.blockable();
    let mut errors = Vec::new();
    for (table, rule) in plan.rules() {
        let triggers: &[String] = &table.relation.delete_triggers;
        // A rule over several tables may name triggers that only some of them have.
        let siblings = plan.rules().filter(|(_, other)| {
            other.spec.triggers.first().map(|name| name.span()) == rule.spec.triggers.first().map(|name| name.span())
        });
        let known: Vec<&String> = if rule.spec.triggers.is_empty() {
            Vec::new()
        } else {
            siblings.flat_map(|(table, _)| &table.relation.delete_triggers).collect()
        };
        for name in rule.spec.triggers.iter().filter(|name| !known.contains(&name.get_ref())) {
            let help =
                spelling::suggest(name.get_ref(), triggers.iter().map(String::as_str), "delete it from `triggers`");
            let message = format!("`{}` has no DELETE trigger `{name}`", table.name());
            errors.push(Diagnostic::error(Code::UnconfirmedTrigger, message, help).at(name.span()));
        }
        let unconfirmed = triggers.iter().filter(|trigger| !is_listed(&rule.spec.triggers, trigger)).collect_vec();
        if blockable.contains(&(table.id, rule.index)) && !unconfirmed.is_empty() {
            let message = format!(
                "{} fires when a row of `{}` is blocked, and could copy it back into sight",
                unconfirmed.iter().map(|name| format!("`{name}`")).join(", "),
                table.name(),
            );
            let help = format!("read it, and if it keeps no copy, confirm with triggers = {triggers:?}");
            errors.push(Diagnostic::error(Code::UnconfirmedTrigger, message, help).at(rule.span()));
        }
    }
    errors
}

/// A part waits for its last owner, and a follower for its parent, so neither would ever go.
pub fn owned_by_followers(plan: &Plan) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    for (part, rule) in plan.rules() {
        for link in plan.links_of(&rule.of).filter(|link| link.child != link.parent) {
            let owner = &plan.tables[link.child];
            if !owner.rules.is_empty() && owner.rules.iter().all(|rule| rule.lineage() == [link.id]) {
                let (part, owner) = (part.name(), owner.name());
                let message =
                    format!("`{owner}` both owns and follows `{part}`, so the rows of both would stay for good");
                errors.push(
                    Diagnostic::error(Code::TenantCycle, message, format!("take `{owner}` out of `of`"))
                        .at(rule.span()),
                );
            }
        }
    }
    errors
}
