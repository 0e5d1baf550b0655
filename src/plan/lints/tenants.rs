//! Every row that can go must lead to its tenant, and be told apart from the others.

use itertools::Itertools;

use crate::diagnostic::{Code, Diagnostic};
use crate::plan::Plan;
use crate::plan::model::{Link, LinkId, Rule, TENANT_TABLE, Table, TableId};
use crate::plan::tenancy::Tenants;
use crate::policy::Role;
use crate::policy::writing::quoted;

/// Each path becomes a branch of a statement.
const MOST_PATHS: usize = 2_000;

pub fn no_tenant(plan: &Plan) -> Vec<Diagnostic> {
    let needs_own = |rule: &Rule| match rule.role() {
        Role::Customer | Role::Object | Role::Owned => true,
        Role::Staff => rule.spec.through.is_empty(),
        Role::Session => rule.spec.parent.is_empty(),
        _ => false,
    };
    let is_misspelt =
        |table: &Table, rule: &Rule| rule.spec.tenant.iter().any(|name| table.find(name.get_ref()).is_none());
    let mut errors = Vec::new();
    // In an erasure a session follows its person, whatever its tenant.
    let is_a_login = |rule: &Rule| plan.is_erasure() && rule.role() == Role::Session;
    for (table, rule) in plan.rules().filter(|(table, rule)| !is_misspelt(table, rule) && !is_a_login(rule)) {
        if (needs_own(rule) || !rule.spec.tenant.is_empty())
            && plan.ways(table, &rule.tenant, Tenants::Open, &[]).is_empty()
            && rule.role() != Role::Shared
        {
            let links = || plan.links_of(&table.outgoing).filter(|link| link.parent != table.id && !link.is_list());
            let name = |link: &Link| quoted(&link.columns[link.columns.len() - 1].name);
            let way = links().find(|link| plan.gives_tenant(link)).map(name);
            let parent = links().find(|link| plan.tables[link.parent].loses_rows()).map(name);
            let help = match (rule.role(), way, parent) {
                (Role::Staff, ..) => "name the membership table with `through`, or the column with `tenant`".to_owned(),
                (_, None, Some(parent)) => format!(
                    "no column of it leads to one tenant. If its rows go with what they refer to, give it no `tenant`, and\n\
                     role = \"follows\"\nparent = {parent}"
                ),
                (_, way, _) => format!(
                    "name a column that leads to one, as in tenant = {}, or make the table `follows` or `shared`",
                    way.unwrap_or_else(|| quoted("COLUMN"))
                ),
            };
            let message = format!("rows of `{}` lead to no tenant, so none would ever go", table.name());
            let span = rule.spec.tenant.first().unwrap_or(&rule.spec.table).span();
            errors.push(Diagnostic::error(Code::NoTenant, message, help).at(span));
        }
        for memberships in rule.through.iter().map(|through| &plan.tables[plan.links[through.link].child]) {
            // Staff are found by what a membership points at, never by what points at the membership.
            let is_indirect = |rule: &Rule| {
                (!rule.through.is_empty() || !rule.of.is_empty())
                    && !plan.none_set(memberships, &rule.tenant).is_never()
            };
            if !memberships.rules.is_empty() && plan.belongs(memberships, Tenants::Open).is_empty()
                || memberships.id != table.id && memberships.rules.iter().any(is_indirect)
            {
                let message = format!(
                    "rows of `{}` have no tenant of their own, so they cannot say whose staff someone is",
                    memberships.name()
                );
                let help = format!(
                    "name a table whose rows have one, with a [[reference]] from it to `{}`; or, if this one \
                     has a column that leads to a tenant, give it the role `owned`",
                    table.name()
                );
                let span = rule.spec.through[0].table.span();
                errors.push(Diagnostic::error(Code::NoTenant, message, help).at(span));
            }
        }
    }
    errors
}

pub fn tangled_paths(plan: &Plan) -> Vec<Diagnostic> {
    let mut errors = Vec::new();
    for (table, rule) in plan.rules() {
        let mut own = Walk { plan, path: vec![table.id], paths: 0, cycle: None };
        own.along(table, &rule.tenant);
        let mut all = Walk { plan, path: vec![table.id], paths: 0, cycle: None };
        all.along(table, &rule.lineage());
        let (message, help) = match own.cycle {
            Some(cycle) => (
                format!(
                    "the way from `{}` to its tenant goes round {cycle}, so rows deep in that cycle would be missed",
                    table.name()
                ),
                "name a column that leads out of the cycle, or give the table the role `follows`",
            ),
            None if all.paths > MOST_PATHS => (
                format!("`{}` has more than {MOST_PATHS} ways to its tenant", table.name()),
                "list fewer columns under `tenant` and `parent`, here or in the tables above",
            ),
            None => continue,
        };
        errors.push(Diagnostic::error(Code::TenantCycle, message, help).at(rule.span()));
    }
    errors
}

struct Walk<'a> {
    plan: &'a Plan,
    path: Vec<TableId>,
    paths: usize,
    cycle: Option<String>,
}

impl Walk<'_> {
    fn along(&mut self, table: &Table, links: &[LinkId]) {
        let plan = self.plan;
        for (link, _) in plan.deciding(table, links).filter(|(link, _)| link.parent != table.id) {
            if self.paths > MOST_PATHS {
                return;
            }
            let parent = &plan.tables[link.parent];
            if let Some(start) = self.path.iter().position(|id| *id == parent.id && *id != TENANT_TABLE) {
                self.cycle =
                    Some(self.path[start..].iter().map(|id| format!("`{}`", plan.tables[*id].name())).join(", "));
            }
            if parent.id == TENANT_TABLE
                || self.path.contains(&parent.id)
                || parent.rules.iter().all(|rule| rule.lineage().is_empty())
            {
                self.paths += 1;
                continue;
            }
            self.path.push(parent.id);
            parent.rules.iter().map(Rule::lineage).unique().for_each(|lineage| self.along(parent, &lineage));
            self.path.pop();
        }
    }
}

pub fn no_key(plan: &Plan) -> Vec<Diagnostic> {
    let lasts = |table: &Table, rule: &Rule| {
        rule.role() == Role::Staff || (rule.role() == Role::Object && !plan.records_on(table).is_empty())
    };
    let error = |(table, rule): (&Table, &Rule)| {
        let message =
            format!("`{}` has no primary key, so a later cleanup could not find its rows again", table.name());
        Diagnostic::error(Code::NoKey, message, "give it a primary key, or a unique index on NOT NULL columns")
            .at(rule.span())
    };
    plan.rules().filter(|(table, rule)| table.key.is_empty() && lasts(table, rule)).map(error).collect()
}

/// Blocks are filed by name, so a name cannot stand for two tables.
pub fn former_names(plan: &Plan) -> Vec<Diagnostic> {
    let former =
        plan.rules().flat_map(|(table, rule)| rule.spec.was.iter().filter(|was| was.get_ref() != table.name()));
    former
        .filter(|was| plan.catalog.relation(was.get_ref()).is_some())
        .map(|was| {
            let message = format!("a table named `{was}` exists, so its blocks would be taken for this table's");
            Diagnostic::error(Code::RenamedTable, message, "delete `was`, or rename the newer table").at(was.span())
        })
        .collect()
}
