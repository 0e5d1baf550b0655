//! The links that the rows have and the policy lacks.

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;

use super::Witness;
use crate::catalog::words;
use crate::diagnostic::{Code, Diagnostic};
use crate::evidence::discovery::{Found, Riddle};
use crate::evidence::sampling::Lookup;
use crate::plan::{Link, Table, TableId};
use crate::policy::Role;
use crate::policy::writing::{list, one_or_list, quoted, reference};

impl<'a> Witness<'a> {
    pub(super) fn link_problems(&self) -> Result<Vec<Diagnostic>> {
        let mut missing = self.missing_links(Table::loses_rows)?;
        missing.retain(|found| found.is_proven());
        // Each that may be chance needs an answer of its own.
        missing.sort_by_key(|found| found.may_be_chance);
        let by_table = missing.chunk_by(|one, next| one.child.oid == next.child.oid && !next.may_be_chance);
        let types = self.discovery.riddles.iter().filter_map(|riddle| self.unknown_type(riddle));
        by_table.map(|links| self.missing_link(links)).chain(types.map(Ok)).collect()
    }

    /// Those from a table that has a rule to one whose rows can go.
    pub fn missing_links(&self, loses_rows: impl Fn(&Table) -> bool) -> Result<Vec<&'a Found<'a>>> {
        let mut missing = Vec::new();
        for found in &self.discovery.links {
            let child = self.table(&found.child.name);
            let matters = loses_rows(self.table(&found.parent.name))
                && !child.rules.is_empty()
                && !child.is_unlinked(&found.place().column.name)
                && (!found.is_mention
                    || found.rows.iter().any(|row| self.is_forgotten(child, *row))
                    || self.is_given_to_another(found)?);
            if matters && !self.is_declared(found)? {
                missing.push(found);
            }
        }
        Ok(missing)
    }

    /// The columns of which the rows say whether they are links.
    pub(super) fn answered_columns(&self) -> HashSet<(TableId, String)> {
        let guesses = self.discovery.links.iter().filter(|found| !found.is_proven() || found.is_mention);
        let riddles = self.discovery.riddles.iter();
        let open: HashSet<(i64, &String)> = (guesses.map(|found| (found.child.oid, &found.place().name)))
            .chain(riddles.map(|riddle| (riddle.table.oid, &riddle.column.name)))
            .collect();
        let fields =
            self.plan.tables.iter().flat_map(|table| self.rows(table).fields.iter().map(move |field| (table, field)));
        fields
            .filter(|(table, field)| {
                !field.cells.is_empty() && !open.contains(&(table.relation.oid, &field.place.name))
            })
            .map(|(table, field)| (table.id, field.place.name.clone()))
            .collect()
    }

    /// Whether no tenant's leaving would touch the row, and the policy has not accepted that.
    fn is_forgotten(&self, table: &Table, row: usize) -> bool {
        self.rule_of(table, row).is_some_and(|rule| match rule.role() {
            _ if rule.spec.allow.contains(&Code::Trace) => false,
            Role::Tenant | Role::Staff | Role::Part => false,
            role => role.is_left_alone() || self.deciding(rule, row).is_none(),
        })
    }

    pub(super) fn links_from(&self, table: &'a Table, name: &str) -> impl Iterator<Item = &'a Link> {
        self.plan.links_of(&table.outgoing).filter(move |link| link.columns.iter().any(|column| column.name == name))
    }

    /// A link that the policy has for the same rows will do, unless it points elsewhere and finds nothing there.
    fn is_declared(&self, found: &Found) -> Result<bool> {
        for link in self.links_from(self.table(&found.child.name), &found.place().name) {
            let (parent, tuples) =
                (&self.plan.tables[link.parent], found.rows.iter().filter_map(|row| self.values(link, *row)));
            let tuples = tuples.collect_vec();
            let is_same =
                parent.relation.oid == found.parent.oid && found.to.iter().any(|to| link.has_target(&to.name));
            let lookup = Lookup::of(&parent.relation, &link.targets.iter().collect_vec());
            let will_do = match () {
                () if !found.is_proven() => is_same || found.filter.is_none(),
                () if tuples.is_empty() => false,
                () => is_same || self.discovery.sample.look_up(&lookup, tuples)?.is_none_or(|rows| !rows.is_empty()),
            };
            if will_do {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn missing_link(&self, links: &[&Found]) -> Result<Diagnostic> {
        let table = self.table(&links[0].child.name);
        let pairs = links.iter().map(|found| format!("`{}` holds keys of `{}`", found.place().name, found.parent.name));
        let is_forgotten = links.iter().any(|found| found.rows.iter().any(|row| self.is_forgotten(table, *row)));
        let is_misplaced = links.iter().map(|found| self.is_given_to_another(found)).fold_ok(false, |a, b| a || b)?;
        let outcome = match () {
            () if is_misplaced => "take such rows for their person's tenant's, where they name another",
            () if is_forgotten => "leave such rows behind",
            () => "not see what such rows refer to",
        };
        let (doubt, caution) = match (links[0].rival, links[0].may_be_chance) {
            (Some(rival), _) => (
                format!(", or perhaps of `{}`", rival.name),
                Some(
                    "find out first which it points at: with the wrong one, these lines delete others' rows".to_owned(),
                ),
            ),
            (None, true) => (
                ", perhaps by chance".to_owned(),
                Some("find out first whether it is a link: if not, these lines delete others' rows".to_owned()),
            ),
            (None, false) => (String::new(), None),
        };
        let message = format!(
            "in `{}`, {}{doubt}; the policy does not say so, and a split would {outcome}",
            table.name(),
            pairs.unique().join(", and ")
        );
        let rule = self.rule_lines(table, links).filter(|_| is_forgotten || is_misplaced);
        let needs_one = |found: &&&Found| {
            !found.holds_key_of(&self.plan.tenant_table().relation)
                || !rule.as_ref().is_some_and(|rule| rule.contains("tenant = "))
        };
        let references = links.iter().filter(needs_one).map(|found| found.reference()).join("\n");
        let columns = links.iter().map(|found| quoted(&found.place().column.name)).unique().collect_vec();
        let steps = [
            caution,
            (!references.is_empty()).then(|| format!("add to the policy:\n{references}")),
            rule,
            Some(format!("where a column is no link, list it on the rule, as in unlinked = {}", list(&columns))),
        ];
        Ok(Diagnostic::error(Code::MissingLink, message, steps.into_iter().flatten().join("\n")).at(table.span()))
    }

    /// What the table's rule must say, for its rows to go with those that `links` lead to.
    fn rule_lines(&self, table: &Table, links: &[&Found]) -> Option<String> {
        let is_person = |found: &Found| self.table(&found.parent.name).has(Role::Staff);
        let says_whose = |found: &&&Found| {
            !found.place().is_list && (!is_person(found) || words::names_the_person(&found.place().label, found.parent))
        };
        let ways = links.iter().filter(says_whose).sorted_by_key(|found| is_person(found)).collect_vec();
        let names = ways.iter().map(|found| found.place().name.as_str());
        let rule = table.rules.last()?;
        if !table.is_left_alone() {
            let (key, known) = self.lineage_names(rule);
            let is_personal = |name: &str| self.links_from(table, name).all(|link| self.is_to_a_person(link));
            let (ahead, rest) = known.split_at(known.iter().take_while(|name| !is_personal(name)).count());
            let tenants = ways.iter().filter(|found| found.is_tenant_in_json).map(|found| found.place().name.as_str());
            let names =
                ahead.iter().copied().chain(tenants).chain(rest.iter().copied()).chain(names).unique().collect_vec();
            return (names != known).then(|| format!("write on its rule:\n{key} = {}", one_or_list(&names)));
        }
        let keys = match ways.iter().all(|found| found.parent.oid == self.plan.tenant_table().relation.oid) {
            _ if ways.is_empty() => {
                let names = links.iter().map(|found| quoted(&found.place().name)).unique().collect_vec();
                return Some(format!("add to its rule:\ndetach = {}", list(&names)));
            }
            true => "role = \"owned\"\ntenant",
            false => "role = \"follows\"\nparent",
        };
        let (name, names) = (quoted(table.name()), one_or_list(&names.unique().collect_vec()));
        Some(format!("give the table this rule in place of `shared`:\n[[rule]]\ntable = {name}\n{keys} = {names}"))
    }

    /// A type that names no table, and that no reference takes.
    fn unknown_type(&self, riddle: &Riddle) -> Option<Diagnostic> {
        let (table, name, (filter, rows)) =
            (self.table(&riddle.table.name), &riddle.column.name, riddle.of_type.as_ref()?);
        let is_taken =
            self.links_from(table, name).any(|link| rows.iter().any(|row| self.values(link, *row).is_some()));
        // A column with no reference at all has its one warning already.
        let has_none = self.links_from(table, name).next().is_none();
        if is_taken || table.is_left_alone() || table.is_unlinked(name) {
            return None;
        }
        let message = format!("no reference says what `{}.{name}` points at where {filter}", table.name());
        let template = reference(&format!("{}({name})", table.name()), "TABLE(id)", Some(filter));
        let help = format!("add to the policy:\n{template}");
        let problem = match rows.iter().any(|row| self.is_forgotten(table, *row)) {
            true => Diagnostic::error(
                Code::MissingLink,
                format!("{message}, so a split would leave such rows behind"),
                help,
            ),
            false if has_none => return None,
            false => Diagnostic::warning(Code::UndeclaredLink, message, help),
        };
        Some(problem.at(table.span()))
    }
}
