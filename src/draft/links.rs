//! The links between tables: the foreign keys, and those that were discovered.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::tense::Tense;
use crate::catalog::{Action, Catalog, Column, Relation, words};
use crate::evidence::discovery::{Discovery, Found, Riddle};

#[derive(Clone)]
pub struct Link<'a> {
    pub child: &'a Relation,
    pub parent: &'a Relation,
    /// The last is the one by which a rule names it.
    columns: Vec<&'a Column>,
    /// The column of the parent that the last points at.
    pub target: &'a str,
    /// Unless it is a foreign key.
    pub found: Option<&'a Found<'a>>,
    pub cascades: bool,
    pub tense: Tense,
}

impl<'a> Link<'a> {
    pub fn column(&self) -> &'a str {
        self.found.map_or(&self.columns[self.columns.len() - 1].name, |found| &found.place().name)
    }

    /// What it is called: its column, or its key inside JSON.
    pub fn label(&self) -> &'a str {
        self.found.map_or(self.column(), |found| &found.place().label)
    }

    pub fn is(&self, other: &Link) -> bool {
        self.column() == other.column() && self.parent.oid == other.parent.oid
    }

    pub fn shares_a_column(&self, other: &Link) -> bool {
        self.columns.contains(&other.columns[other.columns.len() - 1])
    }

    pub fn is_list(&self) -> bool {
        self.found.is_some_and(|found| found.place().is_list)
    }

    pub fn is_mention(&self) -> bool {
        self.found.is_some_and(|found| found.is_mention)
    }

    pub fn is_inside_text(&self) -> bool {
        self.found.is_some_and(|found| found.place().is_in_json() && found.place().column.is_text())
    }

    pub fn is_tenant_in_json(&self) -> bool {
        self.found.is_some_and(|found| found.is_tenant_in_json)
    }

    /// Whether it is one column, and for all of the table's rows.
    pub fn is_simple(&self) -> bool {
        self.columns.len() == 1 && self.is_plain() && !self.has_filter()
    }

    /// Whether it is one value, that only a link would have.
    pub fn is_plain(&self) -> bool {
        !self.is_list() && !self.is_mention()
    }

    /// Whether it is for only some of the table's rows.
    pub fn has_filter(&self) -> bool {
        self.found.is_some_and(|found| found.filter.is_some())
    }

    pub fn is_required(&self) -> bool {
        self.is_plain() && !self.has_filter() && self.columns.iter().all(|column| column.not_null)
    }

    /// Whether it can be cleared.
    pub fn is_optional(&self) -> bool {
        self.columns.last().is_some_and(|column| !column.required && !column.generated)
    }

    /// Whether no two rows can point at the same parent.
    pub fn is_one_to_one(&self) -> bool {
        self.child.is_unique_on(&self.columns.iter().map(|column| &column.name).collect_vec())
    }
}

pub struct Schema<'a> {
    pub catalog: &'a Catalog,
    pub discovery: &'a Discovery<'a>,
    /// Those that need a rule.
    pub relations: Vec<&'a Relation>,
    outgoing: HashMap<i64, Vec<Link<'a>>>,
    incoming: HashMap<i64, Vec<Link<'a>>>,
}

impl<'a> Schema<'a> {
    pub fn new(catalog: &'a Catalog, discovery: &'a Discovery<'a>) -> Schema<'a> {
        // Such a table takes its parent's rule, and a rule of its own would be an error once it is dropped.
        let is_plain_heir = |table: &Relation| match table.inherits.as_slice() {
            [parent] => catalog.relation(parent).is_some_and(|parent| parent.columns.len() == table.columns.len()),
            _ => false,
        };
        let referred: HashSet<&String> = catalog.foreign_keys().map(|(_, key)| &key.parent).collect();
        let is_ruled = |table: &Relation| !is_plain_heir(table) || referred.contains(&table.name);

        let link = |child, parent, columns, target, found, cascades| Link {
            child,
            parent,
            columns,
            target,
            found,
            cascades,
            tense: Tense::Plain,
        };
        let declared = catalog.foreign_keys().filter_map(|(child, key)| {
            // In a composite key, the column that both sides call the same is the tenant's, and says least.
            let pairs = key.columns.iter().zip(&key.targets).sorted_by_key(|(name, target)| name != target);
            let target = pairs.clone().next_back()?.1.as_str();
            let columns = pairs.filter_map(|(name, _)| child.column(name)).collect();
            Some(link(child, catalog.relation(&key.parent)?, columns, target, None, key.on_delete == Action::Cascade))
        });
        let discovered = discovery.links.iter().filter(|found| !found.may_be_chance).map(|found| {
            let columns = found.from.iter().map(|place| place.column).collect();
            link(found.child, found.parent, columns, found.to[found.to.len() - 1].name.as_str(), Some(found), false)
        });
        let mut links =
            declared.chain(discovered).filter(|link| is_ruled(link.child) && is_ruled(link.parent)).collect_vec();
        let is_a_persons = |link: &&Link| {
            link.is_required() && link.parent.has_logins() && words::names_the_person(link.label(), link.parent)
        };
        let personal: HashSet<i64> = links.iter().filter(is_a_persons).map(|link| link.child.oid).collect();
        for link in &mut links {
            // A table may be called `registrations` or `default_rates`, and a link named for it says no more than that.
            let is_just_named =
                words::subject(link.label()).is_some_and(|name| words::of(&link.parent.bare_name).ends_with(&name));
            link.tense = match Tense::of(link.label(), link.child.has_logins() || personal.contains(&link.child.oid)) {
                _ if is_just_named => Tense::Plain,
                Tense::Pointer if link.is_required() => Tense::Past,
                tense => tense,
            };
        }
        Schema {
            catalog,
            discovery,
            relations: catalog.relations.iter().filter(|table| is_ruled(table)).collect(),
            incoming: links.iter().cloned().into_group_map_by(|link| link.parent.oid),
            outgoing: links.into_iter().into_group_map_by(|link| link.child.oid),
        }
    }

    /// The relations whose rows a split can remove.
    pub fn tables(&self) -> impl Iterator<Item = &'a Relation> + Clone {
        self.relations.iter().copied().filter(|relation| relation.is_table())
    }

    pub fn from(&self, child: &Relation) -> &[Link<'a>] {
        self.outgoing.get(&child.oid).map_or(&[], Vec::as_slice)
    }

    pub fn to(&self, parent: &Relation) -> &[Link<'a>] {
        self.incoming.get(&parent.oid).map_or(&[], Vec::as_slice)
    }

    /// Its columns that look like links, and that are neither explained nor ruled out.
    pub fn riddles(&self, table: &Relation) -> impl Iterator<Item = &'a Riddle<'a>> {
        self.discovery.riddles.iter().filter(move |riddle| riddle.table.oid == table.oid)
    }
}
