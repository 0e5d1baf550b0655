//! Signs that the policy may not know the whole schema.

use itertools::Itertools;

use super::Answered;
use crate::catalog::Column;
use crate::diagnostic::{Code, Diagnostic};
use crate::plan::Plan;
use crate::plan::model::{Link, Rule, Table};
use crate::policy::Role;

pub fn undeclared_links(plan: &Plan, answered: &Answered) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for table in plan.tables.iter().filter(|table| !table.is_left_alone()) {
        let is_linked = |column: &Column| {
            answered.columns.contains(&(table.id, column.name.clone()))
                || table.key == std::slice::from_ref(column)
                || (table.key.contains(column) && column.name == format!("{}_id", table.relation.bare_name))
                || table.is_unlinked(&column.name)
                || plan.links_of(&table.outgoing).any(|link| link.has_column(&column.name))
        };
        let unlinked = (table.relation.columns.iter())
            .filter(|column| column.looks_like_link() && !is_linked(column))
            .map(|column| format!("`{}`", column.name))
            .join(", ");
        if !unlinked.is_empty() {
            let message =
                format!("in `{}`, {unlinked} may point at rows that a split would remove from under it", table.name());
            let help = "declare each link with a [[reference]], and list the columns that are none under `unlinked`";
            warnings.push(Diagnostic::warning(Code::UndeclaredLink, message, help).at(table.span()));
        }
    }
    warnings
}

impl Plan {
    /// The links that could lead a row under `rule` to a tenant other than its own, of which the rule says nothing.
    pub fn rival_links<'a>(&'a self, table: &'a Table, rule: &Rule) -> Vec<&'a Link> {
        let has_tenant = |table: &Table| {
            let mut rules = table.rules.iter();
            rules.any(|rule| rule.role() == Role::Tenant || (rule.role() != Role::Shared && !rule.lineage().is_empty()))
        };
        let lineage: Vec<&Link> = rule.lineage().into_iter().map(|id| &self.links[id]).collect();
        let is_exempt = matches!(rule.role(), Role::Shared | Role::Tenant | Role::Part);
        let Some(first) = lineage.first().filter(|_| !is_exempt) else { return Vec::new() };
        let is_acknowledged = |link: &Link| {
            let mut listed = rule.spec.holds.iter().chain(&rule.spec.crosses);
            rule.detach(link).is_some() || listed.any(|name| link.has_column(name.get_ref()))
        };
        self.links_of(&table.outgoing)
            .filter(|link| link.parent != table.id && !lineage.iter().any(|used| used.columns == link.columns))
            .filter(|link| !is_acknowledged(link))
            .filter(|link| if first.names_tenant { link.names_tenant } else { has_tenant(&self.tables[link.parent]) })
            .collect()
    }
}

/// A table with no tenant column, whose references could lead to different tenants.
pub fn several_paths(plan: &Plan, answered: &Answered) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for (table, rule) in plan.rules().filter(|(table, rule)| !answered.rules.contains(&(table.id, rule.index))) {
        let others = (plan.rival_links(table, rule).into_iter())
            .map(|link| format!("`{}`", link.columns.iter().map(|column| &column.name).join(", ")))
            .unique()
            .join(", ");
        if !others.is_empty() {
            let message = format!(
                "rows of `{}` take their tenant from `{}`, but {others} may lead to another, who would lose them",
                table.name(),
                plan.links[rule.lineage()[0]].columns[0].name
            );
            let help =
                "`offboard plan TENANT` counts such rows; if the choice is right, add allow = [\"several-paths\"]";
            warnings.push(Diagnostic::warning(Code::SeveralPaths, message, help).at(rule.span()));
        }
    }
    warnings
}

/// Sessions go before any doubt is raised and are not journaled, so this is the only time to ask.
pub fn not_logins(plan: &Plan) -> Vec<Diagnostic> {
    let warn = |(table, rule): (&Table, &Rule)| {
        let column = table.relation.columns.iter().find(|column| column.is_more_than_a_login_has())?;
        let message = format!(
            "`{}` has `{}`, so it may hold more than logins. Sessions are deleted at once and cannot be undone, \
             even those of people who also work for another tenant",
            table.name(),
            column.name
        );
        let help = "give it the role `follows` or `owned`; or if these are logins, add allow = [\"not-logins\"]";
        Some(Diagnostic::warning(Code::NotLogins, message, help).at(rule.span()))
    };
    plan.rules().filter(|(_, rule)| rule.role() == Role::Session).filter_map(warn).collect()
}
