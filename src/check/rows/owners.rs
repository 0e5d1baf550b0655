//! Follows each sampled row to its tenant, by the policy's way and by its other links.

use std::collections::HashMap;

use anyhow::Result;
use itertools::Itertools;

use super::Witness;
use crate::catalog::words;
use crate::diagnostic::{Code, Diagnostic};
use crate::evidence::discovery::Found;
use crate::evidence::sampling::Lookup;
use crate::plan::work::copy_name;
use crate::plan::{Answered, Link, Rule, Table, Tenants};
use crate::policy::writing::{one_or_list, quoted, sql_name};
use crate::policy::{Role, is_listed};
use crate::sql;

/// The tenant of each row that has one.
type Owners = HashMap<usize, String>;

impl<'a> Witness<'a> {
    /// Also notes the rules whose rows have the same tenant along every link.
    pub(super) fn owner_problems(&self, answered: &mut Answered) -> Result<Vec<Diagnostic>> {
        let mut found = Vec::new();
        // An empty table has no row that spans two tenants, but that says something only if the database is in use.
        let is_in_use = self.plan.tables[1..].iter().any(|table| table.loses_rows() && self.rows(table).count > 0);
        for (table, rule) in self.plan.rules().filter(|(_, rule)| !rule.role().is_left_alone()) {
            let rows = self.rows_under(table, rule);
            let (rivals, others) = (self.plan.rival_links(table, rule), self.other_ways(table, rule));
            if (rows.is_empty() && !(is_in_use && self.rows(table).is_whole))
                || (rivals.is_empty() && others.is_empty())
            {
                continue;
            }
            let Some(owners) = self.owners(rule, &rows)? else { continue };
            let mut agree = true;
            for link in rivals {
                let is_same = |(row, tenant): (&usize, &String)| owners.get(row).is_none_or(|owner| owner == tenant);
                agree = agree && self.along(link, &rows)?.is_some_and(|theirs| theirs.iter().all(is_same));
            }
            answered.rules.extend(agree.then_some((table.id, rule.index)));

            // A row whose parent is gone says nothing against the policy, nor does one with a shared account or part.
            let is_nobodys = |row: &usize| {
                let way = self.deciding(rule, *row);
                !owners.contains_key(row) && way.is_none_or(|link| !link.can_dangle && !self.has_no_one_tenant(link))
            };
            let nobodys = rows.into_iter().filter(is_nobodys).collect_vec();
            for link in others {
                let proof = match self.is_to_a_person(link) {
                    true => nobodys
                        .iter()
                        .copied()
                        .find(|row| self.values(link, *row).is_some() && self.deciding(rule, *row).is_none()),
                    false => self.along(link, &nobodys)?.unwrap_or_default().into_keys().min(),
                };
                if let Some(row) = proof {
                    found.push(self.ownerless(table, rule, link, self.deciding(rule, row).is_some()));
                    break;
                }
            }
        }
        Ok(found)
    }

    /// Whether some row goes with a person of one tenant, while its JSON names another.
    pub(super) fn is_given_to_another(&self, found: &Found) -> Result<bool> {
        let table = self.table(&found.child.name);
        let by_person = found.rows.iter().filter(|_| found.is_tenant_in_json).filter_map(|row| {
            let rule = self.rule_of(table, *row).filter(|rule| rule.role() == Role::Follows)?;
            let way = self.deciding(rule, *row).filter(|way| self.is_to_a_person(way))?;
            // Someone's one row of settings is theirs, whichever tenant it names.
            let columns = way.columns.iter().map(|column| &column.name).collect_vec();
            (!table.relation.is_unique_on(&columns)).then_some((way.id, *row))
        });
        for (way, rows) in by_person.into_group_map() {
            let is_another = |(row, owner): (usize, String)| {
                let named = self.rows(table).value(&found.place().name, row);
                named.is_some_and(|named| !named.eq_ignore_ascii_case(&owner))
            };
            if self.along(&self.plan.links[way], &rows)?.into_iter().flatten().any(is_another) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn is_to_a_person(&self, link: &Link) -> bool {
        [Role::Staff, Role::Customer].into_iter().any(|role| self.plan.tables[link.parent].has(role))
    }

    fn has_no_one_tenant(&self, link: &Link) -> bool {
        self.plan
            .ancestors(&[link.id])
            .iter()
            .flat_map(|table| &table.rules)
            .any(|rule| !rule.through.is_empty() || !rule.of.is_empty())
    }

    /// The links that could say whose a row is, and of which the rule says nothing. Those to people come last.
    fn other_ways(&self, table: &'a Table, rule: &Rule) -> Vec<&'a Link> {
        if matches!(rule.role(), Role::Tenant | Role::Staff | Role::Part)
            || rule.spec.allow.contains(&Code::OwnerlessHolder)
            // That is an error of its own.
            || rule.lineage().is_empty()
        {
            return Vec::new();
        }
        let is_open = |link: &&Link| {
            let (parent, name) = (&self.plan.tables[link.parent], self.naming(link));
            !rule.lineage().contains(&link.id)
                && ![&rule.spec.detach, &rule.spec.holds]
                    .iter()
                    .any(|list| link.columns.iter().any(|column| is_listed(list, &column.name)))
                && !link.is_list()
                && parent.loses_rows()
                && !parent.has(Role::Part)
                && (!self.is_to_a_person(link) || words::names_the_person(name, &parent.relation))
        };
        self.plan.links_of(&table.outgoing).filter(is_open).sorted_by_key(|link| self.is_to_a_person(link)).collect()
    }

    fn owners(&self, rule: &Rule, rows: &[usize]) -> Result<Option<Owners>> {
        let mut owners = Owners::new();
        let by_link = rows.iter().filter_map(|row| Some((self.deciding(rule, *row)?.id, *row))).into_group_map();
        for (link, rows) in by_link {
            let Some(found) = self.along(&self.plan.links[link], &rows)? else { return Ok(None) };
            owners.extend(found);
        }
        Ok(Some(owners))
    }

    /// `None` where that cannot be told in a few steps, as through a tree.
    fn along(&self, link: &Link, rows: &[usize]) -> Result<Option<Owners>> {
        let (plan, parent) = (self.plan, &self.plan.tables[link.parent]);
        let tuples = rows.iter().filter_map(|row| Some((*row, self.values(link, *row)?))).collect_vec();
        if link.names_tenant || tuples.is_empty() {
            return Ok(Some(tuples.into_iter().map(|(row, key)| (row, key[0].to_lowercase())).collect()));
        }
        let above = plan.ancestors(&[link.id]).into_iter().flat_map(|table| &table.rules).flat_map(Rule::lineage);
        if above.map(|id| &plan.links[id]).any(|link| link.child == link.parent || !plan.finds_one_row(link)) {
            return Ok(None);
        }
        let sets = [Tenants::Live].into_iter().chain(plan.policy.tenant.system.as_ref().map(|_| Tenants::System));
        let parents = sets.filter_map(|tenants| plan.rows(parent, &link.targets, tenants, &[])).join(" UNION ALL ");
        if parents.is_empty() {
            return Ok(Some(Owners::new()));
        }
        let targets = link
            .targets
            .iter()
            .map(|target| format!("{} AS {}", copy_name(target), sql::ident(&target.name)))
            .join(", ");
        let lookup = Lookup {
            rows: Some(format!("SELECT {targets}, ob_tenant FROM ({parents}) ob_all WHERE ob_tenant IS NOT NULL")),
            select: "ob_tenant".to_owned(),
            ..Lookup::of(&parent.relation, &link.targets.iter().collect_vec())
        };
        let found = self.discovery.sample.look_up(&lookup, tuples.iter().map(|(_, tuple)| tuple.clone()))?;
        Ok(found.map(|found| {
            tuples.iter().filter_map(|(row, tuple)| Some((*row, found.get(tuple)?.to_lowercase()))).collect()
        }))
    }

    /// The column by which a rule names the link.
    pub(super) fn naming(&self, link: &'a Link) -> &'a str {
        let own = link.columns.iter().rfind(|column| !self.plan.is_tenant_column(&column.name));
        &own.unwrap_or(&link.columns[0]).name
    }

    /// The key under which the rule lists its ways to a tenant, and those that it has.
    pub(super) fn lineage_names(&self, rule: &'a Rule) -> (&'static str, Vec<&'a str>) {
        match rule.spec.parent.as_slice() {
            [] => ("tenant", self.plan.links_of(&rule.tenant).map(|link| self.naming(link)).unique().collect()),
            parents => ("parent", parents.iter().map(|name| name.get_ref().as_str()).collect()),
        }
    }

    /// With `goes_first`, the rule's own link is set, and leads to a row of nobody's.
    fn ownerless(&self, table: &Table, rule: &'a Rule, link: &'a Link, goes_first: bool) -> Diagnostic {
        let (name, (key, mut names)) = (self.naming(link), self.lineage_names(rule));
        let message = format!(
            "some rows of `{}` have no tenant by {}, though `{name}` leads to a tenant's row of `{}`; a split would leave them behind",
            table.name(),
            names.iter().map(|name| format!("`{name}`")).join(" or "),
            self.plan.tables[link.parent].name(),
        );
        let lines = if (self.is_to_a_person(link) || !self.plan.gives_tenant(link)) && key == "tenant" {
            let is_set = names.iter().map(|name| format!("{} IS NOT NULL", sql_name(name))).join(" OR ");
            let filter = rule.spec.filter.as_ref().map(|text| text.get_ref());
            let narrowed =
                filter.map_or_else(|| is_set.clone(), |filter| format!("{} AND ({is_set})", sql::expression(filter)));
            let filter = filter.map(|filter| format!("where = {}\n", quoted(filter))).unwrap_or_default();
            let [table, narrowed, name] = [table.name(), &narrowed, name].map(quoted);
            format!(
                "write on its rule:\nwhere = {narrowed}\nand put this after it:\n[[rule]]\ntable = {table}\n{filter}role = \"follows\"\nparent = {name}"
            )
        } else {
            names.insert(if goes_first { 0 } else { names.len() }, name);
            format!("write on its rule:\n{key} = {}", one_or_list(&names))
        };
        let help = format!("{lines}\nif such rows are meant to stay, list `{name}` under `detach` or `holds`");
        Diagnostic::error(Code::OwnerlessRows, message, help).at(rule.span())
    }
}
