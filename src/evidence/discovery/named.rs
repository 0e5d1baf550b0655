//! Tries the tables that a source's name suggests.

use anyhow::Result;

use super::Found;
use super::names::Names;
use super::sources::{Hint, Source};
use crate::catalog::{Column, Family, Relation, words};
use crate::evidence::sampling::{Sample, Shape};

/// The share of plain values that must have a parent. With no foreign key, many parents may be gone.
const PROOF: f64 = 0.5;
/// Below this share, what is found is chance.
const CHANCE: f64 = 0.1;

/// Where both a table with the child's own prefix and another would do, the wrong one takes a neighbour's rows. So
/// only the user can choose.
pub fn link<'a>(source: &Source<'a>, sample: &Sample, names: &Names) -> Result<Option<Found<'a>>> {
    let Some(found) = first(source, &source.hints, sample, names)? else { return Ok(None) };
    let sibling = words::subject(&source.place.label).and_then(|subject| names.sibling(source.table, &subject));
    if source.kind.is_some() || sibling.is_none_or(|table| table.oid != found.parent.oid) {
        return Ok(Some(found));
    }
    let others = source.hints.iter().filter(|hint| hint.parent.oid != found.parent.oid && hint.is_strong);
    let other = first(source, others, sample, names)?.filter(|other| other.is_proven() || !found.is_proven());
    let Some(other) = other else { return Ok(Some(found)) };
    let (better, worse) = if other.rows.len() > found.rows.len() { (other, found) } else { (found, other) };
    Ok(Some(Found { may_be_chance: true, rival: Some(worse.parent), ..better }))
}

/// The first link that the rows prove, or else the first guess that they leave standing.
fn first<'a: 'h, 'h>(
    source: &Source<'a>,
    hints: impl IntoIterator<Item = &'h Hint<'a>>,
    sample: &Sample,
    names: &Names,
) -> Result<Option<Found<'a>>> {
    let is_distinctive = source.values().all(|value| Shape::of(value).is_distinctive());
    let mut guess = None;
    for hint in hints {
        let target = hint.target.or_else(|| id_of(hint.parent, source.place.column));
        let Some(mut found) = target.and_then(|target| Found::between(source, hint.parent, target, sample)) else {
            continue;
        };
        // Beside `order_id`, a `positionid` of 1, 2 and 3 is as likely a count as a key of `order_positions`.
        found.may_be_chance = source.is_spelt_oddly
            && (source.cells.is_empty() || !is_distinctive)
            && !is_named_in_full(source, hint.parent, names);
        let stands = match found.measure(source, sample)? {
            Some(share) if share >= PROOF || (is_distinctive && share > 0.0) => return Ok(Some(found)),
            Some(share) => share >= CHANCE,
            None => types_agree(&found) || names.is_tenants(hint.parent) || source.filter.is_some(),
        };
        if stands && hint.is_strong && guess.is_none() {
            guess = Some(Found { rows: Vec::new(), ..found });
        }
    }
    Ok(guess)
}

fn is_named_in_full(source: &Source, parent: &Relation, names: &Names) -> bool {
    let subject = words::subject(&source.place.label).unwrap_or_default();
    names.in_full(source.table, &subject).iter().any(|table| table.oid == parent.oid)
}

/// The column of its key that `link` would hold. In a composite key, the others say whose or when.
fn id_of<'a>(parent: &'a Relation, link: &Column) -> Option<&'a Column> {
    let key: Vec<&Column> = parent.key()?.into_iter().filter(|column| !column.is_time()).collect();
    let id = match key[..] {
        [only] => Some(only),
        _ => ["id", &link.name].iter().find_map(|name| key.iter().copied().find(|column| column.name == *name)),
    };
    id.filter(|id| id.is_text() || id.is_number() || id.family == Family::Uuid || id.compares_with(link))
}

fn types_agree(found: &Found) -> bool {
    let (column, target) = (found.place().column, found.to[found.to.len() - 1]);
    let element = column.base_type.trim_end_matches("[]");
    column.compares_with(target)
        || element == target.base_type
        || (target.is_number() && ["integer", "bigint", "numeric"].contains(&element))
}
