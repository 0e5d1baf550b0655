//! The counts that the work tables alone do not give.

use crate::plan::model::{Rule, Table};
use crate::plan::pass::Pass;
use crate::plan::step::{Counter, Effect, Fate, Statement, Step, each};
use crate::plan::tenancy::Tenants;
use crate::plan::work::{copied, goes};
use crate::policy::Role;
use crate::sql;

impl Pass<'_> {
    /// The tenants' rows that stay as they are.
    pub fn count_stayed(&self) -> Vec<Step> {
        let may_stay = |rule: &Rule| match rule.role() {
            Role::Record | Role::Part | Role::Staff => true,
            role => role.follows() && !rule.parents.is_empty(),
        };
        let mut statements: Vec<Statement> = Vec::new();
        for (table, rule) in self.rules().filter(|(_, rule)| may_stay(rule)) {
            statements.extend(self.plan.belongs_under(table, rule, Tenants::Scope).into_iter().map(|theirs| {
                let sql: String = format!(
                    "SELECT count(*) FROM {} WHERE {theirs} AND NOT {}",
                    table.scan(),
                    table.is_listed("ob_x.ob_fate <> 'kept'")
                );
                Statement::new(format!("count what stays in {}", table.name()), sql)
                    .with(Effect::Counts(table.id, Counter::Stayed))
            }));
        }
        each(statements)
    }

    /// The rows that go although they refer to a live tenant's: a sign that they may be that tenant's too.
    pub fn count_crossing(&self) -> Vec<Step> {
        let count = |table: &Table| {
            let crossings = self.plan.links_of(&table.outgoing).filter_map(|link| {
                let theirs: String = self.plan.rows(self.ends(link).1, &link.targets, Tenants::Live, &[])?;
                let join: String = link.joins(table.columns(), copied("ob_s"));
                Some(sql::all([link.filter(), format!("EXISTS (SELECT FROM ({theirs}) ob_s WHERE {join})")]))
            });
            let sql: String = format!(
                "SELECT count(*) FROM {} WHERE {} AND {}",
                table.scan(),
                table.is_listed(&goes("ob_x")),
                sql::any(crossings)
            );
            Statement::new(format!("count what refers to live tenants in {}", table.name()), sql)
                .when(table, &Fate::GOING)
                .with(Effect::Counts(table.id, Counter::Crossing))
        };
        each(self.tables().filter(|table| self.removes_from(table)).map(count))
    }
}
