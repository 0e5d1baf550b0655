//! One small statement for each piece of SQL in the policy, so that the server can say which does not compile.

use std::ops::Range;

use super::Plan;
use super::model::Table;
use crate::policy::{FileKey, Text};
use crate::sql;

pub struct Probe {
    /// The policy's key.
    pub key: &'static str,
    pub span: Range<usize>,
    /// Analyses the SQL without running it.
    pub script: String,
}

pub fn probes(plan: &Plan) -> Vec<Probe> {
    let mut probes = Vec::new();
    let mut add = |key: &'static str, text: &Text, statement: &dyn Fn(String) -> String| {
        probes.push(Probe { key, span: text.span(), script: statement(sql::expression(text.get_ref())) });
    };
    let condition = |table: &Table| {
        let scan = table.scan();
        move |sql: String| format!("EXPLAIN SELECT FROM {scan} WHERE {sql}")
    };
    let assignment = |table: &Table, column: &Text| {
        let start = format!("EXPLAIN UPDATE {} SET {} = ", table.scan(), sql::ident(column.get_ref()));
        table.relation.column(column.get_ref()).map(|_| move |sql: String| format!("{start}{sql}"))
    };

    for (table, rule) in plan.rules() {
        let spec = &rule.spec;
        for (key, text) in [("where", &spec.filter), ("claimed", &spec.claimed)] {
            text.iter().for_each(|text| add(key, text, &condition(table)));
        }
        // Comparing it with a time refuses a number or a text.
        spec.date.iter().for_each(|text| add("date", text, &|sql| condition(table)(format!("{sql} < now()"))));
        for (key, given) in
            spec.set.iter().map(|given| ("set", given)).chain(spec.moves.iter().map(|given| ("move", given)))
        {
            assignment(table, &given.column).iter().for_each(|statement| add(key, &given.value, statement));
        }
        for files in &spec.files {
            if let FileKey::Expression(text) | FileKey::Prefix(text) = &files.key {
                // This function takes any type but an array, whose text would be no key.
                add("files", text, &|sql| condition(table)(format!("{sql}::text = textanycat('', (SELECT {sql}))")));
            }
        }
        // An entry that did not resolve would put the two lists out of step.
        let memberships = spec.through.iter().zip(&rule.through).filter(|_| spec.through.len() == rule.through.len());
        for (through, membership) in memberships {
            let child = &plan.tables[plan.links[membership.link].child];
            through.conditions().for_each(|(key, text)| add(key, text, &condition(child)));
        }
    }
    for reference in &plan.policy.references {
        if let (Some(table), Some(text)) = (plan.table(&reference.from.get_ref().table), &reference.filter) {
            add("where", text, &condition(table));
        }
    }
    if let Some(disabled) = &plan.policy.tenant.disabled {
        for statement in assignment(plan.tenant_table(), &disabled.column).iter() {
            add("yes", &disabled.yes, statement);
            add("no", &disabled.no, statement);
        }
    }
    let key_type = &plan.tenant_key().base_type;
    for text in plan.policy.hooks.iter().filter_map(|hook| hook.query.as_ref()) {
        let query = sql::expression(text.get_ref().trim_end().trim_end_matches(';'));
        add("query", text, &|_| {
            format!("PREPARE ob_probe ({key_type}) AS SELECT FROM {query} ob_q; DEALLOCATE ob_probe")
        });
    }
    let tenant = &plan.policy.tenant;
    for (key, text) in
        tenant.system.iter().map(|text| ("system", text)).chain(tenant.protected.iter().map(|text| ("protected", text)))
    {
        add(key, text, &|_| format!("EXPLAIN SELECT {}::{key_type}", sql::literal(text.get_ref())));
    }
    probes
}
