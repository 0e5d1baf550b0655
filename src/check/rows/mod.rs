//! Holds the policy against a sample of the rows. What they prove is an error, and what they disprove is not mentioned.

mod columns;
mod folders;
mod links;
mod owners;
mod shared;
mod targets;
mod unreached;

use anyhow::Result;
pub use columns::Addition;
use itertools::Itertools;

use crate::app::App;
use crate::diagnostic::{Code, Diagnostic};
use crate::evidence::discovery::{Discovery, TenantNames};
use crate::evidence::sampling::{Rows, Sample, Tuple};
use crate::plan::{Answered, Link, Plan, Rule, Table};
use crate::policy::Text;
use crate::{sql, words};

pub struct Witness<'a> {
    pub plan: &'a Plan,
    pub discovery: &'a Discovery<'a>,
}

/// The errors under which the policy's SQL cannot be tried on rows.
pub fn is_in_the_way(error: &Diagnostic) -> bool {
    use Code::*;
    error.is_error() && matches!(error.code, BadSql | MissingPrivilege | RowSecurity | SearchPath | TenantCycle)
}

/// Samples the rows, or with `schema_only` none, and lets `hear` question them. It blocks.
pub fn call<T>(app: &App, plan: &Plan, schema_only: bool, hear: impl FnOnce(&Witness) -> Result<T>) -> Result<T> {
    let conditions = |name: &str| {
        let table = plan.table(name).expect("the plan has every table");
        let of_rules = table.rules.iter().filter_map(|rule| rule.spec.filter.as_ref());
        let of_links = plan.links_of(&table.outgoing).filter_map(|link| link.written_filter.as_ref());
        of_rules.chain(of_links).map(|text| sql::expression(text.get_ref())).unique().collect()
    };
    let sample = match schema_only {
        true => Sample::empty(&plan.catalog),
        false => Sample::read(app, &plan.catalog, |relation| conditions(&relation.name))?,
    };
    let columns = plan.policy.tenant.column.iter().map(ToString::to_string).collect();
    let tenant = plan.catalog.relation(plan.tenant_table().name()).map(|table| TenantNames { table, columns });
    hear(&Witness { plan, discovery: &Discovery::of(&plan.catalog, &sample, tenant)? })
}

impl<'a> Witness<'a> {
    /// What the rows prove, and the warnings that they leave standing.
    pub fn problems(&self) -> Result<Vec<Diagnostic>> {
        let mut answered = Answered { columns: self.answered_columns(), ..Answered::default() };
        let found = [
            self.link_problems()?,
            self.target_problems()?,
            self.owner_problems(&mut answered)?,
            self.unreached_problems()?,
            self.column_problems()?,
            self.folder_problems()?,
            self.shared_problems(),
        ]
        .concat();
        Ok(found.into_iter().chain(self.plan.warnings(&answered)).chain(self.unread()).collect())
    }

    fn unread(&self) -> Option<Diagnostic> {
        let unread = self.discovery.sample.unread();
        let (_, why) = unread.first_key_value()?;
        let message = format!(
            "the rows of {} were not held against the policy ({}): {why}",
            words::count(unread.len() as u64, "table"),
            unread.keys().map(|name| format!("`{name}`")).join(", ")
        );
        let help = "grant SELECT on them, or check again once they are not locked";
        Some(Diagnostic::warning(Code::Unsampled, message, help))
    }

    fn table(&self, name: &str) -> &'a Table {
        self.plan.table(name).expect("the plan has every table")
    }

    fn rows(&self, table: &Table) -> &'a Rows<'a> {
        self.discovery.sample.of(&table.relation)
    }

    fn meets(&self, table: &Table, filter: Option<&Text>, row: usize) -> bool {
        filter.is_none_or(|text| self.rows(table).meets(&sql::expression(text.get_ref()), row))
    }

    fn rule_of<'t>(&self, table: &'t Table, row: usize) -> Option<&'t Rule> {
        table.rules.iter().find(|rule| self.meets(table, rule.spec.filter.as_ref(), row))
    }

    fn rows_under(&self, table: &Table, rule: &Rule) -> Vec<usize> {
        let is_its = |row: &usize| self.rule_of(table, *row).is_some_and(|taken| taken.index == rule.index);
        (0..self.rows(table).count).filter(is_its).collect()
    }

    /// What a row of its child has in the link's columns, if it uses the link.
    fn values(&self, link: &Link, row: usize) -> Option<Tuple<'a>> {
        let child = &self.plan.tables[link.child];
        let values = self.rows(child).tuple(link.columns.iter().map(|column| column.name.as_str()), row);
        values.filter(|_| self.meets(child, link.written_filter.as_ref(), row))
    }

    /// The link that says whose the row is.
    fn deciding(&self, rule: &Rule, row: usize) -> Option<&'a Link> {
        rule.lineage().into_iter().map(|id| &self.plan.links[id]).find(|link| self.values(link, row).is_some())
    }
}
