//! Which columns of a table are searched, and as what.

use heck::ToSnakeCase;
use itertools::Itertools;

use super::index::{Index, Origin};
use super::names::Meaning;
use crate::catalog::{Column, Family};
use crate::evidence::marks::choice::{self, is_among, squeezed};
use crate::plan::work::copy_of;
use crate::plan::{Link, Plan, Table};
use crate::scan::Cell;
use crate::sql::{self, Condition};

/// The ends of the names of columns that say what another column points at, as `item_type` does for `item_id`.
const TYPE_WORDS: &str = "type kind model class table";
/// Columns that do so for any of `GENERIC`.
const TYPE_COLUMNS: &str = "tablename table model modelname contenttype contenttypeid";
const GENERIC: &str = "object record row entity item target resource subject";

pub struct Searched<'a> {
    pub column: &'a Column,
    pub cell: Cell,
    /// That of its name.
    pub meaning: Option<Meaning>,
    /// True for a row in which it is a link that finds its target.
    pub finds_target: Condition,
}

pub fn of<'a>(plan: &Plan, index: &Index, table: &'a Table) -> Vec<Searched<'a>> {
    table.relation.columns.iter().filter_map(|column| searched(plan, index, table, column)).collect()
}

fn searched<'a>(plan: &Plan, index: &Index, table: &Table, column: &'a Column) -> Option<Searched<'a>> {
    // What a link points at is held, detached or followed, and `verify` says which.
    let links = plan.links_of(&table.outgoing).filter(|link| link.columns.iter().any(|own| own.name == column.name));
    // Text can spell its target otherwise, as in another letter case, and then the split has not seen it.
    let is_loose = |link: &&Link| link.can_dangle && (column.is_text() || link.is_list() && column.element().is_text());
    let (loose, exact): (Vec<&Link>, Vec<&Link>) = links.partition(is_loose);
    let finds_target = sql::any_of(loose.into_iter().map(|link| finds_target(plan, table, link)));
    let is_linked = sql::any_of(exact.into_iter().map(Link::filter));
    if is_linked.is_always() {
        return None;
    }
    let is_its_origin = |origin: &Origin| origin.table == Some(table.id) && origin.column == column.name;
    let own_rows = Some(Meaning::Row(table.id));
    let is_origin = index.origins().iter().any(|origin| is_its_origin(origin) && origin.meaning == own_rows);
    let is_unlinked = table.is_unlinked(&column.name);
    let is_scalar = column.is_text() || matches!(column.family, Family::Integer | Family::Uuid);
    let named = match is_origin {
        true => own_rows,
        false => index.names.get(squeezed(&column.name).as_bytes()).filter(|_| !is_unlinked).cloned(),
    };
    let is_typed = is_scalar && named.is_none() && !is_unlinked;
    let row_type = is_typed.then(|| row_type(plan, table, column)).flatten();
    let can_hold_keys = is_scalar || matches!(column.family, Family::Array | Family::Json | Family::Other);
    let has_long_keys = column.base_type == "bigint" && index.has_long_numbers;
    let is_wanted = named.as_ref().is_some_and(|meaning| can_hold_keys && index.has_plain(meaning))
        || row_type.is_some()
        || has_long_keys
        || column.family == Family::Uuid
        || Cell::has_words(column);
    let cell = Cell::of(table, column).map(|value| {
        let value = match row_type {
            Some(row_type) => format!("concat({row_type}, ' id=', {value})"),
            None => choice::with_given_name(table, column, value),
        };
        if is_linked.is_never() { value } else { format!("CASE WHEN {} THEN {value} END", sql::not(&is_linked)) }
    });
    let meaning = named.filter(|meaning| index.has_plain(meaning));
    is_wanted.then_some(Searched { column, cell, meaning, finds_target })
}

/// For a list, each of its elements must.
fn finds_target(plan: &Plan, table: &Table, link: &Link) -> Condition {
    if !link.is_list() {
        return plan.has_parent(link, link.filter(), Condition::Always).into();
    }
    let parent = &plan.tables[link.parent];
    let parents = format!("(SELECT {} FROM {})", copy_of(parent, &link.targets), parent.scan());
    let (list, is_found) = (table.column(&link.columns[0].name), link.is_among("ob_v", &parents, Condition::Always));
    sql::all![
        link.filter(),
        format!("NOT EXISTS (SELECT FROM unnest({list}) ob_v WHERE ob_v IS NOT NULL AND NOT ({is_found}))")
    ]
}

/// For a polymorphic id, SQL for the name of the model or the table that it points into.
fn row_type(plan: &Plan, table: &Table, id: &Column) -> Option<String> {
    let name = id.name.to_snake_case();
    let stem = squeezed(name.strip_suffix("_id").or(name.strip_suffix("_pk"))?);
    let says_type = |other: &&Column| {
        let other = squeezed(&other.name);
        let ending = other.strip_prefix(&stem).map(|rest| rest.trim_start_matches("content").trim_end_matches("id"));
        ending.is_some_and(|ending| is_among(ending, TYPE_WORDS))
            || is_among(&stem, GENERIC) && is_among(&other, TYPE_COLUMNS)
    };
    let columns = table.relation.columns.iter().filter(says_type).collect_vec();
    let as_text = columns.iter().find(|other| other.is_text() || other.family == Family::Enum);
    as_text.map(|other| format!("left({}::text, 200)", table.column(&other.name))).or_else(|| {
        let link = plan.links_of(&table.outgoing).find(|link| columns.contains(&&link.columns[0]))?;
        let types = &plan.tables[link.parent];
        // Django's content types.
        ["app_label", "model"].iter().all(|name| types.relation.column(name).is_some()).then(|| {
            let is_its = link.joins(table.columns(), |column| format!("ob_t.{}", sql::ident(&column.name)));
            format!("(SELECT ob_t.app_label || '_' || ob_t.model FROM {} ob_t WHERE {is_its} LIMIT 1)", types.scan())
        })
    })
}
