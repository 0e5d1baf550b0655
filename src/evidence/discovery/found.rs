//! A link that was found, and how the rows bear it out.

use anyhow::Result;
use itertools::Itertools;

use super::sources::Source;
use crate::catalog::{Column, Family, Relation};
use crate::evidence::sampling::{Lookup, Place, Sample, Shape};
use crate::plan::Link;
use crate::policy::writing::{self, sql_name};
use crate::sql;

#[derive(Clone)]
pub struct Found<'a> {
    pub child: &'a Relation,
    pub parent: &'a Relation,
    /// The last is the one by which a rule names the link.
    pub from: Vec<Place<'a>>,
    pub to: Vec<&'a Column>,
    /// A condition on the child.
    pub filter: Option<String>,
    /// The sampled rows of the child that prove it. With none, it is a guess from names.
    pub rows: Vec<usize>,
    /// Those in which it is set and points at nothing.
    pub dangling: Vec<usize>,
    /// A row that has an address, or an id inside JSON, often merely mentions it. That counts only where nothing else
    /// says whose the row is.
    pub is_mention: bool,
    /// Only its numbers speak for it, and those of an unrelated column could be the same. No draft uses it.
    pub may_be_chance: bool,
    /// It lies in JSON, is named like the tenant's column, and holds tenants' keys. That says more than who wrote the row.
    pub is_tenant_in_json: bool,
    /// Another table that its name and its numbers fit too.
    pub rival: Option<&'a Relation>,
}

impl<'a> Found<'a> {
    /// A link from `source` to `target`, with the rest of the key that it is part of. `None` if the child cannot make
    /// up that key.
    pub(super) fn between(
        source: &Source<'a>,
        parent: &'a Relation,
        target: &'a Column,
        sample: &Sample,
    ) -> Option<Self> {
        let (child, place) = (source.table, &source.place);
        let key = parent.key().unwrap_or_default();
        let is_alone = parent.is_unique_on(&[&target.name]);
        let rest: Vec<&Column> = key.iter().copied().filter(|part| !is_alone && *part != target).collect();
        let repeats = || sample.of(parent).field(&target.name).is_some_and(|field| !field.values().all_unique());
        let companion = |part: &&'a Column| {
            let namesake = || child.column(&part.name).filter(|column| column.compares_with(part) && repeats());
            child.companion(&place.label, part).or_else(namesake).filter(|_| !place.is_list)
        };
        let (mut from, mut to) = match rest.iter().map(companion).collect::<Option<Vec<&Column>>>() {
            Some(companions) => (companions.into_iter().map(Place::of).collect(), rest),
            None if target.suffices_without(&rest) => (Vec::new(), Vec::new()),
            None => return None,
        };
        from.push(place.clone());
        to.push(target);
        let has_addresses = source.values().any(|value| Shape::of(value) == Shape::Address);
        let is_named_list = place.is_list && source.is_named_like_a_link();
        let is_mention = (place.is_in_json() && !is_named_list)
            || has_addresses
            || (!key.contains(&target) && !source.is_named_like_a_link());
        let is_itself = child.oid == parent.oid && place.column == target;
        let filter = source.filter.clone();
        (!is_itself).then_some(Found {
            child,
            parent,
            from,
            to,
            filter,
            rows: Vec::new(),
            dangling: Vec::new(),
            is_mention,
            may_be_chance: false,
            is_tenant_in_json: false,
            rival: None,
        })
    }

    /// Notes the rows whose parents exist, and returns the share of the source's values that have one.
    pub(super) fn measure(&mut self, source: &Source, sample: &Sample) -> Result<Option<f64>> {
        let rows = sample.of(self.child);
        let companions = || self.from[..self.from.len() - 1].iter().map(|place| place.name.as_str());
        let tuples: Vec<_> = (source.cells.iter())
            .filter_map(|(row, value)| Some((*row, [rows.tuple(companions(), *row)?, vec![value.as_str()]].concat())))
            .collect();
        let distinct: Vec<_> = tuples.iter().map(|(_, tuple)| tuple.clone()).unique().collect();
        let count = distinct.len();
        let found = sample.look_up(&Lookup::of(self.parent, &self.to), distinct)?.filter(|_| count > 0);
        let Some(found) = found else { return Ok(None) };
        let rows_where = |exists: bool| -> Vec<usize> {
            tuples
                .iter()
                .filter(|(_, tuple)| found.contains_key(tuple) == exists)
                .map(|(row, _)| *row)
                .dedup()
                .collect()
        };
        (self.rows, self.dangling) = (rows_where(true), rows_where(false));
        Ok(Some(found.len() as f64 / count as f64))
    }

    pub(super) fn repeats_a_foreign_key(&self) -> bool {
        let mut keys = self.child.foreign_keys.iter();
        keys.any(|key| key.parent == self.parent.name && key.columns.contains(&self.place().name))
    }

    pub fn place(&self) -> &Place<'a> {
        &self.from[self.from.len() - 1]
    }

    pub fn is_proven(&self) -> bool {
        !self.rows.is_empty()
    }

    /// Whether it holds the key of `tenants` in every row that has it, which `tenant` can say with no reference.
    pub fn holds_key_of(&self, tenants: &Relation) -> bool {
        self.parent.oid == tenants.oid
            && self.filter.is_none()
            && !self.place().is_list
            && tenants.key().is_some_and(|key| key == self.to)
    }

    /// Whether a `where` can say that its target exists. No plain expression reads JSON that is stored as text.
    pub fn can_be_tested(&self) -> bool {
        let place = self.place();
        !place.is_list && (!place.is_in_json() || place.column.family == Family::Json)
    }

    /// The same link, for only the rows in which it finds something, so that the next way decides for the others.
    pub fn only_where_it_leads(&self) -> Found<'a> {
        let text = Column::plain("", "text", Family::Text);
        let ends = self.from.iter().zip(&self.to).map(|(place, target)| {
            let value = format!("{}.{}", sql::ident(&self.child.bare_name), place.sql());
            if place.is_in_json() { (format!("({value})"), &text, *target) } else { (value, place.column, *target) }
        });
        let leads = target_exists(self.parent, ends);
        let is_wanted = self.can_be_tested() && !self.filter.as_ref().is_some_and(|filter| filter.ends_with(&leads));
        let filter =
            self.filter.iter().cloned().chain(is_wanted.then_some(leads)).reduce(|all, one| all + " AND " + &one);
        Found { filter, ..self.clone() }
    }

    /// As the policy declares it.
    pub fn reference(&self) -> String {
        let from = format!("{}({})", self.child.name, self.from.iter().map(|place| &place.name).join(", "));
        let to = format!("{}({})", self.parent.name, self.to.iter().map(|column| &column.name).join(", "));
        writing::reference(&from, &to, self.filter.as_deref())
    }
}

/// For a reference's `where`. Each of `ends` is a value as SQL, its column, and the column of `parent` that it points at.
pub fn target_exists<'c>(parent: &Relation, ends: impl Iterator<Item = (String, &'c Column, &'c Column)>) -> String {
    let mut tests = ends.map(|(value, column, target)| {
        let (own, other) =
            Link::compared((column, target), |_| value.clone(), |target| format!("target.{}", sql_name(&target.name)));
        format!("{other} = {own}")
    });
    format!("EXISTS (SELECT FROM {} target WHERE {})", parent.sql(), tests.join(" AND "))
}
