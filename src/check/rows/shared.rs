//! `shared` rows that look like a tenant's, or one of its people's. No search takes marks from them, so this is the
//! only time to ask.

use itertools::Itertools;

use super::Witness;
use crate::catalog::{UPLOADS, words};
use crate::diagnostic::{Code, Diagnostic};
use crate::plan::{Link, Rule, Table};
use crate::policy::writing::{list, quoted};
use crate::policy::{Role, is_listed};

/// Why the rows seem to be someone's, and the keys of the rule that they would then have.
type Sign = (String, String);

impl<'a> Witness<'a> {
    pub(super) fn shared_problems(&self) -> Vec<Diagnostic> {
        let is_open = |rule: &Rule| rule.role() == Role::Shared && !rule.spec.allow.contains(&Code::NotShared);
        let warn = |(table, rule): (&'a Table, &'a Rule)| {
            let rows = self.rows_under(table, rule);
            let (sign, keys) = self.as_a_row_of_theirs(table, rule, &rows).or_else(|| self.as_a_part(table, &rows))?;
            let message = format!("`{}` is shared, so a split leaves all of it, but {sign}", table.name());
            let mend = match table.name() {
                UPLOADS => {
                    "let each go with the row that names its file, not with its uploader: `offboard init` drafts that"
                        .to_owned()
                }
                name => format!("give the table this rule:\n[[rule]]\ntable = {}\n{keys}", quoted(name)),
            };
            let help =
                format!("if such rows are to go, {mend}\nif they are meant to stay, add allow = [\"not-shared\"]");
            Some(Diagnostic::warning(Code::NotShared, message, help).at(rule.span()))
        };
        self.plan.rules().filter(|(_, rule)| is_open(rule)).filter_map(warn).collect()
    }

    /// `verify` lists the rows that name the tenant, so those need asking about only for what is private in them.
    fn as_a_row_of_theirs(&self, table: &'a Table, rule: &Rule, rows: &[usize]) -> Option<Sign> {
        let is_open = |link: &&Link| {
            let is_settled = |list| link.columns.iter().any(|column| is_listed(list, &column.name));
            !is_settled(&rule.spec.detach) && !is_settled(&rule.spec.holds) && !link.is_list()
        };
        let links = self.plan.links_of(&table.outgoing).filter(is_open);
        links.sorted_by_key(|link| !link.names_tenant).find_map(|link| {
            let (name, parent) = (self.naming(link), &self.plan.tables[link.parent]);
            let rows = rows.iter().copied().filter(|row| self.values(link, *row).is_some()).collect_vec();
            if link.names_tenant {
                let private = self.discovery.private_column(&table.relation, Some(&rows))?;
                let role = if table.relation.has_logins() { "staff" } else { "owned" };
                let sign = format!("`{name}` names a tenant, and {private}");
                return Some((sign, format!("role = \"{role}\"\ntenant = {}", quoted(name))));
            }
            (!rows.is_empty() && parent.has(Role::Staff) && words::names_the_person(name, &parent.relation)).then(
                || {
                    let sign = format!("`{name}` gives its rows to people in `{}`", parent.name());
                    (sign, format!("role = \"follows\"\nparent = {}", quoted(name)))
                },
            )
        })
    }

    fn as_a_part(&self, table: &'a Table, rows: &[usize]) -> Option<Sign> {
        let private = self.discovery.private_column(&table.relation, Some(rows))?;
        let is_owner = |link: &&Link| {
            let child = &self.plan.tables[link.child];
            child.id != table.id
                && !child.is_left_alone()
                && (0..self.rows(child).count).any(|row| self.values(link, row).is_some())
        };
        let owners = self.plan.links_of(&table.incoming).filter(is_owner).collect_vec();
        let sign = format!("rows of `{}` point at it, and {private}", self.plan.tables[owners.first()?.child].name());
        let keys = match table.relation.has_logins() {
            true => {
                let named = owners.iter().find(|link| self.is_list_of_members(link)).map(|link| self.spelt(link));
                format!("role = \"staff\"\nthrough = {}", named.unwrap_or_else(|| quoted("TABLE(COLUMN)")))
            }
            false => {
                format!("role = \"part\"\nof = {}", list(&owners.iter().map(|link| self.spelt(link)).collect_vec()))
            }
        };
        Some((sign, keys))
    }
}
