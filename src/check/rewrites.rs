//! Refuses a CREATE RULE on a statement that offboard runs. It writes inside WITH, where PostgreSQL allows no rule.

use crate::catalog::Event;
use crate::diagnostic::{Code, Diagnostic};
use crate::plan::{Plan, Rule};
use crate::policy::Role;
use crate::settings::Worker;
use crate::sql;

pub fn problems(plan: &Plan, worker: &Worker) -> Vec<Diagnostic> {
    let blockable = plan.blockable();
    let mut found = Vec::new();
    for table in plan.tables.iter().filter(|table| !table.rules.is_empty()) {
        let is_updated = |rule: &Rule| {
            !plan.moved_columns(table, rule).is_empty()
                || !rule.detaches.is_empty()
                || !rule.wipes.is_empty()
                || !rule.signature.is_empty()
                // An erasure wipes a customer.
                || matches!(rule.role(), Role::Tenant | Role::Customer)
        };
        let is_blocked = |rule: &Rule| blockable.contains(&(table.id, rule.index));
        let is_journaled = |rule: &Rule| !worker.undo.is_zero() && rule.role().can_go() && rule.role() != Role::Session;
        for rewrite in &table.relation.rewrites {
            let (what, otherwise) = match rewrite.event {
                Event::Update if table.rules.iter().any(is_updated) => ("updating its rows", ""),
                Event::Delete if table.loses_rows() => ("deleting its rows", ""),
                Event::Insert if table.rules.iter().any(is_blocked) => ("restoring its blocked rows", ""),
                Event::Insert if table.rules.iter().any(is_journaled) => {
                    ("putting its rows back in an undo", ", or do without undo by worker.undo = \"0s\"")
                }
                _ => continue,
            };
            let name = sql::ident(&rewrite.name);
            let message = format!("CREATE RULE {name} on `{}` keeps offboard from {what}", table.name());
            let help = format!(
                "do its work in a trigger and drop it{otherwise}:\nDROP RULE {name} ON {};",
                table.relation.sql()
            );
            found.push(Diagnostic::error(Code::Unsupported, message, help).at(table.span()));
        }
    }
    found
}
