//! Rows of no tenant that a tenant's rows point at, and that no entry of `through` or `of` leads to.

use anyhow::Result;
use itertools::Itertools;

use super::Witness;
use crate::catalog::words;
use crate::diagnostic::{Code, Diagnostic};
use crate::evidence::discovery::TenantNames;
use crate::evidence::sampling::Lookup;
use crate::plan::tombstones::is_tombstone;
use crate::plan::{Link, Rule, Table, Tenants};
use crate::policy::writing::{list, quoted};
use crate::policy::{Role, is_listed};
use crate::sql;

impl<'a> Witness<'a> {
    pub(super) fn unreached_problems(&self) -> Result<Vec<Diagnostic>> {
        let mut found = Vec::new();
        for (table, rule) in self.plan.rules().filter(|(table, _)| !table.allows(Code::OwnerlessHolder)) {
            let (key, listed) = match rule.role() {
                Role::Part => ("of", rule.of.clone()),
                Role::Staff => ("through", rule.through.iter().map(|through| through.link).collect()),
                Role::Owned | Role::Follows => {
                    found.extend(self.made_for_others(table, rule)?);
                    continue;
                }
                _ => continue,
            };
            let listed = self.plan.links_of(&listed).collect_vec();
            for link in self.plan.links_of(&table.incoming).filter(|link| self.could_be_listed(table, link)) {
                if self.finds_more(table, rule, link, &listed)? {
                    let message = format!(
                        "some rows of `{}` have no tenant by `{key}`, though rows of `{}` point at them; a split would leave them behind",
                        table.name(),
                        self.plan.tables[link.child].name(),
                    );
                    let help = format!(
                        "add {} to `{key}`\nif such rows are meant to stay, add allow = [\"ownerless-holder\"]",
                        self.spelt(link)
                    );
                    // Beside the staff's own list, one of attendees or of guests may be meant to be left out.
                    let may_be_meant = key == "through" && listed.iter().any(|list| self.lists_the_staff(list));
                    let report = if may_be_meant { Diagnostic::warning } else { Diagnostic::error };
                    found.push(report(Code::OwnerlessRows, message, help).at(rule.span()));
                }
            }
        }
        Ok(found)
    }

    /// A guest's order lacks the person whose it would be, and only its lines say whose it is. A row that lacks a
    /// tenant is more often everyone's, whatever address it has.
    fn made_for_others(&self, table: &'a Table, rule: &'a Rule) -> Result<Option<Diagnostic>> {
        let rows = self.rows_under(table, rule).into_iter().filter(|row| self.deciding(rule, *row).is_none());
        let (rows, mut owners, mut used) = (rows.collect_vec(), Vec::new(), Vec::new());
        let is_a_persons = self.plan.links_of(&rule.lineage()).map(|link| self.is_to_a_person(link)).all_equal_value();
        if is_a_persons != Ok(true) || self.discovery.personal_column(&table.relation, &rows).is_none() {
            return Ok(None);
        }
        let has_own_way = |link: &&Link| {
            let is_free = |rule: &Rule| !rule.role().is_left_alone() && rule.lineage().first() != Some(&link.id);
            let rules = &self.plan.tables[link.child].rules;
            link.child != table.id && !link.is_list() && !link.is_in_json() && rules.iter().any(is_free)
        };
        for link in self.plan.links_of(&table.incoming).filter(has_own_way) {
            let key = |row: &usize| self.rows(table).tuple(link.targets.iter().map(|it| it.name.as_str()), *row);
            let lookup = Lookup::of(&self.plan.tables[link.child].relation, &link.columns.iter().collect_vec());
            let known = self.discovery.sample.look_up(&lookup, rows.iter().filter_map(key))?.unwrap_or_default();
            let is_used = |row: &usize| key(row).is_some_and(|key| known.contains_key(&key));
            used.extend(rows.iter().copied().filter(is_used));
            owners.extend((!known.is_empty()).then_some(link));
        }
        Ok(self.discovery.personal_column(&table.relation, &used).map(|personal| {
            let message = format!(
                "some rows of `{}` have no tenant, though rows of `{}` point at them and {personal}; a split would leave them behind",
                table.name(),
                self.plan.tables[owners[0].child].name(),
            );
            let own = rule.spec.filter.as_ref().map(|text| sql::expression(text.get_ref()));
            let help = format!(
                "if each is there for those that point at it, put this before its rule:\n[[rule]]\ntable = {}\nwhere = {}\nrole = \"part\"\nof = {}\n\
                 if such rows are meant to stay, add allow = [\"ownerless-holder\"]",
                quoted(table.name()),
                quoted(&sql::all![own, self.plan.none_set_as_written(&rule.lineage())].to_string()),
                list(&owners.iter().map(|link| self.spelt(link)).collect_vec()),
            );
            Diagnostic::error(Code::OwnerlessRows, message, help).at(rule.span())
        }))
    }

    /// As `of` and `through` have it.
    pub(super) fn spelt(&self, link: &'a Link) -> String {
        quoted(&format!("{}({})", self.plan.tables[link.child].name(), self.naming(link)))
    }

    pub(super) fn is_list_of_members(&self, link: &'a Link) -> bool {
        let (list, accounts) = (&self.plan.tables[link.child], &self.plan.tables[link.parent].relation);
        let tenant = TenantNames { table: &self.plan.tenant_table().relation, columns: Vec::new() };
        tenant.is_named_like_its_members(&list.relation, accounts)
            && words::names_the_person(self.naming(link), accounts)
    }

    /// Whether it is a list of members by its name or, whatever it is called, has one row for a person and a tenant.
    fn lists_the_staff(&self, link: &'a Link) -> bool {
        let list = &self.plan.tables[link.child];
        let mut tenants = self.plan.links_of(&list.outgoing).filter(|other| other.names_tenant);
        self.is_list_of_members(link)
            || tenants.any(|tenant| list.relation.is_unique_on(&[self.naming(tenant), self.naming(link)]))
    }

    fn could_be_listed(&self, table: &Table, link: &'a Link) -> bool {
        let child = &self.plan.tables[link.child];
        let has_it = |rule: &Rule| rule.of.contains(&link.id) || rule.through.iter().any(|one| one.link == link.id);
        let is_free = |rule: &Rule| {
            !rule.lineage().contains(&link.id) && !is_listed(&rule.spec.detach, self.naming(link)) && !rule.is_customer
        };
        child.id != table.id
            && !table.rules.iter().any(has_it)
            && child.rules.iter().all(is_free)
            && (table.has(Role::Part)
                || self.is_list_of_members(link) && !self.plan.belongs(child, Tenants::Open).is_empty())
    }

    /// Whether a tenant's sampled row points by `link` at one under `rule` that has no tenant, and none of `listed`.
    fn finds_more(&self, table: &Table, rule: &Rule, link: &Link, listed: &[&Link]) -> Result<bool> {
        let (child, sample) = (&self.plan.tables[link.child], self.discovery.sample);
        if listed.is_empty() || listed.iter().any(|other| other.targets != link.targets || other.is_list()) {
            return Ok(false);
        }
        let is_a_tenants = |row: &usize| {
            let way = self.rule_of(child, *row).filter(|rule| rule.role().can_go() || rule.role().becomes_tombstone());
            way.is_some_and(|rule| {
                rule.role() != Role::Follows && rule.tenant.is_empty() || self.deciding(rule, *row).is_some()
            })
        };
        let mut keys =
            (0..self.rows(child).count).filter(is_a_tenants).filter_map(|row| self.values(link, row)).collect_vec();
        // A part that a shared row points at is that row's, and a tenant's row only uses it.
        let is_shared_owner = |other: &&Link| {
            let is_alike = other.targets == link.targets && other.filter.is_none() && !other.is_list();
            rule.role() == Role::Part && is_alike && self.plan.tables[other.child].is_left_alone()
        };
        for other in listed.iter().copied().chain(self.plan.links_of(&table.incoming).filter(is_shared_owner)) {
            let lookup = Lookup::of(&self.plan.tables[other.child].relation, &other.columns.iter().collect_vec());
            let known = if other.is_in_json() { None } else { sample.look_up(&lookup, keys.clone())? };
            let Some(known) = known else { return Ok(false) };
            keys.retain(|key| !known.contains_key(key));
        }
        // A departed tenant's row may outlast those that led to it.
        let is_wiped = (table.has_tombstones() && self.plan.catalog.has_entries).then(|| is_tombstone(table));
        let is_known = sql::any![format!("{} IS NOT NULL", self.plan.entry(table, "true", "true")), is_wiped];
        let is_nobodys = sql::all![&rule.condition, self.plan.none_set(table, &rule.tenant), sql::not(is_known)];
        let lookup = Lookup {
            select: format!("CASE WHEN {is_nobodys} THEN '' END"),
            ..Lookup::of(&table.relation, &link.targets.iter().collect_vec())
        };
        Ok(sample.look_up(&lookup, keys)?.is_some_and(|found| !found.is_empty()))
    }
}
