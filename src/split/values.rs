//! What deciding evaluates for each row, and the hash by which a chunk tells that the row is still the same.

use std::collections::BTreeSet;

use super::Fate;
use crate::catalog::Column;
use crate::plan::{Plan, Rule, Table, files};
use crate::policy::{Assignment, FileKey, Role, Text};
use crate::sql;

/// A file key, or a `move` or `set` value.
pub struct Value<'a> {
    /// As the policy has it, by which an entry names its result.
    pub text: &'a str,
    /// Gives its text form.
    pub sql: String,
    /// The column that it is written to. `None` for a file key.
    pub target: Option<&'a Column>,
    /// It reads other rows, so it may not give the same again.
    pub is_remembered: bool,
}

/// The values of a row with that fate. File keys come first, in the order of the rule's `files`.
pub fn of<'a>(plan: &'a Plan, table: &'a Table, rule: &'a Rule, fate: Fate) -> Vec<Value<'a>> {
    let is_remembered = |text: &Text| plan.reads(table, text).reads_other_rows();
    let assigned = |assignment: &'a Assignment| {
        let (text, target) = (&assignment.value, table.relation.column(assignment.column.get_ref())?);
        let sql = format!("CAST({} AS {})::text", sql::expression(text.get_ref()), target.base_type);
        // DEFAULT is a keyword of UPDATE, and nothing that can be selected.
        (!text.get_ref().trim().eq_ignore_ascii_case("default")).then(|| Value {
            text: text.get_ref(),
            sql,
            target: Some(target),
            is_remembered: is_remembered(text),
        })
    };
    let keys = rule.spec.files.iter().zip(files::sources(table, rule)).map(|(files, source)| {
        let (text, is_remembered) = match &files.key {
            FileKey::Column(name) => (name, false),
            FileKey::Expression(text) | FileKey::Prefix(text) => (text, is_remembered(text)),
        };
        Value { text: text.get_ref(), sql: source.value(), target: None, is_remembered }
    });
    match fate {
        Fate::Move => rule.spec.moves.iter().filter_map(assigned).collect(),
        Fate::Tombstone => Vec::new(),
        // A part that is held may turn out to be wiped.
        _ if fate == Fate::Anonymise || rule.role() == Role::Part => {
            keys.chain(rule.spec.set.iter().filter_map(assigned)).collect()
        }
        _ => keys.collect(),
    }
}

/// The place of the value that is written to `column`.
pub fn place(values: &[Value], column: &Column) -> Option<usize> {
    values.iter().position(|value| value.target == Some(column))
}

/// What a chunk writes to `column`: the value that was decided, in the pack `alias`; or else `otherwise`.
pub fn assignment(values: &[Value], alias: &str, column: &str, otherwise: &str) -> String {
    let decided = values.iter().enumerate().find_map(|(at, value)| {
        let target = value.target.filter(|target| target.name == column)?;
        Some(format!("{alias}.{}::{}", name(at), target.base_type))
    });
    format!("{} = {}", sql::ident(column), decided.as_deref().unwrap_or(otherwise))
}

/// What a pack calls the value at that place.
pub fn name(at: usize) -> String {
    format!("ob_v{at}")
}

/// The hash under which an entry's results hold. For a row without a key it is also what names the entry.
pub fn basis(plan: &Plan, table: &Table, rule: &Rule) -> String {
    if table.key.is_empty() {
        return plan.contents(table);
    }
    let reads = expressions(rule).map(|text| plan.reads(table, text)).filter(|reads| reads.reads_other_rows());
    table.hash(reads.flat_map(|reads| &reads.own).map(String::as_str).collect::<BTreeSet<_>>())
}

/// A hash of the row's own columns that its fate rests on. `None` if that is only the column that names its tenant.
pub fn mark(plan: &Plan, table: &Table, rule: &Rule) -> Option<String> {
    if table.key.is_empty() {
        // Its place may have been given to another row.
        return Some(table.hash(table.relation.columns.iter().map(|column| column.name.as_str())));
    }
    let spec = &rule.spec;
    let filters = table.rules[..=rule.index].iter().flat_map(|rule| &rule.spec.filter);
    let references = plan.policy.references.iter().filter(|reference| reference.from.get_ref().table == table.name());
    let texts = filters.chain(&spec.claimed).chain(&spec.date).chain(references.flat_map(|link| &link.filter));
    let read = texts.chain(expressions(rule)).flat_map(|text| &plan.reads(table, text).own).map(String::as_str);

    // What a blocked row refers to is what it needs.
    let is_retained = matches!(rule.role(), Role::Object | Role::Record | Role::Follows);
    let links = if is_retained { table.outgoing.clone() } else { rule.lineage() };
    let sources = plan.links_of(&links).flat_map(|link| &link.columns);
    let targets = plan.links_of(&table.incoming).flat_map(|link| &link.targets);
    let linked = sources.chain(targets).filter(|column| !table.key.contains(column)).map(|column| column.name.as_str());

    let mut names: BTreeSet<_> = read.chain(files::sources(table, rule).filter_map(|source| source.column)).collect();
    let rests_on_tenant_alone = names.is_empty()
        && matches!(rule.role(), Role::Owned | Role::Customer)
        && plan.links_of(&rule.tenant).all(|link| link.names_tenant)
        && linked.clone().count() <= 1
        && plan.links_of(&table.incoming).all(|link| link.targets == table.key);
    names.extend(linked);
    (!rests_on_tenant_alone).then(|| table.hash(names))
}

fn expressions(rule: &Rule) -> impl Iterator<Item = &Text> {
    let keys = rule.spec.files.iter().filter_map(|files| match &files.key {
        FileKey::Column(_) => None,
        FileKey::Expression(text) | FileKey::Prefix(text) => Some(text),
    });
    keys.chain(rule.spec.moves.iter().chain(&rule.spec.set).map(|assignment| &assignment.value))
}
