//! Links from an array, each of whose elements refers to a row, and what detaching does to any link.
//!
//! `= ANY` can only be a nested loop, so wherever both ends may be large the array is unnested.

use std::borrow::Cow;

use itertools::Itertools;

use super::Plan;
use super::model::{Detach, Link, Table, in_either_case};
use super::work::{copied, copy_name, copy_of};
use crate::catalog::{Column, Family};
use crate::sql::{self, Condition};

/// Added to an array's number to name the copy of an element.
const ELEMENT_NUMBER: i16 = 16_000;

impl Link {
    pub fn is_list(&self) -> bool {
        self.columns[0].family == Family::Array && self.targets[0].family != Family::Array
    }

    /// The link as from one element, for joining `unnested` rows. Any other link is its own.
    pub fn each(&self) -> Cow<'_, Link> {
        if !self.is_list() {
            return Cow::Borrowed(self);
        }
        let element = Column { number: ELEMENT_NUMBER + self.columns[0].number, ..self.columns[0].element() };
        Cow::Owned(Link { columns: vec![element], ..self.clone() })
    }

    /// `rows`, which have copies of the link's columns, with each row once for every element.
    pub fn unnested(&self, rows: &str) -> String {
        if !self.is_list() {
            return rows.to_owned();
        }
        let (list, element) = (copy_name(&self.columns[0]), copy_name(&self.each().columns[0]));
        format!("(SELECT *, unnest({list}) AS {element} FROM {rows} ob_list)")
    }

    /// As `unnested`, for the table itself: what follows it in FROM, and how `each` then names its columns.
    pub fn elements(&self, child: &Table) -> (String, impl Fn(&Column) -> String) {
        let is_list = self.is_list();
        let lateral =
            is_list.then(|| format!(" CROSS JOIN LATERAL unnest({}) ob_v", child.column(&self.columns[0].name)));
        (
            lateral.unwrap_or_default(),
            move |column| if is_list { "ob_v".to_owned() } else { child.column(&column.name) },
        )
    }

    /// True for a row of `child` that points at one of `parents`, which have copies of the targets and meet `condition`
    /// as `ob_p`.
    pub fn points_into(&self, child: &Table, parents: &str, condition: impl Into<Condition>) -> String {
        // PostgreSQL starts an EXISTS from its inner side, and so by the child's index, only on a plain `=`.
        if let ([column], [target]) = (&self.columns[..], &self.targets[..])
            && column.may_be_in_capitals(target)
        {
            let (own, keys) = (child.column(&column.name), in_either_case(&copied("ob_p")(target)));
            let spellings = format!("SELECT unnest({keys}) AS ob_v FROM {parents} ob_p WHERE {}", condition.into());
            return format!("EXISTS (SELECT FROM ({spellings}) ob_p WHERE {own}::text = ob_v)");
        }
        if !self.is_list() {
            let condition = sql::all![self.joins(child.columns(), copied("ob_p")), condition];
            return format!("EXISTS (SELECT FROM {parents} ob_p WHERE {condition})");
        }
        let is_among = self.is_among("ob_v", parents, condition.into());
        format!("EXISTS (SELECT FROM unnest({}) ob_v WHERE {is_among})", child.column(&self.columns[0].name))
    }

    /// True for an `element` of the list that points at one of `parents`. IS TRUE has them hashed once.
    pub fn is_among(&self, element: &str, parents: &str, condition: Condition) -> String {
        let each = self.each();
        let (element, target) =
            Link::compared((&each.columns[0], &each.targets[0]), |_| element.to_owned(), copied("ob_p"));
        format!("({element} IN (SELECT {target} FROM {parents} ob_p WHERE {condition})) IS TRUE")
    }
}

impl Plan {
    /// The rows of the link's child that use it and meet `condition`, to be joined by `link.each()`.
    pub fn referrers(&self, link: &Link, condition: impl Into<Condition>) -> String {
        let child = &self.tables[link.child];
        let condition = sql::all![link.filter(), condition];
        link.unnested(&format!("(SELECT {} FROM {} WHERE {condition})", copy_of(child, &link.columns), child.scan()))
    }

    /// What follows SET. A list loses the elements for which `is_gone` holds, and keeps the order of the others.
    pub fn detaching(&self, detach: &Detach, is_gone: impl Fn(&str) -> String) -> String {
        let link = &self.links[detach.link];
        let table = &self.tables[link.child];
        let columns = detach.columns.iter().filter_map(|name| table.find(name));
        let by_holder = columns.into_group_map_by(|column| &table.holder(column).name);
        let cleared = |held: String, column: &Column| match (table.field(&column.name), link.is_list()) {
            (None, false) => "NULL".to_owned(),
            (None, true) => format!(
                "ARRAY(SELECT ob_v FROM unnest({held}) WITH ORDINALITY ob_e (ob_v, ob_n) WHERE NOT ({}) ORDER BY ob_n)",
                is_gone("ob_v")
            ),
            (Some(field), false) => field.nulled(&held),
            (Some(field), true) => field.without(&held, &is_gone),
        };
        let assignments =
            by_holder.into_iter().sorted_by_key(|(_, columns)| columns[0].number).map(|(name, columns)| {
                format!("{} = {}", sql::ident(name), columns.into_iter().fold(table.column(name), cleared))
            });
        assignments.format(", ").to_string()
    }
}
