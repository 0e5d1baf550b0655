//! The places that may hold another row's key. A column that points at several tables is one source for each type.

use anyhow::Result;
use itertools::Itertools;

use super::Riddle;
use super::names::Names;
use super::types::{self, Type};
use crate::catalog::{Column, Family, Relation, words};
use crate::evidence::sampling::{Cell, Field, Place, Sample};

pub struct Source<'a> {
    pub table: &'a Relation,
    /// With a label such as `fairid` parted into its words, and a history's `id` named for its table.
    pub place: Place<'a>,
    /// It was so parted, although the table spells its other links `fair_id`.
    pub is_spelt_oddly: bool,
    /// Those of the place that meet the filter.
    pub cells: Vec<&'a Cell>,
    /// The column that says which table it points at, and the condition on it.
    pub kind: Option<&'a Column>,
    pub filter: Option<String>,
    /// What its name suggests, likeliest first.
    pub hints: Vec<Hint<'a>>,
}

pub struct Hint<'a> {
    pub parent: &'a Relation,
    /// When it is not the key.
    pub target: Option<&'a Column>,
    /// Whether the name is enough for a guess, where the rows say nothing.
    pub is_strong: bool,
}

pub fn of<'a>(table: &'a Relation, sample: &'a Sample<'a>, names: &Names<'a>) -> Result<Vec<Source<'a>>> {
    let mut sources = Vec::new();
    for field in &sample.of(table).fields {
        let label = names
            .inherited(table, &field.place)
            .or_else(|| names.parted(table, &field.place.label))
            .unwrap_or_else(|| field.place.label.clone());
        let place = Place { label, ..field.place.clone() };
        if !can_link(table, &place) {
            continue;
        }
        let is_spelt_oddly = place.label != field.place.label && table.columns.iter().any(Column::looks_like_link);
        let source = |cells, kind, filter, hints| Source {
            table,
            place: place.clone(),
            is_spelt_oddly,
            cells,
            kind,
            filter,
            hints,
        };
        let all = || field.cells.iter().collect();
        match types::of(table, field, sample, names)? {
            None => sources.push(source(all(), None, None, hints(table, field, &place, names))),
            Some((kind, types)) if types.is_empty() => sources.push(source(all(), Some(kind), None, Vec::new())),
            Some((kind, types)) => sources.extend(types.into_iter().map(|Type { filter, cells, tables }| {
                let hints = tables.into_iter().map(|parent| Hint { parent, target: None, is_strong: true }).collect();
                source(cells, Some(kind), Some(filter), hints)
            })),
        }
    }
    Ok(sources)
}

fn can_link(table: &Relation, place: &Place) -> bool {
    let column = place.column;
    // In a composite key, the column that both sides call the same may be a link of its own, to the tenant.
    let is_declared = table.foreign_keys.iter().any(|key| {
        let mut pairs = key.columns.iter().zip(&key.targets);
        pairs.any(|(name, target)| *name == column.name && (key.columns.len() == 1 || name != target))
    });
    // A table that only extends another has that table's ids for its own, and may have no other link.
    let is_own_id = column.name == "id"
        && place.label == "id"
        && (column.family == Family::Integer || !table.foreign_keys.is_empty());
    let can_hold_a_key =
        column.is_text() || matches!(column.family, Family::Integer | Family::Uuid | Family::Json | Family::Array);
    // Under any other name, a `numeric` is an amount.
    let is_named_number = column.is_number() && words::subject(&place.label).is_some();
    (can_hold_a_key || is_named_number) && !is_declared && !is_own_id
}

fn hints<'a>(table: &'a Relation, field: &Field, place: &Place, names: &Names<'a>) -> Vec<Hint<'a>> {
    let column = place.column;
    let hint = |is_strong: bool| move |parent: &'a Relation| Hint { parent, target: None, is_strong };
    let label = words::of(&place.label);
    // `org_slug` names a table and then one of its unique columns.
    let by_column = (1..label.len()).filter(|_| !field.cells.is_empty()).flat_map(|cut| {
        let (subject, rest) = label.split_at(cut);
        names.in_full(table, subject).into_iter().filter_map(move |parent| {
            let is_named = |target: &&Column| target.is_text() && words::of(&target.name) == rest;
            let target = parent.columns.iter().find(is_named).filter(|target| parent.is_unique_on(&[&target.name]))?;
            Some(Hint { parent, target: Some(target), is_strong: false })
        })
    });
    let is_foreign = words::has(&place.label, &["external", "provider", "remote", "stripe", "legacy"]);
    let by_key: Vec<Hint> = match words::subject(&place.label) {
        // Only a table named in full says anything of the row's own key, or of another system's.
        Some(subject) if is_foreign || table.is_keyed_by(column) => {
            names.in_full(table, &subject).into_iter().map(hint(!place.is_in_json())).collect()
        }
        Some(subject) => {
            let is_parted = place.label != field.place.label;
            let is_strong = !place.is_in_json() && (column.looks_like_link() || is_parted || place.is_list);
            let suggested = names.suggested(table, &subject).into_iter().map(hint(is_strong));
            suggested.chain(names.person(table, &subject).map(hint(false))).collect()
        }
        // A bare `page` or `order` is more often a position, and `users` a count.
        None => {
            let is_count = !place.is_list && place.label.ends_with('s');
            let is_plain = |parent: &&Relation| place.is_list || column.is_text() || names.is_tenants(parent);
            let named = names.in_full(table, &label).into_iter().filter(is_plain);
            named.chain(names.person(table, &label)).filter(|_| !is_count).map(hint(false)).collect()
        }
    };
    by_key.into_iter().chain(by_column).collect()
}

impl<'a> Source<'a> {
    pub fn values(&self) -> impl Iterator<Item = &'a str> {
        self.cells.iter().map(|(_, value)| value.as_str())
    }

    pub fn is_named_like_a_link(&self) -> bool {
        words::subject(&self.place.label).is_some()
    }

    pub fn riddle(&self) -> Option<Riddle<'a>> {
        let (table, column) = (self.table, self.place.column);
        let is_own_key = self.kind.is_none() && table.is_keyed_by(column);
        let is_open = !self.place.is_in_json() && !is_own_key && !table.has_foreign_key_on(&column.name);
        let of_type = self.filter.clone().map(|filter| (filter, self.cells.iter().map(|(row, _)| *row).collect_vec()));
        (column.looks_like_link() && is_open).then_some(Riddle { table, column, kind: self.kind, of_type })
    }
}
