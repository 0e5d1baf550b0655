//! Looks for a few values of each source among the keys of every table, with one statement for each key.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use anyhow::Result;
use itertools::Itertools;

use super::names::Names;
use super::probes::{self, LARGE, Probe, words_in};
use super::sources::Source;
use super::{Found, Verdict};
use crate::catalog::{Catalog, Column, Family, Relation};
use crate::evidence::sampling::{Lookup, Sample, Shape};

type Target<'a> = (&'a Relation, &'a Column);

/// What the values say of each of the numbered `sources` that has any.
pub fn links<'a>(
    catalog: &'a Catalog,
    sources: &[(usize, &Source<'a>)],
    sample: &Sample<'a>,
    names: &Names<'a>,
) -> Result<Vec<(usize, Verdict<'a>)>> {
    let probes = probes::all(&sources.iter().map(|(_, source)| *source).collect_vec());
    let all =
        probes.iter().flat_map(|probe| probe.values.iter().copied().chain(probe.decoys.iter().map(String::as_str)));
    let by_shape = all.unique().into_group_map_by(|value| Shape::of(value));
    let words = sources.iter().flat_map(|(_, source)| words_in(source));
    let words: Vec<&str> = words.unique().collect();

    let mut holders: HashMap<&str, Vec<Target>> = HashMap::new();
    for (table, column) in catalog.tables().flat_map(targets) {
        let Some(field) = sample.of(table).field(&column.name) else { continue };
        let shapes: HashSet<Shape> = field.values().map(Shape::of).collect();
        let alike = shapes.iter().filter_map(|shape| by_shape.get(shape)).flatten();
        let tuples = alike.chain(words.iter().filter(|_| names.is_tenants(table))).map(|value| vec![*value]);
        for tuple in sample.look_up(&Lookup::of(table, &[column]), tuples)?.unwrap_or_default().into_keys() {
            holders.entry(tuple[0]).or_default().push((table, column));
        }
    }
    let judge = Judge { holders, sample, names };
    sources.iter().zip(&probes).map(|((at, source), probe)| Ok((*at, judge.verdict(source, probe)?))).collect()
}

/// The columns that tell its rows apart.
fn targets(table: &Relation) -> impl Iterator<Item = Target<'_>> {
    let key = table.key().unwrap_or_default();
    let is_link = |column: &Column| table.foreign_keys.iter().any(|key| key.columns == [column.name.clone()]);
    let fits = move |column: &&Column| {
        let is_id = key.contains(column) && (key.len() == 1 || column.name == "id");
        let is_unique = is_id || table.is_unique_on(&[&column.name]);
        match column.family {
            _ if column.is_number() => is_id,
            Family::Uuid | Family::Text | Family::Citext => is_unique,
            _ => false,
        }
    };
    table.columns.iter().filter(fits).filter(move |column| !is_link(column)).map(move |column| (table, column))
}

struct Judge<'j, 'a> {
    /// The keys among which each value is.
    holders: HashMap<&'j str, Vec<Target<'a>>>,
    sample: &'j Sample<'a>,
    names: &'j Names<'a>,
}

impl<'a> Judge<'_, 'a> {
    fn verdict(&self, source: &Source<'a>, probe: &Probe) -> Result<Verdict<'a>> {
        if source.cells.is_empty() {
            return Ok(Verdict::Unknown);
        }
        let (distinctive, plain): (Vec<&str>, Vec<&str>) =
            probe.values.iter().partition(|value| Shape::of(value).is_distinctive());
        let mut links = self.by_distinctive(source, &distinctive)?;
        let plain = if probe.values.is_empty() { words_in(source) } else { plain };
        let counts = self.counts(source, &plain);
        if links.is_empty() {
            let decoys: Vec<&str> = probe.decoys.iter().map(String::as_str).collect();
            let fooled: HashSet<i64> = self.counts(source, &decoys).iter().map(|((table, _), _)| table.oid).collect();
            let are_words = plain.iter().all(|value| Shape::of(value) == Shape::Word);
            let holds_all = |((table, _), count): &&(Target, usize)| {
                let may_be = !probe.values.is_empty() || self.names.is_tenants(table);
                *count == plain.len()
                    && *count > 1
                    && may_be
                    && (are_words || !decoys.is_empty())
                    && !fooled.contains(&table.oid)
            };
            if let Ok(&(target, _)) = counts.iter().filter(holds_all).exactly_one()
                && let Some((found, _)) = self.measured(source, target)?.filter(|(_, share)| *share >= 0.9)
            {
                let may_be_chance = !are_words && !self.rules_out_chance(source, target)?;
                // With no name to back it, it too counts only where a row has no other way to a tenant.
                let is_mention = found.is_mention || may_be_chance || !source.place.is_list;
                links.push(Found { is_mention, may_be_chance, ..found });
            }
        }
        // A table that cannot be searched, or only by a key that the child lacks, may have them.
        let is_unsearched = |parent: &Relation| {
            parent.key().is_none_or(|key| key.len() > 1) || self.sample.unread().contains_key(&parent.name)
        };
        let may_be_one = counts.iter().any(|(_, count)| 2 * count >= plain.len())
            || source.hints.iter().any(|hint| is_unsearched(hint.parent));
        Ok(match () {
            () if !links.is_empty() => Verdict::Links(links),
            () if may_be_one => Verdict::Unknown,
            () => Verdict::NoLink,
        })
    }

    /// Whether the source's numbers are large, and the key has none of those next to them.
    fn rules_out_chance(&self, source: &Source, (parent, target): Target<'a>) -> Result<bool> {
        let numbers: HashSet<i64> = source.values().filter_map(|value| value.parse().ok()).collect();
        if numbers.iter().any(|number| *number < LARGE) {
            return Ok(false);
        }
        let beside = numbers.iter().flat_map(|number| [number - 1, number.saturating_add(1)]);
        let beside = beside.filter(|number| !numbers.contains(number)).map(|number| number.to_string()).collect_vec();
        let tuples = beside.iter().map(|number| vec![number.as_str()]);
        Ok(self.sample.look_up(&Lookup::of(parent, &[target]), tuples)?.is_some_and(|found| found.is_empty()))
    }

    /// A link to each table that has values which no likelier one has.
    fn by_distinctive(&self, source: &Source<'a>, values: &[&str]) -> Result<Vec<Found<'a>>> {
        let mut links: Vec<Found> = Vec::new();
        for (target, _) in self.counts(source, values) {
            let is_new =
                |found: &Found| found.rows.iter().any(|row| !links.iter().any(|known| known.rows.contains(row)));
            links.extend(self.measured(source, target)?.map(|(found, _)| found).filter(is_new));
        }
        // Of a row's links the first that is set decides, so each must say when it is the one.
        if links.len() > 1 {
            links = links.iter().map(Found::only_where_it_leads).collect();
        }
        Ok(links)
    }

    /// How many of `values` each key has, likeliest first.
    fn counts(&self, source: &Source, values: &[&str]) -> Vec<(Target<'a>, usize)> {
        let (child, column) = (source.table, source.place.column);
        let is_unique = child.is_unique_on(&[&source.place.name]);
        // Two unique columns with the same values could point either way.
        let points_back = |table: &Relation| is_unique && self.names.weight(table) < self.names.weight(child);
        let held = values.iter().filter_map(|value| self.holders.get(value)).flatten();
        let held = held.filter(|(table, target)| !(points_back(table) || table.oid == child.oid && *target == column));
        let groups = held.into_group_map_by(|(table, target)| (table.oid, target.number));
        (groups.into_values().map(|group| (*group[0], group.len())))
            .sorted_by_key(|((table, target), count)| {
                let is_key = table.key().is_some_and(|key| key.contains(target));
                (Reverse((*count, self.names.weight(table), is_key)), &table.name, target.number)
            })
            .collect()
    }

    fn measured(&self, source: &Source<'a>, (parent, target): Target<'a>) -> Result<Option<(Found<'a>, f64)>> {
        let Some(mut found) = Found::between(source, parent, target, self.sample) else { return Ok(None) };
        found.is_mention |= !source.is_named_like_a_link() && source.table.is_unique_on(&[&found.place().name]);
        Ok(found.measure(source, self.sample)?.map(|share| (found, share)))
    }
}
