//! Adds to a policy what has come since it was written. Its own text is never changed, only added to.

use anyhow::Result;
use itertools::Itertools;
use toml::de::{DeTable, DeValue};

use super::entry::{Entry, Group};
use super::links::Schema;
use super::tenant::Tenant;
use super::{complete, render, roles};
use crate::app::App;
use crate::catalog::Catalog;
use crate::check::rows::{self, Addition, Witness};
use crate::diagnostic::{Code, Misfit};
use crate::plan::{self, Table};
use crate::policy::writing::quoted;
use crate::policy::{Policy, Role};

/// `source`, with drafts for the tables that have no rule, and for the links, files and secrets that it lacks. It blocks.
pub fn update(app: &App, source: &str, schema_only: bool) -> Result<String> {
    let (policy, problems) = Policy::read(source);
    let policy = policy.ok_or(Misfit(problems))?;
    let catalog = app.db.blocking(|conn| Catalog::load_for(conn, &policy, app.settings.worker.lock_timeout))?;
    let plan = match plan::draft(&policy, &catalog) {
        (Some(plan), errors) if errors.iter().all(|error| error.code != Code::TenantCycle) => plan,
        (_, errors) => return Err(Misfit(errors).into()),
    };
    rows::call(app, &plan, schema_only, |witness| drafted(app, witness, source))
}

fn drafted(app: &App, witness: &Witness, source: &str) -> Result<String> {
    let plan = witness.plan;
    let schema = Schema::new(&plan.catalog, witness.discovery);
    let spellings = plan.policy.tenant.column.iter().map(|name| name.get_ref().as_str()).collect();
    let tenant = Tenant { table: &plan.tenant_table().relation, spellings };
    let known = plan.tables.iter().filter(|table| !table.rules.is_empty());
    let mut entries =
        roles::place(&schema, &tenant, known.map(|table| Entry::known(&table.relation, group(table))).collect());
    entries.retain(|entry| !entry.is_known);

    let is_drafted_to_go = |table: &Table| {
        entries.iter().any(|entry| entry.table.oid == table.relation.oid && entry.group < Group::Unknown)
    };
    let mut links = witness.missing_links(|table| table.loses_rows() || is_drafted_to_go(table))?;
    links.retain(|found| !found.may_be_chance);
    // A shared table needs another role, which `check` asks for as long as the reference is missing.
    links.retain(|found| plan.table(&found.child.name).is_some_and(|child| !child.is_left_alone()));
    let source = with_additions(source, &witness.additions()?);
    complete(app, &schema, &mut entries, |entries| {
        appended(&source, &render::additions(&schema, &tenant, entries, &links))
    })
}

fn group(table: &Table) -> Group {
    match () {
        () if table.has(Role::Tenant) => Group::Tenant,
        () if table.has(Role::Staff) || (table.has(Role::Customer) && table.relation.has_logins()) => Group::People,
        () if table.has(Role::Object) || table.has(Role::Record) => Group::Retained,
        () if table.has(Role::Part) => Group::Parts,
        () if table.is_left_alone() => Group::Catalogues,
        () => Group::Owned,
    }
}

/// Writes each item into its rule, where that rule is the table's alone. `check` asks for the others.
fn with_additions(source: &str, additions: &[Addition]) -> String {
    let Ok(document) = DeTable::parse(source) else { return source.to_owned() };
    let rules = document.get_ref().get("rule").and_then(|rules| rules.get_ref().as_array()).into_iter().flatten();
    let mut insertions: Vec<(usize, String)> = Vec::new();
    for section in document.get_ref().get("tenant").into_iter().chain(rules) {
        let Some(table) = section.get_ref().get("table") else { continue };
        let own = additions.iter().filter(|addition| addition.rule.spec.table.span() == table.span()).collect_vec();
        let mut keys = Vec::new();
        for (key, items) in
            own.iter().map(|addition| (addition.key, &addition.item)).into_group_map().into_iter().sorted()
        {
            let items = items.into_iter().join(", ");
            match section.get_ref().get(key).map(|value| (value.span(), value.get_ref())) {
                None => keys.push(format!("{key} = [{items}]")),
                Some((span, DeValue::Array(_))) => insertions.push((span.start + 1, format!("{items}, "))),
                Some((span, _)) => insertions.extend([(span.start, format!("[{items}, ")), (span.end, "]".to_owned())]),
            }
        }
        if !own.is_empty() && section.get_ref().get("undecided").is_none() {
            let added = own.iter().map(|addition| format!("{} under `{}`", addition.item, addition.key)).join(" and ");
            keys.push(format!("undecided = {}", quoted(&format!("The rows call for {added}. Is that right?"))));
        }
        let end = section.get_ref().get("role").unwrap_or(table).span().end;
        insertions.extend(keys.into_iter().map(|key| match source[section.span()].starts_with('{') {
            true => (end, format!(", {key}")),
            false => (source[end..].find(['\r', '\n']).map_or(source.len(), |rest| end + rest), format!("\n{key}")),
        }));
    }
    inserted(source, insertions)
}

/// TOML cannot add a `[[rule]]` to a `rule = [ … ]`, so such a list gets its new items in its own form.
fn appended(source: &str, sections: &str) -> String {
    let (Ok(document), Ok(mut new)) = (DeTable::parse(source), sections.parse::<toml::Table>()) else {
        return format!("{}\n\n{sections}", source.trim_end());
    };
    let mut insertions = Vec::new();
    for key in ["rule", "reference"] {
        let inline =
            document.get_ref().get(key).map(|list| list.span()).filter(|span| !source[span.clone()].starts_with("[["));
        if let Some((span, toml::Value::Array(items))) = inline.and_then(|span| Some((span, new.remove(key)?))) {
            insertions.extend(items.iter().map(|item| (span.start + 1, format!("\n    {item},"))));
        }
    }
    let rest = if insertions.is_empty() { sections.to_owned() } else { new.to_string() };
    let source = inserted(source, insertions);
    if rest.is_empty() { source } else { format!("{}\n\n{rest}", source.trim_end()) }
}

fn inserted(source: &str, mut insertions: Vec<(usize, String)>) -> String {
    insertions.sort_by_key(|(at, _)| *at);
    insertions.iter().rev().fold(source.to_owned(), |mut text, (at, insertion)| {
        text.insert_str(*at, insertion);
        text
    })
}
