//! Turns the columns that a rule names into links.

use itertools::Itertools;

use super::{links, names};
use crate::catalog::{Action, Column};
use crate::diagnostic::{Code, Diagnostic};
use crate::plan::model::{Detach, Link, LinkId, Membership, Rule, Table};
use crate::plan::{Plan, wipe};
use crate::policy::{Columns, JsonPath, Role, Text, Through};
use crate::sql;

pub fn bind_all(plan: &mut Plan, errors: &mut Vec<Diagnostic>) {
    let places: Vec<(usize, usize)> = plan.rules().map(|(table, rule)| (table.id, rule.index)).collect();
    for &(id, index) in &places {
        let (table, rule) = (&plan.tables[id], &plan.tables[id].rules[index]);
        let logins = logins_of_persons(plan, table, rule);
        let tenant = if logins.is_empty() { tenant_links(plan, table, rule) } else { Vec::new() };
        let parents = [logins, named(plan, table, &rule.spec.parent, errors), objects(plan, table, rule, errors)];
        let parents = parents.into_iter().flatten().unique().collect();
        let owners = named(plan, table, &rule.spec.owner, errors);
        let signers = named(plan, table, &rule.spec.signed_by, errors);
        let through = rule.spec.through.iter().flat_map(|through| memberships(plan, table, through, errors)).collect();
        let rule = &mut plan.tables[id].rules[index];
        (rule.tenant, rule.parents, rule.owners, rule.signers, rule.through) =
            (tenant, parents, owners, signers, through);
    }
    for &(id, index) in &places {
        let (table, rule) = (&plan.tables[id], &plan.tables[id].rules[index]);
        let detaches = detaches(plan, table, rule, errors);
        let (wipes, signature) = wipe::resolve(plan, table, rule, errors);
        let rule = &mut plan.tables[id].rules[index];
        (rule.detaches, rule.wipes, rule.signature) = (detaches, wipes, signature);
    }
}

/// In an erasure, a session goes with its person, at whichever tenant they have logged in.
fn logins_of_persons(plan: &Plan, table: &Table, rule: &Rule) -> Vec<LinkId> {
    let is_to_a_person =
        |link: &&Link| !link.is_list() && plan.tables[link.parent].rules.iter().any(|rule| rule.is_customer);
    let links = plan.links_of(&table.outgoing).filter(|_| plan.is_erasure() && rule.role() == Role::Session);
    links.filter(is_to_a_person).map(|link| link.id).collect()
}

fn tenant_links(plan: &Plan, table: &Table, rule: &Rule) -> Vec<LinkId> {
    let of_column = |name: &Text| {
        let (single, composite): (Vec<&Link>, Vec<&Link>) = plan
            .links_of(&table.outgoing)
            .filter(|link| link.has_column(name.get_ref()))
            .partition(|link| link.columns.len() == 1);
        // The shortest way first: a column may both hold the tenant's key and refer to a table keyed by it.
        (if single.is_empty() { composite } else { single }).into_iter().sorted_by_key(|link| !link.names_tenant)
    };
    links::tenant_columns(plan, table, &rule.spec.tenant)
        .into_iter()
        .flat_map(of_column)
        .map(|link| link.id)
        .unique()
        .collect()
}

/// Every link that the columns are in.
fn named(plan: &Plan, table: &Table, columns: &[Text], errors: &mut Vec<Diagnostic>) -> Vec<LinkId> {
    let mut found = Vec::new();
    let exists = |name: &str| table.find(name).or(table.relation.column(&JsonPath::column_of(name))).is_some();
    for name in columns.iter().filter(|name| exists(name.get_ref())) {
        let links: Vec<&Link> = plan.links_of(&table.outgoing).filter(|link| link.has_column(name.get_ref())).collect();
        if links.is_empty() {
            let message = format!("`{}.{name}` refers to nothing that the schema or the policy declares", table.name());
            let help = format!("add a [[reference]] with from = \"{}({name})\" and to = \"TABLE(id)\"", table.name());
            errors.push(Diagnostic::error(Code::NoReference, message, help).at(name.span()));
        }
        // In `(project_id, task_id)`, `project_id` alone names the project.
        found.extend(links.into_iter().sorted_by_key(|link| link.columns.len()).map(|link| link.id));
    }
    found.into_iter().unique().collect()
}

fn objects(plan: &Plan, table: &Table, rule: &Rule, errors: &mut Vec<Diagnostic>) -> Vec<LinkId> {
    let links = named(plan, table, &rule.spec.object, errors);
    if !links.is_empty() && !plan.links_of(&links).any(|link| plan.tables[link.parent].has(Role::Object)) {
        let parent = plan.tables[plan.links[links[0]].parent].name();
        let message = format!("a record is about an object, and `{parent}` has no rule with that role");
        let help = "make it an `object`, or this a `follows`";
        errors.push(Diagnostic::error(Code::WrongRole, message, help).at(rule.spec.object[0].span()));
    }
    links
}

/// The link from a membership to its person. Another to that table, as `invited_by`, is told apart by being nullable.
fn memberships(plan: &Plan, staff: &Table, through: &Through, errors: &mut Vec<Diagnostic>) -> Option<Membership> {
    let text = through.table.get_ref();
    let named: Option<Columns> = text.parse().ok().filter(|_| plan.catalog.relation(text).is_none());
    let (name, columns): (&str, &[String]) = named.as_ref().map_or((text, &[]), |named| (&named.table, &named.columns));
    let table = plan.table(&names::relation(&plan.catalog, name, through.table.span(), errors)?.name)?;
    let links: Vec<&Link> = plan
        .links_of(&table.outgoing)
        .filter(|link| link.parent == staff.id && columns.iter().all(|name| link.has_column(name)))
        .collect();
    let required = links.iter().filter(|link| link.columns.iter().all(|column| column.not_null));
    let Some(link) = links.iter().exactly_one().ok().or(required.exactly_one().ok()) else {
        let (count, help) = match links.first() {
            None => ("no reference", "declare one with [[reference]]".to_owned()),
            Some(link) => (
                "several references",
                format!("name the member's column, as in through = \"{name}({})\"", link.columns[0].name),
            ),
        };
        let message = format!("`{name}` has {count} to `{}`, so it does not say who is staff", staff.name());
        errors.push(Diagnostic::error(Code::NoReference, message, help).at(through.table.span()));
        return None;
    };
    // A customer's membership moves, and would make them staff of the system tenant.
    let is_staffs = sql::not(table.under(|rule| rule.is_customer));
    let [filter, ended] =
        [&through.filter, &through.ended].map(|text| text.as_ref().map(|text| sql::expression(text.get_ref())));
    Some(Membership { link: link.id, is_staffs: sql::all![filter, is_staffs], has_ended: sql::any![ended] })
}

fn detaches(plan: &Plan, table: &Table, rule: &Rule, errors: &mut Vec<Diagnostic>) -> Vec<Detach> {
    // Only for their errors: what is not detached holds.
    named(plan, table, &rule.spec.holds, errors);
    named(plan, table, &rule.spec.detach, errors);

    // A shared row is no tenant's, whichever it names.
    let whose: &[LinkId] = if rule.role() == Role::Shared { &[] } else { &rule.tenant };
    let names_tenant = |column: &Column| plan.links_of(whose).any(|link| link.columns == std::slice::from_ref(column));
    let in_list = |list: &[Text], column: &Column| {
        list.iter().any(|name| [&column.name, &table.holder(column).name].contains(&name.get_ref()))
    };
    let mut found = Vec::new();
    for link in plan.links_of(&table.outgoing) {
        let is_owner = plan.tables[link.parent].rules.iter().any(|part| part.of.contains(&link.id));
        let decides = is_owner || whose.contains(&link.id) || rule.parents.first() == Some(&link.id);
        let holds = link.columns.iter().any(|column| in_list(&rule.spec.holds, column));
        let listed = rule.spec.detach.iter().find(|name| link.has_column(name.get_ref()));
        let in_another = |column: &Column| {
            plan.links_of(&table.outgoing).any(|other| other.id != link.id && other.has_column(&column.name))
        };
        let nullable: Vec<&Column> = link
            .columns
            .iter()
            .filter(|column| (!column.required || link.is_list()) && !column.generated && !names_tenant(column))
            .filter(|column| listed.is_some() || link.nulled.is_empty() || link.nulled.contains(&column.name))
            .collect();
        let own: Vec<&Column> = nullable
            .iter()
            .copied()
            .filter(|column| in_list(&rule.spec.detach, column) || !in_another(column))
            .collect();
        let columns: Vec<String> =
            (if own.is_empty() { nullable } else { own }).iter().map(|column| column.name.clone()).collect();

        if let Some(name) = listed {
            let is_named = |column: &String| [column, &JsonPath::column_of(column)].contains(&name.get_ref());
            let obstacle = match () {
                () if holds => Some("it is under `holds` too"),
                () if decides => Some("it says whose the row is"),
                () if !columns.iter().any(is_named) => Some("it cannot be set to NULL"),
                () => None,
            };
            if let Some(obstacle) = obstacle {
                let message = format!("`{}.{name}` cannot be detached: {obstacle}", table.name());
                errors.push(
                    Diagnostic::error(Code::CannotDetach, message, "list it under `holds` alone").at(name.span()),
                );
            }
        }
        let keeps_meaning = decides
            || rule.tenant.contains(&link.id)
            || link.names_tenant
            || rule.parents.contains(&link.id)
            || rule.signers.contains(&link.id);
        if listed.is_some() || (link.on_delete == Action::SetNull && !holds && !keeps_meaning && !columns.is_empty()) {
            found.push(Detach { link: link.id, columns, listed: listed.is_some() });
        }
    }
    found
}
